import { isObject, type JsonObject, ownValue, type Path, plainCopy } from '../core/json.js';
import { messageOf } from '../core/text.js';
import { type DtoField, dtoFieldsOf, mapNested } from './dto-fields.js';
import { jsonTypeOf } from './inspect.js';
import type { DtoClass, Problem } from './validator.js';

/** Writes a value as a field's transforms expect it. */
type Form = (value: any) => unknown;
type Kind = 'boolean' | 'number' | 'array' | 'object';

const AS_IT_IS: Form = (value) => value;
const AS_JSON: Form = (value) => JSON.stringify(value);
export const BOOLEAN_FORMS: Form[] = [AS_IT_IS, String, (value) => String(Number(value)), Number];
const LIST_FORMS = [AS_IT_IS, joinedBy(','), AS_JSON, ...[';', '|', ' '].map(joinedBy)];
const CASTS: Record<string, Form> = { Boolean, Number, String };

const learnt = new WeakMap<DtoField, Partial<Record<Kind, Form>>>();

function joinedBy(separator: string): Form {
  return (items: unknown[]) => {
    if (items.length > 0 && !items.some((item) => String(item).includes(separator))) return items.join(separator);
    throw new Error(`needs at least one item, and none may hold "${separator}"`);
  };
}

/** What class-transformer would make of this value. `undefined` if a transform throws. */
export function transformed({ target, declared, transforms }: DtoField, value: unknown, isImplicit = false): unknown {
  const cast = ownValue(CASTS, (target ?? (isImplicit ? declared : undefined))?.name ?? '') ?? AS_IT_IS;
  try {
    const result = transforms.reduce((last, next) => next(last), Array.isArray(value) ? value.map(cast) : cast(value));
    if (result instanceof Promise) result.catch(() => undefined);
    return result;
  } catch {
    return undefined;
  }
}

export const keepsBooleans = (field: DtoField, form: Form, isImplicit?: boolean): boolean =>
  [true, false].every((value) => transformed(field, form(value), isImplicit) === value);

/**
 * A DTO that was written for a query string parses text, as with `split(',')`, while its schema shows the list that
 * comes out. Only running a transform tells which text it reads, so each is tried on samples, once.
 */
export function learnForms(field: DtoField): Partial<Record<Kind, Form>> {
  if (learnt.has(field)) return learnt.get(field)!;
  const type = field.transforms.length > 0 ? (field.declared?.name ?? 'Object') : 'String';
  const best = (forms: Form[], sample: unknown, ...tests: ((result: any) => boolean)[]): Form | undefined => {
    const results = forms.map((form) => transformed(field, form(plainCopy(sample))));
    return forms[tests.map((test) => results.findIndex(test)).find((index) => index >= 0) ?? -1];
  };
  const mayBe = (name: string): boolean => type === name || type === 'Object';
  const forms: Partial<Record<Kind, Form>> = {};
  if (mayBe('Boolean')) forms.boolean = BOOLEAN_FORMS.find((form) => keepsBooleans(field, form));
  if (mayBe('Number')) forms.number = best([AS_IT_IS, String], 1, Number.isFinite);
  if (mayBe('Array')) {
    const sample = field.nested ? [{}, {}] : ['1', '2'];
    forms.array = best(LIST_FORMS, sample, (list) => Array.isArray(list) && list.length === 2, Array.isArray);
  }
  if (type === 'Object' || field.nested)
    forms.object = best([AS_IT_IS, AS_JSON], { a: 1 }, (made) => made?.a === 1, isObject);
  learnt.set(field, forms);
  return forms;
}

export function rescales(field: DtoField): boolean {
  const form = learnForms(field).number;
  return !!form && [1, 7, 100].every((sample) => transformed(field, form(sample)) !== sample);
}

/** As a query string brings values: every scalar is text, and nothing is `null`. */
export function asQueryText(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(asQueryText);
  if (value instanceof Date) return value.toJSON();
  if (!isObject(value)) return value === null || value === undefined ? undefined : String(value as string);
  const entries = Object.entries(value).filter(([, item]) => item !== null && item !== undefined);
  return Object.fromEntries(entries.map(([key, item]) => [key, asQueryText(item)]));
}

/** A copy of a DTO's arguments, with each value in the form that its transforms read. */
export function inTransformsForm(dto: DtoClass, args: JsonObject, problems: Problem[], parent: Path = []): JsonObject {
  const fields = dtoFieldsOf(dto);
  const write = (name: string, value: unknown): any => {
    const field = fields.get(name);
    if (!field) return value;
    const path = [...parent, name];
    const inner = mapNested(field, value, (nested, item, at) =>
      inTransformsForm(nested, item, problems, [...path, ...at]),
    );
    try {
      return (learnForms(field)[jsonTypeOf(value) as Kind] ?? AS_IT_IS)(inner);
    } catch (error) {
      problems.push({ path, message: messageOf(error) });
      return inner;
    }
  };
  return Object.fromEntries(Object.entries(args).map(([name, value]) => [name, write(name, value)]));
}
