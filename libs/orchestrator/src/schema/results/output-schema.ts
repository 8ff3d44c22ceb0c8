import { isObject, type JsonObject } from '../../util/json.js';
import { dtoValidator } from '../dto/dto-validator.js';
import { jsonSchemaValidator } from '../json-schema.js';
import type { ResultSchema } from '../read-schema.js';
import { isStandardSchema, standardValidator } from '../standard-schema.js';
import type { DtoClass, JsonSchema, Schema, Validation, Validator } from '../validator.js';

/** The type of the values that a schema gives. */
export type OutputOf<S> = S extends readonly [infer Item]
  ? OutputOf<Item>[]
  : S extends { '~standard': { types?: { output: infer Output } } }
    ? Output
    : S extends new (...args: any[]) => infer Instance
      ? Instance
      : any;

export type OutputValidator = Pick<Validator, 'schema' | 'validate'>;

const KEYWORDS = ['type', 'properties', 'enum', 'anyOf', 'oneOf', 'allOf', '$ref'];
const validators = new WeakMap<object, OutputValidator>();

/** Unlike a tool's parameters, an answer may be a list or a single value. */
export function outputValidator(schema: ResultSchema): OutputValidator {
  if (!validators.has(schema)) validators.set(schema, create(schema));
  return validators.get(schema)!;
}

function create(schema: ResultSchema): OutputValidator {
  if (Array.isArray(schema) && schema.length === 1) return listOf(outputValidator(schema[0] as Schema));
  if (isStandardSchema(schema)) return standardValidator(schema);
  if (typeof schema === 'function') return dtoValidator(schema as DtoClass);
  if (isObject(schema) && KEYWORDS.some((keyword) => keyword in schema))
    return jsonSchemaValidator(schema as JsonSchema);
  throw new Error(
    'it must be a class-validator DTO, a JSON Schema or a Standard Schema such as zod, or one of them in a list',
  );
}

function listOf(item: OutputValidator): OutputValidator {
  const { $defs, ...items } = item.schema;
  return {
    schema: { type: 'array', items, ...($defs && { $defs }) },
    validate: async (list): Promise<Validation> => {
      const checked = await Promise.all(
        (list as unknown as JsonObject[]).map(async (element) => item.validate(element)),
      );
      const problems = checked.flatMap(({ problems: own = [] }, index) =>
        own.map((problem) => ({ ...problem, path: [index, ...problem.path] })),
      );
      return problems.length ? { problems } : { value: checked.map((one) => (one as { value: unknown }).value) };
    },
  };
}
