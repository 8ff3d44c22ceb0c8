import { CallFailure } from '../core/errors.js';
import { within } from '../core/stop-signal.js';
import type { AttemptStage, CallInFlight, Stage } from './call-in-flight.js';
import { outcomeOfError } from './outcome.js';
import { asGuardsRefusal, asRefusal, explainedFailure, originalOf } from './refusals.js';
import { supervise } from './supervise.js';

const UNKNOWN_OWNER = {
  gone: "The run's owner no longer exists, or has left its tenant.",
  unverified: "The owner's current rights are not known, since the server has no loadUser option.",
};

export const runHooks =
  (part: 'traceCall' | 'aroundCall'): Stage =>
  (_tool, next) =>
  (call) =>
    call.scope[part]?.(call, () => next(call)) ?? next(call);

/** A workflow's `approval.when` and `preview` need the context that a hook sets, as a tool's do. */
export const hooksAroundApproval: Stage = (tool, next, handler) =>
  tool.approval ? runHooks('aroundCall')(tool, next, handler) : next;

export const giveOwnContext: Stage = (_tool, next, { inOwnContext }) =>
  inOwnContext ? (call) => inOwnContext(() => next(call)) : next;

export const runGuards: Stage =
  ({ policy }, next, handler) =>
  (call) => {
    const { identity } = call.caller;
    if (identity === 'gone' || (identity && handler.guard))
      return Promise.resolve(outcomeOfError(call, new CallFailure('forbidden', UNKNOWN_OWNER[identity])));
    if (!handler.guard) return next(call);
    return within(handler.guard(call), call.stop, policy.maxWaitMs, 'A guard').then(
      (context) => context.runInAsyncScope(next, undefined, call),
      async (error: unknown) => outcomeOfError(call, asGuardsRefusal(await asRefusal(call, error, handler))),
    );
  };

export const runInterceptors: AttemptStage = (_tool, next, handler) => {
  const { intercept } = handler;
  if (!intercept) return next;
  const rest = (call: CallInFlight): Promise<unknown> =>
    next(call).catch((error: unknown) => Promise.reject(originalOf(error)));
  return (call) =>
    supervise(
      call,
      'An interceptor',
      () => rest(call),
      (proceed) =>
        intercept(call, (method) => {
          call.method = method;
          return proceed();
        }),
    ).catch(async (error: unknown) => Promise.reject(await explainedFailure(call, error, handler)));
};
