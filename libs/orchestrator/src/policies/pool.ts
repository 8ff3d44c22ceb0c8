import { CallFailure } from '../core/errors.js';
import type { StopSignal } from '../core/stop-signal.js';

interface Lane {
  taken: number;
  /** A Set keeps the order of arrival, and lets a cancelled waiter leave in constant time. */
  waiting: Set<() => void>;
}

export const tooBusy = (maxWaitMs: number): CallFailure =>
  new CallFailure('wait_timeout', `The tool was too busy for ${maxWaitMs} ms. It was not called.`);

/**
 * Slots, handed out first come, first served, with a lane of `size` for each key.
 * A rate limit is a pool too: its slots come back a period after they were used, which is an exact sliding window.
 */
export class Pool {
  private readonly lanes = new Map<string, Lane>();

  constructor(readonly size: number) {}

  /** Resolves with the function that gives the slot back. Being a promise, it wakes in its own caller's async context. */
  acquire(key: string, stop: StopSignal, maxWaitMs: number): Promise<() => void> {
    if (stop.reason) return Promise.reject(stop.reason);
    const lane = this.lanes.get(key) ?? { taken: 0, waiting: new Set() };
    this.lanes.set(key, lane);
    const release = (): void => this.release(key, lane);
    if (lane.taken < this.size) {
      lane.taken++;
      return Promise.resolve(release);
    }

    return new Promise((resolve, reject) => {
      const leave = (failure?: CallFailure): void => {
        lane.waiting.delete(leave);
        clearTimeout(timer);
        ignoreStop();
        if (failure) reject(failure);
        else resolve(release);
      };
      const timer = setTimeout(() => leave(tooBusy(maxWaitMs)), maxWaitMs);
      const ignoreStop = stop.onStop(leave);
      lane.waiting.add(leave);
    });
  }

  private release(key: string, lane: Lane): void {
    const [handOver] = lane.waiting;
    if (handOver) handOver();
    else if (--lane.taken === 0) this.lanes.delete(key);
  }
}
