import type { Ajv, ErrorObject, FuncKeywordDefinition, Options, ValidateFunction } from 'ajv';
import { canonicalJson } from '../util/canonical-json.js';
import { filterKeys, type JsonObject } from '../util/json.js';
import onDemand from '../util/on-demand.cjs';
import { listOf, orUndefined } from '../util/text.js';
import type { JsonSchema, Problem, Validator } from './validator.js';

/** Real schemas hold both `\p{L}`, which needs the `u` flag, and `\-`, which it forbids. */
export const regExp = Object.assign(
  (pattern: string) =>
    orUndefined(() => new RegExp(pattern, 'u')) ?? new RegExp(pattern, /\\[pP]\{|\\u\{/.test(pattern) ? 'u' : ''),
  {
    code: 'new RegExp',
  },
);

// No `useDefaults`: real schemas carry defaults that break their own rules.
const OPTIONS: Options = {
  strict: false,
  allErrors: true,
  logger: false,
  addUsedSchema: false,
  ownProperties: true,
  multipleOfPrecision: 9,
  code: { regExp },
};

const DRAFTS = {
  7: () => onDemand.ajv().Ajv,
  2019: () => onDemand.ajv2019().Ajv2019,
  2020: () => onDemand.ajv2020().Ajv2020,
};

const newAjv = (draft: keyof typeof DRAFTS, more?: Options): Ajv =>
  new (DRAFTS[draft]())({ ...OPTIONS, formats: onDemand.formats().fullFormats, ...more });

/** Ajv's own compares every object with every other. */
const UNIQUE_ITEMS: FuncKeywordDefinition = {
  keyword: 'uniqueItems',
  type: 'array',
  schemaType: 'boolean',
  errors: false,
  error: { message: 'must NOT have duplicate items' },
  validate: (isWanted: boolean, items: unknown[]) =>
    !isWanted || new Set(items.map((item) => canonicalJson(item))).size === items.length,
};

/** These only check that a schema is one. */
let draft7: Ajv | undefined;
let draft2020: Ajv | undefined;

export function withoutDialect(schema: JsonSchema): JsonSchema {
  return filterKeys(schema, (key) => key !== '$schema');
}

export function jsonSchemaValidator(declared: JsonSchema): Validator {
  const text = JSON.stringify(withoutDialect(declared));
  const schema = JSON.parse(text) as JsonSchema;
  const isOldDraft = /draft-0\d/.test(String(declared.$schema)) || text.includes('"items":[');
  const ajv = isOldDraft ? (draft7 ??= newAjv(7)) : (draft2020 ??= newAjv(2020));
  if (!ajv.validateSchema(schema)) {
    throw new Error(`it is not valid JSON Schema: ${ajv.errorsText(ajv.errors?.slice(0, 1), { dataVar: 'schema' })}`);
  }

  const compile = (): ValidateFunction => {
    // Draft 7 would pass over `unevaluatedProperties`, which its author meant to hold.
    const draft = !isOldDraft ? 2020 : text.includes('"unevaluated') ? 2019 : 7;
    return compileWith(draft, schema, text.includes('json-schema.org'));
  };
  // Compiling is slow, so it waits for the first call, unless it may show a mistake that should stop the boot.
  const early = /"(?:\$ref|pattern|patternProperties|nullable|enum":\[\])/.test(text) ? compile() : undefined;
  return validatorBy(schema, early ? () => early : compile);
}

/** For what `SchemaReader` has made. It is sound, and its parts are shared with other tools, so it is not copied. */
export const remoteValidator = (schema: JsonSchema): Validator =>
  validatorBy(schema, () => compileWith(2020, schema, false));

/** An Ajv keeps something of every schema that it has compiled, so each gets one of its own. */
function compileWith(draft: keyof typeof DRAFTS, schema: JsonSchema, meta: boolean): ValidateFunction {
  return (
    newAjv(draft, { validateSchema: false, meta })
      // Draft 4's name for `$id`, which Ajv would throw on.
      .removeKeyword('id')
      .removeKeyword('uniqueItems')
      .addKeyword(UNIQUE_ITEMS)
      .compile(schema)
  );
}

function validatorBy(schema: JsonSchema, compile: () => ValidateFunction): Validator {
  let check: ValidateFunction | undefined;
  const preview = (args: JsonObject): Problem[] => {
    check ??= compile();
    return check(args) ? [] : (check.errors ?? []).map(toProblem);
  };
  return {
    schema,
    preview,
    validate: (args) => {
      const problems = preview(args);
      return problems.length ? { problems } : { value: args };
    },
  };
}

function toProblem({ instancePath, schemaPath, keyword, params, message = 'is not valid' }: ErrorObject): Problem {
  const keys = instancePath.split('/').slice(1);
  const path = keys.map((key) => (/^\d+$/.test(key) ? Number(key) : key.replaceAll('~1', '/').replaceAll('~0', '~')));
  const crossField = /\/(?:anyOf|oneOf|then|else|not|contains|dependentSchemas)\b|\$defs|definitions/.test(schemaPath);
  const { missingProperty, additionalProperty, allowedValues } = params as Record<string, any>;
  if (keyword === 'required') return { path: [...path, missingProperty], message: 'is required', crossField };
  if (keyword === 'additionalProperties' || keyword === 'unevaluatedProperties') {
    return {
      path: [...path, additionalProperty ?? params.unevaluatedProperty],
      message: 'is not a known field',
      crossField,
    };
  }
  if (keyword !== 'enum') return { path, message, crossField };
  const allowed = (allowedValues as unknown[]).map((value) => JSON.stringify(value));
  return { path, message: `must be one of: ${listOf(allowed)}`, crossField };
}
