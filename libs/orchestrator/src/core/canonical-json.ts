import { LARGE_DEPTH, notedSizeOf } from './sizes.js';

const texts = new WeakMap<object, string>();

/** The same text for equal values, whatever the order of their keys. Fingerprints in stores depend on its exact form. */
export function canonicalJson(value: unknown, depth = 0): string {
  const json: any = typeof (value as any)?.toJSON === 'function' ? (value as any).toJSON() : value;
  if (typeof json !== 'object' || json === null || isRawJson(json)) return JSON.stringify(json);
  const isLarge = depth <= LARGE_DEPTH && notedSizeOf(json) !== undefined;
  if (isLarge && texts.has(json)) return texts.get(json)!;

  let text = '';
  if (Array.isArray(json)) {
    text = `[${json.map((item) => canonicalJson(item, depth + 1) ?? 'null').join()}]`;
  } else {
    for (const key of inCanonicalOrder(Object.keys(json))) {
      const field = canonicalJson(json[key], depth + 1);
      if (field !== undefined) text += `${text && ','}${JSON.stringify(key)}:${field}`;
    }
    text = `{${text}}`;
  }
  if (isLarge) texts.set(json, text);
  return text;
}

const { isRawJSON: isRawJson } = JSON as unknown as { isRawJSON: (value: unknown) => boolean };

/** Sorted, except that an object always has the keys that are indexes first. */
function inCanonicalOrder(keys: string[]): string[] {
  const startsWithIndex = keys.length > 1 && keys[0]!.charCodeAt(0) <= 57;
  keys.sort();
  return startsWithIndex ? Object.keys(Object.fromEntries(keys.map((key) => [key, 0]))) : keys;
}
