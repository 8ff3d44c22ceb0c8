import { isObject } from '../util/json.js';
import { schemaOfPrimitive } from './dto/dto-converters.js';
import { dtoSchema } from './dto/dto-schema.js';
import { dtoValidator } from './dto/dto-validator.js';
import { jsonSchemaValidator, withoutDialect } from './json-schema.js';
import { isStandardSchema, standardJsonSchema, standardValidator } from './standard-schema.js';
import type { DtoClass, JsonSchema, Schema, Validator } from './validator.js';

export type ResultSchema = Schema | readonly [Schema];

export const NO_PARAMETERS: JsonSchema = { type: 'object', properties: {}, additionalProperties: false };
const FORMS = 'a class-validator DTO, a JSON Schema, or a Standard Schema such as zod';
const OBJECT_KEYWORDS = ['type', 'properties', 'anyOf', 'oneOf', 'allOf', '$ref'];

export function parametersValidator(schema: Schema): Validator {
  const validator = validatorFor(schema);
  const { type = 'object' } = validator.schema;
  if (type !== 'object')
    throw new Error(`they must be an object with named fields, but the schema's type is "${String(type)}"`);
  return validator;
}

function validatorFor(schema: Schema): Validator {
  if (isStandardSchema(schema)) return standardValidator(schema);
  if (typeof schema === 'function') return dtoValidator(schema);
  if (!isObject(schema)) throw new Error(`they must be ${FORMS}`);
  // Without this check, a map of fields such as { city: z.string() } would pass as a schema that allows anything.
  if (Object.keys(schema).length > 0 && !OBJECT_KEYWORDS.some((keyword) => keyword in schema)) {
    throw new Error(`they must be ${FORMS}. Wrap the fields in { type: 'object', properties } or z.object()`);
  }
  return jsonSchemaValidator({ type: 'object', ...schema });
}

export function resultSchema(schema: ResultSchema): JsonSchema {
  if (Array.isArray(schema) && schema.length === 1) {
    const { $defs, ...items } = resultSchema(schema[0] as Schema);
    return { type: 'array', items, ...($defs && { $defs }) };
  }
  if (isStandardSchema(schema)) return standardJsonSchema(schema, 'output');
  if (typeof schema === 'function')
    return schemaOfPrimitive(schema) ?? dtoSchema(schema as DtoClass, { use: 'returns' });
  if (isObject(schema)) return withoutDialect(schema);
  throw new Error(`it must be ${FORMS}, or one of them in a list`);
}
