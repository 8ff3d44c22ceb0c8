import * as cv from 'class-validator';
import type { JsonSchema } from './validator.js';

export interface Constraint {
  target: Function;
  propertyName: string;
  constraints: any[];
  each: boolean;
}

const DATE_TIME = { type: 'string', format: 'date-time' };
const TEXT = { type: 'string' };

export function schemaOfPrimitive(type: unknown): JsonSchema | undefined {
  // By name, since under jest the metadata can hold another realm's constructors.
  switch ((type as Function | undefined)?.name) {
    case 'String':
      return { ...TEXT };
    case 'Number':
      return { type: 'number' };
    case 'Boolean':
      return { type: 'boolean' };
    case 'Array':
      return { type: 'array', items: {} };
    case 'Date':
      return { ...DATE_TIME };
    default:
      return undefined;
  }
}

export function enumOf(values: unknown[]): JsonSchema {
  const types = new Set(values.map((value) => (value === null ? 'null' : typeof value)));
  return { ...(types.size === 1 && { type: [...types][0] }), enum: values };
}

/** A numeric enum also maps each value back to its name. */
export function valuesOfEnum(entity: object): unknown[] {
  if (Array.isArray(entity)) return entity;
  return Object.entries(entity).flatMap(([key, value]) => (Number.isNaN(Number(key)) ? [value] : []));
}

/** In place of class-validator-jsonschema's converters that give a wrong type, or a rule stricter than the real one. */
export const CORRECTED_CONVERTERS: Record<string, JsonSchema | ((constraint: Constraint) => JsonSchema)> = {
  [cv.ValidationTypes.CUSTOM_VALIDATION]: {},
  [cv.ValidationTypes.NESTED_VALIDATION]: {},
  [cv.ValidationTypes.IS_DEFINED]: {},
  [cv.IS_NOT_EMPTY]: {},
  [cv.IS_ENUM]: ({ constraints }) => enumOf(valuesOfEnum(constraints[0])),
  [cv.IS_IN]: ({ constraints }) => enumOf([...constraints[0]]),
  [cv.IS_NUMBER]: ({ constraints }) => {
    const places: number | undefined = constraints[0]?.maxDecimalPlaces;
    return { type: 'number', ...(places !== undefined && { multipleOf: Number(`1e-${places}`) }) };
  },
  [cv.MIN]: ({ constraints }) => ({ minimum: constraints[0] }),
  [cv.MAX]: ({ constraints }) => ({ maximum: constraints[0] }),
  [cv.IS_POSITIVE]: { exclusiveMinimum: 0 },
  [cv.IS_NEGATIVE]: { exclusiveMaximum: 0 },
  [cv.IS_DIVISIBLE_BY]: ({ constraints }) => ({ multipleOf: constraints[0] }),
  [cv.IS_DATE]: DATE_TIME,
  [cv.MIN_DATE]: DATE_TIME,
  [cv.MAX_DATE]: DATE_TIME,
  [cv.IS_DATE_STRING]: { ...TEXT, description: 'ISO 8601' },
  [cv.IS_ISO8601]: { ...TEXT, description: 'ISO 8601' },
  [cv.IS_NUMBER_STRING]: TEXT,
  [cv.IS_ALPHA]: TEXT,
  [cv.IS_ALPHANUMERIC]: TEXT,
  [cv.IS_IP]: TEXT,
  [cv.CONTAINS]: TEXT,
  [cv.NOT_CONTAINS]: TEXT,
  [cv.MATCHES]: ({ constraints: [pattern, flags] }) => {
    const { source, ignoreCase } = new RegExp(pattern, flags);
    return ignoreCase ? TEXT : { ...TEXT, pattern: source };
  },
};
