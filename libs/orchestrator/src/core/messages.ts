/** A call in the history, in OpenAI's Chat Completions format. */
export interface MessageToolCall {
  id: string;
  type: 'function';
  function: { name: string; arguments: string };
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
}

export interface ToolMessage {
  role: 'tool';
  tool_call_id: string;
  content: string | ContentPart[];
}

export type Message = PromptMessage | AssistantMessage | ToolMessage;
export type RunInput = string | readonly Message[];
