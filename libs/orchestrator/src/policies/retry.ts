import { defer, lastValueFrom, mergeMap, type Observable, retry, throwError, timer } from 'rxjs';
import { EFFECTS } from '../types/effects.js';
import { CallFailure } from '../types/errors.js';
import { deepCopy } from '../util/json.js';
import { failOnStop, within } from '../util/stop-signal.js';
import type { PolicyStage } from './attempt.js';
import { isOutage, NotCalled, retryAfterMs, toCallError } from './classify-error.js';
import type { Policy } from './policy.js';

/** Most calls succeed at once, so RxJS is brought in only after a failure. */
export const withRetry: PolicyStage = ({ policy }, next) => {
  if (!policy.retry) return next;
  const { maxAttempts, when } = policy.retry;
  const { isIdempotent } = EFFECTS[policy.effect];

  const mayRetry = (error: unknown): boolean =>
    isOutage(error) &&
    // An attempt that timed out may still be running, whatever `when` says.
    (isIdempotent || !(error instanceof CallFailure) || error instanceof NotCalled) &&
    (retryAfterMs(error) ?? 0) <= policy.maxWaitMs;

  return (call) => {
    // A method may change its arguments, so a retry gets a copy of what the first attempt got.
    const untouched = deepCopy(call.args);
    return next(call).catch((firstError: unknown) => {
      let tries = 0;
      const attempts$ = defer(() => {
        if (tries++ === 0) return throwError(() => firstError);
        call.args = deepCopy(untouched);
        return next(call);
      });
      const pause = async (error: unknown, failures: number): Promise<number> => {
        const thrown = (error instanceof CallFailure && error.cause) || error;
        // A promise is truthy whatever it says, so an async `when` must be awaited.
        if (!mayRetry(error) || !(await within(when(thrown), call.stop, policy.maxWaitMs, 'retry.when'))) throw error;
        if (call.stop.reason) throw call.stop.reason;
        const delayMs = delayAfter(failures, error, policy);
        call.reportRetry({ attempt: failures + 1, delayMs, error: toCallError(error) }, error);
        return delayMs;
      };
      const delay = (error: unknown, failures: number): Observable<unknown> =>
        defer(() => pause(error, failures)).pipe(mergeMap((delayMs) => timer(delayMs).pipe(failOnStop(call.stop))));
      return lastValueFrom(attempts$.pipe(retry({ count: maxAttempts - 1, delay })));
    });
  };
};

function delayAfter(failures: number, error: unknown, policy: Policy): number {
  const backoffMs = policy.retry!.delayMs * 2 ** (failures - 1) * (1 + Math.random() / 2);
  return Math.ceil(Math.max(retryAfterMs(error) ?? 0, Math.min(backoffMs, policy.maxWaitMs)));
}
