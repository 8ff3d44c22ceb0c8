import { CallFailure } from '../types/errors.js';
import { Slots } from '../util/slots.js';
import type { GuardedCall } from './attempt.js';
import { RecentUses } from './recent-uses.js';

export const tooBusy = (maxWaitMs: number): CallFailure =>
  new CallFailure('wait_timeout', `The tool was too busy for ${maxWaitMs} ms. It was not called.`);

/** The waits that ended because every slot was held by an attempt past its timeout. They show that the tool is down. */
export const behindHungAttempts = new WeakSet<object>();

export interface Slot {
  /** `isUsed` is false if the method was never entered. */
  release(isUsed: boolean): void;
  /** Its attempt has ended, but its method has not. */
  markHung(): void;
}

interface Lane {
  slots: Slots;
  hung: number;
  timer?: NodeJS.Timeout;
}

/**
 * `size` slots for each key, for which users take turns.
 * A rate limit is a pool too: its slots come back `perMs` after they were used, which is an exact sliding window.
 */
export class Pool {
  private readonly lanes = new Map<string, Lane>();
  private readonly uses?: RecentUses;

  constructor(
    private readonly size: number,
    perMs?: number,
  ) {
    this.uses = perMs === undefined ? undefined : new RecentUses(perMs);
  }

  async acquire(key: string, call: GuardedCall, maxWaitMs: number): Promise<Slot> {
    const { turnKey, stop } = call;
    let granted: Lane | undefined;
    while (!granted) {
      if (stop.reason) throw stop.reason;
      if (this.uses?.hasRoomFor(key) === false) throw tooBusy(0);
      const asked = this.laneOf(key);
      if (asked.slots.tryTake(turnKey) || (await this.waitIn(asked, key, call, maxWaitMs))) granted = asked;
    }
    const lane = granted;
    let [isHeld, isHung] = [true, false];
    return {
      markHung: () => {
        isHung = isHeld;
        if (isHung) lane.hung++;
      },
      release: (isUsed) => {
        if (!isHeld) return;
        isHeld = false;
        if (isHung) lane.hung--;
        if (isUsed) this.uses?.add(key);
        lane.slots.release(turnKey);
        this.tend(key, lane);
      },
    };
  }

  /** False if the slot came while the call's own run was full. It is passed on then, so that no other user waits for that run. */
  private async waitIn(lane: Lane, key: string, call: GuardedCall, maxWaitMs: number): Promise<boolean> {
    const tooLong = (): CallFailure => {
      const failure = tooBusy(maxWaitMs);
      if (lane.hung === this.size) behindHungAttempts.add(failure);
      return failure;
    };
    const wait = lane.slots.wait(call.turnKey, { stop: call.stop, maxWaitMs, tooLong });
    this.tend(key, lane);
    let isKept = true;
    await call.whileQueued(
      wait.finally(() => this.tend(key, lane)),
      () => {
        isKept = false;
        lane.slots.release(call.turnKey);
        this.tend(key, lane);
      },
    );
    return isKept;
  }

  private laneOf(key: string): Lane {
    const { lanes, size, uses } = this;
    if (!lanes.has(key)) lanes.set(key, { slots: new Slots(uses ? () => size - uses.count(key) : size), hung: 0 });
    return lanes.get(key)!;
  }

  /** A lane exists only while it is in use, and has a timer only while someone waits for the window to move. */
  private tend(key: string, lane: Lane): void {
    const { slots } = lane;
    if (slots.isIdle && this.lanes.get(key) === lane) this.lanes.delete(key);
    if (slots.waiting === 0) {
      clearTimeout(lane.timer);
      lane.timer = undefined;
    }
    const ms = slots.waiting > 0 && !lane.timer ? this.uses?.msUntilFewer(key) : undefined;
    if (ms === undefined) return;
    lane.timer = setTimeout(() => {
      lane.timer = undefined;
      slots.handOut();
      this.tend(key, lane);
    }, ms);
  }
}
