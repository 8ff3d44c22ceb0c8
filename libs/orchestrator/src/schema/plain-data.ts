/** Past this many values, the same ones are likely being met again and again. */
const MOST_VALUES = 20_000_000;

/** True if there is nothing in the value but JSON, and perhaps dates and `undefined`. Most values need no closer look. */
export function isPlainData(root: unknown, mostLevels: number): boolean {
  let left = MOST_VALUES;
  function isPlain(value: any, levels: number): boolean {
    if (typeof value !== 'object') return typeof value !== 'function' && typeof value !== 'bigint';
    if (value === null) return true;
    const prototype = Object.getPrototypeOf(value);
    if (prototype === Date.prototype) return true;
    if (levels <= 0 || --left < 0 || value.toJSON !== undefined) return false;
    if (prototype === Array.prototype) {
      for (const item of value) if (!isPlain(item, levels - 1)) return false;
      return true;
    }
    if (prototype !== Object.prototype || Symbol.asyncIterator in value) return false;
    for (const key in value) if (!isPlain(value[key], levels - 1)) return false;
    return true;
  }
  return isPlain(root, mostLevels);
}
