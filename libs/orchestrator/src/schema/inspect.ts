import { isObject, ownValue } from '../util/json.js';
import { orUndefined } from '../util/text.js';
import type { JsonSchema } from './validator.js';

const MOST_HOPS = 16;

export function jsonTypeOf(value: unknown): string {
  if (value === null) return 'null';
  return Array.isArray(value) ? 'array' : typeof value;
}

/** Follows local `$ref`s. A schema of `true`, or a reference that leads elsewhere, allows anything. */
export function dereference(schema: unknown, root: JsonSchema): JsonSchema {
  let current = schema;
  for (let hops = 0; hops < MOST_HOPS && isObject(current); hops++) {
    const { $ref, allOf } = current as JsonSchema;
    const isOnlyAWrapper = allOf?.length === 1 && current.type === undefined && current.properties === undefined;
    if (typeof $ref === 'string') current = $ref.startsWith('#') ? pointAt(root, $ref) : undefined;
    else if (isOnlyAWrapper) current = allOf[0];
    else return current;
  }
  return {};
}

export function pointAt(root: unknown, pointer: string): unknown {
  const keys = (pointer.includes('%') ? (orUndefined(() => decodeURIComponent(pointer)) ?? pointer) : pointer)
    .split('/')
    .slice(1);
  return keys.reduce(
    (node, key) => ownValue(node as Record<string, unknown>, key.replaceAll('~1', '/').replaceAll('~0', '~')),
    root,
  );
}

/** The branches of a union, flattened; for any other schema, just itself. */
export function alternativesOf(schema: unknown, root: JsonSchema, hopsLeft = MOST_HOPS): JsonSchema[] {
  const resolved = dereference(schema, root);
  const branches = resolved.anyOf ?? resolved.oneOf;
  if (!branches || resolved.properties || resolved.items || hopsLeft === 0) return [resolved];
  return branches.flatMap((branch) =>
    alternativesOf(branch, root, hopsLeft - 1).map((found) => (found.type ? found : { ...found, type: resolved.type })),
  );
}

export function constantsOf(schema: JsonSchema): readonly unknown[] | undefined {
  return 'const' in schema ? [schema.const] : schema.enum;
}

/** The JSON types that one alternative allows, or `undefined` for all. */
export function typesOf(schema: JsonSchema): readonly string[] | undefined {
  const types = typeof schema.type === 'string' ? [schema.type] : (schema.type ?? constantsOf(schema)?.map(jsonTypeOf));
  return types && schema.nullable === true ? [...types, 'null'] : types;
}

export function itemSchema({ prefixItems, items }: JsonSchema, index: number): unknown {
  if (Array.isArray(items)) return items[index];
  return (Array.isArray(prefixItems) && prefixItems[index]) || items;
}

const MOST_SHAPE_CHARS = 600;

/** One compact line such as `{id:number,items:{sku:string}[]}`. Deep levels are dropped until it is short. */
export function shapeOf(root: JsonSchema): string {
  const describe = (schema: unknown, depth: number): string =>
    [...new Set(alternativesOf(schema, root).flatMap((alternative) => describeOne(alternative, depth)))].join('|');

  const describeOne = (schema: JsonSchema, depth: number): string[] => {
    const constants = constantsOf(schema);
    if (constants && constants.length <= 8) return constants.map((constant) => JSON.stringify(constant));
    const implied = schema.properties ? 'object' : schema.items ? 'array' : 'any';
    return (typesOf(schema) ?? [implied]).map((type) => {
      if (type === 'array' && depth > 0) {
        const item = describe(schema.items, depth - 0.5);
        return /^[{\w][^|]*$|^\{.*\}$/.test(item) ? `${item}[]` : `(${item})[]`;
      }
      if (type === 'object' && !schema.properties && isObject(schema.additionalProperties) && depth > 0)
        return `{[key]:${describe(schema.additionalProperties, depth - 1)}}`;
      if (type !== 'object' || !schema.properties || depth <= 0) return type === 'integer' ? 'number' : type;
      const fields = Object.entries(schema.properties).map(([key, field]) => {
        const optional = schema.required?.includes(key) === false ? '?' : '';
        return `${/^[\p{L}\p{N}_-]+$/u.test(key) ? key : JSON.stringify(key)}${optional}:${describe(field, depth - 1)}`;
      });
      return `{${fields.join(',')}}`;
    });
  };

  for (let depth = 4; ; depth--) {
    const shape = describe(root, depth);
    if (shape.length <= MOST_SHAPE_CHARS || depth === 1) return shape;
  }
}
