import type { CallInFlight, CallScope } from '../call/call-in-flight.js';
import { Ledger, type Ruling, type UnknownWrite } from '../call/ledger.js';
import type { CallRecord, CallRecords } from '../core/call-record.js';
import { CallFailure, type OrchestratorError, type RunErrorCode } from '../core/errors.js';
import type { Message } from '../core/messages.js';
import type { Limits } from '../core/run.js';
import { StopSignal } from '../core/stop-signal.js';
import type { Caller } from '../core/tool-context.js';
import type { ChatModel } from '../model/model.js';
import type { OutputValidator } from '../schema/output-schema.js';
import type { Toolset } from '../tools/toolset.js';
import { type Fact, type Notice, type RunEvent, stamp, type Stamped } from './facts.js';
import { type Hook, nest } from './hook.js';
import { apply, type RunState } from './state.js';
import { eventFor } from './view.js';

export interface RunSettings {
  caller: Caller;
  toolset: Toolset;
  limits: Limits;
  system?: string;
  /** The model is offered `run_plan`. */
  plans: boolean;
  output?: OutputValidator;
  /** Outermost first. */
  hooks: readonly Hook[];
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

export const STOP_MESSAGES = {
  cancelled: 'The run was cancelled.',
  deadline: 'The run ran out of time.',
  shutting_down: 'The application is shutting down.',
  taken_over: 'The run was deleted, or another process has taken it over.',
  failure: 'The run could not go on.',
};
export type StopCause = keyof typeof STOP_MESSAGES;

/** A run in progress: its state, its settings and the way to stop it. */
export class ActiveRun implements CallScope {
  readonly stop = new StopSignal();
  stopCause?: StopCause;
  /** The cause of a stop for `failure`. */
  failure?: OrchestratorError<RunErrorCode>;
  journal?: Journal;
  past?: Past;
  model?: ChatModel;
  /** The answer as its schema made it, such as a DTO's instance. The facts hold it as JSON. */
  output?: unknown;
  readonly aroundCall: CallScope['aroundCall'];
  private ledger?: Ledger;

  constructor(
    readonly state: RunState,
    readonly settings: RunSettings,
    readonly emit: (event: RunEvent) => void,
    /** Making an event takes time, which is saved while this is false. */
    private readonly hasListeners: () => boolean,
  ) {
    const hooks = settings.hooks.filter((hook) => hook.aroundCall);
    if (hooks.length > 0)
      this.aroundCall = (call, next) => nest(hooks, next, (hook, inner) => hook.aroundCall!(call, inner));
  }

  get runId(): string {
    return this.state.id;
  }

  get caller(): Caller {
    return this.settings.caller;
  }

  get maxValueBytes(): number {
    return this.settings.limits.maxValueBytes;
  }

  get calls(): CallRecords {
    return this.state.calls;
  }

  /** The run is stopping here, but will go on from its journal. */
  get isSuspending(): boolean {
    return this.journal !== undefined && (this.stopCause === 'shutting_down' || this.stopCause === 'taken_over');
  }

  record(fact: Fact): void {
    const stamped = stamp(fact, this.state.id, Date.now());
    apply(this.state, stamped);
    if (this.journal || this.hasListeners()) this.send(eventFor(stamped, this.state), stamped);
  }

  judge(call: CallRecord, fingerprint: string): Ruling {
    if (this.ledger?.turn !== call.turn) this.ledger = new Ledger(this.calls, call.turn, this.past?.doubts);
    return this.ledger.judge(call, fingerprint);
  }

  recordStart({ step, idempotencyKey, resolved }: CallInFlight, startedAt?: number): void {
    this.record({
      type: 'call_started',
      id: step.id,
      tool: step.toolName,
      key: idempotencyKey,
      startedAt,
      ...resolved,
    });
  }

  commit(): Promise<void> | undefined {
    return this.journal?.commit();
  }

  notify(notice: Notice): void {
    if (this.state.status === 'running' && this.hasListeners())
      this.send({ ...notice, runId: this.state.id, at: Date.now() });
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
