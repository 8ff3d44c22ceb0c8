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
  /** Kept inside a run and its conversation. It is neither in `Run.messages` nor sent. */
  origin?: Origin;
}

/** Which provider wrote a message, so that what is only for that one is not sent to another. */
export interface Origin {
  provider: string;
  /** The Responses API's reasoning items, each with the number of calls before it. */
  items?: { callsBefore: number; item: object }[];
}

export interface ToolMessage {
  role: 'tool';
  tool_call_id: string;
  content: string | ContentPart[];
}

export type Message = PromptMessage | AssistantMessage | ToolMessage;
export type RunInput = string | readonly Message[];

export function withoutOrigin(message: Message): Message {
  if (!('origin' in message)) return message;
  const { origin: _origin, ...rest } = message;
  return rest;
}

export function textOf(content: Message['content']): string {
  return Array.isArray(content) ? content.flatMap(({ text }) => text ?? []).join('\n') : (content ?? '');
}
