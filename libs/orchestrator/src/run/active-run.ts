import { CallInFlight, type CallScope, type Result } from '../call/call-in-flight.js';
import { runCall, runStep } from '../call/stages.js';
import type { ModelOverride } from '../model/model-options.js';
import type { ChatModel, ModelRequest, Reply } from '../model/model.js';
import type { Budget } from '../model/price.js';
import type { ReplyGraph } from '../plan/compile/reply-graph.js';
import type { Step } from '../plan/step.js';
import type { OutputValidator } from '../schema/results/output-schema.js';
import type { Toolset } from '../tools/toolset.js';
import type { CallRecord, CallRecords } from '../types/call-record.js';
import type { Message } from '../types/messages.js';
import { ownerKey, ownerOf } from '../types/owner.js';
import type { Limits, Run } from '../types/run.js';
import type { Caller } from '../types/tool-context.js';
import { RunBytes } from '../util/run-bytes.js';
import { type Seat, Slots } from '../util/slots.js';
import type { RunMoments, RunQuestions } from './feature.js';
import { partsOf } from './features.js';
import type { RunHooks } from './hooks/user-hooks.js';
import { type Journal, UnsavedJournal } from './journal.js';
import { Mailbox } from './mailbox.js';
import type { RunStop } from './run-stop.js';
import type { SafetyOptions } from './settings/options.js';
import { eventFor, type Listener, type Notice } from './state/events.js';
import { type Fact, stamp } from './state/facts.js';
import { apply, type RunState } from './state/state.js';
import type { ModelExchange, Question } from './turn/ask-model.js';
import { RunBudget } from './turn/run-budget.js';

const MOST_HEAVY_CALLS = 4;

/** A run's options, over its assistant's, over the module's. */
export interface RunSettings extends SafetyOptions {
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
  /** The one that was given to this very run. */
  ownModel?: ModelOverride;
  /** Only the inspector reads them. */
  keepsTraces: boolean;
  /** Outermost first. */
  hooks: readonly RunHooks[];
  /** Set if the application has an OpenTelemetry SDK. */
  tracer?: Tracer;
  /** Throws a `ModelError` if there is none. A plan never asks. */
  buildModel(calls: CallRecords, budget?: Budget): ChatModel;
}

/** Makes a span of each part of a run. It is outside the application's hooks. */
export interface Tracer {
  /** From a run's start or resume, until it ends or parks. */
  aroundRun(run: ActiveRun, next: () => Promise<Run>): Promise<Run>;
  aroundModel(run: ActiveRun, request: ModelRequest, next: () => Promise<Reply>): Promise<Reply>;
  traceCall(call: CallInFlight, next: () => Promise<Result>): Promise<Result>;
}

/** Those who hear a run's events. */
export interface Audience {
  /** Making an event takes time, which is saved while this is false. */
  hasListeners(): boolean;
  emit: Listener;
}

/** The calls of one reply, while they run. */
export interface Turn {
  number: number;
  graph: ReplyGraph;
  /** Resolves when the step that is being expanded has been. */
  expanding?: Promise<unknown>;
  /** Set while the scheduler runs. It starts what waited for a call that has got its outcome from outside. */
  wake?: (id: string) => void;
}

type ArgumentsOf<Part> = Part extends (run: ActiveRun, ...rest: infer Rest) => unknown ? Rest : never;

/** A run in progress in this process. A feature declares the fields that only it uses in its own folder. */
export class ActiveRun {
  journal: Journal;
  /** Set once something may come for the run. */
  mailbox?: Mailbox;
  turn?: Turn;
  /** What the model is shown before the run's own messages. */
  earlierMessages: Message[] = [];
  /** The graph of a plan that a program gave, once it has been compiled. */
  plan?: ReplyGraph;
  /** The answer as its schema made it, such as a DTO's instance. The facts hold it as JSON. */
  output?: unknown;

  /** The run that has the journal, the mailbox and the lease: this one, or that of which it is a descendant. */
  readonly root: ActiveRun;
  /** The root's id. A child's own is `state.id`. */
  readonly runId: string;
  readonly calls: CallRecords;
  /** Those of `calls` that have an outcome, in the order that they got it. */
  readonly settled: readonly CallRecord[];
  readonly bytes: RunBytes;
  readonly caller: Caller;
  /** For breakers. Each run without a user counts as a user of its own. */
  readonly userKey: string;
  readonly maxValueBytes: number;
  readonly budget = new RunBudget(this);
  private heavySlots?: Slots;
  private builtModel?: ChatModel;

  constructor(
    readonly state: RunState,
    readonly settings: RunSettings,
    readonly stop: RunStop,
    readonly audience: Audience,
    readonly parent?: ActiveRun,
  ) {
    this.root = parent?.root ?? this;
    this.runId = this.root.state.id;
    this.calls = state.calls;
    this.settled = state.settled;
    this.bytes = parent?.bytes ?? new RunBytes(state.bytes, settings.limits.maxRunBytes);
    this.caller = settings.caller;
    this.userKey = ownerKey(ownerOf(settings.caller)) ?? this.runId;
    this.maxValueBytes = settings.limits.maxValueBytes;
    this.journal = parent?.journal ?? new UnsavedJournal(audience.emit);
  }

  get callCount(): number {
    return this.state.callCount;
  }

  /** For the calls with very large arguments. */
  get heavyCalls(): Slots {
    return (this.heavySlots ??= new Slots(MOST_HEAVY_CALLS));
  }

  /** The run is stopping here, but will go on from its journal. */
  get isSuspending(): boolean {
    return !!this.journal.saved && (this.stop.cause === 'shutting_down' || this.stop.cause === 'taken_over');
  }

  /** The same for the whole run, since a fallback that has taken over stays. */
  model(): ChatModel {
    return (this.builtModel ??= this.settings.buildModel(this.calls, this.budget));
  }

  /** From now on, what this run spends counts against the other's limits too. */
  spendWithin(outer: ActiveRun): void {
    const { limits } = this.settings;
    for (const name of ['maxCost', 'maxTokens'] as const)
      limits[name] = Math.min(limits[name], outer.settings.limits[name]);
    [this.budget.outer, this.builtModel] = [outer.budget, undefined];
  }

  openMailbox(): Mailbox {
    this.parent?.openMailbox();
    return (this.mailbox ??= new Mailbox(this));
  }

  record(fact: Fact): void {
    void this.tell('beforeRecord', fact);
    if (
      fact.type === 'replied' ||
      fact.type === 'history_summarised' ||
      fact.type === 'intent_named' ||
      fact.type === 'ended'
    )
      fact = this.budget.withUsage(fact);
    const stamped = stamp(fact, this.runId);
    if (this.parent && !('id' in fact)) Object.assign(stamped, { thread: this.state.thread });
    const { state } = this.root;
    apply(state, stamped);
    this.journal.add(stamped, this.audience.hasListeners() ? eventFor(stamped, state) : undefined);
    void this.tell('afterRecord', fact);
  }

  notify(notice: Notice): void {
    if (this.state.status !== 'running' || !this.audience.hasListeners()) return;
    const event = { ...notice, runId: this.state.id, at: Date.now() };
    if (this.parent) this.parent.notify({ type: 'child_event', id: this.state.thread!, event });
    else this.journal.add(undefined, event);
  }

  recordStart({ step, tool, idempotencyKey: key, token, resolved }: CallInFlight, startedAt?: number): void {
    if (token) this.openMailbox();
    const process = tool.reconcile && this.journal.saved?.access.coordinator.process;
    const { id, toolName } = step;
    this.record({ type: 'call_started', id, tool: toolName, key, token, process, startedAt, ...resolved });
  }

  // Features reach the lists through these five, since the lists import the features.

  runStep(step: Step, seat?: Seat, scope?: CallScope): Promise<Step[] | void> {
    return runStep(new CallInFlight(step, this, seat, scope));
  }

  runCall(call: CallInFlight): Promise<Result> {
    return runCall(call);
  }

  /** `undefined` if no feature had to wait for anything. It gives `false` if one of them did. */
  tell<Name extends keyof RunMoments>(
    name: Name,
    ...args: ArgumentsOf<RunMoments[Name]>
  ): Promise<unknown> | undefined {
    let work: Promise<unknown> | undefined;
    for (const part of partsOf(name) as Function[])
      work = work ? work.then((isDone) => isDone !== false && part(this, ...args)) : part(this, ...args);
    return work;
  }

  /** Passes `subject` through each feature's part, of which the first is outermost, and then to `innermost`. */
  around<Subject extends Question | ModelExchange>(
    name: 'aroundAsk' | 'aroundRequest',
    subject: Subject,
    innermost: (subject: Subject) => Promise<Reply>,
  ): Promise<Reply> {
    const parts = partsOf(name) as Function[];
    return parts.reduceRight<typeof innermost>(
      (next, part) => (given: Subject) => part(this, given, next),
      innermost,
    )(subject);
  }

  ask<Name extends keyof RunQuestions>(
    name: Name,
    ...args: ArgumentsOf<RunQuestions[Name]>
  ): ReturnType<RunQuestions[Name]> | undefined {
    for (const part of partsOf(name) as Function[]) {
      const answer = part(this, ...args);
      if (answer !== undefined) return answer;
    }
    return undefined;
  }
}
