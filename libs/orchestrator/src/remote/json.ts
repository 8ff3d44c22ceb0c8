import { isSameJson, parseOrUndefined } from '../core/json.js';

/** A 19-digit id would be rounded as a number, so it becomes text. Text that is no JSON stays as it is. */
export function parseKeepingIds(text: string): unknown {
  const keepDigits = (_key: string, value: unknown, { source = '' }: { source?: string } = {}): unknown =>
    typeof value === 'number' && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? source : value;
  try {
    return JSON.parse(text, /(?<![\d.])\d{16}/.test(text) ? keepDigits : undefined);
  } catch {
    return text;
  }
}

const ROUNDED = '(A number that is too long to be read exactly.)';

/**
 * For a value that has been parsed already, with its long ids rounded. They get their digits back from `text`. One that
 * is not there is taken out, since a write would go to another record with it.
 */
export function withExactIds(value: unknown, text: string): unknown {
  const json = JSON.stringify(value);
  if (!/(?<![\d.])\d{16}/.test(json)) return value;
  // Neighbouring ids round to the same number, so only a text that is the whole value can tell them apart.
  if (isSameJson(parseOrUndefined(text), value)) return parseKeepingIds(text);
  const written = Map.groupBy(new Set(text.match(/-?(?<![\d.])\d{16,}(?![\d.]*\d)/g)), Number);
  return JSON.parse(json, (_key, part: unknown) => {
    if (typeof part !== 'number' || Math.abs(part) <= Number.MAX_SAFE_INTEGER || Math.abs(part) >= 1e21) return part;
    const same = written.get(part) ?? [];
    return same.length === 1 ? same[0] : ROUNDED;
  });
}
