// A call's request takes the same way as any other. These four hooks stop it where the engine must decide, and note how far
// it got. They let an ordinary request pass.
import { AsyncLocalStorage } from 'node:async_hooks';
import { type CanActivate, type ExecutionContext, type NestInterceptor, NotFoundException } from '@nestjs/common';
import { defer, type Observable, tap } from 'rxjs';
import { thrownByPipes } from '../../call/refusals.js';
import { isObject } from '../../util/json.js';
import { NEST_KEYS } from '../../util/package-internals.js';
import { ownHooks } from '../tool-host.js';
import { type Exchange, exchangeOf, isGraphql, requestIn } from './exchange.js';
import { finishParameters } from './piped-arguments.js';

/** The name of every operation that a resolver's call sends. Any client can use it too, so it only ever refuses. */
export const OPERATION_NAME = 'OrchestratorToolCall';

/** On a method that has the hooks: its name, and the function that it was. It survives other wrappers, which copy metadata. */
const HOOKED = Symbol('hooked');

export const hookedMethod = (method: Function): { name: string; original: Function } | undefined =>
  Reflect.getMetadata(HOOKED, method);

/** Field resolvers share the request of their root, and may have guards too. */
const exchangeAtRoot = (context: ExecutionContext): Exchange | undefined =>
  isGraphql(context) && context.getArgByIndex(3)?.path?.prev ? undefined : exchangeOf(context);

/** 1. The first global guard. Without it, `DELETE /users/:id` with the id "all" would run `DELETE /users/all`. */
export const firstGuard: CanActivate = {
  canActivate(context) {
    const exchange = exchangeAtRoot(context);
    if (!exchange) return refuseIfHidden(context);
    const { target, credentials } = exchange.dispatch;
    if (context.getClass() !== target.type || hookedMethod(context.getHandler())?.name !== target.methodName) {
      exchange.isMisrouted = true;
      throw new NotFoundException();
    }
    const request = requestIn(context);
    exchange.hasArrived = true;
    exchange.composed.onArrival?.(request);
    if (credentials.user) request.user = credentials.user;
    return true;
  },
};

/** The other hooks would take such a call for an ordinary request, and so run it without its approval. */
function refuseIfHidden(context: ExecutionContext): true {
  if (!isGraphql(context) || context.getArgByIndex(3)?.operation?.name?.value !== OPERATION_NAME) return true;
  if (exchangeOf(context)) return true;
  throw new Error(
    'A tool call cannot be told from other requests, since the "context" option of GraphQLModule replaces "req". ' +
      "Leave the server's own request there, and give your object another name.",
  );
}

/** 2. The method's last guard holds the request, while the call waits for its limits or is judged for approval. */
const lastGuard: CanActivate = { canActivate: (context) => exchangeAtRoot(context)?.hold(context) ?? true };

/** `exchange` is taken by the first method that is entered, so one that calls another tool's method gets no second entry. */
const entering = new AsyncLocalStorage<{ exchange?: Exchange }>();

/** 3. The innermost interceptor hands the exchange past the pipes, to the method. */
const lastInterceptor: NestInterceptor = {
  intercept(context, next) {
    const exchange = exchangeAtRoot(context);
    if (!exchange) return next.handle();
    const handed: { exchange?: Exchange } = { exchange };
    const noteThrown = (error: unknown): void => {
      exchange.thrown = { error };
      if (handed.exchange && isObject(error)) thrownByPipes.add(error);
    };
    exchange.thrown = undefined;
    const goOn = (): Observable<unknown> => (exchange.checkArguments?.(), next.handle());
    return defer(() => entering.run(handed, goOn)).pipe(tap({ error: noteThrown }));
  },
};

/** 4. The method's wrapper lets the engine call it. */
function wrapperOf(original: Function, name: string): Function {
  return function (this: object, ...values: unknown[]): unknown {
    const handed = entering.getStore();
    const exchange = handed?.exchange;
    const target = exchange?.dispatch.target;
    if (target?.methodName !== name || !(this instanceof target.type)) return original.apply(this, values);
    handed!.exchange = undefined;
    const { entry, context } = exchange!;
    finishParameters(exchange!, values);
    for (const index of target.contextIndexes) values[index] = entry!.context;
    return entry!
      .enter(() => original.apply(this, values))
      .then((value) => {
        exchange!.returned = { value, status: isGraphql(context!) ? undefined : context!.getArgByIndex(1).statusCode };
        return value;
      });
  };
}

for (const hook of [firstGuard, lastGuard, lastInterceptor]) ownHooks.add(hook);

/** Gives a method the last three hooks, once for all the applications of a process. */
export function hookMethod(prototype: any, name: string): void {
  const original: Function = prototype[name];
  if (hookedMethod(original)) return;
  const wrapper = Object.defineProperty(wrapperOf(original, name), 'name', { value: original.name });
  for (const key of Reflect.getMetadataKeys(original))
    Reflect.defineMetadata(key, Reflect.getMetadata(key, original), wrapper);
  const append = (key: string, hook: object): void =>
    Reflect.defineMetadata(key, [...(Reflect.getMetadata(key, original) ?? []), hook], wrapper);
  append(NEST_KEYS.guards, lastGuard);
  append(NEST_KEYS.interceptors, lastInterceptor);
  Reflect.defineMetadata(HOOKED, { name, original }, wrapper);
  Object.defineProperty(prototype, name, { value: wrapper, writable: true, configurable: true });
}
