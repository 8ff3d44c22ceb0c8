import { withTrueImageType } from '../../types/attachments.js';
import { InputError } from '../../types/errors.js';
import { fromPublicMessage, type Message } from '../../types/messages.js';
import { isObject } from '../../util/json.js';
import { listOf } from '../../util/text.js';

const NO_WORDS = '(An empty message.)';
const ROLES = ['system', 'developer', 'user', 'assistant', 'tool'];

/** Refuses here, with the reason, a history that a provider would refuse. */
export function toMessages(input: unknown, place = 'input'): Message[] {
  if (typeof input === 'string' && input.trim()) return [{ role: 'user', content: input }];
  if (!Array.isArray(input) || input.length === 0) {
    throw new InputError(`${place} must be a question, or a list of at least one message such as { role, content }.`);
  }

  const unanswered = new Set<unknown>();
  const requireAnswers = (): void => {
    if (unanswered.size === 0) return;
    throw new InputError(
      `${place} has tool calls with no tool message straight after them: ${listOf([...unanswered].map(String))}.`,
    );
  };
  for (const [index, message] of input.entries()) {
    const fault = (problem: string): InputError => new InputError(`${place}[${index}]${problem}.`);
    if (!isObject(message)) throw fault(' must be a message such as { role, content }');
    const { role, content, tool_calls: calls } = message;
    if (!ROLES.includes(role as string)) throw fault(`.role must be one of: ${listOf(ROLES)}`);

    if (role !== 'tool') requireAnswers();
    else if (!unanswered.delete(message.tool_call_id))
      throw fault('.tool_call_id matches no open call of the message before');
    if (calls !== undefined && calls !== null) {
      if (role !== 'assistant' || !Array.isArray(calls) || !calls.every(isToolCall)) {
        throw fault(".tool_calls must be an assistant's list of { id, type, function: { name, arguments } }");
      }
      for (const { id } of calls) unanswered.add(id);
      if (unanswered.size < calls.length) throw fault('.tool_calls has two calls with one id');
    }
    const hasContent = typeof content === 'string' || (Array.isArray(content) && content.every(isObject));
    if (!hasContent && !(role === 'assistant' && unanswered.size > 0 && (content ?? null) === null)) {
      throw fault('.content must be text, or a list of content parts');
    }
  }
  requireAnswers();
  return (input as Message[]).map((message) => asProvidersTakeIt(fromPublicMessage(message)));
}

/** Providers refuse blank text and an image of the wrong type, and a chat would send those again with every later message. */
function asProvidersTakeIt(message: Message): Message {
  if (message.role !== 'user') return message;
  const { content } = message;
  if (typeof content === 'string') return content.trim() ? message : { ...message, content: NO_WORDS };
  const parts = content
    .filter(({ text }) => typeof text !== 'string' || text.trim())
    .map((part) =>
      typeof part.image_url?.url === 'string'
        ? { ...part, image_url: { ...part.image_url, url: withTrueImageType(part.image_url.url) } }
        : part,
    );
  return { ...message, content: parts.length > 0 ? parts : NO_WORDS };
}

function isToolCall(call: any): call is { id: string } {
  return [call?.id, call?.function?.name, call?.function?.arguments].every((field) => typeof field === 'string');
}
