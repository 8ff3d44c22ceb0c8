import { NEVER, type Observable } from 'rxjs';
import type { SharedBreakers } from '../policies/breaker.js';
import type { SharedRates } from '../policies/rate-limit.js';
import type { Notice } from '../run/events.js';
import type { Stamped } from '../run/facts.js';
import type { Lease } from './store.js';

export type Role = 'both' | 'api' | 'worker';

/** A notice, or the news that a fact has been saved. */
export type LiveEvent = (Stamped<Notice> & { seq?: undefined }) | { runId: string; seq: number };

export type Signal =
  | { type: 'cancel' | 'watch'; id: string }
  | { type: 'event'; event: LiveEvent }
  | { type: 'breaker'; name: string; forMs: number };

/** Decides where a run that nobody waits for goes on, and carries news between the instances on one store. */
export interface Coordinator {
  readonly role: Role;
  /** Its queue reaches other instances, so resumed runs go through it too. */
  readonly isShared: boolean;
  readonly rates?: SharedRates;
  readonly breakers?: SharedBreakers;
  /** What the other instances send. One can be lost, so nothing depends on a signal alone. */
  readonly signals$: Observable<Signal>;
  send(signal: Signal): void;
  enqueue(runs: readonly Lease[], place: 'first' | 'last'): Promise<void>;
  /** Takes runs from the queue, until `stopWork()`. */
  work(advance: (id: string) => Promise<void>): void;
  stopWork(): void;
}

const MOST_AT_ONCE = 200;
const REST_MS = 10_000;

/** For a store that has no coordinator: a queue in this process, and nobody to signal. */
export class LocalCoordinator implements Coordinator {
  readonly role = 'both';
  readonly isShared = false;
  readonly signals$ = NEVER;
  private readonly queued = new Set<string>();
  private readonly active = new Set<string>();
  /** A run that could not be taken up is due again at once, and would fill the log. */
  private readonly restsUntil = new Map<string, number>();
  private advance?: (id: string) => Promise<void>;

  send(): void {}

  async enqueue(runs: readonly Lease[]): Promise<void> {
    for (const [id, until] of this.restsUntil) if (until <= Date.now()) this.restsUntil.delete(id);
    for (const { id } of runs) if (!this.active.has(id) && !this.restsUntil.has(id)) this.queued.add(id);
    this.startQueued();
  }

  work(advance: (id: string) => Promise<void>): void {
    this.advance = advance;
    this.startQueued();
  }

  stopWork(): void {
    this.advance = undefined;
  }

  private startQueued(): void {
    for (const id of this.queued) {
      if (!this.advance || this.active.size >= MOST_AT_ONCE) return;
      this.queued.delete(id);
      this.active.add(id);
      void this.advance(id)
        .catch(() => this.restsUntil.set(id, Date.now() + REST_MS))
        .then(() => {
          this.active.delete(id);
          this.startQueued();
        });
    }
  }
}
