/** A call in the history, in OpenAI's Chat Completions format. */
export interface MessageToolCall {
  id: string;
  type: 'function';
  function: { name: string; arguments: string };
  /** Gemini's thought signature. */
  extra_content?: unknown;
}

export interface ContentPart {
  type: string;
  text?: string;
  image_url?: { url: string; detail?: string };
  /** `file_data` is a data: URL. */
  file?: { file_data?: string; filename?: string };
}

export interface PromptMessage {
  role: 'system' | 'developer' | 'user';
  content: string | ContentPart[];
  name?: string;
}

export interface AssistantMessage {
  role: 'assistant';
  content?: string | ContentPart[] | null;
  tool_calls?: MessageToolCall[];
  reasoning_content?: string;
  reasoning?: string;
  reasoning_details?: Record<string, unknown>[];
  /** Mistral's reasoning, which goes back as parts of `content`. */
  thinking?: Record<string, unknown>[];
  /** In `Run.messages`: whose the fields above are, so that they reach no other provider when the messages are passed on. */
  provider?: string;
  /** In `Run.messages`: what else that provider wants back, such as the Responses API's `phase`. */
  providerState?: Record<string, unknown>;
  /** The same two, inside a run and its conversation. Neither is sent. */
  origin?: Origin;
}

/** Which provider wrote a message, so that what is only for that one is not sent to another. */
export interface Origin {
  provider: string;
  /** What else that provider keeps with the message. */
  [key: string]: unknown;
}

export interface ToolMessage {
  role: 'tool';
  tool_call_id: string;
  content: string | ContentPart[];
  /** In `Run.messages`: the writes that are still `unknown`, so that a run which is given them does not repeat one. It is not sent. */
  unknownWrites?: readonly object[];
}

export type Message = PromptMessage | AssistantMessage | ToolMessage;
export type RunInput = string | readonly Message[];

export function withoutOrigin(message: Message): Message {
  if (!('origin' in message)) return message;
  const { origin: _origin, ...rest } = message;
  return rest;
}

/** Only the fields that every provider knows. */
export function withoutProviderData({ role, content, tool_calls: calls }: AssistantMessage): AssistantMessage {
  const plain = calls?.map(({ id, type, function: called }) => ({ id, type, function: called }));
  return { role, content, ...(plain && { tool_calls: plain }) };
}

/** A message as callers get it. One with nothing but the standard fields needs no mark, and gets none. */
export function toPublicMessage(message: Message): Message {
  if (!('origin' in message)) return message;
  const { origin: { provider, ...state } = {}, ...own } = message;
  const rest = Object.keys(state).length > 0 ? { ...own, providerState: state } : own;
  const { role: _role, content: _content, tool_calls: calls = [], ...providerData } = rest;
  const isPlain = Object.keys(providerData).length === 0 && calls.every((call) => Object.keys(call).length === 3);
  return isPlain ? rest : { ...rest, provider };
}

export function fromPublicMessage(message: Message): Message {
  if ('unknownWrites' in message) {
    const { unknownWrites: _unknownWrites, ...rest } = message;
    return rest;
  }
  if (!('provider' in message)) return message;
  const { provider, providerState, ...rest } = message;
  return provider === undefined ? rest : { ...rest, origin: { ...providerState, provider } };
}

export function textOf(content: Message['content']): string {
  return Array.isArray(content) ? content.flatMap(({ text }) => text ?? []).join('\n') : (content ?? '');
}

/** On a user's message or a part of one that holds more than the user's words, such as a file's text: those words. JSON does not have it. */
export const USERS_WORDS = Symbol("user's words");

export interface MixedText {
  [USERS_WORDS]?: string;
}

/** What the user has written in a message of their role, if it holds anything else too. */
export function usersWordsIn({
  content,
  [USERS_WORDS]: marked,
}: MixedText & Pick<PromptMessage, 'content'>): string | undefined {
  if (marked !== undefined || !Array.isArray(content)) return marked;
  const own = content.filter((part) => part.type === 'text' && !(USERS_WORDS in part));
  return own.length < content.length ? textOf(own) : undefined;
}
