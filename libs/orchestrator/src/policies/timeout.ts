import { fromEvent, isObservable, lastValueFrom, type Observable, takeUntil } from 'rxjs';
import { CallFailure } from '../types/errors.js';
import type { ToolContext } from '../types/tool-context.js';
import type { StopSignal } from '../util/stop-signal.js';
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
export function timed(
  call: GuardedCall,
  timeoutMs: number,
  stop: StopSignal | undefined,
  run: (context: ToolContext) => unknown,
  onEntry?: OnEntry,
): Promise<unknown> {
  return new Promise((resolve, reject) => {
    const controller = new AttemptController();
    let ignoreStop: (() => void) | undefined;
    const end = (): void => {
      clearTimeout(controller.timer);
      controller.timer = undefined;
      ignoreStop?.();
    };
    const abort = (failure: CallFailure): void => {
      end();
      reject(failure);
      controller.abort(failure);
    };
    ignoreStop = stop?.onStop(abort);
    const result = lastValueOf(run, call.context(controller));
    if (!stop?.reason) controller.timer = setTimeout(timeOut, timeoutMs, abort, timeoutMs);
    onEntry?.(result);
    result.then(end, end);
    result.then(resolve, reject);
  });
}

const timeOut = (abort: (failure: CallFailure) => void, timeoutMs: number): void =>
  abort(new CallFailure('timeout', `The tool did not answer within ${timeoutMs} ms.`));

/** What a function of the user's gives, whether as a value, a promise or an Observable. */
export function lastValueOf(run: (context: ToolContext) => unknown, context: ToolContext): Promise<unknown> {
  try {
    return Promise.resolve(run(context)).then((result) =>
      isObservable(result) ? lastEmitted(result, context) : result,
    );
  } catch (error) {
    return Promise.reject(error);
  }
}

async function lastEmitted(values$: Observable<unknown>, { signal }: ToolContext): Promise<unknown> {
  signal.throwIfAborted();
  const last = await lastValueFrom(values$.pipe(takeUntil(fromEvent(signal, 'abort'))), { defaultValue: null });
  // What it had emitted when it was cut off is not its result.
  signal.throwIfAborted();
  return last;
}
