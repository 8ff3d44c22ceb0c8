import { hasToolImage } from '../../../types/attachments.js';
import { type AssistantMessage, type ContentPart, type Message, textOf } from '../../../types/messages.js';
import { toolFormat } from '../../offered-tools.js';
import { type BodyParts, encodeTool, serialiseBody, toolChoiceFor } from './body.js';

/** One of a reply's items of reasoning or commentary, with the number of calls before it. */
export interface ReasoningItem {
  callsBefore: number;
  item: { type?: string };
}

// Left to itself, this API makes every optional field required.
const serialise = toolFormat((tool) => encodeTool({ type: 'function', ...tool, strict: false }));

export function responsesBody(parts: BodyParts): Buffer {
  const { options, history, tools, demands } = parts;
  // This API can be the default, so the common parameters are also taken by their Chat Completions names.
  const { max_tokens, max_completion_tokens = max_tokens, reasoning_effort: effort, ...params } = options.params ?? {};
  const fields = {
    model: options.name,
    ...((options.stream ?? true) && { stream: true }),
    // The provider would otherwise keep every conversation. So the reasoning has to come back to us.
    store: false,
    include: demands.noEncryptedReasoning ? null : ['reasoning.encrypted_content'],
    max_output_tokens: max_completion_tokens,
    reasoning: effort === undefined ? undefined : { effort },
    ...params,
    tool_choice: toolChoiceFor(parts, (name) => ({ type: 'function', name })),
    input: history.flatMap((message) => itemsOf(message, !demands.noEncryptedReasoning)),
  };
  return serialiseBody(
    fields,
    tools.map((tool) => serialise(tool, demands)),
  );
}

function itemsOf(message: Message, keepsReasoning: boolean): object[] {
  if (message.role === 'assistant') return assistantItems(message, keepsReasoning);
  if (message.role === 'tool') {
    const output = hasToolImage(message)
      ? (message.content as ContentPart[]).map(toInputPart)
      : textOf(message.content);
    return [{ type: 'function_call_output', call_id: message.tool_call_id, output }];
  }
  const { role, content } = message;
  return [{ role, content: Array.isArray(content) ? content.map(toInputPart) : content }];
}

function toInputPart(part: ContentPart): object {
  if (part.type === 'text') return { type: 'input_text', text: part.text };
  if (part.file) return { type: 'input_file', ...part.file };
  return part.image_url
    ? { type: 'input_image', image_url: part.image_url.url, detail: part.image_url.detail ?? 'auto' }
    : part;
}

function assistantItems(
  { content, tool_calls: calls = [], origin }: AssistantMessage,
  keepsReasoning: boolean,
): object[] {
  const items = ((origin?.items ?? []) as ReasoningItem[]).filter(
    ({ item }) => keepsReasoning || item.type !== 'reasoning',
  );
  const reasoningBefore = (count: number): object[] =>
    items.flatMap(({ callsBefore, item }) => (callsBefore === count ? [item] : []));
  const text = textOf(content);
  return [
    ...reasoningBefore(0),
    ...(text ? [messageItem(text, origin?.phase)] : []),
    ...calls.flatMap(({ id, function: call }, index) => [
      ...(index ? reasoningBefore(index) : []),
      { type: 'function_call', call_id: id, ...call },
    ]),
  ];
}

export const messageItem = (text: string, phase: unknown): ReasoningItem['item'] & Record<string, unknown> => ({
  type: 'message',
  role: 'assistant',
  content: [{ type: 'output_text', text, annotations: [] }],
  phase,
});
