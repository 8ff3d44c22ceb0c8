import { applyDecorators, SetMetadata } from '@nestjs/common';
import type { JsonSchema } from '../tools/tool.js';

/** Describes a route to `@nestjs/swagger`, by its metadata keys, so that it need not be installed. */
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
    SetMetadata('swagger/apiOperation', { summary, ...(requestBody && { requestBody }) }),
    SetMetadata('swagger/apiResponse', { 200: { description: summary } }),
    SetMetadata(
      'swagger/apiParameters',
      hasId ? [{ name: 'id', in: 'path', required: true, schema: { type: 'string' } }] : [],
    ),
  );
}

export const OBJECTS: JsonSchema = { type: 'array', items: { type: 'object' } };
