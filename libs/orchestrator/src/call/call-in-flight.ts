import type { CheckedAnswer, Settlement } from '../features/waiting/answer.js';
import type { EarlierTry, Ruling } from '../features/writes/ledger/ledger.js';
import type { Step } from '../plan/step.js';
import type { Attempt, GuardedCall } from '../policies/attempt.js';
import { publicMessageOf } from '../policies/classify-error.js';
import { toJson } from '../schema/results/to-json.js';
import type { HandledCall, Handler, Tool } from '../tools/tool.js';
import { callOf, type CallRecord, type CallRecords, type ResolvedCall, type Waiting } from '../types/call-record.js';
import { EFFECTS } from '../types/effects.js';
import type { CallFailure } from '../types/errors.js';
import { ownerKey, ownerOf } from '../types/owner.js';
import type { CallError, Outcome } from '../types/run.js';
import { withoutToken } from '../types/settle-token.js';
import type { Caller, ToolCall, ToolContext } from '../types/tool-context.js';
import type { Json, JsonObject } from '../util/json.js';
import { logFailure } from '../util/log.js';
import type { RunBytes } from '../util/run-bytes.js';
import type { Seat, Slots } from '../util/slots.js';
import type { StopSignal } from '../util/stop-signal.js';
import { withLazyFields } from './context.js';
import type { InterceptedAttempt } from './intercepted.js';
import { mayHaveWritten } from './outcome.js';

export type Result = Outcome | Waiting;
export type Pipeline = (call: CallInFlight) => Promise<Result>;
export type Stage = (tool: Tool, next: Pipeline, handler: Handler) => Pipeline;
export type AttemptStage = (tool: Tool, next: Attempt<CallInFlight>, handler: Handler) => Attempt<CallInFlight>;

export type CallNotice =
  | { type: 'progress'; id: string; tool: string; data: Json }
  | { type: 'retrying'; id: string; tool: string; attempt: number; delayMs: number; error: CallError };

/** What a call needs of its run. */
export interface CallScope {
  readonly runId: string;
  readonly caller: Caller;
  /** For breakers. Each run without a user counts as a user of its own. */
  readonly userKey: string;
  readonly maxValueBytes: number;
  readonly stop: StopSignal;
  readonly calls: CallRecords;
  /** Those of `calls` that have an outcome, in the order that they got it. */
  readonly settled: readonly CallRecord[];
  readonly bytes: RunBytes;
  /** For the calls with very large arguments. */
  readonly heavyCalls: () => Slots;
  /** The run's hooks, as one. */
  readonly aroundCall: ((call: CallInFlight, next: () => Promise<Result>) => Promise<Result>) | undefined;
  readonly traceCall: CallScope['aroundCall'];
  /** Asks the ledger of the call's turn. */
  judge(call: CallInFlight): Ruling | Promise<Ruling>;
  /** For a workflow that goes on from a try in an earlier run. It gives a reason if that is no longer possible. */
  takeOver(call: CallInFlight): Promise<CallFailure | undefined>;
  /** Set if the run's request may have twins. It stops the run if one of those has the claim. */
  readonly takeTwinClaim?: () => Promise<void>;
  recordStart(call: CallInFlight): void;
  /** Resolves once all that was recorded would survive a crash. `undefined` if the run is not saved. */
  commit(): Promise<void> | undefined;
  notify(notice: CallNotice): void;
  /** As `OrchestratorService.settle()`, in the background. It works also once the run has ended, or is another process's. */
  settle(settlement: Settlement): void;
  hasSettlement(token: string): Promise<boolean>;
  /** For a token that a call has taken over from an earlier run: what it was settled with there. */
  inheritedSettlement(token: string): Promise<Settlement | undefined>;
  haveEnded(processes: readonly string[]): Promise<boolean>;
}

/** One call on its way through the stages, which fill in these fields in this order. */
export class CallInFlight implements GuardedCall, HandledCall {
  /** As the run records it. */
  resolved!: ResolvedCall;
  args: unknown;
  /** The values that an approver saw, or a first try had, of the arguments that have come out differently this time. */
  pinned?: Record<string, unknown>;
  /** A try of this write that may have taken effect. */
  earlierTry?: EarlierTry;
  /** Such a try in an earlier run, if a person must decide whether to risk another. */
  mayRepeat?: EarlierTry;
  /** It goes only as far as its approval: to ask before its turn has come, or to check an approver's changes or its guards. */
  onlyToApproval?: 'ahead' | 'edit' | 'guards';
  token?: string;
  stop: StopSignal;
  /** What its arguments and its result add to the run's memory. */
  bytes = 0;
  /** Its arguments are. */
  isLarge = false;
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
  /** Asks `reconcile` once more, when the method has ended. */
  askAgain?: () => Promise<CheckedAnswer | undefined>;
  hasSucceeded = false;
  retries?: { at: number; delayMs: number; error: unknown }[];
  lastFailure?: { error: unknown };
  fellBackFrom?: { error: unknown };
  /** What its result lacks. */
  partialResult?: CallError;

  readonly tool: Tool;
  readonly record: CallRecord;
  private toolCall?: ToolCall;
  private lastLogged: unknown = this;

  constructor(
    readonly step: Step,
    readonly scope: CallScope,
    /** Its place among the run's `maxParallel` calls, if it may have to wait for a limit. */
    private readonly seat?: Seat,
    /** Its method has been entered before, and it has this outcome unless `reconcile` knows better. */
    readonly doubt?: Outcome,
  ) {
    this.tool = step.tool!;
    this.record = callOf(scope.calls, step.id);
    this.stop = scope.stop;
  }

  get caller(): Caller {
    return this.scope.caller;
  }

  get sent(): JsonObject {
    return this.resolved.args;
  }

  get turnKey(): string | undefined {
    return ownerKey(ownerOf(this.scope.caller));
  }

  get userKey(): string {
    return this.scope.userKey;
  }

  get isWrite(): boolean {
    return EFFECTS[this.tool.spec.effect].isWrite;
  }

  get mayHaveWritten(): boolean {
    return mayHaveWritten(this);
  }

  /** The key of the try that it is to repeat. */
  get repeats(): string | undefined {
    return (this.earlierTry ?? this.mayRepeat)?.key;
  }

  get idempotencyKey(): string {
    const { record, tool } = this;
    const own = `${this.scope.runId}:${this.step.id}`;
    // The request that parked it was answered with 428, which idempotency middleware would replay for that key.
    const isSpent = tool.isRequest && tool.approval?.when && record.approval && record.key !== own;
    return this.earlierTry?.key ?? (this.doubt && record.key) ?? (isSpent ? `${own}:approved` : own);
  }

  get hasApproval(): boolean {
    return !!this.tool.approval;
  }

  get mayEndAtGuards(): boolean {
    const { tool, record, mayRepeat, earlierTry } = this;
    const asks = tool.approval && (earlierTry ?? (!tool.approval.when && !record.decision));
    return !!(this.onlyToApproval ?? this.doubt ?? mayRepeat ?? asks);
  }

  /** What `getToolCall()` gives. */
  get view(): ToolCall {
    const { tool, scope, args, step } = this;
    const { name, effect } = tool.spec;
    return (this.toolCall ??= {
      tool: name,
      effect,
      args,
      user: scope.caller.user,
      tenant: scope.caller.tenant,
      runId: scope.runId,
      callId: step.id,
    });
  }

  /** What `@Ctx()` gives. */
  context(controller = new AbortController()): ToolContext {
    const { scope, step, idempotencyKey } = this;
    const token = (this.tool.waits && this.token) || '';
    const progress = (data: unknown): void => {
      // A method can go on after its timeout, but its call has ended.
      if (this.record.outcome || this.record.waiting) return;
      try {
        scope.notify({
          type: 'progress',
          id: step.id,
          tool: step.toolName,
          data: withoutToken(toJson(data, scope.maxValueBytes), token),
        });
      } catch (error) {
        // It is often called from a timer or a listener, where throwing would end the process.
        logFailure(`The progress of ${step.toolName} cannot be written as JSON, and is left out`, error);
      }
    };
    const attempt = Math.max(1, this.attempts);
    const fields = {
      attempt,
      idempotencyKey,
      token,
      runId: scope.runId,
      callId: step.id,
      user: scope.caller.user,
      tenant: scope.caller.tenant,
      progress,
    };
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
    (this.retries ??= []).push({ at: Date.now(), delayMs: retry.delayMs, error: cause });
    this.scope.notify({
      type: 'retrying',
      id: this.step.id,
      tool: this.step.toolName,
      ...withoutToken(retry, this.token),
    });
  }

  /** An unexpected error's own words go only to the log and the inspector. */
  logUnexpected(error: unknown): void {
    this.lastFailure = { error };
    if (error === this.lastLogged || publicMessageOf(error) !== undefined) return;
    this.lastLogged = error;
    logFailure(`${this.step.toolName} failed (run ${this.scope.runId}, call ${this.step.id})`, error);
  }
}
