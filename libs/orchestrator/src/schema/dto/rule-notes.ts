import onDemand from '../../util/on-demand.cjs';
import type { JsonSchema } from '../validator.js';
import type { DtoField } from './dto-fields.js';

let builtInRules: Set<unknown> | undefined;

export const isBuiltInRule = (name: string | undefined): boolean =>
  (builtInRules ??= new Set(Object.values(onDemand.classValidator()).filter((value) => typeof value === 'string'))).has(
    name,
  );

/** The rules that a JSON Schema keyword says in full. */
const HAVE_KEYWORDS =
  /^(?:is(?:Defined|Optional|NotEmpty|String|Int|Number|Boolean|Array|Object|Date|DateString|Iso8601|Enum|In|Positive|Negative|DivisibleBy|Length|Email|Url|Uuid)|m(?:in|ax)(?:Length)?|array(?:MinSize|MaxSize|NotEmpty|Unique)|equals)$/;

/** The other rules of a field in class-validator's own words, such as "must be a valid phone number". */
export function notesOnRules({ rules, dto, property }: DtoField, schema: JsonSchema): string[] {
  const hasPattern = (schema.items ?? schema).pattern !== undefined;
  return rules
    .filter(({ name }) => isBuiltInRule(name) && !HAVE_KEYWORDS.test(name!) && !(name === 'matches' && hasPattern))
    .map(({ constraintCls, constraints: given }) => {
      const constraints = (given as unknown[] | undefined) ?? [];
      const [{ instance }] = onDemand
        .classValidator()
        .getMetadataStorage()
        .getTargetValidatorConstraints(constraintCls) as [any];
      const message: string = instance.defaultMessage({ constraints, property, targetName: dto.name, object: {} });
      const shown = constraints.map((one: any) => String(typeof one === 'function' ? one() : one));
      const hasRegion = !message.includes('$constraint') && typeof constraints[0] === 'string';
      const words = message.replace(/\$constraint(\d)/g, (_all, n: number) => shown[n - 1] ?? '');
      return words.replace(/^\$property /, '').replace('$property', 'it') + (hasRegion ? ` (${shown[0]})` : '');
    });
}
