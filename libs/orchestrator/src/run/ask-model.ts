import { defer, filter, firstValueFrom, tap } from 'rxjs';
import { CallFailure, ModelError } from '../core/errors.js';
import type { Message } from '../core/messages.js';
import { failOnStop } from '../core/stop-signal.js';
import { messageOf } from '../core/text.js';
import { emptyReplyError, isEmptyReply, type ModelRequest, type OpenAITool, type Reply } from '../model/model.js';
import type { ActiveRun } from './active-run.js';
import type { EarlyStarts } from './early-starts.js';
import type { AskModel } from './hook.js';

interface Question {
  tools: OpenAITool[];
  /** Added to the system prompt. */
  instruction?: string;
  early?: EarlyStarts;
}

/** One request, with the run's history. Rejects with a `ModelError`, a hook's failure, or the reason that the run stopped. */
export function askModel(run: ActiveRun, question: Question): Promise<Reply> {
  const { memory } = run;
  if (!memory?.saferMessages) return askOnce(run, question);
  return askOnce(run, question).catch((error: unknown) => {
    // Some providers answer 403 to what their moderation flags.
    if (!(error instanceof ModelError) || !/^model_(?:rejected|unauthorized)$/.test(error.code)) throw error;
    run.memory = { messages: memory.saferMessages!, unknownWrites: memory.unknownWrites, needsCaution: true };
    question.early?.dropAll();
    run.notify({ type: 'text_withdrawn' });
    return askOnce(run, question);
  });
}

function askOnce(run: ActiveRun, { tools, instruction, early }: Question): Promise<Reply> {
  const { system, limits, hooks } = run.settings;
  const content = [system, instruction].filter(Boolean).join('\n\n');
  const prompt: Message[] = content ? [{ role: 'system', content }] : [];
  const messages = prompt.concat(run.memory?.messages ?? [], run.state.messages);
  const ask = hooks.reduceRight<AskModel>(
    (next, hook) => (request) => hook.aroundModel?.(run, request, next) ?? next(request),
    (request) => replyTo(run, request, early),
  );
  return ask({ messages, tools, maxReplyBytes: limits.maxValueBytes });
}

async function replyTo(run: ActiveRun, request: ModelRequest, early: EarlyStarts | undefined): Promise<Reply> {
  const { limits } = run.settings;
  run.notify({ type: 'asking', turn: run.state.turns + 1, messages: request.messages, tools: request.tools });

  let isWritingCalls = false;
  const controller = new AbortController();
  const reply$ = defer(() => run.model().stream(request, controller.signal)).pipe(
    tap((event) => {
      if (event.type === 'text_withdrawn') early?.dropAll();
      if (event.type === 'call_delta') {
        if (!isWritingCalls) run.notify({ type: 'writing_calls' });
        isWritingCalls = true;
        early?.add(event);
      } else if (event.type !== 'reply' && event.type !== 'keep_alive') run.notify(event);
    }),
    filter((event) => event.type === 'reply'),
    failOnStop(run.stop),
  );
  const reply = await firstValueFrom(reply$, { defaultValue: undefined }).catch((cause: unknown) => {
    controller.abort(cause);
    if (cause instanceof ModelError || cause instanceof CallFailure) throw cause;
    throw new ModelError('model_failed', `The model failed: ${messageOf(cause)}`, { cause });
  });

  if (!reply || isEmptyReply(reply)) throw emptyReplyError(reply);
  const bytes = reply.calls.reduce(
    (sum, call) => sum + Buffer.byteLength(call.arguments),
    Buffer.byteLength(reply.text),
  );
  if (bytes > limits.maxValueBytes) {
    throw new ModelError(
      'model_bad_reply',
      `The model's reply is over limits.maxValueBytes (${limits.maxValueBytes}).`,
    );
  }
  return reply.usage || limits.maxTokens === Infinity ? reply : { ...reply, usage: estimateUsage(request, bytes) };
}

/** `maxTokens` must hold on a server that reports no usage too. Three bytes a token suits both JSON and Chinese. */
function estimateUsage({ messages, tools }: ModelRequest, replyBytes: number): Reply['usage'] {
  const inputTokens = Math.ceil(Buffer.byteLength(JSON.stringify([messages, tools])) / 3);
  const outputTokens = Math.ceil(replyBytes / 3);
  return { inputTokens, outputTokens, totalTokens: inputTokens + outputTokens };
}
