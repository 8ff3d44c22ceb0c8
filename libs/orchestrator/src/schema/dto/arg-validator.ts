import { filterKeys, isObject, type JsonObject } from '../../util/json.js';
import { jsonSchemaValidator } from '../json-schema.js';
import type { JsonSchema, Problem, Validator } from '../validator.js';
import { schemaOfPrimitive } from './dto-converters.js';
import { isDto } from './dto-fields.js';
import { dtoValidator } from './dto-validator.js';

/** Any JSON Schema keyword, such as `description`, `enum` or `type: 'integer'`. */
export interface ArgOptions extends JsonSchema {
  optional?: boolean;
}

export interface ArgDeclaration {
  index: number;
  name: string;
  options: ArgOptions;
}

interface Field {
  name: string;
  schema: JsonSchema;
  isDate: boolean;
  nested?: Validator;
}

/** The validator of a method's `@Arg()` parameters. `types` are its parameters' TypeScript types. */
export function argValidator(declarations: readonly ArgDeclaration[], types: readonly unknown[]): Validator {
  const fields = declarations.map((declaration) => toField(declaration, types[declaration.index]));
  const names = fields.map(({ name }) => name);
  const repeated = names.find((name, index) => names.indexOf(name) !== index);
  if (repeated !== undefined) throw new Error(`two parameters are named @Arg('${repeated}'). Rename one`);

  const required = declarations.filter(({ options }) => !options.optional).map(({ name }) => name);
  const $defs = Object.assign({}, ...fields.map(({ nested }) => nested?.schema.$defs));
  const schemaWith = (schemaOf: (field: Field) => JsonSchema): JsonSchema => ({
    type: 'object',
    properties: Object.fromEntries(fields.map((field) => [field.name, schemaOf(field)])),
    ...(required.length > 0 && { required }),
    additionalProperties: false,
    ...(Object.keys($defs).length > 0 && { $defs }),
  });
  // A nested DTO has its own validators, which know more than its schema does.
  const outer = jsonSchemaValidator(schemaWith(({ schema, nested }) => (nested ? {} : schema)));
  const within = (name: string, problems: Problem[]): Problem[] =>
    problems.map((problem) => ({ ...problem, path: [name, ...problem.path] }));

  return {
    schema: schemaWith(({ schema }) => schema),
    preview: (args) => [
      ...outer.preview(args),
      ...fields.flatMap(({ name, nested }) =>
        nested && isObject(args[name]) ? within(name, nested.preview(args[name] as JsonObject)) : [],
      ),
    ],
    validate: async (args) => {
      const problems = outer.preview(args);
      const value: Record<string, unknown> = args;
      for (const { name, nested, isDate } of fields.filter((field) => Object.hasOwn(args, field.name))) {
        if (isDate) value[name] = new Date(args[name] as string);
        const checked = await nested?.validate(args[name] as JsonObject);
        if (checked?.problems) problems.push(...within(name, checked.problems));
        else if (checked) value[name] = checked.value;
      }
      return problems.length ? { problems } : { value };
    },
  };
}

function toField({ name, options }: ArgDeclaration, type: unknown): Field {
  const keywords: JsonSchema = filterKeys(options, (key) => key !== 'optional');
  if ('required' in keywords && !Array.isArray(keywords.required)) {
    throw new Error(`@Arg('${name}') is required by default. To change that, write { optional: true }`);
  }
  if (isDto(type)) {
    const nested = dtoValidator(type);
    return {
      name,
      nested,
      isDate: false,
      schema: { ...filterKeys(nested.schema, (key) => key !== '$defs'), ...keywords },
    };
  }
  const own = schemaOfPrimitive(type);
  return { name, isDate: own?.format === 'date-time', schema: { ...own, ...keywords } };
}
