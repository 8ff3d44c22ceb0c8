import { type MonoTypeOperatorFunction, Observable } from 'rxjs';
import { CallFailure } from '../types/errors.js';

/**
 * Tells work to stop, and why. It stands in for `AbortSignal` inside the engine,
 * where adding a listener to one would cost time for each listener already there.
 */
export class StopSignal<Reason extends Error = CallFailure> {
  reason: Reason | undefined;
  private readonly listeners = new Set<(reason: Reason) => void>();

  stop(reason: Reason): void {
    if (this.reason) return;
    this.reason = reason;
    for (const listener of this.listeners) listener(reason);
    this.listeners.clear();
  }

  /** Calls `listener` at once if already stopped. Returns the function that removes it. */
  onStop(listener: (reason: Reason) => void): () => void {
    if (this.reason) listener(this.reason);
    else this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }
}

/** Errors with the signal's reason when it stops. If it already has, the source is never subscribed. */
export function failOnStop<T>(signal: StopSignal): MonoTypeOperatorFunction<T> {
  return (source) =>
    new Observable<T>((subscriber) => {
      subscriber.add(signal.onStop((reason) => subscriber.error(reason)));
      return subscriber.closed ? undefined : source.subscribe(subscriber);
    });
}

/** As `untilStopped`, for the user's code, which has no time limit of its own. */
export async function within<T>(work: T | PromiseLike<T>, signal: StopSignal, ms: number, what: string): Promise<T> {
  const { promise, resolve, reject } = Promise.withResolvers<T>();
  const ignoreStop = signal.onStop(reject);
  const timer = setTimeout(() => reject(tookTooLong(what, ms)), ms);
  Promise.resolve(work).then(resolve, reject);
  try {
    return await promise;
  } finally {
    clearTimeout(timer);
    ignoreStop();
  }
}

const GRACE_MS = 1_000;

/** As `within`, for code that tells what became of a write, and so gets a moment more once `signal` has stopped. */
export async function withinGrace<T>(work: PromiseLike<T>, signal: StopSignal, ms: number, what: string): Promise<T> {
  const late = new StopSignal();
  let timer: NodeJS.Timeout | undefined;
  const ignoreStop = signal.onStop((reason) => (timer = setTimeout(() => late.stop(reason), GRACE_MS)));
  try {
    return await within(work, late, ms, what);
  } finally {
    clearTimeout(timer);
    ignoreStop();
  }
}

export const tookTooLong = (what: string, ms: number): CallFailure =>
  new CallFailure('wait_timeout', `${what} took over ${ms} ms.`);

/** Rejects with the signal's reason as soon as it stops. The work itself goes on. */
export function untilStopped<T>(work: Promise<T>, signal: StopSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const ignoreStop = signal.onStop(reject);
    void work.then(resolve, reject).then(ignoreStop);
  });
}
