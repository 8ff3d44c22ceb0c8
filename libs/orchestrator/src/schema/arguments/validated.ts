import { types } from 'node:util';
import {
  deepCopy,
  isObject,
  isPlainObject,
  isSameJson,
  type Json,
  type JsonObject,
  ownValue,
  setOwn,
} from '../../util/json.js';
import { isDto } from '../dto/dto-fields.js';
import { dereference } from '../inspect.js';
import type { JsonSchema } from '../validator.js';
import { MAX_DEPTH } from './parse-arguments.js';

/**
 * What validation made of the arguments, as JSON. A value that JSON cannot hold whole, such as an object with private
 * fields, is given as it was sent, so that two different values never look the same.
 */
export function validatedAsJson(validated: unknown, sent: JsonObject): JsonObject {
  if (!hasOnlyFields(validated) || isSameJson(validated, sent)) return sent;
  const json: JsonObject = {};
  let hasLostOne = false;
  for (const [name, value] of Object.entries(validated)) {
    if (value === undefined) continue;
    const own = fitsJson(value) ? asJson(value) : ownValue(sent, name);
    if (own === undefined) hasLostOne = true;
    else setOwn(json, name, own);
  }
  return hasLostOne ? { ...sent, ...json } : json;
}

/** The arguments that validation has now made differently than `before`, such as a new id, with their earlier values. */
export function earlierValues(validated: unknown, before: JsonObject): Record<string, unknown> {
  const changed = Object.entries(hasOnlyFields(validated) ? validated : {}).filter(
    ([name, value]) => Object.hasOwn(before, name) && fitsJson(value) && !isSameJson(asJson(value), before[name]),
  );
  return Object.fromEntries(changed.map(([name, value]) => [name, inFormOf(value, before[name]!)]));
}

const hasDefaults = new WeakMap<JsonSchema, boolean>();

/** The arguments with the `default` of each field that they leave out. */
export function withSchemaDefaults(value: Json, declared: JsonSchema | undefined, root: JsonSchema): Json {
  if (typeof value !== 'object' || value === null || !isObject(declared)) return value;
  if (!hasDefaults.has(root)) hasDefaults.set(root, JSON.stringify(root).includes('"default"'));
  if (!hasDefaults.get(root)) return value;
  const { properties, items } = dereference(declared, root);
  if (Array.isArray(value)) return items ? value.map((item) => withSchemaDefaults(item, items, root)) : value;
  let filled = value;
  for (const [name, field] of Object.entries(properties ?? {})) {
    const own = Object.hasOwn(value, name) ? withSchemaDefaults(value[name]!, field, root) : field?.default;
    if (own !== undefined && own !== ownValue(value, name))
      setOwn(filled === value ? (filled = { ...value }) : filled, name, own);
  }
  return filled;
}

const hasOnlyFields = (value: unknown): value is Record<string, unknown> =>
  isPlainObject(value) || (isObject(value) && isDto(value.constructor));

function fitsJson(value: unknown, levels = MAX_DEPTH): boolean {
  if (typeof value === 'number') return Number.isFinite(value);
  if (typeof value !== 'object') return typeof value !== 'function' && typeof value !== 'symbol';
  if (value === null || types.isDate(value)) return true;
  const hasParts = Array.isArray(value) || hasOnlyFields(value);
  return hasParts && levels > 0 && Object.values(value).every((part) => fitsJson(part, levels - 1));
}

/** A DTO's own `toJSON()` is not asked, since it may hide a field. */
function asJson(value: unknown): Json {
  if (typeof value === 'bigint') return String(value);
  if (types.isDate(value)) return value.toJSON();
  if (Array.isArray(value)) return value.map(asJson);
  if (!isObject(value)) return (value ?? null) as Json;
  const fields = Object.entries(value).filter(([, field]) => field !== undefined);
  return Object.fromEntries(fields.map(([name, field]) => [name, asJson(field)]));
}

/** `json` with the dates, big integers and classes that `model` has in the same places. */
function inFormOf(model: unknown, json: Json): unknown {
  if (typeof json === 'string')
    return types.isDate(model) ? new Date(json) : typeof model === 'bigint' ? BigInt(json) : json;
  if (Array.isArray(json)) return json.map((item, index) => inFormOf((model as unknown[])?.[index], item));
  if (!isObject(json) || !isObject(model)) return deepCopy(json);
  const value: object = Object.create(Object.getPrototypeOf(model));
  for (const [name, field] of Object.entries(json)) setOwn(value, name, inFormOf(ownValue(model, name), field));
  return value;
}
