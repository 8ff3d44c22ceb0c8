import { TransformationType } from 'class-transformer';
import { getMetadataStorage, ValidationTypes } from 'class-validator';
import { targetConstructorToSchema } from 'class-validator-jsonschema';
import { transformations } from '../core/package-internals.js';
import { descriptionOf } from './describe.decorator.js';
import { CORRECTED_CONVERTERS, schemaOfPrimitive } from './dto-converters.js';
import type { DtoClass, JsonSchema } from './validator.js';

type Use = 'parameters' | 'returns';

export function rulesOf(
  dto: Function,
): ReturnType<ReturnType<typeof getMetadataStorage>['getTargetValidationMetadatas']> {
  return getMetadataStorage().getTargetValidationMetadatas(dto, '', true, false);
}

export function isDto(type: unknown): type is DtoClass {
  return typeof type === 'function' && rulesOf(type).length > 0;
}

/** One class at a time, with nested ones written in place, since two classes may have the same name. */
export function dtoSchema(root: DtoClass, use: Use): JsonSchema {
  const open = new Set<DtoClass>();
  const recursive = new Map<DtoClass, string>();
  const $defs: Record<string, JsonSchema> = {};

  function visit(dto: DtoClass): JsonSchema {
    if (open.has(dto)) {
      if (!recursive.has(dto)) recursive.set(dto, `${dto.name}${recursive.size + 1}`);
      return { $ref: `#/$defs/${recursive.get(dto)}` };
    }
    open.add(dto);
    const schema = classSchema(dto, use, visit);
    open.delete(dto);
    const name = recursive.get(dto);
    if (name) $defs[name] = schema;
    return schema;
  }

  const schema = visit(root);
  return recursive.size ? { ...schema, $defs } : schema;
}

function classSchema(dto: DtoClass, use: Use, visit: (nested: DtoClass) => JsonSchema): JsonSchema {
  const converted = targetConstructorToSchema(dto, {
    classTransformerMetadataStorage: transformations as never,
    additionalConverters: CORRECTED_CONVERTERS as never,
  }) as JsonSchema;
  const defaults = defaultsOf(dto);
  const decorated = new Set(rulesOf(dto).map(({ propertyName }) => propertyName));
  const properties: Record<string, JsonSchema> = {};
  const required: string[] = [];

  for (const field of new Set([...Object.keys(defaults), ...decorated])) {
    if (isExcluded(dto, field, use)) continue;
    if (use === 'parameters' && !decorated.has(field)) {
      throw new Error(
        `${dto.name}.${field} has no class-validator decorator, so it would never be filled. ` +
          'Add one, such as @IsString(), or hide the field with @Exclude()',
      );
    }
    const name = transformations.findExposeMetadata(dto, field)?.options.name ?? field;
    const schema = { ...converted.properties?.[name] };
    properties[name] = Object.assign(schema, typePart(dto, field, schema, use, visit));

    const description = descriptionOf(dto.prototype, field);
    if (description) schema.description = description;
    const hasDefault = use === 'parameters' && defaults[field] !== undefined;
    if (hasDefault && isConstant(dto, field, defaults[field])) schema.default = defaults[field];
    if (!hasDefault && (converted.required?.includes(name) || !decorated.has(field))) required.push(name);
  }

  if (Object.keys(properties).length === 0) {
    throw new Error(`${dto.name} yields no schema. Give its fields class-validator decorators, such as @IsString()`);
  }
  return {
    type: 'object',
    ...(converted.description && { description: converted.description }),
    properties,
    ...((required.length > 0 || use === 'returns') && { required }),
    ...(use === 'parameters' && { additionalProperties: false }),
  };
}

function defaultsOf(dto: DtoClass): Record<string, unknown> {
  try {
    return { ...new dto() };
  } catch {
    // A result's class may need constructor arguments.
    return {};
  }
}

/** A default such as a fresh id differs each time, and showing one would invite the model to send it. */
function isConstant(dto: DtoClass, field: string, value: unknown): boolean {
  return typeof value !== 'object' && defaultsOf(dto)[field] === value;
}

function isExcluded(dto: DtoClass, field: string, use: Use): boolean {
  const direction = use === 'parameters' ? TransformationType.PLAIN_TO_CLASS : TransformationType.CLASS_TO_PLAIN;
  if (transformations.getExcludedProperties(dto, direction).includes(field)) return true;
  return transformations.getStrategy(dto) === 'excludeAll' && !transformations.findExposeMetadata(dto, field);
}

/** What the field's TypeScript type and `@Type()` add to what its validators say. */
function typePart(
  dto: DtoClass,
  field: string,
  schema: JsonSchema,
  use: Use,
  visit: (nested: DtoClass) => JsonSchema,
): JsonSchema {
  const declared: unknown = Reflect.getMetadata('design:type', dto.prototype, field);
  const target: unknown = transformations.findTypeMetadata(dto, field)?.typeFunction?.();
  const own = schemaOfPrimitive(declared);
  const isList = own?.type === 'array' || schema.type === 'array';
  const isNested = rulesOf(dto).some(
    ({ propertyName, type }) => propertyName === field && type === ValidationTypes.NESTED_VALIDATION,
  );
  const isTransformed =
    transformations.findTransformMetadatas(dto, field, TransformationType.PLAIN_TO_CLASS).length > 0;
  const hasSubtypes = transformations.findTypeMetadata(dto, field)?.options?.discriminator !== undefined;
  const nested = isDto(target) ? target : use === 'returns' && isDto(declared) ? declared : undefined;

  if (use === 'parameters' && !isTransformed && !hasSubtypes) {
    const place = `${dto.name}.${field}`;
    if (isNested && !nested) throw new Error(`${place} is nested. Add @Type(() => ItsClass), a class with validators`);
    if (nested && !isNested) throw new Error(`${place} would not be validated. Add @ValidateNested()`);
    if (own?.format === 'date-time' && !target) throw new Error(`${place} would stay a string. Add @Type(() => Date)`);
  }
  if (hasSubtypes) return isList ? { type: 'array', items: { type: 'object' } } : { type: 'object' };
  if (nested) {
    const inner = visit(nested);
    if ((declared as Function | undefined)?.name === 'Map') return { type: 'object', additionalProperties: inner };
    return isList ? { type: 'array', items: inner } : { type: undefined, ...inner };
  }
  if (isList) return { type: 'array', items: { ...schemaOfPrimitive(target), ...schema.items } };
  return schema.type || schema.enum ? {} : (own ?? schemaOfPrimitive(target) ?? {});
}
