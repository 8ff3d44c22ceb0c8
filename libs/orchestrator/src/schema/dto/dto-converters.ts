import type { JsonSchema } from '../validator.js';

export interface Constraint {
  target: Function;
  propertyName: string;
  constraints: any[];
  each: boolean;
}

const DATE_TIME = { type: 'string', format: 'date-time' };
/** The pattern shows that a blank is no value, and so stands for a field that is left out. */
const ISO_8601 = { type: 'string', description: 'ISO 8601', pattern: '^[\\d+-]' };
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
  customValidation: {},
  nestedValidation: {},
  isDefined: {},
  isNotEmpty: {},
  isEnum: ({ constraints }) => enumOf(valuesOfEnum(constraints[0])),
  isIn: ({ constraints }) => enumOf([...constraints[0]]),
  isNumber: ({ constraints }) => {
    const places: number | undefined = constraints[0]?.maxDecimalPlaces;
    return { type: 'number', ...(places !== undefined && { multipleOf: Number(`1e-${places}`) }) };
  },
  min: ({ constraints }) => ({ minimum: constraints[0] }),
  max: ({ constraints }) => ({ maximum: constraints[0] }),
  isPositive: { exclusiveMinimum: 0 },
  isNegative: { exclusiveMaximum: 0 },
  isDivisibleBy: ({ constraints }) => ({ multipleOf: constraints[0] }),
  isDate: DATE_TIME,
  minDate: DATE_TIME,
  maxDate: DATE_TIME,
  isDateString: ISO_8601,
  isIso8601: ISO_8601,
  isNumberString: TEXT,
  isAlpha: TEXT,
  isAlphanumeric: TEXT,
  isIp: TEXT,
  contains: TEXT,
  notContains: TEXT,
  matches: ({ constraints: [pattern, flags] }) => {
    const { source, ignoreCase } = new RegExp(pattern, flags);
    return ignoreCase ? TEXT : { ...TEXT, pattern: source };
  },
};
