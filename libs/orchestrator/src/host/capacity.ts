import { Inject, Injectable } from '@nestjs/common';
import { RefusalError } from '../types/errors.js';
import { type Owner, ownerKey } from '../types/owner.js';
import { ORCHESTRATOR_OPTIONS } from '../types/tokens.js';
import { aCountOrInfinity, rule, shape } from '../util/check-options.js';
import { currentRunId } from '../util/run-context.js';
import { Seat, Slots } from '../util/slots.js';
import type { StopSignal } from '../util/stop-signal.js';
import { LocalClaims } from './local-claims.js';

export interface CapacityOptions {
  /** How many runs this process executes at once. Default: 2,000. */
  runs?: number;
  /** Default: 100, or half of `runs` if that is less, so that one user cannot take every place. */
  runsPerUser?: number;
  /** How many foreground runs may wait to start, a tenth of them for one user. Default: 10,000. */
  waiting?: number;
}

export const checkCapacity = shape({
  runs: aCountOrInfinity,
  runsPerUser: aCountOrInfinity,
  waiting: rule('a whole number from 0', (count) => count === Infinity || (Number.isSafeInteger(count) && count >= 0)),
});

const LONGEST_WAIT_MS = 60_000;
const RETRY_AFTER_MS = 5_000;

/** A run's place among those that this process executes. */
export interface RunSeat {
  /** Rejects with `overloaded`, or with the reason of the run's stop. `undefined` if there was no need to wait. */
  take(): Promise<void> | undefined;
  leave(): void;
}

const NO_SEAT: RunSeat = { take: () => undefined, leave: () => undefined };

/** Admits runs to this process. Those that must wait take turns by user. */
@Injectable()
export class Capacity {
  readonly runsPerUser: number;
  private readonly slots: Slots;
  private readonly mostWaiting: number;
  private readonly waitingOf = new Map<string | undefined, number>();
  private waiting = 0;

  constructor(
    @Inject(ORCHESTRATOR_OPTIONS) { capacity = {} }: { capacity?: CapacityOptions },
    private readonly claims: LocalClaims,
  ) {
    const { runs = 2_000, runsPerUser = Math.min(100, Math.ceil(runs / 2)), waiting = 10_000 } = capacity;
    this.slots = new Slots(runs, runsPerUser);
    this.runsPerUser = runsPerUser;
    this.mostWaiting = waiting;
  }

  isAtOwnLimit(owner: Owner): boolean {
    return this.slots.isAtOwnLimit(ownerKey(owner));
  }

  /** For a stored run, which is never refused. */
  forBackground(owner: Owner, stop: StopSignal): RunSeat {
    const seat = new Seat(this.slots, ownerKey(owner));
    return { take: () => seat.take({ stop }), leave: () => seat.leave() };
  }

  forCaller(owner: Owner, stop: StopSignal): RunSeat {
    // A run that a tool starts is part of that tool's run. If it waited for a seat, its own parent might be in the way.
    const parentId = currentRunId();
    if (parentId !== undefined && this.claims.get(parentId)) return NO_SEAT;
    const key = ownerKey(owner);
    const seat = new Seat(this.slots, key);
    return { take: () => (seat.tryTake() ? undefined : this.wait(seat, key, stop)), leave: () => seat.leave() };
  }

  private async wait(seat: Seat, key: string | undefined, stop: StopSignal): Promise<void> {
    const own = this.waitingOf.get(key) ?? 0;
    if (this.waiting >= this.mostWaiting || (key !== undefined && own >= this.mostWaiting / 10)) {
      const isOwn = this.waiting < this.mostWaiting || this.slots.isAtOwnLimit(key);
      throw overloaded(`${isOwn ? 'This user' : 'The server'} has too many runs waiting.`);
    }
    this.count(key, 1);
    try {
      await seat.take({
        stop,
        maxWaitMs: LONGEST_WAIT_MS,
        tooLong: () => overloaded('The run has waited too long to start.'),
      });
    } finally {
      this.count(key, -1);
    }
  }

  private count(key: string | undefined, change: number): void {
    const own = (this.waitingOf.get(key) ?? 0) + change;
    this.waiting += change;
    if (own === 0) this.waitingOf.delete(key);
    else this.waitingOf.set(key, own);
  }
}

/** The wait that it asks for is spread out, so that those who were refused together do not come back together. */
function overloaded(why: string): RefusalError {
  const retryAfterMs = Math.round(RETRY_AFTER_MS * (0.5 + Math.random()));
  return new RefusalError(
    'overloaded',
    `${why} This try has started nothing. Send the same request again in a few seconds.`,
    { retryAfterMs },
  );
}
