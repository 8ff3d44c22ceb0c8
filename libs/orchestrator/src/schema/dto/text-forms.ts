import { isObject, type JsonObject, mapValues, ownValue, type Path, plainCopy } from '../../util/json.js';
import { messageOf } from '../../util/text.js';
import { jsonTypeOf } from '../inspect.js';
import type { DtoClass, JsonSchema, Problem } from '../validator.js';
import { enumOf } from './dto-converters.js';
import { type DtoField, dtoFieldsOf, mapNested } from './dto-fields.js';

/** Writes a value as a field's transforms expect it. */
type Form = (value: any) => unknown;
type Kind = 'boolean' | 'number' | 'array' | 'object';

interface Forms extends Partial<Record<Kind, Form>> {
  /** For a transform that takes a value both as it is and as text. In a query it must get the text, to convert what is inside. */
  inQuery: Partial<Record<Kind, Form>>;
  /** It makes objects from text in a syntax of its own, such as `name:asc`, which no form can write. */
  hasOwnSyntax?: boolean;
}

const AS_IT_IS: Form = (value) => value;
const AS_JSON: Form = (value) => JSON.stringify(value);
const BOOLEAN_WORDS = ['true false', '1 0', 'yes no', 'y n', 'Y N', 'on off', '是 否'];
export const BOOLEAN_FORMS: Form[] = [
  AS_IT_IS,
  ...BOOLEAN_WORDS.map(
    (pair): Form =>
      (value) =>
        pair.split(' ')[value ? 0 : 1],
  ),
  Number,
];
const NEVER_TRUE: Form = (value) => {
  if (value) throw new Error('cannot be true, since its transform makes false of every known form of that');
  return value;
};
const LIST_FORMS = [AS_IT_IS, joinedBy(','), AS_JSON, ...[';', '|', ' '].map(joinedBy)];
const CASTS: Record<string, Form> = { Boolean, Number, String };

const learnt = new WeakMap<DtoField, Forms>();

function joinedBy(separator: string): Form {
  return (items: unknown[]) => {
    if (items.some(isObject)) throw new Error('must be a list of texts or numbers');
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
export function learnForms(field: DtoField): Forms {
  if (learnt.has(field)) return learnt.get(field)!;
  const type = field.transforms.length > 0 ? (field.declared?.name ?? 'Object') : 'String';
  const best = (forms: Form[], sample: unknown, ...tests: ((result: any) => boolean)[]): Form | undefined => {
    const results = forms.map((form) => transformed(field, form(plainCopy(sample))));
    return forms[tests.map((test) => results.findIndex(test)).find((index) => index >= 0) ?? -1];
  };
  const mayBe = (name: string): boolean => type === name || type === 'Object';
  const forms: Forms = { inQuery: {} };
  if (mayBe('Boolean')) forms.boolean = BOOLEAN_FORMS.find((form) => keepsBooleans(field, form));
  const isAlwaysFalse = (form: Form): boolean =>
    [true, false].every((value) => transformed(field, form(value)) === false);
  if (type === 'Boolean' && BOOLEAN_FORMS.every(isAlwaysFalse)) forms.boolean = NEVER_TRUE;
  if (mayBe('Number')) forms.number = best([AS_IT_IS, String], 1, Number.isFinite);
  const [isPair, isKept] = [(list: unknown) => Array.isArray(list) && list.length === 2, (made: any) => made?.a === 1];
  const [pair, listForms] = field.nested
    ? [
        [{}, {}],
        [AS_IT_IS, AS_JSON],
      ]
    : [['1', '2'], LIST_FORMS];
  if (mayBe('Array')) {
    forms.array = best(listForms, pair, isPair, Array.isArray);
    forms.inQuery.array = best(listForms.slice(1), pair, isPair);
  }
  if (type === 'Object' || (field.nested && type !== 'String')) {
    forms.object = best([AS_IT_IS, AS_JSON], { a: 1 }, isKept, isObject);
    forms.inQuery.object = best([AS_JSON], { a: 1 }, isKept);
  }
  if (type !== 'String' && type !== 'Date') {
    const made = transformed(field, 'a:b,c:d');
    const sample = Array.isArray(made) ? [{ a: 1 }] : { a: 1 };
    const keepsObjects = [AS_IT_IS, AS_JSON].some((form) =>
      isKept([transformed(field, form(plainCopy(sample)))].flat()[0]),
    );
    const isList = Array.isArray(made) && isObject(made[0]);
    forms.hasOwnSyntax = !keepsObjects && (isList || (isObject(made) && transformed(field, sample) === undefined));
  }
  learnt.set(field, forms);
  return forms;
}

/** The rules judge what a transform gives. If that is cents for yuan, or an enum's value for its name, this is what to send. */
export function schemaBeforeTransforms(field: DtoField): JsonSchema | undefined {
  if (learnForms(field).hasOwnSyntax) return { type: 'string' };
  const makesDateOf = (sent: unknown): boolean =>
    Number.isFinite((transformed(field, sent) as Date | undefined)?.getTime?.());
  // Such as seconds since 1970.
  if (field.declared?.name === 'Date' && !makesDateOf('2027-03-04T10:00:00Z') && makesDateOf(1_800_000_000))
    return { type: 'number' };
  const entity: Record<string, unknown> | undefined = field.rules.find(({ name }) => name === 'isEnum')?.constraints[0];
  if (entity && field.transforms.length > 0) {
    const names = Object.keys(entity).filter((name) => Number.isNaN(Number(name)));
    const gives = (sent: (name: string) => unknown): boolean =>
      names.every((name) => transformed(field, sent(name)) === entity[name]);
    if (names.length > 0 && !gives((name) => entity[name]) && gives((name) => name)) return enumOf(names);
  }
  const form = learnForms(field).number;
  return form && [1, 7, 100].every((sample) => transformed(field, form(sample)) !== sample)
    ? { type: 'number' }
    : undefined;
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
export function inTransformsForm(
  dto: DtoClass,
  args: JsonObject,
  problems: Problem[],
  parent: Path = [],
  isQuery = false,
): JsonObject {
  const fields = dtoFieldsOf(dto);
  const write = (value: unknown, name: string): any => {
    const field = fields.get(name);
    if (!field) return value;
    const inner = mapNested(field, value, (nested, item, at) =>
      inTransformsForm(nested, item, problems, [...parent, name, ...at]),
    );
    const [forms, kind] = [learnForms(field), jsonTypeOf(value) as Kind];
    if (!forms[kind] && !isQuery) return inner;
    let fault: unknown;
    for (const form of [(isQuery && forms.inQuery[kind]) || [], forms[kind] ?? AS_IT_IS].flat()) {
      try {
        return form(inner);
      } catch (error) {
        fault = error;
      }
    }
    problems.push({ path: [...parent, name], message: messageOf(fault) });
    return inner;
  };
  return mapValues(args, write);
}
