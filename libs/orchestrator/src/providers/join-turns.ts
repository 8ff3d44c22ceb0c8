import type { AssistantMessage, ContentPart, Message, PromptMessage } from '../types/messages.js';

const partsOf = (content: Message['content']): ContentPart[] =>
  Array.isArray(content) ? content : [{ type: 'text', text: content ?? '' }];

function canJoin(one: Message, next: Message, joinsAll: boolean): boolean {
  if (one.role !== next.role || one.role === 'tool') return false;
  if (one.role === 'assistant') return joinsAll && !one.tool_calls && !(next as AssistantMessage).tool_calls;
  return joinsAll || (one.role === 'user' && one.name === (next as PromptMessage).name);
}

/** Some chat templates refuse two messages of one role in a row. Without `joinsAll`, only one user's are joined. */
export function withTurnsJoined(messages: readonly Message[], joinsAll = false): Message[] {
  const joined: Message[] = [];
  for (const message of messages) {
    const last = joined.at(-1);
    if (!last || !canJoin(last, message, joinsAll)) joined.push(message);
    else {
      const [first, second] = [last.content ?? '', message.content ?? ''];
      const isText = typeof first === 'string' && typeof second === 'string';
      joined[joined.length - 1] = {
        ...message,
        content: isText ? `${first}\n\n${second}` : [...partsOf(first), ...partsOf(second)],
      };
    }
  }
  return joined;
}
