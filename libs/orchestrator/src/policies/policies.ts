import {
  catchError,
  defer,
  identity,
  lastValueFrom,
  type MonoTypeOperatorFunction,
  retry,
  throwError,
  timer,
} from 'rxjs';
import { CallFailure } from '../core/errors.js';
import { deepCopy } from '../core/json.js';
import { failOnStop } from '../core/stop-signal.js';
import type { ToolContext } from '../tools/tool.js';
import { attempt, type Method, timed } from './attempt.js';
import { isBusinessError, isOutage, retryAfterMs, toCallError } from './classify-error.js';
import { withGates } from './gates.js';
import type { Invocation } from './invocation.js';
import type { FallbackFunction } from './options.js';

type Operator = MonoTypeOperatorFunction<unknown>;

/**
 * Most calls succeed at once, so the retry and the fallback are subscribed only after a failure.
 * Nothing unsubscribes from them: work ends through the stop signal.
 */
export function runWithPolicies(invocation: Invocation, method: Method): Promise<unknown> {
  const { args, policy } = invocation;
  // A method may change its arguments, so a retry gets a copy of what the first attempt got.
  const untouched = policy.retry ? deepCopy(args) : args;
  const enter = (call: ToolContext): unknown => method(invocation.attempts === 1 ? args : deepCopy(untouched), call);
  const tryOnce = withGates(invocation, (onEntry) => attempt(invocation, enter, onEntry));

  return tryOnce().catch((firstError: unknown) => {
    let tries = 0;
    const attempts$ = defer(() => (tries++ === 0 ? throwError(() => firstError) : tryOnce()));
    return lastValueFrom(attempts$.pipe(withRetry(invocation), withFallback(invocation)));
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
  return catchError(async (error: unknown) => {
    if (isBusinessError(error) || invocation.mayHaveWritten || invocation.stop.reason) throw error;
    try {
      const value = await timed(invocation, true, (call) => produce(invocation.args, call, error));
      invocation.fellBackFrom = { error };
      return value;
    } catch (fallbackError) {
      invocation.logUnexpected(fallbackError);
      throw error;
    }
  });
}
