import { isObject, isSameJson, type Json, type JsonObject, ownValue, type Path, setOwn } from '../../util/json.js';
import { portableField } from '../../util/portable-names.js';
import { LARGE_DEPTH, notedSizeOf, noteSize } from '../../util/sizes.js';
import { cut, listOf, orUndefined } from '../../util/text.js';
import { alternativesOf, constantsOf, itemSchema, jsonTypeOf, typesOf } from '../inspect.js';
import { regExp } from '../json-schema.js';
import { copyPlainData } from '../results/plain-data.js';
import type { JsonSchema, Problem } from '../validator.js';
import { convertScalar, Lossy } from './convert-scalar.js';
import { readableJson } from './loose-json.js';
import { isJsonObject, MAX_DEPTH, parseJson, WrittenNumber } from './parse-arguments.js';

export interface Repaired {
  /** A fresh copy, apart from its large values. Where there is a problem, it holds what was sent. */
  args: JsonObject;
  problems: Problem[];
}

const MOST_PROBLEMS = 10_000;

/** So that a large value that goes to many calls is repaired once, and stays one value. */
const repairedLarge = new WeakMap<object, { schema: unknown; root: JsonSchema; repaired: object }[]>();

/**
 * Gives each value the type that the schema asks for, where that loses nothing and has one reading, and reports
 * wrong types and missing or unknown fields. Values that fit are unchanged. Other constraints are for a validator.
 * The message for an unknown field lists the fields of `offered`.
 */
export function repair(args: JsonObject, root: JsonSchema, offered = root): Repaired {
  const problems: Problem[] = [];
  const path: (string | number)[] = [];
  const report = (message: string, at: Path = path): void => {
    if (problems.length < MOST_PROBLEMS) problems.push({ path: [...at], message });
  };

  function visit(sent: unknown, schema: unknown): unknown {
    const alternatives = alternativesOf(schema, root);
    const types = allTypesOf(alternatives);
    const value = typeof sent === 'string' && types && !types.includes('string') ? decode(sent, types) : sent;
    const isContainer = Array.isArray(value) || isJsonObject(value);

    if (!isContainer) {
      const converted = convertScalar(value, types);
      if (converted !== undefined && !(converted instanceof Lossy)) return converted;
      report(converted instanceof Lossy ? converted.reason : wrongType(value, types));
      return value;
    }
    if (path.length >= MAX_DEPTH) {
      report(`is nested more than ${MAX_DEPTH} levels deep`);
      return null;
    }
    if (types?.includes(jsonTypeOf(value)) === false) report(wrongType(value, types));
    const branch = onlyBranchFor(value, alternatives);
    if (!Array.isArray(value)) return visitObject(value, branch);
    return value.map((item, index) => child(index, item, itemSchema(branch, index)));
  }

  function visitObject(value: JsonObject, schema: JsonSchema): JsonObject {
    const { properties, required, additionalProperties, patternProperties } = schema;
    const copy: JsonObject = {};
    const isClosed = additionalProperties === false && !patternProperties;
    for (const written of Object.keys(value)) {
      const sent = value[written]!;
      const key = written.endsWith('_') ? realField(written, value, properties) : written;
      const declared = ownValue(properties, key);
      if (sent === null && declared && !required?.includes(key)) {
        if (allTypesOf(alternativesOf(declared, root))?.includes('null') === false) continue;
      } else if (sent === '' && declared && !required?.includes(key)) {
        if (alternativesOf(declared, root).every(takesNoBlank)) continue;
      } else if (declared === undefined && isClosed) {
        const known = path.length === 0 && offered !== root ? offered.properties : properties;
        report(`is not a known field (the fields are: ${listOf(Object.keys(known ?? {}))})`, [...path, key]);
      }
      setOwn(
        copy,
        key,
        child(key, ownFieldOf(sent, key, declared), declared ?? (patternProperties ? undefined : additionalProperties)),
      );
    }
    for (const key of required ?? []) if (!Object.hasOwn(copy, key)) report('is required', [...path, key]);
    return copy;
  }

  /** Models pass a whole result, such as `{ userId: 57 }`, where its field of the same name is wanted. */
  function ownFieldOf(sent: Json, key: string, declared: JsonSchema | undefined): Json {
    if (!declared || !isJsonObject(sent) || !Object.hasOwn(sent, key)) return sent;
    return allTypesOf(alternativesOf(declared, root))?.includes('object') === false ? sent[key]! : sent;
  }

  function visitOnce(value: object, schema: unknown): unknown {
    const known = repairedLarge.get(value)?.find((one) => one.schema === schema && one.root === root);
    if (known) return known.repaired;
    const problemsBefore = problems.length;
    const isUntouched = schema === undefined && copyPlainData(value, MAX_DEPTH - path.length) !== undefined;
    const copy = isUntouched ? value : visit(value, schema);
    if (problems.length > problemsBefore || problemsBefore === MOST_PROBLEMS) return copy;
    const repaired = isSameJson(copy, value) ? value : (copy as object);
    if (repaired !== value) noteSize(repaired);
    repairedLarge.set(value, [...(repairedLarge.get(value) ?? []), { schema, root, repaired }]);
    return repaired;
  }

  function child(key: string | number, value: unknown, schema: unknown): unknown {
    path.push(key);
    const isLarge = path.length <= LARGE_DEPTH && notedSizeOf(value) !== undefined;
    const repaired = isLarge ? visitOnce(value as object, schema) : visit(value, schema);
    path.pop();
    return repaired;
  }

  return { args: visit(args, root) as JsonObject, problems };
}

/**
 * Then an empty string in an optional field can only mean that it is left out. For a list, an address or a field that allows
 * `null`, it could also mean "clear it".
 */
function takesNoBlank(schema: JsonSchema): boolean {
  const { format, pattern } = schema;
  const types = typesOf(schema);
  if (types?.some((type) => /^(?:null|array|object)$/.test(type))) return false;
  if (types?.includes('string') === false || constantsOf(schema)?.includes('') === false) return true;
  if (format !== undefined) return format === 'date' || format === 'date-time';
  return typeof pattern === 'string' && orUndefined(() => regExp(pattern).test('')) === false;
}

function realField(written: string, sent: JsonObject, properties: JsonSchema['properties'] = {}): string {
  const name = written.slice(0, -1);
  return Object.hasOwn(properties, name) && !Object.hasOwn(sent, name) && portableField(name, properties) === written
    ? name
    : written;
}

function allTypesOf(alternatives: JsonSchema[]): readonly string[] | undefined {
  if (alternatives.length === 1) return typesOf(alternatives[0]!);
  const each = alternatives.map(typesOf);
  return each.includes(undefined) ? undefined : [...new Set(each.flat() as string[])];
}

/** A list or an object that was sent as JSON text. */
function decode(text: string, types: readonly string[]): unknown {
  const first = text.trimStart()[0];
  if (!(first === '[' && types.includes('array')) && !(first === '{' && types.includes('object'))) return text;
  try {
    return parseJson(readableJson(text) ?? text);
  } catch {
    return text;
  }
}

/** Inside a union, repairs need to know the branch. If it is not certain, the value is left to the validator. */
function onlyBranchFor(value: JsonObject | unknown[], alternatives: JsonSchema[]): JsonSchema {
  let fitting = alternatives.filter((branch) => typesOf(branch)?.includes(jsonTypeOf(value)) !== false);
  if (fitting.length > 1 && isObject(value)) {
    fitting = fitting.filter(({ properties = {} }) =>
      Object.entries(properties).every(([key, field]) => {
        const tags = isObject(field) ? constantsOf(field) : undefined;
        return !tags || !Object.hasOwn(value, key) || tags.includes(value[key]);
      }),
    );
  }
  return fitting.length === 1 ? fitting[0]! : {};
}

const TYPE_NAMES: Record<string, string> = {
  array: 'a list',
  integer: 'an integer',
  object: 'an object',
  null: 'null',
};

function wrongType(value: unknown, types: readonly string[] = []): string {
  const sent = value instanceof WrittenNumber ? value.digits : JSON.stringify(value);
  return `must be ${types.map((type) => TYPE_NAMES[type] ?? `a ${type}`).join(' or ')}, not ${cut(sent, 60)}`;
}
