import { type Filled, Filler, withoutFilling } from '../plan/evaluate/filler.js';
import { HiddenValues } from '../plan/evaluate/hidden-values.js';
import { lentArguments } from '../plan/evaluate/inputs.js';
import type { Step } from '../plan/step.js';
import { ComposedText, WrittenNumber } from '../schema/arguments/parse-arguments.js';
import { invalidArguments } from '../schema/arguments/problems.js';
import { repair } from '../schema/arguments/repair.js';
import { earlierValues } from '../schema/arguments/validated.js';
import { type CallRecord, RESOLVED_FIELDS, type ResolvedCall } from '../types/call-record.js';
import type { Outcome } from '../types/run.js';
import { deepCopy, isSameJson, type Json, type JsonObject, mapValues, pick } from '../util/json.js';
import { inSlices } from '../util/pace.js';
import { bytesOf, LARGE_BYTES, notedSizeOf, noteSize } from '../util/sizes.js';
import { within } from '../util/stop-signal.js';
import type { CallInFlight, Result, Stage } from './call-in-flight.js';
import { outcomeOfError } from './outcome.js';

export const resolveArguments: Stage = (tool, next) => {
  const { spec, offered } = tool;

  const goOn = (call: CallInFlight, filled: Filled): Promise<Result> => {
    const { step, scope } = call;
    try {
      call.bytes = scope.bytes.addArguments(filled.ownBytes);
      call.hasLargeArguments = filled.bytes >= LARGE_BYTES;
      const { args, problems } = repair(filled.args, spec.parameters, offered);
      if (problems.length > 0) {
        call.resolved = { args: asPlainJson(args) };
        throw invalidArguments(problems, HiddenValues.of(step, scope.calls).hasAny);
      }
      const lent = lentArguments(step, tool, scope.calls);
      call.resolved = { args, lent };
    } catch (error) {
      return unresolved(call, error);
    }
    return next(call);
  };

  return (call) => {
    const { step, record, scope } = call;
    // A call that had parked or started runs exactly as it was recorded.
    if (record.args) {
      call.resolved = recordedArguments(record);
      call.hasLargeArguments = bytesOf(record.args, LARGE_BYTES) >= LARGE_BYTES;
      return next(call);
    }
    let filled: Filled | Promise<Filled>;
    try {
      filled =
        step.template.slots.length === 0
          ? withoutFilling(step.template, call.run.maxValueBytes)
          : inSlices(new Filler(step, scope.calls, call.run.maxValueBytes).fill(step.template), call.stop);
    } catch (error) {
      return unresolved(call, error);
    }
    return 'then' in filled
      ? filled.then(
          (late) => goOn(call, late),
          (error: unknown) => unresolved(call, error),
        )
      : goOn(call, filled);
  };
};

function unresolved(call: CallInFlight, error: unknown): Promise<Outcome> {
  call.resolved ??= recordedArguments(call.record, call.step);
  return Promise.resolve(outcomeOfError(call, error));
}

const HEAVY_BYTES = 1024 * 1024;
/** Long text does not count, since a copy of the arguments shares it. */
const isHeavy = (value: Json): boolean => typeof value === 'object' && bytesOf(value, HEAVY_BYTES) > HEAVY_BYTES;

/** Each method gets a copy of its arguments, and a run's 32 copies of a very large one would fill the heap. */
export const takeTurnsIfLarge: Stage = (_tool, next) => (call) => {
  if (!call.hasLargeArguments || !Object.values(call.resolved.args).some(isHeavy)) return next(call);
  const slots = call.run.heavyCalls;
  const wait = slots.take();
  // Those who have such a slot may be waiting for this call's seat.
  return Promise.resolve(wait && call.whileQueued(wait))
    .then(() => next(call))
    .finally(() => slots.release());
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
      call.invalid = { error };
    }
    return next(call);
  };

/** Apart from `validate`, since a write that is done can make its own arguments invalid, as under a rule that a name be free. */
export const refuseIfInvalid: Stage = (_tool, next) => (call) =>
  call.invalid ? Promise.resolve(outcomeOfError(call, call.invalid.error)) : next(call);

/** Keeps the values on record, for a call that goes on after a wait or a crash. `validated` are those of now. */
export function pinRecorded(call: CallInFlight, validated: unknown): Record<string, unknown> | undefined {
  return (call.pinned = call.resolved.validated && earlierValues(validated, call.resolved.validated));
}

/** What the run has on record for a call or, if it never got that far, what was written. */
export function recordedArguments(record: CallRecord, step?: Step): ResolvedCall {
  if (record.args) return pick(record, RESOLVED_FIELDS) as ResolvedCall;
  return { args: step ? asPlainJson(step.template.args) : {} };
}

/** Arguments that were not repaired may still hold the stand-ins for long numbers and composed text. */
function asPlainJson(args: JsonObject): JsonObject {
  const plain = (value: unknown): Json => {
    // A large value may be in a thousand calls, and stays one value.
    if (typeof value !== 'object' || value === null) return value as Json;
    if (value instanceof ComposedText || value instanceof WrittenNumber) return value.toJSON();
    if (known.has(value)) return known.get(value)!;
    const json = Array.isArray(value) ? value.map(plain) : mapValues(value as JsonObject, plain);
    if (notedSizeOf(value) !== undefined)
      known.set(value, isSameJson(json, value) ? (value as Json) : (noteSize(json), json));
    return known.get(value) ?? json;
  };
  return plain(args) as JsonObject;
}

const known = new WeakMap<object, Json>();
