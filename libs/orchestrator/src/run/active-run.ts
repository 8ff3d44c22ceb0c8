import type { CallInFlight, CallScope } from '../call/call-in-flight.js';
import { countedOf, type Settlement } from '../features/waiting/answer.js';
import { Inbox } from '../features/waiting/settlements.js';
import type { Ruling } from '../features/writes/ledger/ledger.js';
import type { TurnLedger } from '../features/writes/ledger/turn-ledger.js';
import type { ChatModel } from '../model/model.js';
import type { Budget } from '../model/price.js';
import type { ReplyGraph } from '../plan/compile/reply-graph.js';
import type { OutputValidator } from '../schema/results/output-schema.js';
import type { Toolset } from '../tools/toolset.js';
import { callOf, type CallRecord, type CallRecords } from '../types/call-record.js';
import type { CallFailure } from '../types/errors.js';
import { ownerKey, ownerOf } from '../types/owner.js';
import type { Limits } from '../types/run.js';
import { newToken, runIdOfToken } from '../types/settle-token.js';
import type { Caller } from '../types/tool-context.js';
import { pick } from '../util/json.js';
import { logFailure } from '../util/log.js';
import { RunBytes } from '../util/run-bytes.js';
import { Slots } from '../util/slots.js';
import { asOne, type Hook, type HookedRun } from './hooks/wrapper.js';
import { type ConversationMemory, type Journal, UnsavedJournal } from './journal.js';
import type { RunStop } from './run-stop.js';
import { eventFor, type Listener, type Notice } from './state/events.js';
import { type Fact, stamp } from './state/facts.js';
import { apply, type RunState } from './state/state.js';
import { RunBudget } from './turn/run-budget.js';

const MOST_HEAVY_CALLS = 4;

/** A run's options, over its assistant's, over the module's. */
export interface RunSettings {
  assistant?: string;
  caller: Caller;
  toolset: Toolset;
  limits: Limits;
  system?: string;
  /** The model is offered `run_plan`. */
  plans: boolean;
  output?: OutputValidator;
  /** For a function of the user's. */
  maxWaitMs: number;
  hasModel: boolean;
  /** Only the inspector reads them. */
  keepsTraces: boolean;
  /** Outermost first. */
  hooks: readonly Hook[];
  /** Throws a `ModelError` if there is none. A plan never asks. */
  buildModel(calls: CallRecords, budget?: Budget): ChatModel;
}

/** Those who hear a run's events. */
export interface Audience {
  /** Making an event takes time, which is saved while this is false. */
  hasListeners(): boolean;
  emit: Listener;
}

/** A run in progress in this process. */
export class ActiveRun implements CallScope, HookedRun {
  journal: Journal;
  memory?: ConversationMemory;
  /** The graph of a plan that a program gave, once it has been compiled. */
  plan?: ReplyGraph;
  /** Of the turn whose calls are running. */
  ledger?: TurnLedger;
  /** The answer as its schema made it, such as a DTO's instance. The facts hold it as JSON. */
  output?: unknown;
  readonly runId: string;
  readonly calls: CallRecords;
  readonly settled: readonly CallRecord[];
  readonly bytes: RunBytes;
  readonly caller: Caller;
  readonly userKey: string;
  readonly maxValueBytes: number;
  readonly aroundCall: CallScope['aroundCall'];
  readonly traceCall: CallScope['traceCall'];
  /** Resolves when the step that is being expanded has been. */
  expanding?: Promise<unknown>;
  takeTwinClaim?: () => Promise<void>;
  /** Called when a method of the run has returned late. */
  onLateOutcome?: () => void;
  /** Set once a call of the run has a token. */
  inbox?: Inbox;
  /** Set while the scheduler runs. It starts what waited for a call that has been settled from outside. */
  wake?: (id: string) => void;
  private heavySlots?: Slots;
  private builtModel?: ChatModel;
  readonly budget = new RunBudget(this);

  constructor(
    readonly state: RunState,
    readonly settings: RunSettings,
    readonly stop: RunStop,
    readonly audience: Audience,
  ) {
    this.runId = state.id;
    this.calls = state.calls;
    this.settled = state.settled;
    this.bytes = new RunBytes(state.bytes, settings.limits.maxRunBytes);
    this.caller = settings.caller;
    this.userKey = ownerKey(ownerOf(settings.caller)) ?? state.id;
    this.maxValueBytes = settings.limits.maxValueBytes;
    this.journal = new UnsavedJournal(audience.emit);
    this.traceCall = asOne(settings.hooks, 'traceCall');
    this.aroundCall = asOne(settings.hooks, 'aroundCall');
  }

  readonly heavyCalls = (): Slots => (this.heavySlots ??= new Slots(MOST_HEAVY_CALLS));

  get callCount(): number {
    return this.state.callCount;
  }

  /** The run is stopping here, but will go on from its journal. */
  get isSuspending(): boolean {
    return this.journal.isDurable && (this.stop.cause === 'shutting_down' || this.stop.cause === 'taken_over');
  }

  /** The same for the whole run, since a fallback that has taken over stays. */
  model(): ChatModel {
    return (this.builtModel ??= this.settings.buildModel(this.calls, this.budget));
  }

  record(fact: Fact): void {
    if (fact.type === 'call_settled' && fact.outcome.status === 'unknown') this.openToSettle(fact);
    if (fact.type === 'replied' || fact.type === 'history_summarised' || fact.type === 'ended')
      fact = this.budget.withUsage(fact);
    const stamped = stamp(fact, this.runId);
    apply(this.state, stamped);
    this.journal.add(stamped, this.audience.hasListeners() ? eventFor(stamped, this.state) : undefined);
  }

  notify(notice: Notice): void {
    if (this.state.status !== 'running' || !this.audience.hasListeners()) return;
    this.journal.add(undefined, { ...notice, runId: this.runId, at: Date.now() });
  }

  judge(call: CallInFlight): Ruling | Promise<Ruling> {
    return this.ledger!.judge(call);
  }

  takeOver(call: CallInFlight): Promise<CallFailure | undefined> {
    return this.ledger!.takeOver(call);
  }

  recordStart({ step, idempotencyKey, token, resolved }: CallInFlight, startedAt?: number): void {
    if (token) this.inbox ??= new Inbox(this);
    this.record({
      type: 'call_started',
      id: step.id,
      tool: step.toolName,
      key: idempotencyKey,
      token,
      process: step.tool!.reconcile && this.journal.coordinator?.process,
      startedAt,
      ...resolved,
    });
  }

  commit(): Promise<void> | undefined {
    return this.journal.commit();
  }

  settle(settlement: Settlement): void {
    this.journal.settle({ ...settlement, isOwn: true }).then(
      () => this.inbox?.read().then(this.onLateOutcome),
      (error: unknown) => logFailure(`A late outcome in run ${this.runId} could not be saved`, error),
    );
  }

  async hasSettlement(token: string): Promise<boolean> {
    await this.inbox?.read();
    return !!this.inbox?.has(token);
  }

  async inheritedSettlement(token: string): Promise<Settlement | undefined> {
    const firstRun = runIdOfToken(token);
    return firstRun === this.runId ? undefined : countedOf(await this.journal.settlements(0, firstRun)).get(token);
  }

  async haveEnded(processes: readonly string[]): Promise<boolean> {
    const { coordinator } = this.journal;
    return processes.length === 0 || !coordinator?.haveEnded || coordinator.haveEnded(processes).catch(() => false);
  }

  /** This run as a call sees it, with some differences. */
  scopeWith(differences: Partial<CallScope>): CallScope {
    return {
      ...pick(this as CallScope, [
        'runId',
        'caller',
        'userKey',
        'maxValueBytes',
        'stop',
        'calls',
        'settled',
        'bytes',
        'heavyCalls',
      ]),
      aroundCall: this.aroundCall,
      traceCall: this.traceCall,
      judge: (call) => this.judge(call),
      takeOver: (call) => this.takeOver(call),
      recordStart: (call) => this.recordStart(call),
      commit: () => this.commit(),
      notify: (notice) => this.notify(notice),
      settle: (settlement) => this.settle(settlement),
      hasSettlement: (token) => this.hasSettlement(token),
      inheritedSettlement: (token) => this.inheritedSettlement(token),
      haveEnded: (processes) => this.haveEnded(processes),
      ...differences,
    };
  }

  /** Every write that is `unknown` gets a token, by which `settle()` can end the doubt. */
  private openToSettle(fact: { id: string; token?: string }): void {
    const { token, hasSteps } = callOf(this.calls, fact.id);
    if (hasSteps) return;
    fact.token ??= token ?? newToken(this.runId);
    this.inbox ??= new Inbox(this);
  }
}
