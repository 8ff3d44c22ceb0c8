import { TransformationType } from 'class-transformer';
import onDemand from '../../util/on-demand.cjs';
import { transformations } from '../../util/package-internals.js';
import type { DtoClass, JsonSchema } from '../validator.js';
import { descriptionOf } from './describe.decorator.js';
import { CORRECTED_CONVERTERS, enumOf, schemaOfPrimitive } from './dto-converters.js';
import { defaultsOf, type DtoField, dtoFieldsOf, hasRule, isDto } from './dto-fields.js';
import { allowsNull, isRequiredField } from './dto-presence.js';
import { notesOnRules } from './rule-notes.js';
import { swaggerNotesOf, swaggerTypeOf, swaggerValueOf } from './swagger.js';
import { schemaBeforeTransforms } from './text-forms.js';

/** `route`: the route's own pipes validate it. */
export type DtoUse = 'parameters' | 'route' | 'returns';

export interface DtoReading {
  use: DtoUse;
  /** The pipe removes every field that has no class-validator decorator. */
  whitelist?: boolean;
  /** Nothing checks these fields, or not in every case, so any may be left out. */
  isLenient?: boolean;
}

type Visit = (nested: DtoClass, reading: DtoReading) => JsonSchema;

/** One class at a time, with nested ones written in place, since two classes may have the same name. */
export function dtoSchema(root: DtoClass, rootReading: DtoReading): JsonSchema {
  const open = new Set<DtoClass>();
  const recursive = new Map<DtoClass, string>();
  const $defs: Record<string, JsonSchema> = {};

  function visit(dto: DtoClass, reading: DtoReading): JsonSchema {
    if (open.has(dto)) {
      if (!recursive.has(dto)) recursive.set(dto, `${dto.name}${recursive.size + 1}`);
      return { $ref: `#/$defs/${recursive.get(dto)}` };
    }
    open.add(dto);
    const schema = classSchema(dto, reading, visit);
    open.delete(dto);
    const name = recursive.get(dto);
    if (name) $defs[name] = schema;
    return schema;
  }

  const schema = visit(root, rootReading);
  if (Object.keys(schema.properties!).length === 0)
    throw new Error(`${root.name} yields no schema. Give its fields class-validator decorators, such as @IsString()`);
  return JSON.parse(JSON.stringify(recursive.size ? { ...schema, $defs } : schema));
}

function classSchema(dto: DtoClass, reading: DtoReading, visit: Visit): JsonSchema {
  const { use, isLenient } = reading;
  const converted = onDemand.dtoConverter().targetConstructorToSchema(dto, {
    classTransformerMetadataStorage: transformations as never,
    additionalConverters: CORRECTED_CONVERTERS as never,
  }) as JsonSchema;
  const fields = [...dtoFieldsOf(dto).values()].filter((field) => isShown(field, reading));
  const required = fields.filter((field) => !isLenient && isRequiredField(field, use)).map(({ name }) => name);
  return {
    type: 'object',
    ...(converted.description && { description: converted.description }),
    properties: Object.fromEntries(
      fields.map((field) => [field.name, fieldSchema(field, converted.properties?.[field.name] ?? {}, reading, visit)]),
    ),
    ...((required.length > 0 || use === 'returns') && { required }),
    ...(use !== 'returns' && { additionalProperties: false }),
  };
}

function isShown({ dto, property, rules, declared, swagger, initial }: DtoField, reading: DtoReading): boolean {
  const { use, whitelist, isLenient } = reading;
  const direction = use === 'returns' ? TransformationType.CLASS_TO_PLAIN : TransformationType.PLAIN_TO_CLASS;
  if (isExcluded(dto, property, direction)) return false;
  if (rules.length > 0 || use === 'returns') return true;
  if (use === 'route' || isLenient || declared || swagger) return !whitelist;
  if (initial !== undefined) return false;
  throw new Error(
    `${dto.name}.${property} has no class-validator decorator, so it would never be filled. ` +
      'Add one, such as @IsString(), or hide the field with @Exclude()',
  );
}

export function isExcluded(dto: Function, property: string, direction: TransformationType): boolean {
  if (transformations.getExcludedProperties(dto, direction).includes(property)) return true;
  return transformations.getStrategy(dto) === 'excludeAll' && !transformations.findExposeMetadata(dto, property);
}

function fieldSchema(field: DtoField, fromRules: JsonSchema, reading: DtoReading, visit: Visit): JsonSchema {
  const { dto, property, swagger = {}, initial } = field;
  const own = (reading.use === 'returns' ? undefined : schemaBeforeTransforms(field)) ?? {
    ...fromRules,
    ...typePart(field, fromRules, reading, visit),
  };
  const schema: JsonSchema = { ...own, ...swaggerNotesOf(swagger) };
  schema.description = descriptionOf(dto.prototype, property) ?? schema.description;
  if (reading.use === 'returns') return swagger.nullable ? orNull(schema) : schema;

  schema.description = [schema.description ?? [], notesOnRules(field, schema)].flat().join('; ') || undefined;
  // A default such as a fresh id differs each time, and showing one would invite the model to send it.
  if (initial !== undefined && typeof initial !== 'object' && defaultsOf(dto)[property] === initial)
    schema.default = initial;
  return allowsNull(field) ? orNull(schema) : schema;
}

/** What the field's TypeScript type, `@Type()` and Swagger add to what its validators say. */
function typePart(field: DtoField, fromRules: JsonSchema, reading: DtoReading, visit: Visit): JsonSchema {
  const { declared, target, swagger = {} } = field;
  const isList = declared?.name === 'Array' || fromRules.type === 'array' || swaggerTypeOf(swagger).isList;
  const inner = nestedPart(field, reading, visit);
  if (inner && declared?.name === 'Map') return { type: 'object', additionalProperties: inner };
  if (inner) return isList ? { type: 'array', items: inner } : { type: undefined, ...inner };

  const ruled = (isList ? fromRules.items : fromRules) ?? {};
  const typed = (isList ? undefined : schemaOfPrimitive(declared)) ?? schemaOfPrimitive(target);
  const documented = swaggerValueOf(swagger);
  const value = ruled.enum ? ruled : { ...(!ruled.type && { ...documented, ...typed }), ...ruled };
  // Swagger's enum for a field of another type, such as the names of a numeric enum, is not what is accepted.
  if (documented.enum && documented.type === String(value.type).replace('integer', 'number'))
    value.enum ??= documented.enum;
  return isList ? { type: 'array', items: value } : value;
}

function nestedPart(field: DtoField, outer: DtoReading, visit: Visit): JsonSchema | undefined {
  const { nested, subtypes } = field;
  const isValidated = outer.use === 'returns' || hasRule(field, 'nestedValidation');
  const reading = isValidated ? outer : { use: outer.use, isLenient: true };
  if (!subtypes) return nested && !isBuiltFromScalar(field) ? visit(nested, reading) : undefined;
  const { property: tag, subTypes } = subtypes;
  const anyOf = subTypes.map(({ name, value }) => {
    const { properties, required = [], ...rest } = visit(value, reading);
    if (rest.$ref) return { type: 'object' };
    return {
      ...rest,
      properties: { ...properties, [tag]: enumOf([name]) },
      required: [...new Set([tag, ...required])],
    };
  });
  return { anyOf };
}

/** Such as an entity that a transform makes from an id. */
function isBuiltFromScalar({ transforms, target, swagger = {} }: DtoField): boolean {
  return transforms.length > 0 && !isDto(target) && !isDto(swaggerTypeOf(swagger).type);
}

function orNull({ description, ...schema }: JsonSchema): JsonSchema {
  if (schema.$ref ?? schema.anyOf) return { description, anyOf: [...(schema.anyOf ?? [schema]), { type: 'null' }] };
  const type = schema.type && [...new Set([schema.type, 'null'].flat())];
  return { ...schema, description, type, enum: schema.enum && [...new Set([...schema.enum, null])] };
}
