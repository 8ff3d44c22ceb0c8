import type { AssistantMessage, ContentPart, Message } from '../../types/messages.js';
import { parseOrUndefined } from '../../util/json.js';
import type { Masks } from './masks.js';
export function maskMessage(masks: Masks, message: Message): Message {
  const mask = (text: string, isArguments = false): string =>
    /^["[{]/.test(text) && parseOrUndefined(text) !== undefined ? maskJson(masks, text, isArguments) : masks.mask(text);
  const maskPart = (part: ContentPart): ContentPart =>
    part.file?.filename
      ? { ...part, file: { ...part.file, filename: mask(part.file.filename) } }
      : { ...part, ...(part.text && { text: mask(part.text) }) };
  const masked = { ...message } as AssistantMessage;
  const { content, tool_calls: calls } = masked;
  if (content) masked.content = Array.isArray(content) ? content.map(maskPart) : mask(content);
  // Signed reasoning cannot be changed. It is never restored, and so needs no masking.
  for (const field of ['reasoning', 'reasoning_content'] as const)
    if (masked[field]) masked[field] = mask(masked[field]);
  if (calls)
    masked.tool_calls = calls.map((call) => ({
      ...call,
      function: { ...call.function, arguments: mask(call.function.arguments, true) },
    }));
  return masked;
}

/** What stands between two strings, numbers or booleans, and one of those. */
const GAP = /(?:[\s,:[\]{}]|null)*/y;
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[^\s,\]}]+/y;

const endOf = (pattern: RegExp, text: string, at: number): number => (
  (pattern.lastIndex = at),
  pattern.test(text),
  pattern.lastIndex
);

/** Masks each string and number by itself, so that the JSON stays valid and an escape hides nothing. */
function maskJson(masks: Masks, json: string, isArguments: boolean): string {
  let masked = '';
  let copied = 0;
  let key = '';
  // Each row has the same keys. A selection is shown under its path, which ends in the key.
  const plainKeys = new Map<string, string>();
  for (let start = endOf(GAP, json, 0), end; start < json.length; start = endOf(GAP, json, end)) {
    end = endOf(TOKEN, json, start);
    const inner = json[start] === '"' ? json.slice(start + 1, end - 1) : json.slice(start, end);
    const isKey = json[end] === ':';
    if (isKey) key = plainKeys.get(inner) ?? '';
    if (isKey && key) continue;
    const text = inner.includes('\\') ? (JSON.parse(`"${inner}"`) as string) : inner;
    const shown = masks.mask(text, isArguments || key);
    if (isKey && shown === text) plainKeys.set(inner, (key = lastKeyOf(text)));
    if (shown === text) continue;
    masked += json.slice(copied, start) + (text === inner ? `"${shown}"` : JSON.stringify(shown));
    copied = end;
  }
  return masked + json.slice(copied);
}

/** Of `result[*].address` or `[0].address`, `address`. */
export const lastKeyOf = (path: string): string =>
  path
    .replace(/\[(?!['"])[^[\]]*\]/g, '')
    .split(/[.[\]'"]/)
    .findLast(Boolean) ?? '';
