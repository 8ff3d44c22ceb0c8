import {
  DefaultValuePipe,
  ParseArrayPipe,
  ParseBoolPipe,
  ParseDatePipe,
  ParseEnumPipe,
  ParseFloatPipe,
  ParseIntPipe,
  ParseUUIDPipe,
  type Type,
  ValidationPipe,
} from '@nestjs/common';
import { enumOf, schemaOfPrimitive, valuesOfEnum } from '../../schema/dto/dto-converters.js';
import { isDto } from '../../schema/dto/dto-fields.js';
import { type DtoReading, dtoSchema } from '../../schema/dto/dto-schema.js';
import { type SwaggerField, swaggerTypeOf, swaggerValueOf } from '../../schema/dto/swagger.js';
import { isStandardSchema, standardJsonSchema } from '../../schema/standard-schema.js';
import type { DtoClass, JsonSchema, StandardSchema } from '../../schema/validator.js';
import { settingsOfPipe } from '../pipes.js';
import type { NestParameter } from '../tool-host.js';

/** What one of Nest's own pipes takes. Each of them refuses a missing value, unless it is `optional`. */
const PARSERS: [Type, (pipe: any, reading: DtoReading) => JsonSchema][] = [
  [ParseIntPipe, () => ({ type: 'integer' })],
  [ParseFloatPipe, () => ({ type: 'number' })],
  [ParseBoolPipe, () => ({ type: 'boolean' })],
  [ParseUUIDPipe, () => ({ type: 'string', format: 'uuid' })],
  [ParseDatePipe, () => ({ type: 'string', format: 'date-time' })],
  [ParseEnumPipe, ({ enumType }) => enumOf(valuesOfEnum(enumType))],
  [ParseArrayPipe, ({ options }, reading) => ({ type: 'array', items: schemaOfType(options?.items, reading) ?? {} })],
];

/** A pipe is given as a class or as an instance. */
const isPipe = (pipe: object, type: Type): boolean =>
  pipe instanceof type || pipe === type || (pipe as Type).prototype instanceof type;

function schemaOfType(type: unknown, reading: DtoReading): JsonSchema | undefined {
  return isDto(type) ? dtoSchema(type, reading) : schemaOfPrimitive(type);
}

/** How the `ValidationPipe`s among these pipes read a DTO. */
export function readingOf(pipes: readonly object[]): DtoReading {
  const all = pipes.flatMap((pipe) => settingsOfPipe(pipe)?.validatorOptions ?? []);
  return {
    use: 'route',
    whitelist: all.some(({ whitelist }) => whitelist),
    isLenient: all.some((one) => one.skipMissingProperties || one.skipUndefinedProperties || one.groups?.length),
  };
}

/** A zod schema, from Nest 12's decorator, from the pipe that holds it, or from a class that was made of it. */
export const standardSchemaIn = ({ schema, pipes, type }: NestParameter): StandardSchema | undefined =>
  [schema, ...pipes.flatMap(Object.values), (type as { schema?: unknown } | undefined)?.schema].find(isStandardSchema);

/** The schema of a parameter's value, if anything tells it, and whether its pipes need one. */
export function describeParameter(
  parameter: NestParameter,
  swagger: SwaggerField,
  reading: DtoReading,
): { schema?: JsonSchema; dto?: DtoClass; isRequired?: boolean } {
  const { pipes, key, kind } = parameter;
  const type = pipes.map((pipe) => settingsOfPipe(pipe)?.expectedType).find(Boolean) ?? parameter.type;
  const parser = pipes.flatMap((pipe: any) =>
    PARSERS.filter(([parses]) => isPipe(pipe, parses)).map(([, read]) => ({
      schema: read(pipe, reading),
      isRequired: !pipe.options?.optional && !pipe.options?.default,
    })),
  )[0];
  const fallback = pipes.find((pipe) => pipe instanceof DefaultValuePipe) as { defaultValue?: unknown } | undefined;
  // In `@Param('id', UserByIdPipe) user: User`, the type is that of what the pipe makes.
  const isMadeByPipe = key !== undefined && (kind === 'param' || pipes.some((pipe) => !isPipe(pipe, ValidationPipe)));
  const dto = isDto(type) && !isMadeByPipe ? type : undefined;

  const { type: documentedType, isList } = swaggerTypeOf(swagger);
  const documented = isDto(documentedType) ? dtoSchema(documentedType, reading) : swaggerValueOf(swagger);
  const hasOwnPipe = pipes.some((pipe) => ![ValidationPipe, DefaultValuePipe].some((known) => isPipe(pipe, known)));
  // A query's list that only the route's own pipe can make starts as text.
  const isText = kind === 'query' && key && type?.name === 'Array' && hasOwnPipe && !isList;
  const standard = standardSchemaIn(parameter);
  let schema = standard ? standardJsonSchema(standard, 'input') : parser?.schema;
  if (!isText) schema ??= dto ? dtoSchema(dto, reading) : schemaOfPrimitive(type);
  if (isList || schema?.type === 'array')
    schema = { ...schema, type: 'array', items: { ...documented, ...schema?.items } };
  else if (documented.type && (!schema || documented.enum)) schema = { ...documented, ...schema };

  const shownDefault = typeof fallback?.defaultValue === 'object' ? undefined : fallback?.defaultValue;
  if (shownDefault !== undefined) schema = { ...schema, default: shownDefault };
  return { schema, dto, isRequired: fallback ? false : parser?.isRequired };
}
