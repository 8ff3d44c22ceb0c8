import type { AssistantMessage, Message, MessageToolCall, ToolMessage } from '../../../types/messages.js';
import { withoutUndefined } from '../../../util/json.js';
import { digestOf, portableName } from '../../../util/portable-names.js';
import { onlyObjectIn } from '../../argument-text.js';
import { withTurnsJoined } from '../../join-turns.js';
import type { Demands } from './demands.js';

const MOST_CALLS = 128;
const SKIP_SIGNATURE = { google: { thought_signature: 'skip_thought_signature_validator' } };
const OPENING: Message = { role: 'user', content: '(The conversation begins.)' };
const BRIDGE: AssistantMessage = { role: 'assistant', content: '(I stopped here.)' };

/**
 * The history as `provider` accepts it, whoever wrote it. Its own messages go back as they came. Another provider's
 * lose their reasoning and signatures, and get ids that every provider takes.
 */
export function historyFor(messages: readonly Message[], provider: string, demands: Demands): Message[] {
  const sent: Message[] = [];
  for (let at = 0; at < messages.length; at++) {
    const message = messages[at]!;
    if (message.role !== 'assistant') {
      // Mistral refuses anything but the assistant after a tool's answer.
      if (sent.at(-1)?.role === 'tool') sent.push(assistantFor(BRIDGE, [], false, demands));
      const isSystem = message.role === 'developer' || message.role === 'system';
      const role = demands.strictRoles && sent.some((one) => one.role !== 'system') ? 'user' : 'system';
      sent.push(isSystem && message.role !== role ? { ...message, role } : message);
      continue;
    }
    if (demands.strictRoles && (sent.at(-1)?.role ?? 'system') === 'system') sent.push(OPENING);
    const position = at;
    const answers = new Map<string, ToolMessage>();
    while (messages[at + 1]?.role === 'tool') {
      const answer = messages[++at] as ToolMessage;
      answers.set(answer.tool_call_id, answer);
    }

    const isForeign = message.origin !== undefined && message.origin.provider !== provider;
    const pairs = (message.tool_calls ?? []).map((call, index) => {
      const isUnusable = isForeign || demands.shortIds || (!message.origin && call.id.length > 40);
      const id = isUnusable ? digestOf(`${position}/${index}/${call.id}`, 9) : call.id;
      const answer: ToolMessage = { role: 'tool', tool_call_id: id, content: answers.get(call.id)?.content ?? '' };
      return { call: callFor(call, id, message.origin !== undefined, isForeign || demands.noReasoning), answer };
    });
    const size = demands.shortCallLists ? MOST_CALLS : pairs.length || 1;
    for (let start = 0; start === 0 || start < pairs.length; start += size) {
      const part = pairs.slice(start, start + size);
      sent.push(
        assistantFor(
          start ? { role: 'assistant' } : message,
          part.map(({ call }) => call),
          isForeign,
          demands,
        ),
      );
      // Chat templates pair answers with calls by position.
      for (const { answer } of part) sent.push(answer);
    }
  }
  return withTurnsJoined(sent, demands.strictRoles);
}

function callFor(call: MessageToolCall, id: string, isChecked: boolean, dropsExtras = false): MessageToolCall {
  const { name, arguments: args } = call.function;
  const checked = isChecked ? call.function : { name: portableName(name), arguments: onlyObjectIn(args) ?? '{}' };
  return { id, type: 'function', function: checked, extra_content: dropsExtras ? undefined : call.extra_content };
}

export function assistantFor(
  message: AssistantMessage,
  calls: MessageToolCall[],
  isForeign: boolean,
  demands: Demands,
): AssistantMessage {
  const { content, reasoning_content, reasoning, reasoning_details, thinking, origin } = message;
  const sent: AssistantMessage = withoutUndefined({
    role: 'assistant',
    content: content ?? (calls.length ? null : ''),
    tool_calls: calls.length ? calls : undefined,
    ...(!isForeign && !demands.noReasoning && { reasoning_content, reasoning, reasoning_details, thinking, origin }),
  });
  // One report has DeepSeek refuse an empty placeholder and take a space.
  if (demands.reasoningPlaceholder) sent.reasoning_content ??= ' ';
  if (demands.signaturePlaceholder && calls[0]) calls[0].extra_content ??= SKIP_SIGNATURE;
  return sent;
}
