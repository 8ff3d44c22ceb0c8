import { Injectable } from '@nestjs/common';
import type { ActiveRun } from '../run/active-run.js';
import { RunStop } from '../run/run-stop.js';
import type { DueRun } from '../store/store.js';

/** This process's claim on a run, from before it asks the store until the last fact is written. */
export interface LocalClaim {
  stop: RunStop;
  /** Once it has begun. */
  run?: ActiveRun;
  /** What the heartbeat renews. */
  lease?: DueRun;
  /** A failed write is tried again after its run has ended. */
  stillWriting?: () => Promise<void> | undefined;
}

/** The runs of this process. Each is here at most once, and shutdown waits for them. */
@Injectable()
export class LocalClaims {
  /** Stops just before the runs do. */
  readonly closing = new RunStop();
  private readonly claims = new Map<string, LocalClaim>();
  private readonly inUse = new Set<Promise<unknown>>();

  get(id: string): LocalClaim | undefined {
    return this.claims.get(id);
  }

  all(): LocalClaim[] {
    return [...this.claims.values()];
  }

  /** If the stop cuts a wait short before there is a run to report on, this rejects with the stop's cause. */
  async hold<T>(id: string, stop: RunStop, use: (claim: LocalClaim) => Promise<T>): Promise<T> {
    const claim: LocalClaim = { stop };
    if (this.closing.cause) stop.interrupt('shutting_down');
    this.claims.set(id, claim);
    const used = use(claim);
    this.inUse.add(used);
    try {
      return await used;
    } catch (error) {
      throw error === stop.reason ? stop.asError() : error;
    } finally {
      this.inUse.delete(used);
      const writing = claim.stillWriting?.();
      if (writing) void writing.then(() => this.claims.delete(id));
      else this.claims.delete(id);
    }
  }

  /** Stops every run, and resolves once the writes that had started have finished or timed out. */
  async close(): Promise<void> {
    this.closing.interrupt('shutting_down');
    for (const { stop } of this.claims.values()) stop.interrupt('shutting_down');
    await Promise.allSettled(this.inUse);
  }
}
