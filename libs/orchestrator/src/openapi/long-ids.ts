import { DIGITS } from '../schema/foreign/keywords.js';
import { pointAt } from '../schema/inspect.js';
import type { JsonSchema } from '../schema/validator.js';
import { isObject, type Json, type JsonObject, mapValues, ownValue, rawJSON } from '../util/json.js';

// An `int64` past 2^53 comes out of a result as text, so an argument of that format takes digits too.

const mayHoldDigits = (value: Json): boolean =>
  typeof value === 'string' ? /^-?\d+$/.test(value) : typeof value === 'object' && value !== null;

/** The arguments with such digits as numbers again, which `JSON.stringify` writes exactly. */
export function withLongIds(args: JsonObject, root: JsonSchema): JsonObject {
  const formsOf = (schema: unknown): JsonSchema[] => {
    if (!isObject(schema)) return [];
    const { $ref, allOf = [], anyOf = [] } = schema as JsonSchema;
    return [schema, ...[$ref && pointAt(root, $ref), ...allOf, ...anyOf].flatMap(formsOf)];
  };
  const visit = (value: Json, schemas: unknown[]): Json => {
    const forms = mayHoldDigits(value) ? schemas.flatMap(formsOf) : [];
    if (forms.length === 0) return value;
    if (typeof value === 'string')
      return forms.some(({ pattern }) => pattern === DIGITS) ? rawJSON(String(BigInt(value))) : value;
    if (Array.isArray(value))
      return value.map((item) =>
        visit(
          item,
          forms.map(({ items }) => items),
        ),
      );
    if (!isObject(value)) return value;
    const fieldsOf = (name: string): unknown[] =>
      forms.map(({ properties, additionalProperties }) => ownValue(properties, name) ?? additionalProperties);
    return mapValues(value, (field, name) => visit(field, fieldsOf(name)));
  };
  return visit(args, [root]) as JsonObject;
}
