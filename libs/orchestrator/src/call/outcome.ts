import type { CheckedAnswer } from '../features/waiting/answer.js';
import { HiddenValues } from '../plan/evaluate/hidden-values.js';
import { didItsJob, isDegraded } from '../plan/evaluate/inputs.js';
import { didNothing, isForeignRefusal, toCallError } from '../policies/classify-error.js';
import { NoDataError } from '../schema/results/no-data.js';
import { toJson } from '../schema/results/to-json.js';
import { type CallRecord, elementsOf, isConditionFalse } from '../types/call-record.js';
import { EFFECTS } from '../types/effects.js';
import { CallFailure } from '../types/errors.js';
import type { CallError, Outcome, Verdict } from '../types/run.js';
import { bytesOf } from '../util/sizes.js';
import type { CallInFlight } from './call-in-flight.js';

// Every status of a call is decided in this file. `prompt/answers.ts` tells the model of it.

export const INTERRUPTED = new CallFailure('interrupted', 'The server stopped while this call was running.');

export const EXPIRED = new CallFailure('expired', 'No result came in time.');

const unknown = (error: CallError, attempts: number): Outcome => ({ status: 'unknown', error, attempts });
export const skipped = (reason: CallFailure): Outcome => ({ status: 'skipped', error: reason.toJSON(), attempts: 0 });
export const refused = (reason: CallFailure): Outcome => ({ status: 'failed', error: reason.toJSON(), attempts: 0 });

/**
 * What makes a write `unknown`: a try ended with neither a result nor a clear no (a business error), and no later try
 * gave a result. That try may be an attempt of this call, or an earlier call whose key this one has taken over.
 */
export function mayHaveWritten({ isWrite, hasSucceeded, earlierTry, failures }: CallInFlight): boolean {
  return isWrite && !hasSucceeded && ((!!earlierTry && !earlierTry.hasFailed) || !failures.every(didNothing));
}

/** A write that has no outcome and is not running here: its process ended after its start was saved. */
export const wasInterrupted = ({ effect, key }: CallRecord): boolean => EFFECTS[effect].isWrite && key !== undefined;

export function outcomeOfValue(call: CallInFlight, value: unknown): Outcome {
  const { attempts, fellBackFrom, partialResult } = call;
  try {
    const result = toJson(value, call.scope.maxValueBytes);
    call.bytes += call.scope.bytes.add(bytesOf(result));
    if (fellBackFrom) return { status: 'fallback', result, error: errorOf(call, fellBackFrom.error), attempts };
    return { status: 'ok', result, attempts, ...(partialResult && { error: partialResult }) };
  } catch (error) {
    call.logUnexpected(error);
    if (error instanceof NoDataError) return outcomeOfWrapperError(call, error);
    return outcomeOfError(
      call,
      error instanceof CallFailure ? error : new CallFailure('invalid_result', 'The result cannot be written as JSON.'),
    );
  }
}

function errorOf({ step, scope, resolved }: CallInFlight, cause: unknown): CallError {
  const error = toCallError(cause);
  // Such an error quotes the model's own words, and leaves hidden values out by itself.
  if (error.code === 'invalid_reference') return error;
  return {
    ...error,
    message: HiddenValues.of(step, scope.calls).takeOutOf(error.message, { ...resolved?.args, ...resolved?.lent }),
  };
}

export function outcomeOfError(call: CallInFlight, cause: unknown): Outcome {
  call.logUnexpected(cause);
  const { attempts } = call;
  const error = errorOf(call, cause);
  if (mayHaveWritten(call)) return unknown(error, attempts);
  // The write is done, whatever became of its result.
  if (call.isWrite && call.hasSucceeded) return { status: 'ok', error, attempts };
  if (call.isWrite && call.failures.some(isForeignRefusal))
    return { status: 'failed', error, attempts, mayBePartial: true };
  return { status: error.code === 'cancelled' && attempts === 0 ? 'skipped' : 'failed', error, attempts };
}

/** A hook that fails after its write may have undone it, as a transaction does whose COMMIT fails. */
export function outcomeOfWrapperError(call: CallInFlight, cause: unknown): Outcome {
  const outcome = outcomeOfError(call, cause);
  return outcome.status === 'ok' ? unknown(outcome.error!, outcome.attempts) : outcome;
}

export function outcomeOfAnswer(
  { attempts = 0, outcome, fromFallback }: CallRecord,
  { result, error }: CheckedAnswer,
): Outcome {
  const count = { attempts: outcome?.attempts ?? attempts };
  return error === undefined
    ? { status: 'ok', result, ...count, ...(fromFallback && { fromFallback }) }
    : { status: 'failed', error: { code: 'business_error', message: error }, ...count };
}

/** For a call whose result did not come. Whoever was asked for a write may have made it all the same. */
export function outcomeWithoutAnswer({ effect, attempts = 0 }: CallRecord, { code, message }: CallError): Outcome {
  return { status: EFFECTS[effect].isWrite ? 'unknown' : 'failed', error: { code, message }, attempts };
}

/** The outcome to record, given what became of the call before this process took it up: a denial, or a crash. */
export function finalOutcome(record: CallRecord, outcome: Outcome, hadBeenInterrupted: boolean): Outcome {
  if (record.decision?.approve === false)
    return { status: 'denied', error: denialOf(record.decision).toJSON(), attempts: 0 };
  if (!hadBeenInterrupted) return outcome;
  const hasTriedAgain =
    outcome.status === 'ok' || outcome.reconciled || (outcome.status === 'unknown' && outcome.attempts > 0);
  return { ...(hasTriedAgain ? outcome : unknown(INTERRUPTED.toJSON(), 0)), attempts: outcome.attempts + 1 };
}

/** Why a call no longer waits for its run's owner. */
export const NEW_MESSAGE_INSTEAD = 'The user sent a new message instead.';

export function denialOf({ by, reason }: Verdict): CallFailure {
  return new CallFailure(
    'denied',
    by === undefined ? reason! : `A person denied this call${reason ? `: ${reason}` : '.'}`,
  );
}

/** The outcome of a `forEach` whose calls have all settled. */
export function outcomeOfForEach(step: CallRecord, usedFallback: boolean): Outcome {
  const calls = elementsOf(step).filter((call) => !isConditionFalse(call));
  const taint = (calls.some(isDegraded) || usedFallback) && ({ fromFallback: true } as const);
  const failures = calls.filter((call) => !didItsJob(call));
  const cause = failures.find(({ outcome }) => outcome?.error?.code !== 'dependency_failed') ?? failures[0];
  if (!cause?.outcome) {
    return {
      status: calls.some(({ outcome }) => outcome?.status === 'fallback') ? 'fallback' : 'ok',
      attempts: 0,
      ...taint,
    };
  }
  const { code = 'internal', message = '' } = cause.outcome.error ?? {};
  const status = cause.outcome.status === 'unknown' ? 'unknown' : 'failed';
  return { status, error: { code, message: `Element ${cause.element?.index}: ${message}` }, attempts: 0, ...taint };
}
