import { NEVER, type Observable } from 'rxjs';
import type { TextPlace } from '../host/follow/reply-so-far.js';
import type { SharedBreakers } from '../policies/breaker.js';
import type { SharedRates } from '../policies/rate-limit.js';
import type { Notice } from '../run/state/events.js';
import type { Stamped } from '../run/state/facts.js';
import type { DueRun } from './store.js';

export type Role = 'both' | 'api' | 'worker';

export type RunToAdvance = Omit<DueRun, 'epoch'>;

/** A notice, or the news that a fact has been saved. */
export type LiveEvent = (Stamped<Notice> & { seq?: undefined }) | { runId: string; seq: number };

export type Signal =
  | { type: 'cancel' | 'settle' | 'watch'; id: string }
  | { type: 'offer'; run: RunToAdvance }
  | { type: 'event'; event: LiveEvent; place?: TextPlace }
  | { type: 'breaker'; name: string; forMs: number };

/** Decides where a run that nobody waits for goes on, and carries news between the instances on one store. */
export interface Coordinator {
  /** This process's name. */
  readonly process?: string;
  /** Whether processes that lost a run have ended, and are not only frozen. Without it, a lapsed lease is taken for the end. */
  haveEnded?(processes: readonly string[]): Promise<boolean>;
  readonly role: Role;
  /** Its queue reaches other instances, so resumed runs go through it too. */
  readonly isShared: boolean;
  readonly rates?: SharedRates;
  readonly breakers?: SharedBreakers;
  /** What the other instances send. One can be lost, so nothing depends on a signal alone. */
  readonly signals$: Observable<Signal>;
  send(signal: Signal): void;
  /** It may leave a `last` run to `due()`, if its owner has `perUser` others ahead of it. `due` runs have come from there. */
  enqueue(runs: readonly DueRun[], place: 'first' | 'last' | 'due', perUser: number): Promise<void>;
  /** Takes runs from the queue, until `stopWork()`. */
  work(advance: (run: RunToAdvance) => Promise<void>): void;
  stopWork(): void;
}

/** For a store that has no coordinator. It has no queue of its own, since runs wait for this process's capacity. */
export class LocalCoordinator implements Coordinator {
  readonly role = 'both';
  readonly isShared = false;
  readonly signals$ = NEVER;
  private advance?: Parameters<Coordinator['work']>[0];

  send(): void {}

  async enqueue(runs: readonly DueRun[]): Promise<void> {
    for (const run of runs) void this.advance?.(run);
  }

  work(advance: Parameters<Coordinator['work']>[0]): void {
    this.advance = advance;
  }

  stopWork(): void {
    this.advance = undefined;
  }
}
