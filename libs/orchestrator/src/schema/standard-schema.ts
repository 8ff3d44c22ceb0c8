import { withoutDialect } from './json-schema.js';
import type { JsonSchema, Problem, StandardSchema, Validation, Validator } from './validator.js';

type Result = Awaited<ReturnType<StandardSchema['~standard']['validate']>>;

export function isStandardSchema(schema: unknown): schema is StandardSchema {
  return typeof (schema as Partial<StandardSchema> | undefined)?.['~standard']?.validate === 'function';
}

export function standardJsonSchema({ '~standard': standard }: StandardSchema, side: 'input' | 'output'): JsonSchema {
  if (!standard.jsonSchema) {
    throw new Error(
      `this ${standard.vendor} schema cannot give a JSON Schema. Use zod 4.2 or later, or plain JSON Schema`,
    );
  }
  const schema = standard.jsonSchema[side]({ target: 'draft-2020-12', libraryOptions: { unrepresentable: 'any' } });
  // zod bounds every integer at 2^53, which tells a model nothing and costs tokens.
  const isNoise = (key: string, value: unknown): boolean =>
    /^m(?:in|ax)imum$/.test(key) && Math.abs(value as number) === Number.MAX_SAFE_INTEGER;
  return JSON.parse(JSON.stringify(withoutDialect(schema), (key, value) => (isNoise(key, value) ? undefined : value)));
}

export function standardValidator(schema: StandardSchema): Validator {
  const standard = schema['~standard'];
  return {
    schema: standardJsonSchema(schema, 'input'),
    validate: async (args): Promise<Validation> => {
      const result = await standard.validate(args);
      return result.issues ? { problems: problemsOf(result) } : { value: result.value };
    },
    preview: (args) => {
      const result = standard.validate(args);
      if (!('then' in result)) return problemsOf(result);
      result.catch(() => undefined);
      return [];
    },
  };
}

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
