import { CallFailure } from '../core/errors.js';
import { within } from '../core/stop-signal.js';
import type { AttemptStage, Stage } from './call-in-flight.js';
import { outcomeOfError } from './outcome.js';
import { supervise } from './supervise.js';

const UNKNOWN_OWNER = {
  gone: "The run's owner no longer exists.",
  unverified: "The owner's current rights are not known, since the server has no loadUser option.",
};

export const runHooks =
  (part: 'traceCall' | 'aroundCall'): Stage =>
  (_tool, next) =>
  (call) =>
    call.scope[part]?.(call, () => next(call)) ?? next(call);

export const runGuards: Stage =
  ({ policy }, next, { guard }) =>
  (call) => {
    const { caller } = call.scope;
    if (caller.identity === 'gone' || (caller.identity && guard)) {
      return Promise.resolve(outcomeOfError(call, new CallFailure('forbidden', UNKNOWN_OWNER[caller.identity])));
    }
    if (!guard) return next(call);
    return within(guard(call.view, caller), call.stop, policy.maxWaitMs, 'A guard').then(
      (context) => context.runInAsyncScope(next, undefined, call),
      (error: unknown) => outcomeOfError(call, error),
    );
  };

export const runInterceptors: AttemptStage = (_tool, next, { intercept }) => {
  if (!intercept) return next;
  return (call) =>
    supervise(
      call,
      'An interceptor',
      () => next(call),
      (proceed) =>
        intercept(call.view, call.scope.caller, (method) => {
          call.method = method;
          return proceed();
        }),
    );
};
