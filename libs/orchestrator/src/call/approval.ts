import { types } from 'node:util';
import type { Waiting } from '../core/call-record.js';
import { EFFECTS } from '../core/effects.js';
import { CallFailure } from '../core/errors.js';
import { isObject, type JsonObject, ownValue } from '../core/json.js';
import { idOf } from '../core/run.js';
import { within } from '../core/stop-signal.js';
import { validatedAsJson } from '../schema/validated.js';
import { pinRecorded } from './arguments.js';
import type { CallInFlight, Stage } from './call-in-flight.js';
import { outcomeOfError, wasInterrupted } from './outcome.js';
import { explainedFailure } from './refusals.js';

/** A tool without `approval` has this stage too if it cannot be repeated safely, since the ledger may want to ask. */
export const askForApproval: Stage = ({ approval, spec, policy }, next, handler) => {
  if (!approval && EFFECTS[spec.effect].isRepeatable) return next;
  const { when, by, expiresMs } = approval ?? {};

  const argumentsOf = async (call: CallInFlight): Promise<unknown> =>
    handler.pipedArguments ? within(handler.pipedArguments(call), call.stop, policy.maxWaitMs, 'A pipe') : call.args;

  const waitingFor = async (call: CallInFlight): Promise<Waiting | undefined> => {
    const { mayRepeat, stop, scope, resolved, record } = call;
    // A route's pipes run later. But nobody should approve a call that they will refuse, or not see their defaults.
    const args = await argumentsOf(call);
    if (record.decision) return void pinRecorded(call, withoutLoaded(args, resolved.args));
    if (!mayRepeat && when && !(await within(when(args, call.context()), stop, policy.maxWaitMs, 'approval.when')))
      return undefined;
    if (idOf(scope.caller.user) === undefined) {
      throw new CallFailure(
        'forbidden',
        'This call needs approval, and only a run whose user has an id can ask for it.',
      );
    }
    if (handler.pipedArguments) resolved.validated = validatedAsJson(withoutLoaded(args, resolved.args), resolved.args);
    return {
      on: 'approval',
      needsOther: by && true,
      mayRepeat: mayRepeat || undefined,
      expiresAt: expiresMs && Date.now() + expiresMs,
    };
  };

  return (call) => {
    const { record, mayRepeat } = call;
    const needsLook = record.decision ? handler.pipedArguments : !wasInterrupted(record) && (approval || mayRepeat);
    if (!needsLook) return next(call);
    return waitingFor(call).then(
      (waiting) => waiting ?? next(call),
      async (error: unknown) => outcomeOfError(call, await explainedFailure(call, error, handler)),
    );
  };
};

/** A pipe may turn an id into a whole record, which the run's owner must not be shown. */
function withoutLoaded(piped: unknown, sent: JsonObject): Record<string, unknown> {
  const holdsRecord = (value: unknown): boolean => [value].flat().some((item) => isObject(item) && !types.isDate(item));
  const entries = Object.entries(piped as object).map(([name, value]) => {
    const own = ownValue(sent, name);
    return [name, holdsRecord(value) && !holdsRecord(own) ? own : value];
  });
  return Object.fromEntries(entries);
}
