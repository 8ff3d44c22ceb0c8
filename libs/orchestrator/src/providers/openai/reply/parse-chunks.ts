import { ModelError } from '../../../types/errors.js';
import { isObject, parseKeepingDigits, parseOrUndefined } from '../../../util/json.js';
import { quote } from '../../../util/text.js';

const ARGUMENTS_AS_OBJECT = /"arguments"\s*:\s*\{/;
const HEAD =
  /^\{(?:"(?:id|object|created|model|system_fingerprint|service_tier)": ?(?:"[^"\\]*"|\d+|null), ?)+"choices":/;
const TOKEN_FIELDS = ['arguments', 'content', 'reasoning_content', 'reasoning'];
const STRING_VALUE = /: ?"(?:[^"\\]|\\.){0,200}"/y;

export const badReply = (reason: string, cause?: unknown): ModelError =>
  new ModelError('model_bad_reply', `The model's reply ${reason}`, { cause });

export function parseChunk(text: string): object {
  try {
    const chunk: unknown = ARGUMENTS_AS_OBJECT.test(text) ? parseKeepingDigits(text) : JSON.parse(text);
    const first: unknown = Array.isArray(chunk) ? chunk[0] : chunk;
    if (isObject(first) && (first === chunk || first.error)) return first;
  } catch {
    // Reported below, with the text itself.
  }
  throw badReply(`cannot be read: ${quote(text.trim())}. Check model.baseURL; it usually ends in /v1.`);
}

/** A parsed chunk, with the text on both sides of its token. */
interface Pattern {
  before: string;
  after: string;
  chunk: object;
  /** The token is `holder[field]`. */
  holder: Record<string, unknown>;
  field: string;
}

/** Several times faster than `startsWith`. */
const begins = (text: string, start: string): boolean => text.slice(0, start.length) === start;

/**
 * Parses the chunks of one stream, which repeat nearly all of their text. Of a chunk that differs from the last only in its
 * token, only the token is parsed. So a chunk is good only until the next call. The id, time and model come only once.
 */
export function chunkParser(): (text: string) => object {
  let head: string | undefined;
  let last: Pattern | undefined;
  return (text) => {
    if (last && takesToken(last, text)) return last.chunk;
    const rest = head && begins(text, head) ? text.slice(head.length) : undefined;
    const chunk = parseChunk(rest === undefined ? text : `{"choices":${rest}`);
    if (rest === undefined) head = HEAD.exec(text)?.[0];
    last = patternOf(text, chunk);
    return chunk;
  };
}

/** False if `text` does not fit the pattern. */
function takesToken({ before, after, holder, field }: Pattern, text: string): boolean {
  const end = text.length - after.length;
  const token = text.slice(end) === after && begins(text, before) && parseOrUndefined(text.slice(before.length, end));
  if (typeof token !== 'string') return false;
  holder[field] = token;
  return true;
}

function patternOf(text: string, chunk: any): Pattern | undefined {
  const delta = chunk.choices?.[0]?.delta;
  const holder = delta?.tool_calls?.[0]?.function ?? delta;
  const field = TOKEN_FIELDS.find((name) => holder?.[name]);
  if (!field) return undefined;
  const label = `"${field}"`;
  const at = text.indexOf(label);
  const colon = (STRING_VALUE.lastIndex = at + label.length);
  // With the same label twice, it is not known which of them is the holder's.
  if (at < 0 || text.includes(label, colon) || !STRING_VALUE.test(text)) return undefined;
  return { before: text.slice(0, colon + 1), after: text.slice(STRING_VALUE.lastIndex), chunk, holder, field };
}
