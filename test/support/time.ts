import { jest } from '@jest/globals';

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const never = () => new Promise(() => undefined);

/** A promise that the test resolves with `open`, to hold a tool until something else has happened. */
export function gate() {
  const { promise, resolve } = Promise.withResolvers<any>();
  return Object.assign(promise, { open: (value?) => resolve(value) });
}

/** Stops the clock at `now`. It then moves only inside `elapse` and `advance`. */
export function freezeTime(now = 0) {
  jest.useFakeTimers({ now, doNotFake: ['nextTick', 'queueMicrotask', 'setImmediate'] });
}

export const advance = (ms) => jest.advanceTimersByTimeAsync(ms);

/** Jumps from timer to timer until the promise settles, and fails if it never can. */
export async function elapse<T>(promise: Promise<T>): Promise<T> {
  const progress = { isSettled: false };
  const mark = () => (progress.isSettled = true);
  promise.then(mark, mark);
  for (await advance(0); !progress.isSettled; await advance(0)) {
    if (jest.getTimerCount() === 0) throw new Error('The promise hangs: no timer is left that could settle it.');
    await jest.advanceTimersToNextTimerAsync();
  }
  return promise;
}

/** Waits, on the real clock, for something that another socket or process does. */
export async function until(condition: () => unknown): Promise<any> {
  for (let tries = 0; tries < 2_000; tries++) {
    const value = await condition();
    if (value) return value;
    await sleep(10);
  }
  throw new Error(`This never became true: ${condition.toString()}`);
}

/** Moves `Date.now()`, and gives the function that puts it back. No timer fires sooner for it. */
export function shiftClock(ms) {
  const { now } = Date;
  Date.now = () => now() + ms;
  return () => void (Date.now = now);
}

/** Does the work with the clock a minute behind, so that its run is older than those after it. */
export async function aMinuteAgo(work) {
  const restore = shiftClock(-60_000);
  try {
    return await work();
  } finally {
    restore();
  }
}
