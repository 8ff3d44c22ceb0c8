import type { SchemaReader } from '../schema/foreign/reader.js';
import { typesOf } from '../schema/inspect.js';
import type { JsonSchema } from '../schema/validator.js';

/** A query has no way to write `null` or an empty list. Either would be left out, and the request would be for everything. */
export function forQuery(written: JsonSchema, reader: SchemaReader, levels = 4): JsonSchema {
  const schema = reader.follow(written);
  const { anyOf, enum: values } = schema;
  const types = typesOf(schema) ?? [];
  if (anyOf && levels > 0) {
    const branches = anyOf.filter(({ type }) => type !== 'null').map((one) => forQuery(one, reader, levels - 1));
    return branches.length > 0 ? { ...schema, anyOf: branches } : written;
  }
  const others = types.filter((type) => type !== 'null');
  if (others.length === 0 || (others.length === types.length && !types.includes('array'))) return written;
  return {
    ...schema,
    type: others.length === 1 ? others[0] : others,
    ...(values && { enum: values.filter((value) => value !== null) }),
    ...(types.includes('array') && { minItems: Math.max(1, Number(schema.minItems ?? 1)) }),
  };
}
