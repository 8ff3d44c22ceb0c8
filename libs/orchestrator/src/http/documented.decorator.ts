import { applyDecorators, SetMetadata } from '@nestjs/common';
import { SWAGGER_KEYS } from '../core/package-internals.js';
import type { JsonSchema } from '../schema/validator.js';

/** Describes a route to `@nestjs/swagger`. */
export function Documented(
  summary: string,
  { body, hasId }: { body?: Record<string, JsonSchema>; hasId?: boolean } = {},
): MethodDecorator {
  const [required] = Object.keys(body ?? {});
  const requestBody = body && {
    required: true,
    content: { 'application/json': { schema: { type: 'object', properties: body, required: [required] } } },
  };
  return applyDecorators(
    SetMetadata(SWAGGER_KEYS.operation, { summary, ...(requestBody && { requestBody }) }),
    SetMetadata(SWAGGER_KEYS.response, { 200: { description: summary } }),
    SetMetadata(
      SWAGGER_KEYS.parameters,
      hasId ? [{ name: 'id', in: 'path', required: true, schema: { type: 'string' } }] : [],
    ),
  );
}

export const OBJECTS: JsonSchema = { type: 'array', items: { type: 'object' } };
