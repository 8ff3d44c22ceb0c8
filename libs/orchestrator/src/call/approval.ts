import type { Waiting } from '../core/call-record.js';
import { EFFECTS } from '../core/effects.js';
import { CallFailure } from '../core/errors.js';
import { idOf } from '../core/run.js';
import { within } from '../core/stop-signal.js';
import type { CallInFlight, Stage } from './call-in-flight.js';
import { outcomeOfError, wasInterrupted } from './outcome.js';
import { explainedFailure } from './refusals.js';

/** A tool without `approval` has this stage too if it cannot be repeated safely, since the ledger may want to ask. */
export const askForApproval: Stage = ({ approval, spec, policy }, next, handler) => {
  if (!approval && EFFECTS[spec.effect].isRepeatable) return next;
  const { when, by, expiresMs } = approval ?? {};

  const waitingFor = async (call: CallInFlight): Promise<Waiting | undefined> => {
    const { mayRepeat, stop, scope } = call;
    // A route's pipes run later. But nobody should approve a call that they will refuse, and `when` must see their defaults.
    const args = handler.pipedArguments
      ? await within(handler.pipedArguments(call), stop, policy.maxWaitMs, 'A pipe')
      : call.args;
    if (!mayRepeat && when && !(await within(when(args, call.context()), stop, policy.maxWaitMs, 'approval.when')))
      return undefined;
    if (idOf(scope.caller.user) === undefined) {
      throw new CallFailure(
        'forbidden',
        'This call needs approval, and only a run whose user has an id can ask for it.',
      );
    }
    return {
      on: 'approval',
      needsOther: by && true,
      mayRepeat: mayRepeat || undefined,
      expiresAt: expiresMs && Date.now() + expiresMs,
    };
  };

  return (call) => {
    const isPastApproval = call.record.decision !== undefined || wasInterrupted(call.record);
    if (isPastApproval || !(approval || call.mayRepeat)) return next(call);
    return waitingFor(call).then(
      (waiting) => waiting ?? next(call),
      async (error: unknown) => outcomeOfError(call, await explainedFailure(call, error, handler)),
    );
  };
};
