import { defer, from, fromEvent, isObservable, lastValueFrom, mergeMap, Observable, takeUntil, tap } from 'rxjs';
import { CallFailure } from '../core/errors.js';
import type { ToolContext } from '../core/tool.js';
import { isBusinessError } from './classify-error.js';
import type { Invocation } from './invocation.js';

export type Method = (args: unknown, call: ToolContext) => unknown;

/** Each subscription enters the method once, under the timeout, and notes what that means for a write. */
export function attempt(invocation: Invocation, method: Method, nextArgs: () => unknown): Observable<unknown> {
  const isRead = invocation.policy.effect === 'read';
  const onEntry = (methodEnded: Promise<unknown>): void => invocation.entered$.next(methodEnded);
  const enter = (): Observable<unknown> =>
    timed(invocation, isRead, (call) => method(nextArgs(), call), onEntry).pipe(
      tap({
        next: () => Object.assign(invocation, { succeeded: true, inDoubt: false }),
        error: (error: unknown) => {
          invocation.inDoubt ||= !isRead && !isBusinessError(error);
          invocation.lastError = error;
          invocation.logUnexpected(error);
        },
      }),
    );
  const neverEntered = (error: unknown): never => {
    invocation.attempts = 0;
    throw error;
  };

  return defer(() => {
    if (invocation.stop.reason) throw invocation.stop.reason;
    const journalled = ++invocation.attempts === 1 ? invocation.scope.begin() : undefined;
    return journalled ? from(journalled.catch(neverEntered)).pipe(mergeMap(enter)) : enter();
  });
}

/** Runs a user's function that gives a value, a promise or an Observable, within the tool's timeout. */
export function timed(
  invocation: Invocation,
  stoppable: boolean,
  run: (call: ToolContext) => unknown,
  onEntry?: (ended: Promise<unknown>) => void,
): Observable<unknown> {
  const { timeoutMs } = invocation.policy;
  // One subscriber, and not a chain of operators: every call in flight holds this.
  return new Observable((subscriber) => {
    const controller = new AbortController();
    const fail = (error: unknown): void => {
      if (!subscriber.closed && error instanceof CallFailure) controller.abort(error);
      subscriber.error(error);
    };
    if (stoppable) subscriber.add(invocation.stop.onStop(fail));
    if (subscriber.closed) return undefined;

    const result = lastValueOf(() => run(invocation.context(controller)), controller);
    onEntry?.(result);
    result.then((value) => {
      subscriber.next(value);
      subscriber.complete();
    }, fail);
    const timer = setTimeout(
      () => fail(new CallFailure('timeout', `The tool did not answer within ${timeoutMs} ms.`)),
      timeoutMs,
    );
    return () => clearTimeout(timer);
  });
}

async function lastValueOf(run: () => unknown, controller: AbortController): Promise<unknown> {
  const result = await run();
  if (!isObservable(result)) return result;
  controller.signal.throwIfAborted();
  return lastValueFrom(result.pipe(takeUntil(fromEvent(controller.signal, 'abort'))), { defaultValue: null });
}
