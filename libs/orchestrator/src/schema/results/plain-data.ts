import { isContentKey } from '../../types/tool-content.js';
import type { Json, JsonObject } from '../../util/json.js';
import { bytesOfScalar } from '../../util/sizes.js';

/** Past this many values, the same ones are likely being met again and again. */
const MOST_VALUES = 20_000_000;

/**
 * What `JSON.parse(JSON.stringify(value))` would give, in a third of the time, with its size as `bytesOf` has it.
 * `undefined` if the value holds anything but JSON, dates, `undefined` and the instances that `isOnlyFields` accepts.
 */
export function copyPlainData(
  root: unknown,
  mostLevels: number,
  isOnlyFields?: (instance: object) => boolean,
): { json: Json; bytes: number; hasContent: boolean } | undefined {
  let [bytes, left, isPlain, hasContent] = [0, MOST_VALUES, true, false];

  function scalar(value: unknown): Json {
    const json = typeof value === 'number' ? (Number.isFinite(value) ? value + 0 : null) : (value ?? null);
    isPlain &&= typeof json !== 'function' && typeof json !== 'bigint' && typeof json !== 'symbol';
    bytes += bytesOfScalar(json);
    return json as Json;
  }

  function copy(value: any, levels: number): Json {
    if (typeof value !== 'object' || value === null) return scalar(value);
    const prototype = Object.getPrototypeOf(value);
    if (prototype === Date.prototype) return scalar(value.toJSON());
    isPlain &&= levels > 0 && --left >= 0 && value.toJSON === undefined;
    if (isPlain && prototype === Array.prototype) {
      // A list that grows by `push` keeps room for 17 items, however few it has.
      const items: Json[] = value.slice();
      for (let at = 0; at < items.length && isPlain; at++) items[at] = copy(items[at], levels - 1);
      bytes += 1 + (items.length || 1);
      return items;
    }
    const isInstance = prototype !== Object.prototype;
    isPlain &&= isInstance ? isOnlyFields?.(value) === true : !(Symbol.asyncIterator in value);
    if (!isPlain) return null;
    const fields: JsonObject = {};
    for (const key in value) {
      const field = isInstance && !Object.hasOwn(value, key) ? undefined : value[key];
      if (field === undefined) continue;
      bytes += key.length + 4;
      fields[key] = typeof field === 'object' ? copy(field, levels - 1) : scalar(field);
      isPlain &&= key !== '__proto__';
      hasContent ||= isContentKey(key);
    }
    bytes++;
    return fields;
  }

  const json = copy(root, mostLevels);
  return isPlain ? { json, bytes, hasContent } : undefined;
}
