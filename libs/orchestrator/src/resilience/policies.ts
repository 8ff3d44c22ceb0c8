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
import { waitForTurn } from './cluster-rate.js';
import type { Invocation } from './invocation.js';
import type { FallbackFunction, KeyFunction } from './options.js';

type Operator = MonoTypeOperatorFunction<unknown>;

/** The order of the policies, innermost first. Nothing unsubscribes from this: work ends through the stop signal. */
export function runWithPolicies(invocation: Invocation, method: Method): Promise<unknown> {
  const rateKey = keyOf(invocation, invocation.policy.rateLimit?.key);
  return lastValueFrom(
    attempt(invocation, method, argsForEachAttempt(invocation)).pipe(
      withClusterRate(invocation, rateKey),
      withConcurrency(invocation),
      withRateLimit(invocation, rateKey),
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

/** What an attempt must have before it starts. */
interface Permit {
  /** The method was entered. */
  use(methodEnded: Promise<unknown>): unknown;
  unused(): void;
}

function withPermit(invocation: Invocation, obtain: () => Promise<Permit>): Operator {
  return (attempt$) =>
    defer(obtain).pipe(
      mergeMap((permit) => {
        const entry = invocation.entered$.pipe(take(1)).subscribe((methodEnded) => permit.use(methodEnded));
        return attempt$.pipe(
          finalize(() => {
            if (!entry.closed) permit.unused();
            entry.unsubscribe();
          }),
        );
      }),
    );
}

/** It is innermost, since a turn that had to wait for anything else would no longer be in its period. */
function withClusterRate(invocation: Invocation, key: string): Operator {
  const { clusterRates, policy } = invocation.protection;
  if (!clusterRates || !policy.rateLimit) return identity;
  return withPermit(invocation, async () => {
    const ticket = await waitForTurn(invocation, clusterRates, key);
    return { use: () => ticket.start(), unused: () => undefined };
  });
}

function withConcurrency(invocation: Invocation): Operator {
  const { concurrency: pool } = invocation.protection.pools;
  if (!pool) return identity;
  const { stop, policy } = invocation;
  const key = keyOf(invocation, policy.concurrency?.key);
  return withPermit(invocation, async () => {
    const release = await pool.acquire(key, stop, policy.maxWaitMs);
    return { use: (methodEnded) => methodEnded.then(release, release), unused: release };
  });
}

function withRateLimit(invocation: Invocation, key: string): Operator {
  const { rate: pool } = invocation.protection.pools;
  if (!pool) return identity;
  const { stop, policy } = invocation;
  return withPermit(invocation, async () => {
    const release = await pool.acquire(key, stop, policy.maxWaitMs);
    return { use: () => setTimeout(release, policy.rateLimit!.perMs).unref(), unused: release };
  });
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
