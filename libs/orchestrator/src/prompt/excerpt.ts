import { jsonTypeOf } from '../schema/inspect.js';
import { isObject, type Json } from '../util/json.js';
import { bytesOf } from '../util/sizes.js';
import { cut } from '../util/text.js';

const MOST_KEYS = 30;
const HUGE_BYTES = 1_000_000;

/** Writing it out only to measure it would stall the process. */
export const isHuge = (value: unknown): boolean => bytesOf(value, HUGE_BYTES) > HUGE_BYTES;

const sizeOf = (value: Json): number => (isHuge(value) ? bytesOf(value) : JSON.stringify(value).length);

/** The most that each of these may take so that all fit in `budget`. Small ones leave their share to the rest. */
export function fairShare(sizes: readonly number[], budget: number): number {
  let left = budget;
  for (const [index, size] of sizes.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(left / (sizes.length - index));
    if (size > share) return share;
    left -= size;
  }
  return Infinity;
}

/** One line such as `{total:number,rows:{id:number}[5000]}`. A list is described by its first element. */
export function shapeOfValue(value: Json, depth = 4): string {
  if (Array.isArray(value))
    return `${value.length && depth ? shapeOfValue(value[0]!, depth - 1) : ''}[${value.length}]`;
  if (!isObject(value) || depth === 0) return jsonTypeOf(value);
  const keys = Object.keys(value);
  const fields = keys.slice(0, MOST_KEYS).map((key) => `${cut(key, 60)}:${shapeOfValue(value[key]!, depth - 1)}`);
  return `{${fields.join(',')}${keys.length > MOST_KEYS ? ',…' : ''}}`;
}

/** The first part of a value, in about `budget` characters. An object keeps its small fields, wherever they stand. */
export function startOf(value: Json, budget: number, depth = 6): Json {
  if (typeof value === 'string') return cutEscaped(value, budget);
  if (typeof value !== 'object' || value === null) return value;
  if (depth === 0 || budget < 20) return '…';

  if (Array.isArray(value)) {
    let left = budget - '[,"…"]'.length;
    const count = value.findIndex((item) => (left -= sizeOf(item) + 1) < 0);
    if (count < 0) return value;
    return [
      ...(count ? value.slice(0, count) : [startOf(value[0]!, budget - 6, depth - 1)]),
      ...(value.length > 1 ? ['…'] : []),
    ];
  }
  let left = budget;
  const all = Object.entries(value);
  const count = all.findIndex(([key]) => (left -= key.length + 24) < 0);
  const entries = count < 0 ? all : all.slice(0, count);
  const sizes = entries.map(([, child]) => sizeOf(child));
  const share = fairShare(
    sizes,
    entries.reduce((room, [key]) => room - key.length - 4, budget - 10),
  );
  const kept = entries.map(([key, child], index) => [
    key,
    sizes[index]! > share ? startOf(child, share, depth - 1) : child,
  ]);
  return Object.fromEntries(count < 0 ? kept : [...kept, ['…', '…']]);
}

function cutEscaped(text: string, budget: number): string {
  let start = cut(text, budget);
  while (start.length > 1 && sizeOf(start) > budget) start = cut(start, Math.floor(start.length * 0.8));
  return start;
}

/** A long text's start and end. Neither stops inside a number or an address, which a masking hook would then not know. */
export function withoutMiddle(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  const endChars = Math.floor(maxChars / 4);
  const start = cut(text, Math.floor(maxChars) - endChars);
  const whole = start.slice(0, -60) + start.slice(-60).replace(/[\w.+-]*[\d@][\w@.+ -]{0,30}…$/, '…');
  return whole + text.slice(text.length - endChars).replace(/^[\udc00-\udfff]|^[\w@.+ -]{0,30}[\d@][\w@.+-]{0,30}/, '');
}
