import { StoreError } from '../types/errors.js';
import { type Owner, ownerKey } from '../types/owner.js';
import { pauseIfDue } from '../util/pace.js';
import { Slots } from '../util/slots.js';
import { StopSignal } from '../util/stop-signal.js';
import type { RunStore } from './store.js';

/** One broken connection is no outage. */
const FAILURES_OF_OUTAGE = 3;

/** The store for work that a run or a request waits for. Leases are renewed past the queue. */
export type UserStore = Omit<RunStore, 'open' | 'close' | 'renew' | 'coordinator' | 'concurrency'>;

/**
 * Lets only so much into the store at once. A pool's own queue would time out under a burst, though the database is
 * well, and would put a quiet user behind all of a busy one's work.
 */
export class StoreQueue {
  private readonly slots: Slots;
  /** Stops when the store turns out to be away, so that those who wait need not each find that out. */
  private outage = new StopSignal<StoreError>();
  private failuresInRow = 0;

  constructor(concurrency: number) {
    this.slots = new Slots(concurrency);
  }

  storeFor(store: RunStore, owner: Owner): UserStore {
    const turn = ownerKey(owner);
    const queued =
      (name: keyof UserStore) =>
      (...args: unknown[]): unknown =>
        this.run(turn, () => Reflect.apply(store[name], store, args));
    return new Proxy(store, { get: (_store, name) => (name in store ? queued(name as never) : undefined) });
  }

  async run(turn: string | undefined, work: () => Promise<unknown>): Promise<unknown> {
    const wait = this.slots.take(turn, { stop: this.outage });
    if (wait) await wait;
    try {
      // SQLite answers at once, so a chain of commits would never let the event loop turn.
      const pause = pauseIfDue();
      if (pause) await pause;
      const result = await work();
      this.failuresInRow = 0;
      return result;
    } catch (error) {
      if (
        error instanceof StoreError &&
        error.code === 'store_unavailable' &&
        ++this.failuresInRow >= FAILURES_OF_OUTAGE
      ) {
        this.outage.stop(error);
        this.outage = new StopSignal<StoreError>();
      }
      throw error;
    } finally {
      this.slots.release(turn);
    }
  }
}
