import { fromEvent, isObservable, lastValueFrom, takeUntil } from 'rxjs';
import { CallFailure } from '../core/errors.js';
import type { ToolContext } from '../tools/tool.js';
import { isBusinessError } from './classify-error.js';
import type { Invocation } from './invocation.js';

export type Method = (args: unknown, call: ToolContext) => unknown;
/** Gets a promise of the method's real end, which can be long after its timeout. */
export type OnEntry = (methodEnded: Promise<unknown>) => void;

/** Enters the method once, under the timeout, and notes what that means for a write. */
export async function attempt(
  invocation: Invocation,
  enter: (call: ToolContext) => unknown,
  onEntry?: OnEntry,
): Promise<unknown> {
  if (invocation.stop.reason) throw invocation.stop.reason;
  const journalled = ++invocation.attempts === 1 ? invocation.scope.begin() : undefined;
  if (journalled) {
    await journalled.catch((error: unknown) => {
      invocation.attempts = 0;
      throw error;
    });
  }

  const isRead = invocation.policy.effect === 'read';
  try {
    const value = await timed(invocation, isRead, enter, onEntry);
    invocation.succeeded = true;
    invocation.mayHaveWritten = false;
    return value;
  } catch (error) {
    invocation.mayHaveWritten ||= !isRead && !isBusinessError(error);
    invocation.lastError = error;
    invocation.logUnexpected(error);
    throw error;
  }
}

/** Runs a user's function that gives a value, a promise or an Observable, within the tool's timeout. */
export async function timed(
  invocation: Invocation,
  stoppable: boolean,
  run: (call: ToolContext) => unknown,
  onEntry?: OnEntry,
): Promise<unknown> {
  const { stop, policy } = invocation;
  if (stoppable && stop.reason) throw stop.reason;
  const controller = new AbortController();
  const ended = Promise.withResolvers();
  const abort = (failure: CallFailure): void => {
    ended.reject(failure);
    controller.abort(failure);
  };
  const ignoreStop = stoppable ? stop.onStop(abort) : undefined;
  const result = lastValueOf(run, invocation.context(controller));
  const timer = setTimeout(
    () => abort(new CallFailure('timeout', `The tool did not answer within ${policy.timeoutMs} ms.`)),
    policy.timeoutMs,
  );
  onEntry?.(result);
  result.then(ended.resolve, ended.reject);
  try {
    return await ended.promise;
  } finally {
    clearTimeout(timer);
    ignoreStop?.();
  }
}

async function lastValueOf(run: (call: ToolContext) => unknown, call: ToolContext): Promise<unknown> {
  const result = await run(call);
  if (!isObservable(result)) return result;
  call.signal.throwIfAborted();
  return lastValueFrom(result.pipe(takeUntil(fromEvent(call.signal, 'abort'))), { defaultValue: null });
}
