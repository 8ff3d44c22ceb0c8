import { deepCopy, isPlainObject, type JsonObject, setOwn } from './json.js';
import { notedSizeOf } from './sizes.js';

/** From this many bytes, a copy is put off until someone reads it. */
const LAZY_BYTES = 32_768;

/** As `deepCopy`, for a run's values. A large one costs nothing until it is read, however often it is there. */
export function lazyCopy<T>(value: T): T {
  if (!Array.isArray(value) && !isPlainObject(value)) return deepCopy(value);
  const copy: object = Array.isArray(value) ? [] : {};
  for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
    const part = (value as JsonObject)[key];
    if ((notedSizeOf(part) ?? 0) < LAZY_BYTES) setOwn(copy, key, lazyCopy(part));
    else copyOnRead(copy, key, () => deepCopy(part));
  }
  return copy as T;
}

/** Gives `target` a field whose value is made when it is first read. */
export function copyOnRead(target: object, key: string | number, make: () => unknown): void {
  const keep = (own: unknown): unknown => (Reflect.defineProperty(target, key, { value: own, writable: true }), own);
  Object.defineProperty(target, key, { enumerable: true, configurable: true, get: () => keep(make()), set: keep });
}
