import { isTextType } from '../../types/attachments.js';
import { ownValue } from '../../util/json.js';
import type { JsonSchema } from '../validator.js';
import { portablePattern } from './patterns.js';

const TYPES = new Set(['object', 'array', 'string', 'number', 'integer', 'boolean', 'null']);
const TYPE_ALIASES: Record<string, string> = {
  int: 'integer',
  float: 'number',
  double: 'number',
  bool: 'boolean',
  dict: 'object',
  list: 'array',
  str: 'string',
};
const COUNTS = ['minLength', 'maxLength', 'minItems', 'maxItems', 'minProperties', 'maxProperties'];

/** Documents write `"false"` and `"50"`. */
export const isTrue = (value: unknown): boolean => value === true || value === 'true';

function numberOf(value: unknown): number | undefined {
  const number = typeof value === 'string' && value.trim() ? Number(value) : value;
  return Number.isFinite(number) ? (number as number) : undefined;
}

function typesIn({ type }: Record<string, unknown>): string[] | undefined {
  const types = [type]
    .flat()
    .map((name) => ownValue(TYPE_ALIASES, String(name).toLowerCase()) ?? String(name).toLowerCase());
  return type !== undefined && types.length > 0 && types.every((name) => TYPES.has(name))
    ? [...new Set(types)]
    : undefined;
}

/** The keywords of a foreign schema that hold no other schema, as far as they make sense. */
export function plainKeywords(written: Record<string, unknown>): JsonSchema {
  const schema: JsonSchema = {};
  const types = typesIn(written);
  if (types) schema.type = types.length === 1 ? types[0] : types;
  if (typeof written.description === 'string') schema.description = written.description;
  if (typeof written.format === 'string') schema.format = written.format;
  // OpenAPI 3.1's way to say `format: binary`.
  const { contentMediaType: mediaType, contentEncoding } = written;
  if (typeof mediaType === 'string' && !contentEncoding && !isTextType(mediaType)) schema.format = 'binary';
  if (Array.isArray(written.enum) && written.enum.length > 0) schema.enum = enumOf(written.enum, types);
  for (const key of ['const', 'default']) if (written[key] !== undefined) schema[key] = written[key];
  if (isTrue(written.uniqueItems)) schema.uniqueItems = true;
  if (numberOf(written.multipleOf)! > 0) schema.multipleOf = numberOf(written.multipleOf);
  for (const key of COUNTS)
    if (Number.isInteger(numberOf(written[key])) && numberOf(written[key])! >= 0) schema[key] = numberOf(written[key]);
  for (const [bound, exclusive] of [
    ['minimum', 'exclusiveMinimum'],
    ['maximum', 'exclusiveMaximum'],
  ] as const) {
    // In draft 4 and OpenAPI 3.0, the second is a flag on the first.
    if (numberOf(written[bound]) !== undefined)
      schema[isTrue(written[exclusive]) ? exclusive : bound] = numberOf(written[bound]);
    if (numberOf(written[exclusive]) !== undefined) schema[exclusive] = numberOf(written[exclusive]);
  }
  const pattern = portablePattern(written.pattern);
  if (pattern !== undefined) schema.pattern = pattern;
  return schema;
}

/** YAML reads `[1, 2]` as numbers, also where the type is `string`, and then no value would fit. */
function enumOf(values: unknown[], types: string[] | undefined): unknown[] {
  const only = types?.filter((type) => type !== 'null').join();
  const typed = (value: unknown): unknown => {
    if (only === 'string' && (typeof value === 'number' || typeof value === 'boolean')) return String(value);
    return only === 'integer' || only === 'number' ? (numberOf(value) ?? value) : value;
  };
  return [...new Set(values.map(typed))];
}

export function orNull(schema: JsonSchema): JsonSchema {
  if (!schema.type || schema.allOf || schema.anyOf || schema.$ref || 'const' in schema) {
    const { description, ...rest } = schema;
    return { ...(description && { description }), anyOf: [rest, { type: 'null' }] };
  }
  const values = schema.enum && { enum: [...new Set([...schema.enum, null])] };
  return { ...schema, type: [...new Set([schema.type, 'null'].flat())], ...values };
}

/** Written so that it is no document's own pattern, since it marks the text that stands for a number. */
export const DIGITS = '^(?:-?\\d+)$';

export const orDigits = (schema: JsonSchema): JsonSchema =>
  schema.type === 'integer' && schema.format === 'int64' && !schema.enum
    ? { ...schema, type: ['integer', 'string'], pattern: DIGITS }
    : schema;
