import { canonicalJson } from '../util/canonical-json.js';
import { isObject, mapValues, parseOrUndefined } from '../util/json.js';

/** A 19-digit id would be rounded as a number, so it becomes text. Text that is no JSON stays as it is. */
export function parseKeepingIds(text: string): unknown {
  const keepDigits = (_key: string, value: unknown, { source = '' }: { source?: string } = {}): unknown =>
    typeof value === 'number' && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? source : value;
  try {
    return JSON.parse(text, hasLongNumber(text) ? keepDigits : undefined);
  } catch {
    return text;
  }
}

const ROUNDED = '(A number that is too long to be read exactly.)';

const hasLongNumber = (json: string): boolean => /(?<![\d.])\d{16}/.test(json);

/**
 * For a value that has been parsed already, with its long ids rounded. A part gets its digits back from the one text that
 * repeats it as JSON. Any other id is taken out: neighbouring ids round alike, so a write could go to another record.
 */
export function withExactIds(value: unknown, texts: readonly string[]): unknown {
  const json = JSON.stringify(value);
  if (!hasLongNumber(json) && !texts.some(hasLongNumber)) return value;
  const isOnlyOne = (part: unknown): boolean => json.split(JSON.stringify(part), 3).length === 2;
  const byRounded = Map.groupBy(new Set(texts), (text) => canonicalJson(parseOrUndefined(text) ?? null));
  // Some servers wrap a result, and give each element of a list its own text.
  const exact = (part: unknown, depth: number): unknown => {
    const [text, other] = (depth <= 2 && part !== null && byRounded.get(canonicalJson(part))) || [];
    if (text !== undefined && other === undefined && typeof part !== 'string' && isOnlyOne(part))
      return parseKeepingIds(text);
    if (Array.isArray(part)) return part.map((element) => exact(element, depth + 1));
    if (isObject(part)) return mapValues(part, (field) => exact(field, depth + 1));
    return typeof part === 'number' && Math.abs(part) > Number.MAX_SAFE_INTEGER && Math.abs(part) < 1e21
      ? ROUNDED
      : part;
  };
  return exact(value, 0);
}
