import { type CallRecord, RESOLVED_FIELDS, type ResolvedCall } from '../core/call-record.js';
import { deepCopy, isSameJson, type JsonObject, pick } from '../core/json.js';
import { within } from '../core/stop-signal.js';
import { lentArguments, resolve } from '../plan/inputs.js';
import type { Step } from '../plan/step.js';
import { invalidArguments } from '../schema/problems.js';
import { repair } from '../schema/repair.js';
import { earlierValues, validatedAsJson } from '../schema/validated.js';
import type { CallInFlight, Stage } from './call-in-flight.js';
import { isInLedger, outcomeFromLedger } from './ledger/consult.js';
import { fingerprintOf, validatedFingerprintOf } from './ledger/sameness.js';
import { outcomeOfError } from './outcome.js';

export const resolveArguments: Stage = (tool, next) => {
  const { spec, offered } = tool;
  const isJudged = isInLedger(tool);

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
      call.resolved = { args, lent, fingerprint: isJudged ? fingerprintOf(tool, args, lent) : undefined };
    } catch (error) {
      call.resolved ??= recordedArguments(record, step);
      return Promise.resolve(outcomeOfError(call, error));
    }
    return next(call);
  };
};

export const validate: Stage = (tool, next, { isRoute }) => {
  const { validator, policy } = tool;
  const isJudged = isInLedger(tool);

  return async (call) => {
    try {
      // The run's record keeps the resolved arguments, so the method gets its own copy.
      const checking = validator.validate(deepCopy(call.resolved.args));
      const checked =
        'then' in checking ? await within(checking, call.stop, policy.maxWaitMs, 'A validator') : checking;
      if (checked.problems) throw invalidArguments(checked.problems);
      call.args = checked.value;
      if (isJudged && !call.record.args) noteValidated(call, isRoute);
      // A copy, since a schema may freeze its result.
      else if (isJudged && !isRoute && pinRecorded(call, call.args))
        call.args = Object.assign(deepCopy(call.args as object), call.pinned);
    } catch (error) {
      // A write that is done can make its own arguments invalid, as under a rule that a name be free.
      return (isJudged && outcomeFromLedger(call)) || outcomeOfError(call, error);
    }
    return next(call);
  };
};

/** A route's values are recorded only if it parks, since its pipes run later. */
function noteValidated({ tool, resolved, args }: CallInFlight, isRoute = false): void {
  const validated = validatedAsJson(tool.validator.transformed?.(resolved.args) ?? args, resolved.args);
  resolved.validatedFingerprint = validatedFingerprintOf(tool, resolved, validated);
  if (!isRoute && !isSameJson(validated, resolved.args)) resolved.validated = validated;
}

/** Keeps the values on record, for a call that goes on after an approval or a crash. `validated` are those of now. */
export function pinRecorded(call: CallInFlight, validated: unknown): Record<string, unknown> | undefined {
  return (call.pinned = call.resolved.validated && earlierValues(validated, call.resolved.validated));
}

/** What the run has on record for a call or, if it never got that far, what was written. */
export function recordedArguments(record: CallRecord, step?: Step): ResolvedCall {
  if (record.args) return pick(record, RESOLVED_FIELDS) as ResolvedCall;
  return { args: step ? asPlainJson(step.template.args) : {} };
}

/** Arguments that were not repaired may still hold the stand-ins for long numbers and composed text. */
const asPlainJson = (args: JsonObject): JsonObject => JSON.parse(JSON.stringify(args));
