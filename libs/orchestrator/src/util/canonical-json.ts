import { setOwn } from './json.js';
import { LARGE_DEPTH, notedSizeOf } from './sizes.js';

const sortedLarge = new WeakMap<object, unknown>();

/** The same text for equal values, whatever the order of their keys. Fingerprints in stores depend on its exact form. */
export const canonicalJson = (value: unknown): string => JSON.stringify(withSortedKeys(value, 0));

function withSortedKeys(value: any, depth: number): unknown {
  if (typeof value !== 'object' || value === null) return value;
  if (typeof value.toJSON === 'function') return withSortedKeys(value.toJSON(), depth);
  const isLarge = depth <= LARGE_DEPTH && notedSizeOf(value) !== undefined;
  if (isLarge && sortedLarge.has(value)) return sortedLarge.get(value);

  const sorted = Array.isArray(value) ? value.map((item) => withSortedKeys(item, depth + 1)) : {};
  if (!Array.isArray(value))
    for (const key of Object.keys(value).sort()) setOwn(sorted, key, withSortedKeys(value[key], depth + 1));
  if (isLarge) sortedLarge.set(value, sorted);
  return sorted;
}
