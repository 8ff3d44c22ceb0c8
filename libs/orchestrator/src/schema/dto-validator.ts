import { plainToInstance } from 'class-transformer';
import * as cv from 'class-validator';
import type { Path } from '../core/json.js';
import { dtoSchema, rulesOf } from './dto-schema.js';
import type { DtoClass, Problem, Validator } from './validator.js';

const BUILT_IN_RULES = new Set<unknown>(Object.values(cv).filter((value) => typeof value === 'string'));

/** Types, missing fields and unknown ones are judged by the schema, which catches what class-validator lets through. */
export function dtoValidator(dto: DtoClass): Validator {
  return {
    schema: JSON.parse(JSON.stringify(dtoSchema(dto, 'parameters'))),
    validate: async (args) => {
      const value = plainToInstance(dto, args);
      const problems = problemsOf(await cv.validate(value), []);
      return problems.length ? { problems } : { value };
    },
    preview: (args) => problemsOf(cv.validateSync(plainToInstance(dto, args)), []),
  };
}

function problemsOf(errors: cv.ValidationError[], parent: Path): Problem[] {
  return errors.flatMap(({ target, property, constraints = {}, children = [] }) => {
    const path = [...parent, /^\d+$/.test(property) ? Number(property) : property];
    const own = Object.entries(constraints).map(([rule, message]) => ({
      path,
      message: message.startsWith(`${property} `) ? message.slice(property.length + 1) : `is not valid (${message})`,
      crossField: !BUILT_IN_RULES.has(rule) || hasCondition(target, property),
    }));
    return [...own, ...problemsOf(children, path)];
  });
}

/** `@ValidateIf()`, as opposed to `@IsOptional()`, which looks only at the field itself. */
function hasCondition(target: object | undefined, field: string): boolean {
  return rulesOf(target?.constructor ?? Object).some(
    ({ propertyName, type, name }) =>
      propertyName === field && type === cv.ValidationTypes.CONDITIONAL_VALIDATION && name !== 'isOptional',
  );
}
