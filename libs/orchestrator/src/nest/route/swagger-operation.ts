import { TransformationType } from 'class-transformer';
import { schemaOfPrimitive } from '../../schema/dto/dto-converters.js';
import { dtoFieldsOf, isDto } from '../../schema/dto/dto-fields.js';
import { isExcluded } from '../../schema/dto/dto-schema.js';
import { type SwaggerField, swaggerTypeOf } from '../../schema/dto/swagger.js';
import type { ResultSchema } from '../../schema/read-schema.js';
import type { DtoClass } from '../../schema/validator.js';
import type { ToolOptions } from '../../tools/options.js';
import { SWAGGER_KEYS } from '../../util/package-internals.js';
import type { HttpRoute } from './http-route.js';

export interface SwaggerParameter extends SwaggerField {
  in: 'path' | 'query' | 'header' | 'body';
  name?: string;
}

export function swaggerParametersOf(method: Function): SwaggerParameter[] {
  return Reflect.getMetadata(SWAGGER_KEYS.parameters, method) ?? [];
}

/** The options of `@Tool()` that a route already states. */
export function defaultsOfRoute({ verb }: HttpRoute, method: Function): ToolOptions {
  const { summary, description } = Reflect.getMetadata(SWAGGER_KEYS.operation, method) ?? {};
  return {
    description: [summary, description].filter(Boolean).join('\n') || undefined,
    effect: verb === 'GET' ? 'read' : undefined,
    returns: returnsOf(Reflect.getMetadata(SWAGGER_KEYS.response, method) ?? {}),
  };
}

function returnsOf(responses: Record<number, SwaggerField | undefined>): ResultSchema | undefined {
  const { type, isList } = swaggerTypeOf([responses[200], responses[201]].find((response) => response?.type) ?? {});
  // Nobody asked for this default, so a class that says nothing of its fields must not stop the boot.
  const isKnown = isDto(type) ? isDescribable(type) : schemaOfPrimitive(type);
  return isKnown ? (isList ? [type as DtoClass] : (type as DtoClass)) : undefined;
}

const isDescribable = (dto: DtoClass): boolean =>
  [...dtoFieldsOf(dto).values()].some(({ property }) => !isExcluded(dto, property, TransformationType.CLASS_TO_PLAIN));
