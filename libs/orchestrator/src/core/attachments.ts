import { type ContentPart, type Message, textOf } from './messages.js';

const LEFT_OUT = '(An attachment is left out here.)';

export const isAttachment = ({ type }: ContentPart): boolean => type !== 'text';

export const attachmentsIn = ({ content }: Message): number =>
  Array.isArray(content) ? content.filter(isAttachment).length : 0;

/** The message as text, with a note in the place of each attachment. */
export function withNotesForImages<M extends Message>(message: M, note = LEFT_OUT): M {
  if (!attachmentsIn(message)) return message;
  const parts = (message.content as ContentPart[]).map((part) =>
    isAttachment(part) ? { type: 'text', text: note } : part,
  );
  return { ...message, content: textOf(parts) };
}

/** The same list, if it has none. */
export function withoutImages(messages: Message[]): Message[] {
  return messages.some(attachmentsIn) ? messages.map((message) => withNotesForImages(message)) : messages;
}

export const hasToolImage = (message: Message): boolean => message.role === 'tool' && attachmentsIn(message) > 0;
