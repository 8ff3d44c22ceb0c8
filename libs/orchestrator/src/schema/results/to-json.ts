import { types } from 'node:util';
import { CallFailure } from '../../types/errors.js';
import { withoutContent } from '../../types/tool-content.js';
import { isObject, type Json } from '../../util/json.js';
import { LARGE_BYTES, noteSize } from '../../util/sizes.js';
import { MAX_DEPTH } from '../arguments/parse-arguments.js';
import { hasClassRules, underClassRules, underOwnRules } from './class-rules.js';
import { requireData } from './no-data.js';
import { copyPlainData } from './plain-data.js';

/** An escape takes at most this many times the bytes of its character. */
const MOST_ESCAPED = 6;

/** An estimate will do unless escapes could take the value over the limit, or make it a large one. */
const isCloseEnough = (bytes: number, maxBytes: number): boolean =>
  bytes * MOST_ESCAPED < (bytes < LARGE_BYTES ? Math.min(LARGE_BYTES, maxBytes) : maxBytes);

/** As most of an ORM's entities are. */
function isOnlyFields(instance: object): boolean {
  if (Object.prototype.toString.call(instance) !== '[object Object]' || hasClassRules(instance)) return false;
  requireData(instance);
  return true;
}

function replacer(this: Record<string, unknown>, key: string, json: unknown): unknown {
  if (typeof json === 'bigint') return json.toString();
  const original = this[key];
  if (!isObject(original)) return json;
  requireData(original);
  const value = underOwnRules(json, original);
  // Only for classes that ask for it: class-transformer is slow, and calls any function that it finds in a field.
  if (hasClassRules(original)) return underClassRules(original, value);
  if (types.isMap(value)) return Object.fromEntries(value);
  return types.isSet(value) ? [...value] : value;
}

/** The only form in which anyone sees a tool's value. */
export function toJson(value: unknown, maxBytes: number): Json {
  const plain = copyPlainData(value, MAX_DEPTH, isOnlyFields);
  if (plain && plain.bytes >= LARGE_BYTES && typeof plain.json === 'object' && !plain.hasContent)
    withoutContent.add(plain.json!);
  if (plain && isCloseEnough(plain.bytes, maxBytes)) return (noteSize(plain.json, plain.bytes), plain.json);
  // A replacer makes it several times slower.
  const text = (plain ? JSON.stringify(plain.json) : JSON.stringify(value, replacer)) ?? 'null';
  const bytes = Buffer.byteLength(text);
  if (bytes > maxBytes)
    throw new CallFailure('too_large', `The result is over the limit of ${maxBytes} bytes. Ask for less.`);
  const json = plain ? plain.json : (JSON.parse(text) as Json);
  noteSize(json, bytes);
  return json;
}
