export type Json = null | boolean | number | string | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json;
}
export type Path = readonly (string | number)[];

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function parseOrUndefined(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The object, list or string of which this text is the JSON. */
export const jsonIn = (text: string): unknown => (/^["[{]/.test(text) ? parseOrUndefined(text) : undefined);

export function ownValue<T>(object: Readonly<Record<string, T>> | undefined, key: string): T | undefined {
  return object && Object.hasOwn(object, key) ? object[key] : undefined;
}

/** Sets an own property, also one named `__proto__`. */
export function setOwn(target: object, key: string | number, value: unknown): void {
  if (key !== '__proto__') (target as Record<string, unknown>)[key] = value;
  else Object.defineProperty(target, key, { value, enumerable: true, writable: true, configurable: true });
}

export function filterKeys<T>(object: Readonly<Record<string, T>>, keep: (key: string) => boolean): Record<string, T> {
  const kept: Record<string, T> = {};
  for (const key of Object.keys(object)) if (keep(key)) setOwn(kept, key, object[key]);
  return kept;
}

export function mapValues<From, To>(
  object: Readonly<Record<string, From>>,
  change: (value: From, key: string) => To,
): Record<string, To> {
  const changed: Record<string, To> = {};
  for (const key of Object.keys(object)) setOwn(changed, key, change(object[key]!, key));
  return changed;
}

/** Those of the fields that have a value. */
export function pick<T, Key extends keyof T>(object: T, keys: readonly Key[]): Pick<T, Key> {
  const picked = {} as Pick<T, Key>;
  for (const key of keys) if (object[key] !== undefined) picked[key] = object[key];
  return picked;
}

export function withoutUndefined<T extends object>(object: T): T {
  const kept: Partial<T> = {};
  for (const key in object) if (object[key] !== undefined) kept[key] = object[key];
  return kept as T;
}

/** Copies arrays and objects to any depth, keeping each object's class. Dates, maps and the like are shared. */
export function deepCopy<T>(value: T): T {
  if (typeof value !== 'object') return value;
  if (Array.isArray(value)) return value.map(deepCopy) as T;
  if (value !== null && Object.getPrototypeOf(value) === Object.prototype) {
    // A spread is many times faster than adding each field.
    const copy: Record<string, unknown> = { ...(value as object) };
    for (const key in copy) if (typeof copy[key] === 'object') copy[key] = deepCopy(copy[key]);
    return copy as T;
  }
  if (!isObject(value) || Object.prototype.toString.call(value) !== '[object Object]') return value;
  const copy: object = Object.create(Object.getPrototypeOf(value));
  for (const key of Reflect.ownKeys(value) as string[]) setOwn(copy, key, deepCopy(value[key]));
  return copy as T;
}

export function isPlainObject(value: unknown): value is JsonObject {
  // Under jest, `Object.prototype` may be another realm's.
  return isObject(value) && Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype) === null;
}

/** Copies arrays and plain objects to any depth. An instance, such as an ORM's entity, is shared. */
export function plainCopy<T>(value: T): T {
  if (Array.isArray(value)) return value.map(plainCopy) as T;
  if (!isPlainObject(value)) return value;
  return mapValues(value, plainCopy) as T;
}

/** Whatever the order of their keys. */
export function isSameJson(one: unknown, other: unknown): boolean {
  if (one === other) return true;
  if (typeof one !== 'object' || typeof other !== 'object' || !one || !other) return false;
  if (Array.isArray(one) || Array.isArray(other)) {
    if (!Array.isArray(one) || !Array.isArray(other) || one.length !== other.length) return false;
    for (let at = 0; at < one.length; at++) if (!isSameJson(one[at], other[at])) return false;
    return true;
  }
  const keys = Object.keys(one);
  for (const key of keys) {
    if (!Object.hasOwn(other, key) || !isSameJson((one as JsonObject)[key], (other as JsonObject)[key])) return false;
  }
  return keys.length === Object.keys(other).length;
}

export function formatPath(path: Path): string {
  return path.map((key, index) => (typeof key === 'number' ? `[${key}]` : index ? `.${key}` : key)).join('');
}

/** With `copied`, it first copies each container along the path that is not among them, so that the originals stay as they are. */
export function setAt(root: object, path: Path, value: unknown, copied?: Set<unknown>): void {
  let parent = root as Record<string, unknown>;
  for (const key of path.slice(0, -1)) {
    let child = parent[key] as object;
    if (copied && !copied.has(child)) {
      child = Array.isArray(child) ? [...child] : { ...child };
      copied.add(child);
      setOwn(parent, key, child);
    }
    parent = child as Record<string, unknown>;
  }
  if (value === undefined && !Array.isArray(parent)) delete parent[path.at(-1)!];
  else setOwn(parent, path.at(-1)!, value ?? null);
}

export const { rawJSON } = JSON as unknown as { rawJSON: (text: string) => Json };

/** Parses JSON whose parts will be written out again, so that a 19-digit id keeps its digits. */
export function parseKeepingDigits(text: string): any {
  return JSON.parse(text, (_key, value: unknown, context?: { source?: string }) =>
    typeof value === 'number' && context?.source && context.source.length > 15 ? rawJSON(context.source) : value,
  );
}

export type Leaf = string | number | boolean;

/** Visits each text, number and boolean in a value, with the nearest key above it. `key` is that of the value itself. */
export function forEachLeaf(value: Json | undefined, visit: (leaf: Leaf, key: string) => void, key = ''): void {
  if (Array.isArray(value)) for (const item of value) forEachLeaf(item, visit, key);
  else if (isObject(value)) for (const name of Object.keys(value)) forEachLeaf(value[name], visit, name);
  else if (value !== null && value !== undefined) visit(value, key);
}
