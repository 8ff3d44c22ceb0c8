import { Fifo } from './fifo.js';
import type { StopSignal } from './stop-signal.js';

// Promises alone never let the event loop turn, so a run of instant calls, or a long search, would keep every other
// request and timer waiting. Work that can be long asks here whether it is time to pause.

const SLICE_MS = 10;

const paused = new Fifo<() => void>();
/** When the work began that the event loop has not turned since. */
let busySince: number | undefined;

function isOverdue(): boolean {
  if (busySince !== undefined) return performance.now() - busySince > SLICE_MS;
  busySince = performance.now();
  setImmediate(() => (busySince = undefined));
  return false;
}

/** One is scheduled for each that has paused, but wakes the longest waiting, so that the busiest cannot always be first. */
function wakeNext(): void {
  if (isOverdue()) setImmediate(wakeNext);
  else paused.shift()!();
}

/** `undefined` if the work may go on now. Otherwise it resolves once the event loop has turned. */
export function pauseIfDue(): Promise<void> | undefined {
  if (!isOverdue()) return undefined;
  setImmediate(wakeNext);
  return new Promise((resolve) => paused.push(resolve));
}

/** Work that says, by each `yield`, where it can be paused. */
export type Pausable<T> = Generator<void, T, void>;

/** Gives the result at once if it comes in time. Otherwise the work goes on in slices, until it ends or `stop` does. */
export function inSlices<T>(work: Pausable<T>, stop: StopSignal): T | Promise<T> {
  for (;;) {
    const { done, value } = work.next();
    if (done) return value;
    const pause = pauseIfDue();
    if (pause) return pause.then(() => (stop.reason ? Promise.reject(stop.reason) : inSlices(work, stop)));
  }
}

/** For work that is known to be short. */
export function atOnce<T>(work: Pausable<T>): T {
  for (;;) {
    const { done, value } = work.next();
    if (done) return value;
  }
}
