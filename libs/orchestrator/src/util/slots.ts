import { Fifo } from './fifo.js';
import type { StopSignal } from './stop-signal.js';

interface Waiter {
  grant(): void;
  hasLeft: boolean;
}

interface Holder {
  taken: number;
  /** How many of `queue` have not left it. */
  waiting: number;
  queue: Fifo<Waiter>;
  /** Its latest entry in a line. Any earlier one no longer counts. */
  place?: Place;
}

interface Place {
  holder: Holder;
  taken: number;
}

export interface WaitLimit {
  stop?: Pick<StopSignal<Error>, 'reason' | 'onStop'>;
  maxWaitMs?: number;
  /** The error for a wait that has taken `maxWaitMs`. */
  tooLong?: () => Error;
}

/**
 * A number of slots. A free one goes to the waiting key that holds fewest, and equals take turns. Each key's waiters are
 * first come, first served.
 */
export class Slots {
  taken = 0;
  waiting = 0;
  private readonly holders = new Map<string | undefined, Holder>();
  /** The holders that wait and are under their own limit, by how many slots they hold. */
  private readonly lines = new Map<number, Fifo<Place>>();

  /** `perKey` does not limit those without a key. */
  constructor(
    private readonly size: number | (() => number),
    private readonly perKey = Infinity,
  ) {}

  get isIdle(): boolean {
    return this.holders.size === 0;
  }

  isAtOwnLimit(key: string | undefined): boolean {
    const own = this.holders.get(key);
    return own !== undefined && this.isAtLimit(own);
  }

  /** Takes a slot if one is free, and nobody waits for it. */
  tryTake(key?: string): boolean {
    this.handOut();
    const own = this.holders.get(key);
    if (!this.hasRoom() || (own && (own.waiting > 0 || this.isAtLimit(own)))) return false;
    (own ?? this.holderOf(key)).taken++;
    this.taken++;
    return true;
  }

  /** Waits for a slot, after `tryTake` has failed. Being a promise, it wakes in its own caller's async context. */
  wait(key: string | undefined, { stop, maxWaitMs, tooLong }: WaitLimit = {}): Promise<void> {
    if (stop?.reason) return Promise.reject(stop.reason);
    const holder = this.holderOf(key);
    return new Promise((resolve, reject) => {
      const end = (): void => {
        clearTimeout(timer);
        ignoreStop?.();
        waiter.hasLeft = true;
        holder.waiting--;
        this.waiting--;
        while (holder.queue.first?.hasLeft) holder.queue.shift();
        if (holder.waiting === 0) this.leaveLine(holder);
      };
      const giveUp = (error: Error): void => {
        end();
        this.forgetIfIdle(key, holder);
        reject(error);
      };
      const waiter: Waiter = { hasLeft: false, grant: () => (end(), resolve()) };
      const timer = maxWaitMs === undefined ? undefined : setTimeout(() => giveUp(tooLong!()), maxWaitMs);
      const ignoreStop = stop?.onStop(giveUp);
      holder.queue.push(waiter);
      this.waiting++;
      if (++holder.waiting === 1) this.lineUp(holder);
    });
  }

  take(key?: string, limit?: WaitLimit): Promise<void> | undefined {
    return this.tryTake(key) ? undefined : this.wait(key, limit);
  }

  release(key?: string): void {
    const holder = this.holders.get(key)!;
    holder.taken--;
    this.taken--;
    this.lineUp(holder);
    this.handOut();
    this.forgetIfIdle(key, holder);
  }

  /** Gives the free slots to those who wait. Call it when a `size` that is a function may have grown. */
  handOut(): void {
    while (this.lines.size > 0 && this.hasRoom()) {
      const { holder } = this.lines.get(Math.min(...this.lines.keys()))!.first!;
      holder.taken++;
      this.taken++;
      holder.queue.first!.grant();
      this.lineUp(holder);
    }
  }

  private hasRoom(): boolean {
    return this.taken < (typeof this.size === 'number' ? this.size : this.size());
  }

  private isAtLimit(holder: Holder): boolean {
    return holder.taken >= this.perKey && holder !== this.holders.get(undefined);
  }

  private lineUp(holder: Holder): void {
    this.leaveLine(holder);
    if (holder.waiting === 0 || this.isAtLimit(holder)) return;
    const { taken } = holder;
    if (!this.lines.has(taken)) this.lines.set(taken, new Fifo());
    this.lines.get(taken)!.push((holder.place = { holder, taken }));
  }

  /** The first entry of each line always counts. */
  private leaveLine(holder: Holder): void {
    const { taken = -1 } = holder.place ?? {};
    const line = this.lines.get(taken);
    holder.place = undefined;
    while (line?.first && line.first.holder.place !== line.first) line.shift();
    if (line?.length === 0) this.lines.delete(taken);
  }

  private holderOf(key: string | undefined): Holder {
    if (!this.holders.has(key)) this.holders.set(key, { taken: 0, waiting: 0, queue: new Fifo() });
    return this.holders.get(key)!;
  }

  private forgetIfIdle(key: string | undefined, holder: Holder): void {
    if (holder.taken === 0 && holder.waiting === 0) this.holders.delete(key);
  }
}

/** One claim on a `Slots`, which its owner can give up while it only waits for something else. */
export class Seat {
  private isTaken = false;

  constructor(
    private readonly slots: Slots,
    private readonly key?: string,
  ) {}

  tryTake(): boolean {
    return (this.isTaken ||= this.slots.tryTake(this.key));
  }

  take(limit?: WaitLimit): Promise<void> | undefined {
    return this.tryTake() ? undefined : this.slots.wait(this.key, limit).then(() => void (this.isTaken = true));
  }

  leave(): void {
    if (this.isTaken) this.slots.release(this.key);
    this.isTaken = false;
  }
}
