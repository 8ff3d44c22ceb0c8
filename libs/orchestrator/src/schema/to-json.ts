import { types } from 'node:util';
import { CallFailure } from '../core/errors.js';
import { isObject, type Json } from '../core/json.js';
import { hasClassRules, underClassRules } from './class-rules.js';
import { requireData } from './no-data.js';

function replacer(this: Record<string, unknown>, key: string, value: unknown): unknown {
  if (typeof value === 'bigint') return value.toString();
  const original = this[key];
  if (!isObject(original)) return value;
  requireData(original);
  // Only for classes that ask for it: class-transformer is slow, and calls any function that it finds in a field.
  if (hasClassRules(original)) return underClassRules(original, value);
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
