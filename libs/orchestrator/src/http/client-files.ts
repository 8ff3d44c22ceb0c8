import { isTextType, textOfBase64 } from '../types/attachments.js';
import { type ContentPart, type MixedText, USERS_WORDS } from '../types/messages.js';
import { quote } from '../util/text.js';

const IMAGE = /^image\/(?:png|jpeg|gif|webp)$/;

/** Browsers give these no type, or Excel's. */
const TEXT_NAME = /\.(?:txt|md|csv|log|ya?ml)$/i;

/**
 * A file that a client has attached, as a part of a message. The client sends it again with every later message, so one that
 * cannot be used becomes a note, and is never an error.
 */
export function fromClientFile(url = '', filename: unknown): ContentPart {
  const name = typeof filename === 'string' ? filename : 'file';
  const note = (words: string): ContentPart & MixedText => ({
    type: 'text',
    text: `(The user attached ${quote(name)}${words}`,
    [USERS_WORDS]: '',
  });
  const [head, type = '', charset] = /^data:([^;,]*)(?:;charset=([\w-]+))?;base64,/i.exec(url) ?? [];
  if (head && IMAGE.test(type)) return { type: 'image_url', image_url: { url } };
  if (head && type === 'application/pdf')
    return { type: 'file', file: { file_data: url, filename: name === 'file' ? 'file.pdf' : name } };
  const isText = head && (isTextType(type) || TEXT_NAME.test(name));
  const text = isText ? textOfBase64(url.slice(head.length), charset) : undefined;
  return text === undefined
    ? note(', which cannot be read. Images, PDFs and text in UTF-8 can.)')
    : note(`:)\n${text}`);
}
