import { conditionsOf, type DtoField, hasRule } from './dto-fields.js';
import type { DtoUse } from './dto-schema.js';

/** Whether `@ValidateIf()` has this value checked. `undefined` if that depends on other fields. */
function isChecked(field: DtoField, value: unknown): boolean | undefined {
  const holds = (given: unknown): boolean =>
    conditionsOf(field).every((condition) => condition({ [field.property]: given }, given));
  try {
    return holds('text') ? holds(value) : undefined;
  } catch {
    return undefined;
  }
}

/** `@IsOptional()` alone is not enough: a model writes `null` for "not given", and that must not clear a field. */
export function allowsNull(field: DtoField): boolean {
  if (isChecked(field, null) === false) return true;
  const isDeclared = field.swagger?.nullable ?? isUnionWithNull(field);
  const needsObject = hasRule(field, 'nestedValidation');
  return (
    isDeclared &&
    (hasRule(field, 'isOptional') || !(needsObject || needsValue(field)) || isChecked(field, null) === undefined)
  );
}

export function isRequiredField(field: DtoField, use: DtoUse): boolean {
  if (hasRule(field, 'isOptional')) return false;
  if (use === 'returns') return field.swagger?.required !== false && conditionsOf(field).length === 0;
  if (field.initial !== undefined || !isChecked(field, undefined)) return false;
  if (conditionsOf(field).length > 0 && !allowsNull(field)) return false;
  // class-validator passes over a nested object that is missing. Only a route's method is written to expect that.
  return (
    needsValue(field) ||
    (use === 'parameters' && hasRule(field, 'nestedValidation') && field.swagger?.required !== false)
  );
}

function needsValue({ rules }: DtoField): boolean {
  return rules.some(({ type, name }) => (type === 'customValidation' || type === 'isDefined') && name !== 'isEmpty');
}

/** TypeScript records `string | null` as `Object`, as it does a `Record` or an interface. The rules tell them apart. */
function isUnionWithNull(field: DtoField): boolean {
  const isObjectType = hasRule(field, 'isObject') || hasRule(field, 'isNotEmptyObject');
  return field.declared?.name === 'Object' && !field.subtypes && (field.nested !== undefined || !isObjectType);
}
