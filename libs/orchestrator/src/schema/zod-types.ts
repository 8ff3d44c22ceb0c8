import { formatPath, isObject, type JsonObject, ownValue, type Path } from '../util/json.js';
import onDemand from '../util/on-demand.cjs';
import { quote } from '../util/text.js';
import { alternativesOf, constantsOf, itemSchema, typesOf } from './inspect.js';
import type { JsonSchema, Problem } from './validator.js';

/** Marks the schema of a value that JSON holds as text. */
export const MADE_FROM_TEXT = 'x-made-from-text';

const isFormat = (name: 'date' | 'date-time', text: string): boolean =>
  (onDemand.formats().fullFormats[name] as { validate: (text: string) => boolean }).validate(text);

const FROM_TEXT: Record<string, { schema: JsonSchema; expected: string; make: (text: string) => unknown }> = {
  date: {
    schema: { type: 'string', format: 'date-time' },
    // A time without a zone would be read in the server's.
    expected: 'a date such as 2027-03-04, or a time with its zone such as 2027-03-04T10:00:00+08:00',
    make: (text) => (isFormat('date', text) || isFormat('date-time', text) ? new Date(text) : undefined),
  },
  bigint: {
    schema: { type: 'string', pattern: '^-?\\d+$' },
    expected: 'a whole number of up to 1,000 digits',
    make: (text) => (/^-?\d{1,1000}$/.test(text) ? BigInt(text) : undefined),
  },
};

/** zod's `override`, for the types that it has no JSON Schema for. */
export function describeZodType(
  side: 'input' | 'output',
): (node: { zodSchema: any; jsonSchema: JsonSchema; path?: Path }) => void {
  return ({ zodSchema, jsonSchema, path = [] }) => {
    const { type, coerce } = zodSchema['_zod'].def as { type: string; coerce?: boolean };
    const known = ownValue(FROM_TEXT, type);
    if (known) Object.assign(jsonSchema, known.schema, side === 'input' && !coerce && { [MADE_FROM_TEXT]: type });
    if (side === 'input' && /^(?:map|set|symbol)$/.test(type)) {
      const field = formatPath(path.filter((key) => key !== 'properties'));
      throw new Error(
        `${field} is a z.${type}(), which JSON cannot hold. Use z.record() or z.array(), with a transform`,
      );
    }
  };
}

/** Makes the dates and the bigints that `root` marks. */
export function reviveFromText(args: JsonObject, root: JsonSchema, problems: Problem[]): JsonObject {
  function visit(value: unknown, schemas: unknown[], path: Path): unknown {
    const all = schemas.flatMap((schema) => alternativesOf(schema, root)).flatMap((one) => [one, ...(one.allOf ?? [])]);
    if (typeof value === 'string') {
      const forText = all.filter(
        (schema) => typesOf(schema)?.includes('string') && constantsOf(schema)?.includes(value) !== false,
      );
      const kinds = forText.map((schema) => ownValue(FROM_TEXT, String(schema[MADE_FROM_TEXT])));
      if (kinds.length === 0 || kinds.includes(undefined)) return value;
      const made = kinds.map((kind) => kind!.make(value)).find((one) => one !== undefined);
      if (made === undefined) problems.push({ path, message: `must be ${kinds[0]!.expected}, not ${quote(value)}` });
      return made;
    }
    const within = (key: string | number, item: unknown, of: (schema: JsonSchema) => unknown): unknown =>
      visit(item, all.map(of).filter(isObject), [...path, key]);
    if (Array.isArray(value)) return value.map((item, index) => within(index, item, (one) => itemSchema(one, index)));
    if (!isObject(value)) return value;
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => [
        key,
        within(key, item, (one) => ownValue(one.properties, key) ?? one.additionalProperties),
      ]),
    );
  }
  return visit(args, [root], []) as JsonObject;
}
