import type { CallRecord, ResolvedCall } from '../core/call-record.js';
import { EFFECTS } from '../core/effects.js';
import { deepCopy, type JsonObject } from '../core/json.js';
import { within } from '../core/stop-signal.js';
import { lentArguments, resolve } from '../plan/inputs.js';
import type { Step } from '../plan/step.js';
import { invalidArguments } from '../schema/problems.js';
import { repair } from '../schema/repair.js';
import type { Stage } from './call-in-flight.js';
import { fingerprintOf } from './ledger.js';
import { outcomeOfError } from './outcome.js';

export const resolveArguments: Stage = (tool, next) => {
  const { spec, offered, approval } = tool;
  const isInLedger = EFFECTS[spec.effect].isWrite || approval !== undefined;

  return (call) => {
    const { step, record, scope } = call;
    // A call that was approved, or had started, runs exactly as it was recorded.
    if (record.args) {
      call.resolved = recordedArguments(record);
      return next(call);
    }
    try {
      const { args, problems } = repair(
        resolve(step.template, scope.calls, scope.maxValueBytes),
        spec.parameters,
        offered,
      );
      if (problems.length > 0) {
        call.resolved = { args: asPlainJson(args) };
        throw invalidArguments(problems);
      }
      const lent = lentArguments(step, tool, scope.calls);
      call.resolved = { args, lent, fingerprint: isInLedger ? fingerprintOf(tool, args, lent) : undefined };
    } catch (error) {
      call.resolved ??= recordedArguments(record, step);
      return Promise.resolve(outcomeOfError(call, error));
    }
    return next(call);
  };
};

export const validate: Stage =
  ({ validator, policy }, next) =>
  async (call) => {
    try {
      // The run's record keeps the resolved arguments, so the method gets its own copy.
      const checking = validator.validate(deepCopy(call.resolved.args));
      const checked =
        'then' in checking ? await within(checking, call.stop, policy.maxWaitMs, 'A validator') : checking;
      if (checked.problems) throw invalidArguments(checked.problems);
      call.args = checked.value;
    } catch (error) {
      return outcomeOfError(call, error);
    }
    return next(call);
  };

/** What the run has on record for a call or, if it never got that far, what was written. */
export function recordedArguments({ args, lent, fingerprint }: CallRecord, step?: Step): ResolvedCall {
  return args ? { args, lent, fingerprint } : { args: step ? asPlainJson(step.template.args) : {} };
}

/** Arguments that were not repaired may still hold the stand-ins for long numbers and composed text. */
const asPlainJson = (args: JsonObject): JsonObject => JSON.parse(JSON.stringify(args));
