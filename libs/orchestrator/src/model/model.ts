import { map, type MonoTypeOperatorFunction, type Observable } from 'rxjs';
import type { JsonSchema } from '../schema/validator.js';
import { ModelError } from '../types/errors.js';
import type { Message } from '../types/messages.js';
import type { Usage } from '../types/run.js';

export interface OpenAITool {
  type: 'function';
  function: { name: string; description: string; parameters: JsonSchema };
}

export interface ModelRequest {
  messages: Message[];
  /** Each tool is the same object in every request, so its serialised form can be cached. */
  tools: OpenAITool[];
  /** A model should stop reading a reply that is larger. */
  maxReplyBytes: number;
}

export interface TextDelta {
  type: 'text_delta';
  text: string;
}

export interface ReasoningDelta {
  type: 'reasoning_delta';
  text: string;
}

/** The deltas since the last reply no longer count. Another try may follow. */
export interface Withdrawal {
  type: 'text_withdrawn';
}

/** A call as the model wrote it. `arguments` may be anything, not only JSON. */
export interface ModelCall {
  id?: string;
  name: string;
  arguments: string;
  /** Fields that the provider wants back on this call. */
  providerData?: Record<string, unknown>;
}

/** A piece of a call's arguments. It lets reads start early, and only the `reply` is binding. */
export interface CallDelta {
  type: 'call_delta';
  /** The call's place in the reply, from 0. */
  index: number;
  name: string;
  arguments: string;
}

export interface Reply {
  type: 'reply';
  text: string;
  calls: ModelCall[];
  /** The model hit its token limit before it had finished. */
  truncated?: boolean;
  /** @internal Its start was dropped as reasoning on a guess, so the rest may be a quotation. */
  isTextGuessed?: boolean;
  usage?: Usage;
  /** Fields that the provider wants back on this message, such as `reasoning_content`. */
  providerData?: Record<string, unknown>;
}

/** The server is still sending, though there is nothing to show yet. */
export interface KeepAlive {
  type: 'keep_alive';
}

export const KEEP_ALIVE: KeepAlive = { type: 'keep_alive' };

export type ModelEvent = TextDelta | ReasoningDelta | CallDelta | Withdrawal | KeepAlive | Reply;

/** For a million tokens, in any one currency. */
export interface Price {
  input: number;
  output: number;
  /** For input that came from the provider's cache. Default: `input`. */
  cachedInput?: number;
  /** For input that was written to it. Default: `input`. */
  cacheWrite?: number;
}

/** What the engine does around any model. */
export interface ModelSettings {
  /** The longest silence from the model, before or during a reply. Default: 180,000. */
  timeoutMs?: number;
  /** After a failure that may pass. Default: 2. */
  maxRetries?: number;
  /** Answers for the rest of a run once this model has failed. Options without a `baseURL` are for the same server. */
  fallback?: ModelOptions | ChatModel;
  /** Gives `usage.cost`, and lets `limits.maxCost` hold. */
  price?: Price;
}

export interface ChatModel extends ModelSettings {
  /** For hooks and telemetry. A reply's `providerData` goes back only to a model of the same `provider`, which defaults to the other two. */
  readonly info?: { name: string; host?: string; provider?: string };
  /** One try. Emits any number of deltas and then one `reply`, or errors. It should stop when `signal` aborts. */
  stream(request: ModelRequest, signal: AbortSignal): Observable<ModelEvent>;
}

export interface ModelOptions extends ModelSettings {
  name: string;
  /** Any server with OpenAI's Chat Completions API. Default: OpenAI. */
  baseURL?: string;
  /** `OPENAI_API_KEY` is the default only when there is no `baseURL`. */
  apiKey?: string;
  /** Default: `responses` for OpenAI's own endpoint, and `chat` for any other. */
  api?: 'chat' | 'responses';
  /** Default: true. */
  stream?: boolean;
  /** Added to every request body, such as `temperature`. `null` removes a field that the library sends. */
  params?: Record<string, unknown>;
  /** Added to every request to this server. */
  headers?: Record<string, string>;
  fetch?: (url: any, init?: any) => Promise<Response>;
  /** Such as `http://127.0.0.1:7890`. Default: `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`. */
  proxy?: string;
}

/** A model that answers as `stream` says, under the name of the one that it wraps. */
export function wrapModel(inner: ChatModel, stream: ChatModel['stream']): ChatModel {
  return new WrappedModel(inner, stream);
}

class WrappedModel implements ChatModel {
  constructor(
    private readonly inner: ChatModel,
    readonly stream: ChatModel['stream'],
  ) {}

  get info(): ChatModel['info'] {
    return this.inner.info;
  }
}

export const isEmptyReply = (reply: Reply): boolean => reply.calls.length === 0 && reply.text.trim() === '';

export function emptyReplyError(reply?: Reply): ModelError {
  const advice = reply?.truncated
    ? 'It reached its token limit first; raise that in model.params.'
    : 'Try again, or try another model.';
  return new ModelError('model_bad_reply', `The model's reply has neither text nor a call. ${advice}`, {
    problem: 'empty',
    usage: reply?.usage,
    isRetryable: !reply?.truncated,
  });
}

export const replyTooLarge = (maxBytes: number): ModelError =>
  new ModelError('model_bad_reply', `The model's reply is over limits.maxValueBytes (${maxBytes}).`, {
    isRetryable: false,
  });

/** An operator that changes only the reply. */
export const mapReply = (change: (reply: Reply) => Reply): MonoTypeOperatorFunction<ModelEvent> =>
  map((event) => (event.type === 'reply' ? change(event) : event));
