import type { JsonObject } from '../util/json.js';
import { withoutDialect } from './json-schema.js';
import type { JsonSchema, Problem, StandardSchema, Validation, Validator } from './validator.js';
import { describeZodType, MADE_FROM_TEXT, reviveFromText } from './zod-types.js';

type Result = Awaited<ReturnType<StandardSchema['~standard']['validate']>>;

export function isStandardSchema(schema: unknown): schema is StandardSchema {
  return typeof (schema as Partial<StandardSchema> | undefined)?.['~standard']?.validate === 'function';
}

function markedSchema({ '~standard': standard }: StandardSchema, side: 'input' | 'output'): JsonSchema {
  if (!standard.jsonSchema) {
    throw new Error(
      `this ${standard.vendor} schema cannot give a JSON Schema. Use zod 4.2 or later, or plain JSON Schema`,
    );
  }
  const libraryOptions = {
    unrepresentable: 'any',
    ...(standard.vendor === 'zod' && { override: describeZodType(side) }),
  };
  return withoutDialect(standard.jsonSchema[side]({ target: 'draft-2020-12', libraryOptions }));
}

function withoutNoise(schema: JsonSchema): JsonSchema {
  // zod bounds every integer at 2^53, which tells a model nothing and costs tokens.
  const isNoise = (key: string, value: unknown): boolean =>
    key === MADE_FROM_TEXT || (/^m(?:in|ax)imum$/.test(key) && Math.abs(value as number) === Number.MAX_SAFE_INTEGER);
  return JSON.parse(JSON.stringify(schema, (key, value) => (isNoise(key, value) ? undefined : value)));
}

export function standardJsonSchema(schema: StandardSchema, side: 'input' | 'output'): JsonSchema {
  return withoutNoise(markedSchema(schema, side));
}

export function standardValidator(schema: StandardSchema): Validator {
  const marked = markedSchema(schema, 'input');
  const hasMarks = JSON.stringify(marked).includes(MADE_FROM_TEXT);
  const check = (args: JsonObject): Validation | Promise<Validation> => {
    const problems: Problem[] = [];
    const input = hasMarks ? reviveFromText(args, marked, problems) : args;
    if (problems.length > 0) return { problems };
    const result = schema['~standard'].validate(input);
    return 'then' in result ? result.then(toValidation) : toValidation(result);
  };
  return {
    schema: withoutNoise(marked),
    validate: check,
    preview: (args) => {
      const checked = check(args);
      if (!('then' in checked)) return checked.problems ?? [];
      checked.catch(() => undefined);
      return [];
    },
  };
}

const toValidation = (result: Result): Validation =>
  result.issues ? { problems: problemsOf(result) } : { value: result.value };

function problemsOf({ issues = [] }: Result): Problem[] {
  return issues.map((issue) => ({
    path: (issue.path ?? []).map((part) => {
      const key = typeof part === 'object' ? part.key : part;
      return typeof key === 'number' ? key : String(key);
    }),
    message: `is not valid (${issue.message})`,
    crossField: !('code' in issue) || issue.code === 'custom',
  }));
}
