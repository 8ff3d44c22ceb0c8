import { plainToInstance } from 'class-transformer';
import type { ValidationError } from 'class-validator';
import { type JsonObject, type Path, plainCopy } from '../../util/json.js';
import onDemand from '../../util/on-demand.cjs';
import type { DtoClass, Problem, Validator } from '../validator.js';
import { conditionsOf, dtoFieldsOf, hasRule, rulesOf } from './dto-fields.js';
import { type DtoReading, dtoSchema } from './dto-schema.js';
import { isBuiltInRule } from './rule-notes.js';
import { inTransformsForm } from './text-forms.js';

// As in Nest's ValidationPipe. Otherwise a class without rules is refused whole.
const OPTIONS = { forbidUnknownValues: false };

/** Types, missing fields and unknown ones are judged by the schema, which catches what class-validator lets through. */
export function dtoValidator(dto: DtoClass, reading: DtoReading = { use: 'parameters' }): Validator {
  const schema = dtoSchema(dto, reading);
  const targetMaps = impliedTypes(dto);
  const instanceOf = (args: JsonObject, problems: Problem[]): object | undefined => {
    const input = inTransformsForm(dto, args, problems);
    return problems.length ? undefined : plainToInstance(dto, input, { targetMaps });
  };
  return {
    schema,
    dto,
    validate: async (args) => {
      const unwritable: Problem[] = [];
      const value = instanceOf(args, unwritable);
      const problems = value ? problemsOf(await onDemand.classValidator().validate(value, OPTIONS), []) : unwritable;
      return problems.length ? { problems } : { value };
    },
    preview: (args) => {
      const unwritable: Problem[] = [];
      const value = instanceOf(plainCopy(args), unwritable);
      return value ? problemsOf(onDemand.classValidator().validateSync(value, OPTIONS), []) : unwritable;
    },
  };
}

/** A date or a nested class without `@Type()` gets its declared type, as under implicit conversion. */
function impliedTypes(root: DtoClass): { target: Function; properties: Record<string, Function> }[] {
  const classes = new Set([root]);
  const maps = [];
  for (const target of classes) {
    const properties: Record<string, Function> = {};
    for (const field of dtoFieldsOf(target).values()) {
      const { nested, subtypes, declared, transforms, property } = field;
      for (const inner of [nested ?? [], subtypes?.subTypes.map(({ value }) => value) ?? []].flat()) classes.add(inner);
      const implied = nested ?? (declared?.name === 'Date' || hasRule(field, 'isDate') ? Date : undefined);
      const staysText = hasRule(field, 'isDateString') || hasRule(field, 'isIso8601') || hasRule(field, 'isString');
      if (implied && !staysText && transforms.length === 0) properties[property] = implied;
    }
    if (Object.keys(properties).length > 0) maps.push({ target, properties });
  }
  return maps;
}

function problemsOf(errors: ValidationError[], parent: Path): Problem[] {
  return errors.flatMap(({ target, property, constraints = {}, children = [] }) => {
    const path = [...parent, /^\d+$/.test(property) ? Number(property) : property];
    const own = Object.entries(constraints).map(([rule, message]) => ({
      path,
      message: message.startsWith(`${property} `) ? message.slice(property.length + 1) : `is not valid (${message})`,
      crossField: !isBuiltInRule(rule) || hasCondition(target, property),
    }));
    return [...own, ...problemsOf(children, path)];
  });
}

function hasCondition(target: object | undefined, field: string): boolean {
  const rules = rulesOf(target?.constructor ?? Object).filter(({ propertyName }) => propertyName === field);
  return conditionsOf({ rules }).length > 0;
}
