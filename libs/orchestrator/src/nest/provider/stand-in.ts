import type { NestInterceptor } from '@nestjs/common';
import { switchMap } from 'rxjs';
import type { MethodEntry } from '../../tools/tool.js';
import type { ToolContext } from '../../types/tool-context.js';
import { NEST_KEYS } from '../../util/package-internals.js';
import { ENTRY_INDEX } from '../get-tool-call.js';
import type { ToolHost } from '../tool-host.js';

/** The method with its parameters filled in, all but `@Ctx()`. */
type Prepared = (call: ToolContext) => unknown;

/** The handler behind this does not call the method but hands it over, since only an interceptor is told which attempt this is. */
const lastInterceptor: NestInterceptor<Prepared> = {
  intercept(context, next) {
    const entry = context.getArgByIndex<MethodEntry>(ENTRY_INDEX);
    return next.handle().pipe(switchMap((method) => entry.enter(() => method(entry.context))));
  },
};

/** What enhancers get from `getHandler()`: the method's name and metadata, plus the one interceptor of our own. */
export function standInFor(host: ToolHost): (...values: unknown[]) => Prepared {
  const method = host.type.prototype[host.methodName];
  const handler = function (this: object, ...values: unknown[]): Prepared {
    return (call) => host.invoke(this, values, call);
  };
  Object.defineProperty(handler, 'name', { value: host.handlerName });
  // A fixed cache key is the same for all arguments and users.
  for (const key of Reflect.getMetadataKeys(method))
    if (key !== NEST_KEYS.cacheKey) Reflect.defineMetadata(key, Reflect.getMetadata(key, method), handler);
  Reflect.defineMetadata(
    NEST_KEYS.interceptors,
    [...(Reflect.getMetadata(NEST_KEYS.interceptors, handler) ?? []), lastInterceptor],
    handler,
  );
  return handler;
}
