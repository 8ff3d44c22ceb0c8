import { CallFailure, type OrchestratorError, type RunErrorCode } from '../core/errors.js';
import type { Message } from '../core/messages.js';
import type { Limits } from '../core/run.js';
import { StopSignal } from '../core/stop-signal.js';
import type { UnknownWrite } from '../durable/store.js';
import type { OutputValidator } from '../schema/output-schema.js';
import type { Telemetry } from '../telemetry/telemetry.js';
import type { Caller } from '../tools/tool.js';
import type { ToolOffer } from '../tools/toolset.js';
import { type Fact, type Notice, type RunEvent, stamp, type Stamped } from './facts.js';
import { apply, type RunState } from './state.js';
import { eventFor } from './view.js';

export interface RunSettings {
  caller: Caller;
  catalog: ToolOffer;
  limits: Limits;
  system?: string;
  /** The model is offered `run_plan`. */
  plans: boolean;
  output?: OutputValidator;
  telemetry?: Telemetry;
}

/** What the earlier runs of a conversation left. */
export interface Past {
  messages: Message[];
  doubts: UnknownWrite[];
}

/** Saves a run's facts, and passes each event on once all before it is saved. */
export interface Journal {
  add(event: RunEvent, fact?: Stamped<Fact>): void;
  /** Resolves once every fact so far is durable. */
  commit(): Promise<void>;
}

/** What a call needs of its run. */
export interface CallHost {
  readonly state: RunState;
  readonly stop: StopSignal;
  readonly settings: RunSettings;
  readonly past?: Past;
  readonly journal?: Journal;
  /** The run is stopping here, but will go on from its journal. */
  readonly isSuspending?: boolean;
  record(fact: Fact): void;
  notify(notice: Notice): void;
}

export const STOP_MESSAGES = {
  cancelled: 'The run was cancelled.',
  deadline: 'The run ran out of time.',
  shutting_down: 'The application is shutting down.',
  taken_over: 'The run was deleted, or another process has taken it over.',
  failure: 'The run could not go on.',
};
export type StopCause = keyof typeof STOP_MESSAGES;

/** A run in progress: its state, its settings and the way to stop it. */
export class ActiveRun implements CallHost {
  readonly stop = new StopSignal();
  stopCause?: StopCause;
  /** The cause of a stop for `failure`. */
  failure?: OrchestratorError<RunErrorCode>;
  journal?: Journal;
  past?: Past;
  /** The answer as its schema made it, such as a DTO's instance. The facts hold it as JSON. */
  output?: unknown;

  constructor(
    readonly state: RunState,
    readonly settings: RunSettings,
    readonly emit: (event: RunEvent) => void,
    /** Events are not made for nobody. */
    private readonly hasListeners: () => boolean,
  ) {}

  get isSuspending(): boolean {
    return this.journal !== undefined && (this.stopCause === 'shutting_down' || this.stopCause === 'taken_over');
  }

  record(fact: Fact, at = Date.now()): void {
    const stamped = stamp(fact, this.state.id, at);
    apply(this.state, stamped);
    if (this.journal || this.hasListeners()) this.send(eventFor(stamped, this.state), stamped);
  }

  notify(notice: Notice, at = Date.now()): void {
    if (this.state.status === 'running' && this.hasListeners()) this.send({ ...notice, runId: this.state.id, at });
  }

  /** Starts nothing new and aborts reads. A write that has started may finish. */
  interrupt(cause: StopCause): void {
    this.stopCause ??= cause;
    this.stop.stop(new CallFailure('cancelled', STOP_MESSAGES[cause]));
  }

  fail(failure: OrchestratorError<RunErrorCode>): void {
    this.failure ??= failure;
    this.interrupt('failure');
  }

  private send(event: RunEvent, fact?: Stamped<Fact>): void {
    if (this.journal) this.journal.add(event, fact);
    else this.emit(event);
  }
}
