export type ToolContentPart =
  | { type: 'text'; text: string }
  /** `data` is the file's bytes, or those in base64. */
  | { type: 'image'; data: string | Uint8Array; mimeType: string };

export interface ToolContent {
  toolContent: ({ type: 'text'; text: string } | { type: 'image'; data: string; mimeType: string })[];
}

export const IMAGE_TYPE = /^image\/[\w.+-]+$/;
export const BASE64 = /^[A-Za-z\d+/]+={0,2}$/;

export const isContentKey = (key: string | number): boolean => key === 'toolContent' || key === 'mcpContent';

/** Large results that are known to have no such key, and so need not be searched for files. */
export const withoutContent = new WeakSet<object>();

/** A tool's result that shows the model images, beside text. */
export function toolContent(parts: readonly ToolContentPart[]): ToolContent {
  if (!Array.isArray(parts)) throw new TypeError('toolContent() takes a list of parts.');
  return { toolContent: parts.map(checkedPart) };
}

function checkedPart(part: ToolContentPart, index: number): ToolContent['toolContent'][number] {
  const fault = (problem: string): TypeError => new TypeError(`Part ${index} of toolContent() ${problem}.`);
  if (part?.type === 'text' && typeof part.text === 'string') return { type: 'text', text: part.text };
  if (part?.type !== 'image') throw fault("must be { type: 'text', text } or { type: 'image', data, mimeType }");
  const { data: given, mimeType } = part;
  if (!IMAGE_TYPE.test(mimeType)) throw fault("needs a mimeType such as 'image/png'");
  const data =
    typeof given === 'string'
      ? given.replace(/^data:[^,]*;base64,|\s+/g, '')
      : ArrayBuffer.isView(given)
        ? Buffer.from(given).toString('base64')
        : '';
  if (!BASE64.test(data)) throw fault("needs the image's bytes as its data, in a Buffer or in base64");
  return { type: 'image', data, mimeType };
}
