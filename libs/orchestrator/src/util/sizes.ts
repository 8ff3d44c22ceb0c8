import type { JsonObject } from './json.js';

// A run's values never change, and one may be passed to a thousand calls. So the size of a large one is kept, and
// whatever else is costly to work out for it can be too.

/** From this many bytes, a value is worth finding again. */
export const LARGE_BYTES = 4_096;

/** A value is rarely passed deeper than this within arguments, and looking for one at every level would slow the walk. */
export const LARGE_DEPTH = 6;

const sizes = new WeakMap<object, number>();

/** The size of an object or a list that was noted as large. */
export const notedSizeOf = (value: unknown): number | undefined =>
  typeof value === 'object' && value !== null ? sizes.get(value) : undefined;

/** For a value that may be passed on whole. Gives its size. */
export function noteSize(value: unknown, bytes = bytesOf(value)): number {
  if (bytes >= LARGE_BYTES && typeof value === 'object') sizes.set(value!, bytes);
  return bytes;
}

/** Writing a fraction out only to measure it is slow. */
const FRACTION_BYTES = 8;

export function bytesOfScalar(value: unknown): number {
  if (typeof value === 'string') return Buffer.byteLength(value) + 2;
  if (typeof value === 'number') return Number.isInteger(value) ? `${value}`.length : FRACTION_BYTES;
  return value === false ? 5 : 4;
}

/** About the bytes of a value as JSON, apart from escapes. It stops counting somewhere past `most`. */
export function bytesOf(value: unknown, most = Infinity, depth = 0): number {
  if (typeof value !== 'object' || value === null) return bytesOfScalar(value);
  const noted = depth <= LARGE_DEPTH ? sizes.get(value) : undefined;
  if (noted !== undefined) return noted;
  let bytes = 1;
  if (Array.isArray(value)) {
    for (let at = 0; at < value.length && bytes <= most; at++) bytes += bytesOf(value[at], most, depth + 1) + 1;
  } else {
    for (const key in value) {
      bytes += key.length + 4 + bytesOf((value as JsonObject)[key], most, depth + 1);
      if (bytes > most) break;
    }
  }
  return Math.max(2, bytes);
}
