import {
  catchError,
  defer,
  finalize,
  identity,
  lastValueFrom,
  mergeMap,
  type MonoTypeOperatorFunction,
  retry,
  take,
  tap,
  timer,
} from 'rxjs';
import { CallFailure } from '../core/errors.js';
import { deepCopy } from '../core/json.js';
import { failOnStop } from '../core/stop-signal.js';
import { attempt, type Method, timed } from './attempt.js';
import { isBusinessError, retryAfterMs, toCallError } from './classify-error.js';
import type { Invocation } from './invocation.js';
import type { FallbackFunction, KeyFunction } from './options.js';
import type { Pool } from './pool.js';

type Operator = MonoTypeOperatorFunction<unknown>;

/** The order of the policies, innermost first. Nothing unsubscribes from this: work ends through the stop signal. */
export function runWithPolicies(invocation: Invocation, method: Method): Promise<unknown> {
  return lastValueFrom(
    attempt(invocation, method, argsForEachAttempt(invocation)).pipe(
      withConcurrency(invocation),
      withRateLimit(invocation),
      withBreaker(invocation),
      withRetry(invocation),
      withFallback(invocation),
    ),
  );
}

/** A method may change its arguments, so a retry gets a copy of what the first attempt got. */
function argsForEachAttempt(invocation: Invocation): () => unknown {
  const { args, policy } = invocation;
  const untouched = policy.retry ? deepCopy(args) : args;
  return () => (invocation.attempts === 1 ? args : deepCopy(untouched));
}

/** The service failed or did not answer, as opposed to saying no or never being asked. */
function isOutage(error: unknown): boolean {
  return error instanceof CallFailure ? error.code === 'timeout' : !isBusinessError(error);
}

/** Worked out once a call, before the method can change the arguments. */
function keyOf(invocation: Invocation, key: KeyFunction | undefined): string {
  return key ? String(key(invocation.args, invocation.context())) : '';
}

/** `giveBack` decides when a slot that was really used goes back. An unused one goes back at once. */
function withSlot(
  invocation: Invocation,
  pool: Pool,
  key: string,
  giveBack: (release: () => void, methodEnded: Promise<unknown>) => unknown,
): Operator {
  return (attempt$) =>
    defer(() => pool.acquire(key, invocation.stop, invocation.policy.maxWaitMs)).pipe(
      mergeMap((release) => {
        const entry = invocation.entered$.pipe(take(1)).subscribe((methodEnded) => giveBack(release, methodEnded));
        return attempt$.pipe(
          finalize(() => {
            if (!entry.closed) release();
            entry.unsubscribe();
          }),
        );
      }),
    );
}

function withConcurrency(invocation: Invocation): Operator {
  const { pools, policy } = invocation.protection;
  if (!pools.concurrency) return identity;
  const key = keyOf(invocation, policy.concurrency?.key);
  return withSlot(invocation, pools.concurrency, key, (release, methodEnded) => methodEnded.then(release, release));
}

function withRateLimit(invocation: Invocation): Operator {
  const { pools, policy } = invocation.protection;
  if (!pools.rate || !policy.rateLimit) return identity;
  const { perMs, key } = policy.rateLimit;
  return withSlot(invocation, pools.rate, keyOf(invocation, key), (release) => setTimeout(release, perMs).unref());
}

function withBreaker(invocation: Invocation): Operator {
  const { breaker } = invocation.protection;
  if (!breaker) return identity;
  const key = keyOf(invocation, breaker.settings.key);
  return (attempt$) =>
    defer(() => {
      const report = breaker.admit(key);
      return attempt$.pipe(
        tap({ next: () => report('success'), error: (error) => report(isOutage(error) ? 'failure' : 'ignored') }),
      );
    });
}

function withRetry(invocation: Invocation): Operator {
  const { policy, scope, protection } = invocation;
  if (!policy.retry) return identity;
  const { maxAttempts, delayMs: firstDelayMs, when } = policy.retry;
  return retry({
    count: maxAttempts - 1,
    delay: (error: unknown, failures) => {
      // A write that timed out may still be running, whatever `when` says.
      const mayBeRunning = policy.effect === 'write' && error instanceof CallFailure;
      const askedMs = retryAfterMs(error) ?? 0;
      if (!isOutage(error) || mayBeRunning || askedMs > policy.maxWaitMs || !when(error)) throw error;
      if (invocation.stop.reason) throw invocation.stop.reason;

      const backoffMs = firstDelayMs * 2 ** (failures - 1) * (1 + Math.random() / 2);
      const delayMs = Math.ceil(Math.max(askedMs, Math.min(backoffMs, policy.maxWaitMs)));
      const next = { attempt: failures + 1, delayMs, error: toCallError(error) };
      scope.notify({ type: 'retrying', id: scope.callId, tool: protection.tool, ...next });
      return timer(delayMs).pipe(failOnStop(invocation.stop));
    },
  });
}

function withFallback(invocation: Invocation): Operator {
  const { fallback } = invocation.policy;
  if (fallback === undefined) return identity;
  const produce = (typeof fallback === 'function' ? fallback : () => deepCopy(fallback)) as FallbackFunction;
  return catchError((error: unknown) => {
    if (isBusinessError(error) || invocation.inDoubt || invocation.stop.reason) throw error;
    return timed(invocation, true, (call) => produce(invocation.args, call, error)).pipe(
      tap(() => (invocation.fellBackFrom = { error })),
      catchError((fallbackError: unknown) => {
        invocation.logUnexpected(fallbackError);
        throw error;
      }),
    );
  });
}
