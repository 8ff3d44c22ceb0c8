import type { Exclude } from 'class-transformer';
import { defer, filter, firstValueFrom, tap } from 'rxjs';
import {
  type CallDelta,
  emptyReplyError,
  type ModelEvent,
  type ModelRequest,
  type OpenAITool,
  type Reply,
  replyTooLarge,
  type Withdrawal,
} from '../../model/model.js';
import { bytesOfReply } from '../../model/price.js';
import { ON_TRY } from '../../model/sent.js';
import { CALL_AS_TEXT, WrittenCalls } from '../../model/written-calls.js';
import type { ModelTry } from '../../types/call-trace.js';
import { CallFailure, ModelError } from '../../types/errors.js';
import type { Message } from '../../types/messages.js';
import { addUsage } from '../../types/usage.js';
import { failOnStop } from '../../util/stop-signal.js';
import { messageOf } from '../../util/text.js';
import type { ActiveRun } from '../active-run.js';
import { withModelHooks } from '../hooks/user-hooks.js';
import { LimitSpent } from './run-budget.js';

export interface Question {
  tools: OpenAITool[];
  /** Added to the system prompt. */
  instruction?: string;
  /** Hears the reply's calls as they are written, and when all of them are taken back. */
  onCalls?: (event: CallDelta | Withdrawal) => void;
}

export type OnEvent = (event: Exclude<ModelEvent, Reply>) => void;

/** One request, as the hooks have left it, and who hears its reply as it comes. */
export interface ModelExchange {
  request: ModelRequest;
  onEvent: OnEvent;
  /** The reply's text is to be JSON. */
  answersInJson: boolean;
}

/** One reply to the run's history. Rejects with a `ModelError`, a hook's failure, or the reason that the run stopped. */
export async function askModel(run: ActiveRun, question: Question): Promise<Reply> {
  const content = [run.settings.system, question.instruction].filter(Boolean).join('\n\n');
  const prompt: Message[] = content ? [{ role: 'system', content }] : [];
  const messages = prompt.concat(run.earlierMessages, run.state.messages);
  const first = await askAloud(run, messages, question);
  if (!first.isUnclear || first.reply.calls.length > 0) return first.reply;

  run.notify({ type: 'text_withdrawn' });

  run.budget.check();
  const correction: Message[] = [
    { role: 'assistant', content: first.reply.text },
    { role: 'user', content: CALL_AS_TEXT },
  ];
  return (await askAloud(run, messages.concat(correction), question, true)).reply;
}

/** A request of the engine's own, of which the run's listeners hear nothing. */
export function askAside(run: ActiveRun, messages: Message[]): Promise<Reply> {
  const listening = { onEvent: () => undefined, answersInJson: false };
  return throughHooks(run, messages, [], listening, ({ request, onEvent }) => replyTo(run, request, onEvent));
}

/** A reply `isUnclear` if its text looks like a call. That text is shown only on the last try. */
async function askAloud(
  run: ActiveRun,
  messages: Message[],
  { tools, onCalls }: Question,
  isLastTry = false,
): Promise<{ reply: Reply; isUnclear?: boolean }> {
  let written: WrittenCalls | undefined;
  let isWritingCalls = false;
  const tell: OnEvent = (event) => {
    if (event.type === 'call_delta' && !isWritingCalls) run.notify({ type: 'writing_calls' });
    isWritingCalls ||= event.type === 'call_delta';
    if (event.type === 'call_delta' || event.type === 'text_withdrawn') onCalls?.(event);
    if (event.type !== 'call_delta' && event.type !== 'keep_alive') run.notify(event);
  };
  const listening = { onEvent: tell, answersInJson: !!run.settings.output };
  const reply = await throughHooks(run, messages, tools, listening, async ({ request, onEvent }) => {
    run.notify({ type: 'asking', turn: run.state.turns + 1, messages: request.messages, tools: request.tools });
    const mayHoldCalls = request.tools.length > 0 || request.messages.at(-1)?.role === 'tool';
    if (mayHoldCalls) written = new WrittenCalls(request.tools, (text) => onEvent({ type: 'text_delta', text }));
    const watched = run.settings.keepsTraces
      ? { ...request, [ON_TRY]: (tried: ModelTry) => run.notify({ type: 'model_tried', ...tried }) }
      : request;
    const given = await replyTo(run, watched, (event) => {
      if (event.type === 'text_withdrawn') written?.withdraw();
      if (event.type === 'text_delta' && written) written.add(event.text);
      else onEvent(event);
    });
    const finished = written?.finish(given) ?? given;
    if (isLastTry && written?.isUnclear) written.release();
    return finished;
  });
  return { reply, isUnclear: written?.isUnclear };
}

function throughHooks(
  run: ActiveRun,
  messages: Message[],
  tools: OpenAITool[],
  listening: Omit<ModelExchange, 'request'>,
  send: (exchange: ModelExchange) => Promise<Reply>,
): Promise<Reply> {
  const { limits, tracer } = run.settings;
  const request = { messages, tools, maxReplyBytes: limits.maxValueBytes };
  const ask = (): Promise<Reply> =>
    withModelHooks(run, request, (hooked) => run.around('aroundRequest', { request: hooked, ...listening }, send));
  return tracer?.aroundModel(run, request, ask) ?? ask();
}

async function replyTo(run: ActiveRun, request: ModelRequest, onEvent: OnEvent): Promise<Reply> {
  const { limits } = run.settings;
  const controller = new AbortController();
  // The usage of a reply, or of an error, holds that of the tries before it.
  const before = run.budget.unrecorded;
  const reply$ = defer(() => run.model().stream(request, controller.signal)).pipe(
    tap((event) => event.type !== 'reply' && onEvent(event)),
    filter((event) => event.type === 'reply'),
    failOnStop(run.stop),
  );
  const reply = await firstValueFrom(reply$, { defaultValue: undefined }).catch((cause: unknown) => {
    controller.abort(cause);
    if (cause instanceof ModelError && cause.usage) run.budget.unrecorded = addUsage(before, cause.usage);
    if (cause instanceof ModelError || cause instanceof CallFailure || cause instanceof LimitSpent) throw cause;
    throw new ModelError('model_failed', `The model failed: ${messageOf(cause)}`, { cause });
  });
  if (!reply) throw emptyReplyError();
  run.budget.unrecorded = addUsage(before, reply.usage);
  if (bytesOfReply(reply) > limits.maxValueBytes) throw replyTooLarge(limits.maxValueBytes);
  return reply;
}
