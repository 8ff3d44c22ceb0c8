import type { AssistantMessage, ContentPart, Message } from '../../types/messages.js';
import { isObject, type Json, jsonIn } from '../../util/json.js';
import type { Masks } from './masks.js';

/** `key` is that of the field that holds the text, if one does. A field's JSON may itself be one private value. */
function maskText(masks: Masks, text: string, isArguments = false, key?: string): string {
  const isMaskedInParts = jsonIn(text) !== undefined && !(key !== undefined && masks.knows(text));
  return isMaskedInParts ? maskJson(masks, text, isArguments) : masks.mask(text, key);
}

export function maskValue(masks: Masks, value: Json, key: string): Json {
  if (Array.isArray(value)) return value.map((item) => maskValue(masks, item, key));
  if (isObject(value))
    return Object.fromEntries(
      Object.entries(value).map(([name, field]) => [masks.mask(name), maskValue(masks, field, name)]),
    );
  if (value === null || value === undefined) return value;
  const masked = maskText(masks, String(value), key === 'arguments', key);
  return masked === String(value) ? value : masked;
}

export function maskMessage(masks: Masks, message: Message): Message {
  const mask = (text: string, isArguments = false): string => maskText(masks, text, isArguments);
  const maskPart = (part: ContentPart): ContentPart =>
    part.file?.filename
      ? { ...part, file: { ...part.file, filename: mask(part.file.filename) } }
      : { ...part, ...(part.text && { text: mask(part.text) }) };
  const masked = { ...message } as AssistantMessage & { name?: string };
  const { content, tool_calls: calls } = masked;
  if (content) masked.content = Array.isArray(content) ? content.map(maskPart) : mask(content);
  // Providers allow no placeholder in a name.
  if (masked.name && mask(masked.name) !== masked.name) delete masked.name;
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
    // A result may be JSON as text, whose own escapes would hide where a value begins.
    const shown = text === inner ? masks.mask(text, isArguments || key) : maskText(masks, text, isArguments, key);
    if (isKey && shown === text) plainKeys.set(inner, (key = lastKeyOf(text)));
    if (shown === text) continue;
    if (json[start] !== '"') masks.noteScalar(text);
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
