import { InputError } from '../../types/errors.js';
import { type Message, textOf, USERS_WORDS } from '../../types/messages.js';
import { isParked, type Run, type Usage } from '../../types/run.js';
import { suspicionInWords } from '../../types/suspicion.js';
import { isObject } from '../../util/json.js';
import { listOf } from '../../util/text.js';
import type { Format } from '../deliver.js';
import type { Frame } from '../exchange.js';
import { clientMessages, userMessages } from '../run-request.js';
import { DISREGARD, StreamedText } from './streamed-text.js';

export const MODEL_NAME = 'orchestrator';

export interface CompletionOptions {
  /** Default: true. */
  stream?: boolean;
  includeUsage?: boolean;
  /** The name to report. */
  model?: string;
}

const isEmpty = (value: unknown): boolean => Array.isArray(value) && value.length === 0;

/** The fields that would change what the answer means, with the values that leave it as it is. Others are ignored. */
const HARMLESS: Record<string, (value: any) => boolean> = {
  stop: isEmpty,
  tool_choice: (choice) => choice === 'auto' || choice === 'none',
  function_call: (choice) => choice === 'auto' || choice === 'none',
  n: (count) => count === 1,
  logprobs: (wanted) => wanted === false,
  response_format: (format) => format.type === 'text',
  modalities: (kinds) => String(kinds) === 'text',
  audio: () => false,
  web_search_options: () => false,
};

/** Open WebUI asks its chat's model for a title, tags and follow-ups, in a message that quotes the chat's requests. */
const asksForChore = (text: string): boolean => text.startsWith('### Task:') && text.includes('<chat_history>');

export interface CompletionRequest extends CompletionOptions {
  input: Message[];
  /** The chat UI asks for itself, and not for its user. */
  isChore: boolean;
  wantsNoTools: boolean;
}

/** The client sends its whole chat each time, of which a conversation has all but the end. */
export const newIn = (chat: Message[]): Message[] =>
  userMessages(chat.every(({ role }) => role === 'user') ? chat : chat.slice(-1));

export function readCompletionRequest(body: unknown): CompletionRequest {
  if (!isObject(body) || !Array.isArray(body.messages))
    throw new InputError('The body must be a JSON object with "messages".');
  const refused = Object.keys(HARMLESS).filter(
    (field) => (body[field] ?? null) !== null && !HARMLESS[field]!(body[field]),
  );
  if (refused.length > 0)
    throw new InputError(`This assistant uses its own tools and settings, and cannot honour: ${listOf(refused)}.`);
  if (typeof (body.stream ?? false) !== 'boolean') throw new InputError('"stream" must be true or false.');

  // Chat UIs send a system prompt of their own. It is heard, but with no more authority than the user has.
  const saysNothing = (message: any): boolean =>
    message?.role === 'assistant' && !message.content && !message.tool_calls?.length;
  const messages = body.messages
    .filter((message) => !saysNothing(message))
    .map((message) =>
      message?.role === 'system' || message?.role === 'developer'
        ? { ...message, role: 'user', [USERS_WORDS]: '' }
        : message,
    );
  const input = clientMessages(messages);
  const isChore = asksForChore(textOf(input.at(-1)!.content));
  return {
    input,
    isChore,
    wantsNoTools: (body.tool_choice ?? body.function_call) === 'none' || isChore,
    stream: body.stream === true,
    includeUsage: isObject(body.stream_options) && body.stream_options.include_usage === true,
    model: typeof body.model === 'string' ? body.model : undefined,
  };
}

const usageOf = (usage: Usage): object => ({
  prompt_tokens: usage.inputTokens,
  completion_tokens: usage.outputTokens,
  total_tokens: usage.totalTokens,
});
const finishReasonOf = ({ status }: Run): string => (status === 'limit_reached' ? 'length' : 'stop');
function waitingNote({ id, approvals, waiting }: Run): string {
  const [what, calls] = approvals.length > 0 ? ['approval', approvals] : ['a result', waiting];
  const because = approvals.find((approval) => approval.because)?.because;
  return `Waiting for ${what}: ${listOf(new Set(calls.map(({ tool }) => tool)))} (run ${id}).${because ? ` ${suspicionInWords(because)}` : ''}`;
}

export function completionFormat({ stream = true, includeUsage, model = MODEL_NAME }: CompletionOptions): Format {
  const created = Math.floor(Date.now() / 1_000);
  const streamed = new StreamedText();
  const errorBody: Format['errorBody'] = ({ error }) => ({
    error: {
      ...error,
      type: /^(?:invalid_input|stopped_by_hook)$/.test(error.code) ? 'invalid_request_error' : 'server_error',
      param: null,
    },
  });
  let separator = '';
  let hasText = false;

  const whole = (run: Run): object => {
    const message = {
      role: 'assistant',
      content: isParked(run.status) ? waitingNote(run) : run.text,
      refusal: null,
    };
    const choices = [{ index: 0, message, finish_reason: finishReasonOf(run), logprobs: null }];
    return { id: `chatcmpl-${run.id}`, object: 'chat.completion', created, model, choices, usage: usageOf(run.usage) };
  };

  const frames: Format['frames'] = (event) => {
    const chunk = (rest: object): Frame => ({
      data: { id: `chatcmpl-${event.runId}`, object: 'chat.completion.chunk', created, model, ...rest },
    });
    const delta = (content: object, reason: string | null = null): Frame =>
      chunk({ choices: [{ index: 0, delta: content, finish_reason: reason }] });
    if (event.type === 'started') return [delta({ role: 'assistant', content: '' })];
    // This protocol cannot take text back.
    if (event.type === 'text_withdrawn' && hasText) separator = streamed.isMidReply ? DISREGARD : separator;

    const text = event.type === 'paused' ? waitingNote(event.run) : streamed.next(event);
    const all = text ? [delta({ content: separator + text })] : [];
    if (text) [hasText, separator] = [true, ''];
    if (event.type === 'replied' && hasText) separator ||= '\n\n';
    if (!('run' in event) || event.run.error) return all;
    return [
      ...all,
      delta({}, finishReasonOf(event.run)),
      ...(includeUsage ? [chunk({ choices: [], usage: usageOf(event.run.usage) })] : []),
    ];
  };

  return {
    whole: stream ? undefined : whole,
    frames,
    errorBody,
    closing: (error) => [{ data: error ? errorBody({ error }) : '[DONE]' }],
  };
}
