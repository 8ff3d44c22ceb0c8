import { HiddenValues } from '../plan/evaluate/hidden-values.js';
import { didItsJob, isDegraded } from '../plan/evaluate/inputs.js';
import { didNothing, isForeignRefusal, toCallError } from '../policies/classify-error.js';
import { NoDataError } from '../schema/results/no-data.js';
import { toJson } from '../schema/results/to-json.js';
import { type CallRecord, elementsOf, isConditionFalse } from '../types/call-record.js';
import { EFFECTS } from '../types/effects.js';
import { CallFailure } from '../types/errors.js';
import type { CallError, Outcome } from '../types/run.js';
import { bytesOf } from '../util/sizes.js';
import type { CallInFlight } from './call-in-flight.js';

// What a call's status is, given what happened to its method. `prompt/answers.ts` tells the model of it.

export const INTERRUPTED = new CallFailure('interrupted', 'The server stopped while this call was running.');

/** For a call that has got as far as it was meant to go, which is short of its method. It is never recorded. */
export const PASSED: Outcome = Object.freeze({ status: 'ok', attempts: 0 });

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
    const result = toJson(value, call.run.maxValueBytes);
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
  return {
    status: /^(?:cancelled|interrupted)$/.test(error.code) && attempts === 0 ? 'skipped' : 'failed',
    error,
    attempts,
  };
}

/** A hook that fails after its write may have undone it, as a transaction does whose COMMIT fails. */
export function outcomeOfWrapperError(call: CallInFlight, cause: unknown): Outcome {
  const outcome = outcomeOfError(call, cause);
  return outcome.status === 'ok' ? unknown(outcome.error!, outcome.attempts) : outcome;
}

/** The outcome of a write whose process ended while it ran, given that of this process's try. */
export function outcomeAfterCrash(outcome: Outcome): Outcome {
  const hasTriedAgain =
    outcome.status === 'ok' || outcome.reconciled || (outcome.status === 'unknown' && outcome.attempts > 0);
  return { ...(hasTriedAgain ? outcome : unknown(INTERRUPTED.toJSON(), 0)), attempts: outcome.attempts + 1 };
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
