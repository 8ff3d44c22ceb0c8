import { Fifo } from '../util/fifo.js';

/** A key is never forgotten within its period, since that would lift its limit. So past this many, new ones are refused. */
const MOST_KEYS = 2_000_000;

type Times = number | Fifo<number>;

/** When each key was used within the last period. A key that was used once costs one entry of a map, and no timer. */
export class RecentUses {
  /** A key is in `older` if it has not been used since `turnedAt`. So a whole map is dropped at a time. */
  private newer = new Map<string, Times>();
  private older = new Map<string, Times>();
  private turnedAt = performance.now();

  constructor(private readonly perMs: number) {}

  hasRoomFor(key: string): boolean {
    return this.timesOf(key) !== undefined || this.newer.size + this.older.size < MOST_KEYS;
  }

  count(key: string): number {
    const times = this.timesOf(key);
    return typeof times === 'number' ? 1 : (times?.length ?? 0);
  }

  msUntilFewer(key: string): number | undefined {
    const times = this.timesOf(key, false);
    const oldest = typeof times === 'number' ? times : times?.first;
    return oldest === undefined ? undefined : Math.max(0, Math.ceil(oldest + this.perMs - performance.now()));
  }

  add(key: string): void {
    let times = this.timesOf(key);
    if (typeof times === 'number') times = Fifo.of(times);
    const now = Math.ceil(performance.now());
    times?.push(now);
    this.older.delete(key);
    this.newer.set(key, times ?? now);
  }

  private timesOf(key: string, dropsOld = true): Times | undefined {
    const now = performance.now();
    if (dropsOld && now - this.turnedAt > this.perMs + 1) {
      this.older = now - this.turnedAt > 2 * (this.perMs + 1) ? new Map() : this.newer;
      [this.newer, this.turnedAt] = [new Map(), now];
    }
    const times = this.newer.get(key) ?? this.older.get(key);
    const isOld = (time: number | undefined): boolean => dropsOld && time !== undefined && time + this.perMs <= now;
    if (typeof times === 'number') {
      if (!isOld(times)) return times;
      for (const map of [this.newer, this.older]) map.delete(key);
      return undefined;
    }
    while (isOld(times?.first)) times!.shift();
    return times;
  }
}
