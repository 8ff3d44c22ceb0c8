import { isPlainObject, type JsonObject, mapValues, type Path, plainCopy } from '../../util/json.js';
import type { DtoClass, StandardSchema } from '../validator.js';
import { dtoFieldsOf, hasRule, mapNested } from './dto-fields.js';
import { BOOLEAN_FORMS, keepsBooleans, learnForms, transformed } from './text-forms.js';

const BOOLEANS = new Map(BOOLEAN_FORMS.flatMap((form) => [true, false].map((value) => [form(value), value] as const)));

/**
 * Prepares a DTO's arguments so that no boolean comes out of its pipes flipped, and gives what mends their result.
 * `@Type(() => Boolean)` and implicit conversion both make `true` of the text "false", and so does every `if`.
 */
export function keepingBooleans(
  dto: DtoClass,
  args: JsonObject,
  isImplicit: boolean,
): { prepared: JsonObject; mend: (piped: unknown) => void } {
  const corrections: { path: Path; wrong: unknown; right: boolean }[] = [];

  function prepare(type: DtoClass, object: JsonObject, parent: Path): JsonObject {
    const copy: Record<string, any> = { ...object };
    for (const field of dtoFieldsOf(type).values()) {
      const { name, property, declared, target } = field;
      if (!Object.hasOwn(object, name)) continue;
      const [value, path] = [object[name], [...parent, property]];
      copy[name] = mapNested(field, value, (nested, item, at) => prepare(nested, item, [...path, ...at]));
      if (target?.name === 'Boolean' && Array.isArray(value))
        copy[name] = value.map((item) => BOOLEANS.get(item) ?? item);
      const right = BOOLEANS.get(value);
      const isBoolean = (target ?? declared)?.name === 'Boolean' || hasRule(field, 'isBoolean');
      if (right === undefined || !isBoolean || hasRule(field, 'isBooleanString')) continue;

      corrections.push({ path, wrong: String(right), right });
      if (transformed(field, value, isImplicit) !== !right) continue;
      const form = BOOLEAN_FORMS.find((one) => keepsBooleans(field, one, isImplicit));
      if (form) copy[name] = form(right);
      // After implicit conversion, `value === 'true'` is false for every input.
      else if (learnForms(field).boolean) corrections.push({ path, wrong: !right, right });
    }
    return copy;
  }

  function mend(piped: unknown): void {
    for (const { path, wrong, right } of corrections) {
      const owner = path.slice(0, -1).reduce((value: any, key) => value?.[key], piped);
      if (owner?.[path.at(-1)!] === wrong) owner[path.at(-1)!] = right;
    }
  }
  return { prepared: prepare(dto, args, []), mend };
}

/** The same for `z.coerce.boolean()`: where the schema would make `true` of the text "false", it gets `false` itself. */
export async function keepingFalse(schema: StandardSchema, value: unknown): Promise<unknown> {
  if (!JSON.stringify(value ?? null).includes('"false"')) return value;
  const typed = (sent: any, piped: any): unknown => {
    if (sent === 'false' && piped === true) return false;
    if (Array.isArray(sent)) return sent.map((item, index) => typed(item, piped?.[index]));
    return isPlainObject(sent) ? mapValues(sent, (item, key) => typed(item, piped?.[key])) : sent;
  };
  return typed(value, (await schema['~standard'].validate(plainCopy(value))).value);
}
