import { fromEvent, isObservable, lastValueFrom, takeUntil } from 'rxjs';
import { CallFailure } from '../core/errors.js';
import type { StopSignal } from '../core/stop-signal.js';
import type { ToolContext } from '../core/tool-context.js';
import type { GuardedCall, OnEntry } from './attempt.js';

/** Progress does not keep an attempt going for longer than this. */
const MOST_EXTENDED_MS = 600_000;

export class AttemptController extends AbortController {
  timer?: NodeJS.Timeout;
  private extendedSince?: number;

  /** Starts the timeout anew. */
  extend(): void {
    if (!this.signal.aborted && Date.now() - (this.extendedSince ??= Date.now()) < MOST_EXTENDED_MS)
      this.timer?.refresh();
  }
}

/**
 * Runs a function of the user's that gives a value, a promise or an Observable. Its context's signal aborts, and the
 * promise rejects, after `timeoutMs` or when `stop` stops.
 */
export async function timed(
  call: GuardedCall,
  timeoutMs: number,
  stop: StopSignal | undefined,
  run: (context: ToolContext) => unknown,
  onEntry?: OnEntry,
): Promise<unknown> {
  const controller = new AttemptController();
  const ended = Promise.withResolvers();
  const abort = (failure: CallFailure): void => {
    ended.reject(failure);
    controller.abort(failure);
  };
  const ignoreStop = stop?.onStop(abort);
  const result = lastValueOf(run, call.context(controller));
  const timer = (controller.timer = setTimeout(
    () => abort(new CallFailure('timeout', `The tool did not answer within ${timeoutMs} ms.`)),
    timeoutMs,
  ));
  onEntry?.(result);
  result.then(ended.resolve, ended.reject);
  try {
    return await ended.promise;
  } finally {
    clearTimeout(timer);
    controller.timer = undefined;
    ignoreStop?.();
  }
}

async function lastValueOf(run: (context: ToolContext) => unknown, context: ToolContext): Promise<unknown> {
  const result = await run(context);
  if (!isObservable(result)) return result;
  context.signal.throwIfAborted();
  const last = await lastValueFrom(result.pipe(takeUntil(fromEvent(context.signal, 'abort'))), { defaultValue: null });
  // What it had emitted when it was cut off is not its result.
  context.signal.throwIfAborted();
  return last;
}
