import { types } from 'node:util';
import { instanceToPlain, TransformationType } from 'class-transformer';
import { CallFailure } from '../core/errors.js';
import { isObject, type Json } from '../core/json.js';
import { transformations } from '../core/package-internals.js';

const RULE_MAPS = ['_excludeMetadatas', '_exposeMetadatas', '_transformMetadatas', '_typeMetadatas'] as const;
const rules = transformations as unknown as Record<(typeof RULE_MAPS)[number], Map<unknown, unknown>>;

function hasTransformRules(value: object): boolean {
  let prototype: object | null = Object.getPrototypeOf(value);
  // The last prototype is Object's own, so plain objects cost nothing here.
  for (; prototype && Object.getPrototypeOf(prototype); prototype = Object.getPrototypeOf(prototype)) {
    const type = prototype.constructor;
    if (RULE_MAPS.some((map) => rules[map].has(type))) return true;
  }
  return false;
}

/** class-transformer takes every class apart, also a Decimal or an ObjectId that knows its own JSON. Put those back. */
function restoreJsonForms(plain: unknown, source: unknown): unknown {
  if (typeof plain !== 'object' || !plain || typeof source !== 'object' || !source) return plain;
  if ('toJSON' in source && !hasTransformRules(source)) return source;
  const fields = plain as Record<string, unknown>;
  for (const key of Object.keys(fields)) {
    const transforms = transformations.findTransformMetadatas(
      source.constructor,
      key,
      TransformationType.CLASS_TO_PLAIN,
    );
    if (transforms.length === 0) fields[key] = restoreJsonForms(fields[key], (source as typeof fields)[key]);
  }
  return plain;
}

function replacer(this: Record<string, unknown>, key: string, value: unknown): unknown {
  if (typeof value === 'bigint') return value.toString();
  const original = this[key];
  if (!isObject(original)) return value;
  // Only for classes that ask for it: class-transformer is slow, and calls any function that it finds in a field.
  if (hasTransformRules(original)) return restoreJsonForms(instanceToPlain(original), original);
  if (types.isMap(value)) return Object.fromEntries(value);
  return types.isSet(value) ? [...value] : value;
}

/** The only form in which anyone sees a tool's value. */
export function toJson(value: unknown, maxBytes: number): Json {
  const text = JSON.stringify(value, replacer) ?? 'null';
  if (Buffer.byteLength(text) > maxBytes) {
    throw new CallFailure('too_large', `The result is over the limit of ${maxBytes} bytes. Ask for less.`);
  }
  return JSON.parse(text) as Json;
}
