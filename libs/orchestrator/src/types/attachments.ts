import { orUndefined } from '../util/text.js';
import { type ContentPart, type Message, textOf } from './messages.js';

const LEFT_OUT = '(An attachment is left out here.)';

export const isAttachment = ({ type }: ContentPart): boolean => type !== 'text';

/** `undefined` for text. */
export const urlOf = ({ image_url: image, file }: ContentPart): string | undefined => image?.url ?? file?.file_data;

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

/** By how each kind of file begins, in base64. */
const IMAGE_STARTS = { '/9j/': 'image/jpeg', iVBORw: 'image/png', R0lGOD: 'image/gif', UklGR: 'image/webp' };

/** A browser takes an image's type from the file's name, and providers refuse one that the bytes contradict. */
export function withTrueImageType(url: string): string {
  const [head, stated] = /^data:(image\/[\w.+-]+);base64,/.exec(url) ?? [];
  const [, type] = (head && Object.entries(IMAGE_STARTS).find(([start]) => url.startsWith(start, head.length))) || [];
  return !type || type === stated ? url : `data:${type};base64,${url.slice(head!.length)}`;
}

export const isTextType = (mediaType: string): boolean =>
  /^text\/|[/+](?:json|xml|yaml|x-yaml|x-ndjson|jsonl|javascript|x-sh|sql|x-www-form-urlencoded)$/i.test(
    mediaType.split(';')[0]!.trim(),
  );

/** `undefined` if the bytes are no text in that charset. */
export const textOfBase64 = (data: string, charset = 'utf-8'): string | undefined =>
  orUndefined(() => new TextDecoder(charset, { fatal: true }).decode(Buffer.from(data, 'base64')));
