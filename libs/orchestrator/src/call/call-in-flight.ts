import type { EarlierTry } from '../features/writes/ledger/ledger.js';
import type { Step } from '../plan/step.js';
import type { Attempt, GuardedCall } from '../policies/attempt.js';
import { publicMessageOf } from '../policies/classify-error.js';
import type { ActiveRun } from '../run/active-run.js';
import { toJson } from '../schema/results/to-json.js';
import type { JsonSchema } from '../schema/validator.js';
import type { HandledCall, Handler, Tool } from '../tools/tool.js';
import { callOf, type CallRecord, type KeptWhileParked, type ResolvedCall } from '../types/call-record.js';
import { EFFECTS } from '../types/effects.js';
import { ownerKey, ownerOf } from '../types/owner.js';
import type { Waiting } from '../types/planned-call.js';
import type { CallError, Outcome } from '../types/run.js';
import { newToken, withoutToken } from '../types/settle-token.js';
import type { Caller, ToolCall, ToolContext } from '../types/tool-context.js';
import type { JsonObject } from '../util/json.js';
import { logFailure } from '../util/log.js';
import type { Seat } from '../util/slots.js';
import type { StopSignal } from '../util/stop-signal.js';
import { withLazyFields } from './context.js';
import type { InterceptedAttempt } from './intercepted.js';
import { mayHaveWritten } from './outcome.js';

export type Result = Outcome | Waiting;

export type Pipeline = (call: CallInFlight) => Promise<Result>;
export type Stage = (tool: Tool, next: Pipeline, handler: Handler) => Pipeline;
export type AttemptStage = (tool: Tool, next: Attempt<CallInFlight>, handler: Handler) => Attempt<CallInFlight>;

/** It gives nothing if there is nothing to record. */
export type RecoveryPipeline = (call: CallInFlight) => Promise<Result | undefined>;
export type RecoveryStage = (next: RecoveryPipeline) => RecoveryPipeline;

export type StepPipeline = (call: CallInFlight) => Promise<Step[] | void>;
export type StepStage = (next: StepPipeline) => StepPipeline;

/** What a call reads and changes of its run. One that runs apart from the run's own calls gets other values. */
export type CallScope = Pick<ActiveRun, 'calls' | 'settled' | 'bytes' | 'notify' | 'recordStart'> & {
  stop: StopSignal;
};

/** One call on its way through the stages. A feature declares the fields that only it uses in its own folder. */
export class CallInFlight implements GuardedCall, HandledCall {
  /** Its arguments as the run records them. */
  resolved!: ResolvedCall;
  /** Its arguments as the method gets them. */
  args: unknown;
  hasLargeArguments = false;
  /** Why validation has refused them. */
  invalid?: { error: unknown };
  /** The values on record, of the arguments that have come out differently this time, such as a new id. */
  pinned?: Record<string, unknown>;
  mustKeepArguments = false;
  mayEndAtGuards = false;
  /** Its idempotency key, unless it takes over that of an earlier try. */
  ownKey: string;
  /** A try of this write that may have taken effect. */
  earlierTry?: EarlierTry;
  /** Its method has been entered before, and must not be again. It has this outcome unless `reconcile` knows better. */
  unknownOutcome?: Outcome;
  token?: string;
  stop: StopSignal;
  /** What its arguments and its result add to the run's memory. */
  bytes = 0;

  /** Its start is on record. */
  hasStarted = false;
  /** The latest attempt, if the method is behind interceptors. */
  intercepted?: InterceptedAttempt;
  /** What really happened to the method, which an interceptor or a hook further out may hide. */
  attempts = 0;
  readonly failures: unknown[] = [];
  /** The attempts of a write whose method has not ended, though their timeout may have. */
  running?: Set<Promise<unknown>>;
  /** The value of a write whose method returns after its timeout, once its hooks have taken it. */
  late?: Promise<unknown>;
  hasSucceeded = false;
  retries?: { at: number; delayMs: number; error: unknown }[];
  lastFailure?: { error: unknown };
  fellBackFrom?: { error: unknown };
  /** What its result lacks. */
  partialResult?: CallError;
  /** Epoch milliseconds, if it ended some time before it is recorded. */
  endedAt?: number;
  /** Its stages have given `PASSED`. */
  hasPassed = false;
  /** What its record must keep of how far it got, if it parks. */
  kept?: KeptWhileParked;

  /** Missing for a step with a fault, which never gets as far as its tool's stages. */
  readonly tool: Tool;
  readonly record: CallRecord;
  private toolCall?: ToolCall;
  private lastLogged: unknown = this;

  constructor(
    readonly step: Step,
    readonly run: ActiveRun,
    /** Its place among the run's `maxParallel` calls, if it may have to wait for a limit. */
    readonly seat?: Seat,
    readonly scope: CallScope = run,
  ) {
    this.tool = step.tool!;
    this.record = callOf(scope.calls, step.id);
    this.stop = scope.stop;
    this.ownKey = `${run.runId}:${step.id}`;
  }

  get caller(): Caller {
    return this.run.caller;
  }

  get parameters(): JsonSchema {
    return this.tool.spec.parameters;
  }

  get sent(): JsonObject {
    return this.resolved.args;
  }

  get turnKey(): string | undefined {
    return ownerKey(ownerOf(this.caller));
  }

  get userKey(): string {
    return this.run.userKey;
  }

  get isWrite(): boolean {
    return EFFECTS[this.record.effect].isWrite;
  }

  get mayHaveWritten(): boolean {
    return mayHaveWritten(this);
  }

  get idempotencyKey(): string {
    return this.earlierTry?.key ?? (this.unknownOutcome && this.record.key) ?? this.ownKey;
  }

  /** The other system takes a call with the same key for the first one, and so will answer with that one's token. */
  takeToken(): string {
    return (this.token ??= this.record.token ?? this.earlierTry?.doubt?.token ?? newToken(this.run.runId));
  }

  /** What `getToolCall()` gives. */
  get view(): ToolCall {
    const { name: tool, effect } = this.tool.spec;
    const { user, tenant } = this.caller;
    const { args, run, step } = this;
    return (this.toolCall ??= { tool, effect, args, user, tenant, runId: run.state.id, callId: step.id });
  }

  /** What `@Ctx()` gives. */
  context(controller = new AbortController()): ToolContext {
    const { scope, run, step, idempotencyKey } = this;
    const { user, tenant } = run.caller;
    const token = (this.tool.onlyStarts && this.token) || '';
    const progress = (value: unknown): void => {
      // A method can go on after its timeout, but its call has ended.
      if (this.record.outcome || this.record.waiting) return;
      try {
        const data = withoutToken(toJson(value, run.maxValueBytes), token);
        scope.notify({ type: 'progress', id: step.id, tool: step.toolName, data });
      } catch (error) {
        // It is often called from a timer or a listener, where throwing would end the process.
        logFailure(`The progress of ${step.toolName} cannot be written as JSON, and is left out`, error);
      }
    };
    const attempt = Math.max(1, this.attempts);
    const fields = { attempt, idempotencyKey, token, runId: run.state.id, callId: step.id, user, tenant, progress };
    return withLazyFields(fields, controller, scope);
  }

  async whileQueued<T>(wait: Promise<T>, ifSeatless?: () => void): Promise<T> {
    this.seat?.leave();
    try {
      const value = await wait;
      if (this.seat?.tryTake() === false) ifSeatless?.();
      return value;
    } finally {
      await this.seat?.take();
    }
  }

  reportRetry(retry: { attempt: number; delayMs: number; error: CallError }, cause: unknown): void {
    const { id, toolName: tool } = this.step;
    (this.retries ??= []).push({ at: Date.now(), delayMs: retry.delayMs, error: cause });
    this.scope.notify({ type: 'retrying', id, tool, ...withoutToken(retry, this.token) });
  }

  /** An unexpected error's own words go only to the log and the inspector. */
  logUnexpected(error: unknown): void {
    this.lastFailure = { error };
    if (error === this.lastLogged || publicMessageOf(error) !== undefined) return;
    this.lastLogged = error;
    logFailure(`${this.step.toolName} failed (run ${this.run.runId}, call ${this.step.id})`, error);
  }
}
