import { randomUUID } from 'node:crypto';
import { CallFailure } from '../core/errors.js';
import type { Fact, Notice, RunEvent, Stamped } from '../core/events.js';
import type { Limits } from '../core/run.js';
import { apply, emptyState, type RunState, toRun } from '../core/run-state.js';
import { StopSignal } from '../core/stop-signal.js';
import type { Caller } from '../core/tool.js';
import type { Catalog } from '../graph/compile.js';

export interface RunSettings {
  caller: Caller;
  catalog: Catalog;
  limits: Limits;
  system?: string;
  /** The model is offered `run_plan`. */
  plans: boolean;
}

/** What a call needs of its run. */
export interface CallHost {
  readonly state: RunState;
  readonly stop: StopSignal;
  readonly settings: RunSettings;
  record(fact: Fact): void;
  notify(notice: Notice): void;
}

export type StopCause = 'cancelled' | 'deadline' | 'shutting_down';

export const STOP_MESSAGES: Record<StopCause, string> = {
  cancelled: 'The run was cancelled.',
  deadline: 'The run ran out of time.',
  shutting_down: 'The application is shutting down.',
};

/** A run in progress: its state, its settings and the way to stop it. */
export class ActiveRun implements CallHost {
  readonly state = emptyState(randomUUID());
  readonly stop = new StopSignal();
  stopCause?: StopCause;

  constructor(
    readonly settings: RunSettings,
    private readonly emit: (event: RunEvent) => void,
  ) {}

  record(fact: Fact, at = Date.now()): void {
    const stamped = this.stamp(fact, at);
    apply(this.state, stamped);
    this.emit(stamped.type === 'ended' ? { ...stamped, run: toRun(this.state) } : stamped);
  }

  notify(notice: Notice, at = Date.now()): void {
    if (this.state.status === 'running') this.emit(this.stamp(notice, at));
  }

  /** Starts nothing new and aborts reads. A write that has started may finish. */
  interrupt(cause: StopCause): void {
    this.stopCause ??= cause;
    this.stop.stop(new CallFailure('cancelled', STOP_MESSAGES[cause]));
  }

  private stamp<T extends object>(event: T, at: number): Stamped<T> {
    return { ...event, runId: this.state.id, at };
  }
}
