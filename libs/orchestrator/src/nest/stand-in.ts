import type { NestInterceptor } from '@nestjs/common';
import { lastValueFrom, switchMap } from 'rxjs';
import { NEST_KEYS } from '../core/package-internals.js';
import type { Method } from '../tools/tool.js';
import { PROCEED_INDEX } from './get-tool-call.js';
import type { ToolHost } from './tool-host.js';

/** Makes what Nest's handler gives, from the instance and the values of the method's parameters. */
type Handling = (instance: object, values: unknown[]) => unknown;

/**
 * The innermost interceptor of a tool that has any. The handler behind it does not call the method, but hands it over
 * to the stages that apply `@Resilient()`. So each attempt gets its own context, and none can start after its timeout.
 */
const resilientInterceptor: NestInterceptor<Method> = {
  intercept: (context, next) =>
    next.handle().pipe(
      switchMap((first) => {
        const proceed = context.getArgByIndex<(method: Method) => Promise<unknown>>(PROCEED_INDEX);
        let attempts = 0;
        return proceed(async (args, call) => {
          if (attempts++ === 0) return first(args, call);
          // The pipes run again, since the last attempt may have changed what they made.
          const method = await lastValueFrom(next.handle());
          call.signal.throwIfAborted();
          return method(args, call);
        });
      }),
    ),
};

/** What enhancers get from `getHandler()`: the method's name and metadata, plus the one interceptor of our own. */
export function standInFor(host: ToolHost, handling: Handling): (...values: unknown[]) => unknown {
  const method = host.type.prototype[host.methodName];
  const handler = function (this: object, ...values: unknown[]): unknown {
    return handling(this, values);
  };
  Object.defineProperty(handler, 'name', { value: host.handlerName });
  // A fixed cache key is the same for all arguments and users.
  const dropped = host.route && !host.isWrite && host.names.length === 0 ? undefined : NEST_KEYS.cacheKey;
  for (const key of Reflect.getMetadataKeys(method))
    if (key !== dropped) Reflect.defineMetadata(key, Reflect.getMetadata(key, method), handler);
  Reflect.defineMetadata(
    NEST_KEYS.interceptors,
    [...(Reflect.getMetadata(NEST_KEYS.interceptors, handler) ?? []), resilientInterceptor],
    handler,
  );
  return handler;
}
