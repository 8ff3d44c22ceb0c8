import type { Observable } from 'rxjs';
import type { SharedBreakers } from '../policies/breaker.js';
import type { SharedRates } from '../policies/rate-limit.js';
import type { Notice, Stamped } from '../run/facts.js';

export type Role = 'both' | 'api' | 'worker';

/** A run, at the epoch at which this instance holds it. */
export interface Lease {
  id: string;
  epoch: number;
}

/** A notice, or the news that a fact has been saved. */
export type LiveEvent = (Stamped<Notice> & { seq?: undefined }) | { runId: string; seq: number };

export type Signal =
  | { type: 'cancel' | 'watch'; id: string }
  | { type: 'event'; event: LiveEvent }
  | { type: 'breaker'; name: string; forMs: number };

/**
 * What a store adds if several instances share it. A running run is leased to the instance that created or claimed it.
 * The lease only says when to take over: it is the epoch that keeps a run safe.
 */
export interface Cluster {
  readonly role: Role;
  readonly rates: SharedRates;
  readonly breakers: SharedBreakers;
  /** What the other instances send. One can be lost, so nothing depends on a signal alone. */
  readonly signals$: Observable<Signal>;
  send(signal: Signal): void;
  /** Extends these leases, and gives the runs that are still at that epoch. */
  renew(runs: Lease[]): Promise<(Lease & { isCancelled: boolean })[]>;
  leaseOn(id: string): Promise<{ isHeld: boolean; isCancelled: boolean }>;
  requestCancel(id: string): Promise<void>;
  /** Ends the lease and queues the run for a worker. If that fails, a sweep will queue it. */
  deliver(run: Lease, place: 'first' | 'last'): Promise<void>;
  /** Takes runs from the queue, and queues those that lost their instance or whose approval expired. */
  work(advance: (id: string) => Promise<void>): void;
  stopWork(): void;
}
