import { applyDecorators, Inject, Req, Res, SetMetadata } from '@nestjs/common';
import { Conversations } from '../features/conversation/conversations.js';
import { Resumes } from '../features/waiting/resumes.js';
import { NewRuns } from '../host/new-runs.js';
import { StoredRuns } from '../host/stored-runs.js';
import { RunFactory } from '../run/run-factory.js';
import type { JsonSchema } from '../schema/validator.js';
import { StoreAccess } from '../store/store-access.js';
import { SWAGGER_KEYS } from '../util/package-internals.js';
import type { HttpRequest, HttpResponse } from './exchange.js';
import { RunResponder } from './run-responder.js';

export const OBJECTS: JsonSchema = { type: 'array', items: { type: 'object' } };
export const TEXT: JsonSchema = { type: 'string' };

/** What the library's controllers work with. */
export abstract class Routes {
  @Inject() readonly responder!: RunResponder;
  @Inject() protected readonly access!: StoreAccess;
  @Inject() protected readonly factory!: RunFactory;
  @Inject() protected readonly newRuns!: NewRuns;
  @Inject() protected readonly stored!: StoredRuns;
  @Inject() protected readonly conversations!: Conversations;
  @Inject() protected readonly resumes!: Resumes;

  /** Throws if none of these routes can be served. */
  check(): void {}
}

/** Makes a route of a method that takes a `RouteContext`, and describes it to Swagger. The first field of `body` is required, unless `isAnyEnough`. */
export function Route(
  verb: (path: string) => MethodDecorator,
  path: string,
  summary: string,
  body?: Record<string, JsonSchema>,
  { isAnyEnough = false } = {},
): MethodDecorator {
  const schema = body && {
    type: 'object',
    properties: body,
    ...(!isAnyEnough && { required: Object.keys(body).slice(0, 1) }),
  };
  const requestBody = schema && { required: true, content: { 'application/json': { schema } } };
  return (prototype, name, descriptor: PropertyDescriptor) => {
    const serve = descriptor.value;
    descriptor.value = function (this: Routes, request: HttpRequest, response: HttpResponse): Promise<void> {
      return this.responder.handle(request, response, (context) => (this.check(), serve.call(this, context)));
    };
    Object.defineProperty(descriptor.value, 'name', { value: name });
    Req()(prototype, name, 0);
    Res()(prototype, name, 1);
    applyDecorators(
      verb(path),
      SetMetadata(SWAGGER_KEYS.operation, { summary, ...(requestBody && { requestBody }) }),
      SetMetadata(SWAGGER_KEYS.response, { 200: { description: summary } }),
      SetMetadata(
        SWAGGER_KEYS.parameters,
        path.includes(':id') ? [{ name: 'id', in: 'path', required: true, schema: TEXT }] : [],
      ),
    )(prototype, name, descriptor);
  };
}
