import { constantsOf, dereference, typesOf } from '../schema/inspect.js';
import type { JsonSchema } from '../schema/validator.js';
import { isObject, setOwn } from '../util/json.js';
import { plainField, portableField } from '../util/portable-names.js';
import { cut, quote } from '../util/text.js';

// One keyword that a provider refuses fails the whole request, so these are told in words.
const HINTS = [
  'format',
  'pattern',
  'minimum',
  'maximum',
  'exclusiveMinimum',
  'exclusiveMaximum',
  'multipleOf',
  'minLength',
  'maxLength',
  'minItems',
  'maxItems',
  'uniqueItems',
  'default',
  'examples',
];
const MOST_NODES = 2_000;
const MOST_ENUM_VALUES = 200;

/** What some providers need besides. */
export interface SchemaDemands {
  /** Only ASCII letters, digits and `_.-` in the names of fields. */
  plainFields?: boolean;
  noAdditionalProperties?: boolean;
}

export const MOST_LEVELS = 8;

/**
 * The part of a schema that every provider accepts: an object at the root, no references, and only `type`,
 * `description`, `properties`, `required`, `items`, string `enum`, nested `anyOf`, and `additionalProperties` on an object
 * that takes any field. Calls are validated by the full one.
 */
export function portableSchema(
  root: JsonSchema,
  { plainFields, noAdditionalProperties, mostLevels = MOST_LEVELS }: SchemaDemands & { mostLevels?: number } = {},
  renamed?: Map<string, string>,
): JsonSchema {
  const open = new Set<JsonSchema>();
  // Some servers read an object without this as one that has no fields.
  const anyField = noAdditionalProperties ? {} : { additionalProperties: true };
  let nodes = 0;

  function resolve(written: unknown, hops = 4): JsonSchema {
    const target = dereference(written, root);
    const own =
      isObject(written) && typeof written.description === 'string' ? { description: written.description } : {};
    const { allOf = [], ...rest } = target;
    const parts = [rest, ...(hops ? allOf.map((part) => resolve(part, hops - 1)) : [])];
    return parts.length === 1 ? { ...rest, ...own } : { ...merged(parts, 'some'), ...own };
  }

  function visit(written: unknown, level: number): JsonSchema {
    const identity = dereference(written, root);
    const schema = resolve(written);
    const isTooDeep = level > MOST_LEVELS || (level >= mostLevels && mostLevels < MOST_LEVELS && !!schema.properties);
    if (open.has(identity) || isTooDeep || ++nodes > MOST_NODES) {
      return schema.properties
        ? described({ type: 'object', ...anyField }, schema, [
            open.has(identity)
              ? 'nested, with the same fields'
              : `its fields are ${cut(Object.keys(schema.properties).join(', '), 200)}`,
          ])
        : described({}, schema, []);
    }
    open.add(identity);
    // `null` is told in words. As a branch it would have no type, and would make the union allow anything.
    const declared = (schema.anyOf ?? schema.oneOf ?? []).filter((branch) => resolve(branch).type !== 'null');
    const branches = declared.map((branch) => resolve(branch));
    const portable =
      level === 0 || (schema.properties && branches.length > 0)
        ? ofType('object', branches.length ? merged([merged(branches, 'every'), schema], 'some') : schema, level)
        : union(
            branches.length
              ? declared.map((branch) => visit(withType(branch, schema), level + 1))
              : typesIn(schema).map((type) => ofType(type, schema, level)),
          );
    const hints = [...hintsOf(schema, portable), ...recordHints(schema, level)];
    open.delete(identity);
    return described(portable, schema, hints);
  }

  /** Some providers refuse a schema in `additionalProperties`, so a record's keys and values are told in words. */
  function recordHints({ propertyNames: keys, additionalProperties: values }: JsonSchema, level: number): string[] {
    return Object.entries({ keys, values }).flatMap(([name, part]) => {
      const text = isObject(part) ? JSON.stringify(visit(part, level + 1)) : '{}';
      return text === '{}' || (name === 'keys' && text === '{"type":"string"}')
        ? []
        : `its ${name} are ${cut(text, 2_000)}`;
    });
  }

  function ofType(type: string, schema: JsonSchema, level: number): JsonSchema {
    if (type === 'array') {
      const tuple = [schema.prefixItems, schema.items].find(Array.isArray);
      return {
        type,
        items: tuple ? union(tuple.map((item) => visit(item, level + 1))) : visit(schema.items, level + 1),
      };
    }
    const values = constantsOf(schema)?.filter((value) => typeof value === 'string');
    if (type === 'string' && values?.length && values.length <= MOST_ENUM_VALUES) return { type, enum: values };
    if (type !== 'object') return { type };
    const { properties: fields = {}, additionalProperties: others = schema.patternProperties } = schema;
    const isBare = level > 0 && Object.keys(fields).length === 0;
    const rest = others || (isBare && others === undefined) ? anyField : {};
    if (isBare) return { type, ...rest };
    const nameOf = (name: string): string =>
      plainFields && plainField(name) !== name ? plainField(name) : portableField(name, fields);
    const properties: Record<string, JsonSchema> = {};
    for (const [name, field] of Object.entries(fields)) {
      const isRenamed = plainFields && plainField(name) !== name;
      if (isRenamed) renamed?.set(nameOf(name), name);
      const portable = visit(field, level + 1);
      setOwn(properties, nameOf(name), isRenamed ? described(portable, {}, [`the field ${quote(name)}`]) : portable);
    }
    const required = [...new Set(schema.required)].filter((name) => Object.hasOwn(fields, name)).map(nameOf);
    return { type, properties, ...(required.length > 0 && { required }), ...rest };
  }

  return visit(root, 0);
}

function withType(branch: unknown, { type }: JsonSchema): unknown {
  return type && isObject(branch) && !branch.$ref ? { type, ...branch } : branch;
}

function typesIn(schema: JsonSchema): string[] {
  return [...new Set(typesOf(schema) ?? (schema.properties ? ['object'] : schema.items ? ['array'] : []))];
}

/** One schema with the fields of all. A field is required if `some`, or `every`, part requires it. */
function merged(parts: JsonSchema[], rule: 'some' | 'every'): JsonSchema {
  const fields = Map.groupBy(
    parts.flatMap(({ properties = {} }) => Object.entries(properties)),
    ([name]) => name,
  );
  if (fields.size === 0)
    return Object.assign({}, ...parts, {
      required: rule === 'some' ? parts.flatMap(({ required = [] }) => required) : [],
    });
  const combined = (all: JsonSchema[]): JsonSchema =>
    all.length === 1 ? all[0]! : { [rule === 'some' ? 'allOf' : 'anyOf']: all };
  const properties = Object.fromEntries(
    Array.from(fields, ([name, all]) => [name, combined(all.map(([, field]) => field))]),
  );
  const required = [...fields.keys()].filter((name) => parts[rule]((part) => part.required?.includes(name)));
  return Object.assign({}, ...parts, { properties, required });
}

function union(branches: JsonSchema[]): JsonSchema {
  const flat = branches.flatMap((branch) => branch.anyOf ?? [branch]).filter(({ type }) => type !== 'null');
  const distinct = [...new Map(flat.map((branch) => [JSON.stringify(branch), branch])).values()];
  if (distinct.length <= 1 || distinct.some(({ type }) => !type)) return distinct.length === 1 ? distinct[0]! : {};
  const isOneEnum = distinct.every((branch) => branch.enum && !branch.description);
  return isOneEnum
    ? { type: 'string', enum: [...new Set(distinct.flatMap((branch) => branch.enum!))] }
    : { anyOf: distinct };
}

function hintsOf(schema: JsonSchema, portable: JsonSchema): string[] {
  const values = portable.enum ? undefined : constantsOf(schema);
  const isNullable =
    typesOf(schema)?.includes('null') || (schema.anyOf ?? schema.oneOf)?.some((branch) => branch.type === 'null');
  return [
    ...(values ? [`one of ${cut(JSON.stringify(values), 2_000)}`] : []),
    ...HINTS.flatMap((key) =>
      schema[key] === undefined || schema[key] === null ? [] : [`${key} ${cut(JSON.stringify(schema[key]), 200)}`],
    ),
    ...(isNullable ? ['may be null'] : []),
  ];
}

function described(
  portable: JsonSchema,
  { description = portable.description }: JsonSchema,
  hints: string[],
): JsonSchema {
  const text = [description, hints.length ? `(${hints.join(', ')})` : ''].filter(Boolean).join(' ');
  return text ? { ...portable, description: text } : portable;
}
