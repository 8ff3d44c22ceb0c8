import { aroundCall } from '../run/hooks/user-hooks.js';
import { CallFailure } from '../types/errors.js';
import { within } from '../util/stop-signal.js';
import { wrapIn } from '../util/wrap-in.js';
import type { Stage } from './call-in-flight.js';
import { outcomeOfError } from './outcome.js';
import { asGuardsRefusal, asRefusal } from './refusals.js';

const UNKNOWN_OWNER = {
  gone: "The run's owner no longer exists, or has left its tenant.",
  unverified: "The owner's current rights are not known, since the server has no loadUser option.",
};

export const trace: Stage = (_tool, next) => (call) =>
  call.run.settings.tracer?.traceCall(call, () => next(call)) ?? next(call);

export const runHooks: Stage = (_tool, next) => (call) => {
  const { hooks: all } = call.run.settings;
  if (all.length === 0) return next(call);
  return wrapIn(
    all,
    () => next(call),
    (hooks, inner) => (hooks.aroundCall ? aroundCall(hooks, call, inner) : inner()),
  );
};

export const giveOwnContext: Stage = (_tool, next, { inOwnContext }) =>
  inOwnContext ? (call) => inOwnContext(() => next(call)) : next;

export const runGuards: Stage =
  ({ policy, isRequest }, next, { guard, release, needsUser, filter }) =>
  (call) => {
    const { identity } = call.caller;
    if (identity === 'gone' || (identity && needsUser))
      return Promise.resolve(outcomeOfError(call, new CallFailure('forbidden', UNKNOWN_OWNER[identity])));
    if (!guard) return next(call);
    const result = within(
      guard(call),
      call.stop,
      policy.maxWaitMs,
      isRequest ? 'Middleware or a guard' : 'A guard',
    ).then(
      (context) => context.runInAsyncScope(next, undefined, call),
      async (error: unknown) => outcomeOfError(call, asGuardsRefusal(await asRefusal(call, error, { filter }))),
    );
    return release ? result.finally(() => release(call)) : result;
  };
