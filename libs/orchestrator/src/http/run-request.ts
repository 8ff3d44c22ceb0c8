import { toMessages } from '../run/settings/input.js';
import { isAttachment } from '../types/attachments.js';
import { InputError } from '../types/errors.js';
import { type ContentPart, type Message, type MixedText, USERS_WORDS, usersWordsIn } from '../types/messages.js';
import { isObject, pick } from '../util/json.js';
import { quote } from '../util/text.js';
import { fromClientFile } from './client-files.js';

export interface RunRequest {
  input: Message[];
  assistant?: unknown;
  conversationId?: string;
  background: boolean;
}

/** Reads the body of `POST /runs`. A client chooses what is asked and of whom, but no setting of the run. */
export function readRunRequest(body: unknown, serversConversation?: string): RunRequest {
  if (!isObject(body)) throw new InputError('The body must be a JSON object such as {"input":"a question"}.');
  const { input, assistant, conversationId, background = false, ...others } = body;
  const [other] = Object.keys(others);
  if (other !== undefined)
    throw new InputError(
      `${quote(other)} is not accepted. The keys are: input, assistant, conversationId, background.`,
    );
  if (typeof background !== 'boolean') throw new InputError('"background" must be true or false.');
  return {
    input: (conversationId ?? serversConversation) === undefined ? clientMessages(input) : userMessages(input),
    assistant,
    conversationId: (conversationId ?? undefined) as string | undefined,
    background,
  };
}

/** Only the fields and roles that a client may set. */
export const clientMessages = (input: unknown): Message[] => toMessages(input).map(fromClient);

/** What is added to a conversation is stored, and from then on counts as the server's own record. */
export function userMessages(input: unknown): Message[] {
  const messages = clientMessages(input);
  const index = messages.findIndex(({ role }) => role !== 'user');
  if (index < 0) return messages;
  throw new InputError(
    `input[${index}] is no user message. With "conversationId", the server has the earlier ones, so send only what is new.`,
  );
}

function fromClient(message: Message, index: number): Message {
  const { content } = message;
  const parts = Array.isArray(content) ? content.map((part) => partFromClient(part, message.role, index)) : [];
  const text = Array.isArray(content) ? parts.map((part) => part.text).join('\n') : (content ?? '');
  if (message.role === 'user') {
    const words = usersWordsIn({ ...message, content: Array.isArray(content) ? parts : text });
    return {
      role: 'user',
      content: parts.some(isAttachment) ? parts : text,
      ...(words !== undefined && { [USERS_WORDS]: words }),
    };
  }
  if (message.role === 'tool') return { role: 'tool', tool_call_id: message.tool_call_id, content: text };
  if (message.role !== 'assistant')
    throw new InputError(`input[${index}] is a ${message.role} message, which only the server can set.`);

  const calls = message.tool_calls?.map(({ id, function: { name, arguments: args } }) => ({
    id,
    type: 'function' as const,
    function: { name, arguments: args },
  }));
  return { role: 'assistant', content: text, ...(calls?.length && { tool_calls: calls }) };
}

/** The model's server would fetch any other address, from inside its own network. */
function partFromClient(part: ContentPart & MixedText, role: string, index: number): ContentPart {
  const { type, text, image_url: image, file } = part;
  if (type === 'text' && typeof text === 'string') return pick(part, ['type', 'text', USERS_WORDS]);
  if (
    type === 'image_url' &&
    role === 'user' &&
    typeof image?.url === 'string' &&
    image.url.startsWith('data:image/')
  ) {
    return { type, image_url: { url: image.url, ...(typeof image.detail === 'string' && { detail: image.detail }) } };
  }
  if (type === 'file' && role === 'user' && typeof file?.file_data === 'string' && file.file_data.startsWith('data:'))
    return fromClientFile(file.file_data, file.filename);
  throw new InputError(`input[${index}].content may hold only text, and a user's images and files as data: URLs.`);
}
