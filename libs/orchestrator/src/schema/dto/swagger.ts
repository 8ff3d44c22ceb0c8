import { overlay } from '../../util/check-options.js';
import { ownValue } from '../../util/json.js';
import { SWAGGER_KEYS } from '../../util/package-internals.js';
import type { JsonSchema } from '../validator.js';
import { enumOf, schemaOfPrimitive, valuesOfEnum } from './dto-converters.js';

/** What `@ApiProperty()`, `@ApiQuery()` and their like record. */
export interface SwaggerField {
  type?: unknown;
  isArray?: boolean;
  required?: boolean;
  nullable?: boolean;
  description?: string;
  format?: string;
  enum?: unknown;
  example?: unknown;
  items?: SwaggerField;
  /** `@ApiQuery()` and `@ApiParam()` keep an enum here. */
  schema?: SwaggerField;
}

/** The fields of a class that Swagger knows of, from its decorators and its compiler plugin. */
export function swaggerFieldsOf(type: Function): Map<string, SwaggerField> {
  const fields = new Map<string, SwaggerField>();
  const add = (name: string, field: SwaggerField): unknown => fields.set(name, overlay(field, fields.get(name)));
  for (const key of Reflect.getMetadata(SWAGGER_KEYS.properties, type.prototype) ?? [])
    add(key.slice(1), Reflect.getMetadata(SWAGGER_KEYS.property, type.prototype, key.slice(1)) ?? {});
  for (let owner = type; owner.prototype; owner = Object.getPrototypeOf(owner)) {
    const fromPlugin = ownValue(owner as any, SWAGGER_KEYS.pluginFields) as (() => object) | undefined;
    for (const [name, field] of Object.entries(fromPlugin?.call(owner) ?? {})) add(name, field);
  }
  return fields;
}

/** Swagger takes a type as `Order`, `[Order]` or `() => Order`. This is the type of the value, or of a list's items. */
export function swaggerTypeOf({ type, isArray }: SwaggerField): { type: unknown; isList: boolean } {
  const given: unknown = typeof type === 'function' && !type.prototype ? type() : type;
  const isList = isArray === true || Array.isArray(given) || given === 'array';
  return { type: Array.isArray(given) ? given[0] : given, isList };
}

/** What Swagger says of one value or, for a list, of each item. */
export function swaggerValueOf(field: SwaggerField): JsonSchema {
  const { items, schema, format, enum: given } = field;
  if (items?.type === 'array') return { type: 'array', items: swaggerValueOf(items) };
  if (items ?? schema) return swaggerValueOf((items ?? schema)!);
  const values: unknown = typeof given === 'function' ? given() : given;
  if (values) return enumOf(valuesOfEnum(values));
  const { type } = swaggerTypeOf(field);
  const own = typeof type === 'string' ? { type } : schemaOfPrimitive(type);
  return /^(?:string|number|integer|boolean)$/.test(String(own?.type)) ? { ...own, ...(format && { format }) } : {};
}

export function swaggerNotesOf({ description, example }: SwaggerField): JsonSchema {
  return { ...(description && { description }), ...(example !== undefined && { examples: [example] }) };
}
