import { TransformationType } from 'class-transformer';
import type { MetadataStorage } from 'class-validator';
import { isPlainObject, type JsonObject, mapValues, type Path } from '../../util/json.js';
import onDemand from '../../util/on-demand.cjs';
import { transformations } from '../../util/package-internals.js';
import type { DtoClass } from '../validator.js';
import { type SwaggerField, swaggerFieldsOf, swaggerTypeOf } from './swagger.js';

export type DtoRule = ReturnType<MetadataStorage['getTargetValidationMetadatas']>[number];

/** All that TypeScript, class-validator, class-transformer and Swagger say of one field. */
export interface DtoField {
  dto: DtoClass;
  property: string;
  /** Its name in JSON. */
  name: string;
  /** Its TypeScript type. That of a union such as `string | null` is `Object`. */
  declared?: Function;
  /** From `@Type()`. */
  target?: Function;
  /** The class of its value, or of its items. */
  nested?: DtoClass;
  subtypes?: { property: string; subTypes: { name: string; value: DtoClass }[] };
  rules: DtoRule[];
  transforms: ((value: unknown) => unknown)[];
  swagger?: SwaggerField;
  initial: unknown;
}

const dtoClasses = new WeakMap<Function, boolean>();
const known = new WeakMap<Function, Map<string, DtoField>>();

export function rulesOf(dto: Function): DtoRule[] {
  return onDemand.classValidator().getMetadataStorage().getTargetValidationMetadatas(dto, '', true, false);
}

export function isDto(type: unknown): type is DtoClass {
  if (typeof type !== 'function' || !type.prototype) return false;
  if (!dtoClasses.has(type)) dtoClasses.set(type, rulesOf(type).length > 0 || swaggerFieldsOf(type).size > 0);
  return dtoClasses.get(type)!;
}

export const hasRule = ({ rules }: DtoField, kind: string): boolean =>
  rules.some(({ type, name }) => type === kind || name === kind);

/** Its `@ValidateIf()` conditions, as opposed to `@IsOptional()`, which looks only at the field itself. */
export function conditionsOf({ rules }: Pick<DtoField, 'rules'>): ((object: object, value: unknown) => unknown)[] {
  return rules
    .filter(({ type, name }) => type === 'conditionalValidation' && name !== 'isOptional')
    .map(({ constraints }) => constraints[0]);
}

export function defaultsOf(dto: DtoClass): Record<string, unknown> {
  try {
    return { ...new dto() };
  } catch {
    // A result's class may need constructor arguments.
    return {};
  }
}

/** By their names in JSON. */
export function dtoFieldsOf(dto: DtoClass): Map<string, DtoField> {
  if (!known.has(dto)) known.set(dto, new Map(readFields(dto).map((field) => [field.name, field])));
  return known.get(dto)!;
}

function readFields(dto: DtoClass): DtoField[] {
  const defaults = defaultsOf(dto);
  const rules = Map.groupBy(rulesOf(dto), ({ propertyName }) => propertyName);
  const documented = swaggerFieldsOf(dto);
  const type = TransformationType.PLAIN_TO_CLASS;

  return Array.from(new Set([...Object.keys(defaults), ...rules.keys(), ...documented.keys()]), (property) => {
    const name = transformations.findExposeMetadata(dto, property)?.options.name ?? property;
    const typed = transformations.findTypeMetadata(dto, property);
    const declared: Function | undefined = Reflect.getMetadata('design:type', dto.prototype, property);
    const target: Function | undefined = typed?.typeFunction?.();
    const swagger = documented.get(property);
    return {
      dto,
      property,
      name,
      declared,
      target,
      nested: [target, swagger && swaggerTypeOf(swagger).type, declared].find(isDto),
      subtypes: typed?.options?.discriminator,
      rules: rules.get(property) ?? [],
      transforms: transformations.findTransformMetadatas(dto, property, type).map(
        ({ transformFn }) =>
          (value: unknown) =>
            transformFn({ value, key: property, obj: { [name]: value }, type, options: {} }),
      ),
      swagger,
      initial: defaults[property],
    };
  });
}

/** Replaces each object within a field's value that has a class of its own. */
export function mapNested(
  { nested, subtypes, declared }: DtoField,
  value: unknown,
  change: (dto: DtoClass, object: JsonObject, at: Path) => unknown,
): unknown {
  const one = (item: unknown, at: Path): unknown => {
    if (!isPlainObject(item)) return item;
    const dto = subtypes?.subTypes.find(({ name }) => name === item[subtypes.property])?.value ?? nested;
    return dto ? change(dto, item, at) : item;
  };
  if (!nested && !subtypes) return value;
  if (Array.isArray(value)) return value.map((item, index) => one(item, [index]));
  if (declared?.name !== 'Map' || !isPlainObject(value)) return one(value, []);
  return mapValues(value, (item, key) => one(item, [key]));
}
