import { Injectable } from '@nestjs/common';
import { concatMap, defer, Observable } from 'rxjs';
import { aCount, rule } from '../core/check-options.js';
import { ConfigurationError, InputError } from '../core/errors.js';
import type { RunInput } from '../core/messages.js';
import type { Decision, Run, RunUser } from '../core/run.js';
import { Approvals, ownerKey, type PendingApproval } from '../durable/approvals.js';
import { RunFollower } from '../durable/run-follower.js';
import { StoreAccess } from '../durable/store-access.js';
import { type Conversation, type Launch, type RunSummary, StoredRuns } from '../durable/stored-runs.js';
import type { Plan } from '../plan/syntax.js';
import type { RunEvent } from '../run/facts.js';
import { compileGivenPlan } from '../run/given-plan.js';
import { toMessages } from '../run/input.js';
import type { RunOptions } from '../run/options.js';
import { type Listener, RunFactory } from '../run/run-factory.js';
import { advance } from '../run/run-loop.js';
import { RunsInFlight } from '../run/runs-in-flight.js';
import { toRun } from '../run/view.js';
import type { OutputOf } from '../schema/output-schema.js';
import type { ResultSchema } from '../schema/read-schema.js';

/** Who is asking. */
export interface AsUser {
  user: NonNullable<RunOptions['user']>;
}

export interface ResumeOptions extends AsUser {
  decisions: readonly Decision[];
  /** Needed only if the run had a model of its own, with a key or code that was not stored. */
  model?: RunOptions['model'];
}

@Injectable()
export class OrchestratorService {
  /** The events of every run in this process, for audit. They hold arguments and results. */
  readonly events$: Observable<RunEvent>;

  constructor(
    private readonly factory: RunFactory,
    private readonly inFlight: RunsInFlight,
    private readonly access: StoreAccess,
    private readonly stored: StoredRuns,
    private readonly approvals: Approvals,
    private readonly follower: RunFollower,
  ) {
    this.events$ = factory.events$.asObservable();
  }

  /** Resolves when the run is `completed`, `limit_reached` or `awaiting_approval`. Otherwise rejects with a `RunError`. */
  async run<const Output extends ResultSchema>(
    input: RunInput,
    options: RunOptions<Output> = {},
  ): Promise<Run<OutputOf<Output>>> {
    return this.launch(this.prepare(input, options));
  }

  /**
   * Each subscription starts a run, and unsubscribing cancels it. The last event is `ended` or `paused`, with the run;
   * after it the Observable completes, or errors as `run()` would reject.
   */
  stream(input: RunInput, options: RunOptions = {}): Observable<RunEvent> {
    return this.observe((listener) => this.prepare(input, options, listener));
  }

  /**
   * Runs a plan, or its JSON text, with no model. It is `completed` once every step has a status, whichever that is.
   * An unsound plan rejects with a `PlanError`, and nothing runs.
   */
  async runPlan(plan: Plan | string, options: RunOptions = {}): Promise<Run> {
    return this.launch(this.preparePlan(plan, options));
  }

  /** As `stream()`, for a plan. */
  streamPlan(plan: Plan | string, options: RunOptions = {}): Observable<RunEvent> {
    return this.observe((listener) => this.preparePlan(plan, options, listener));
  }

  /** The names of the tools that a run with this input would be offered, best first. It waits for missing vectors. */
  async selectTools(query: RunInput, options: RunOptions = {}): Promise<string[]> {
    const { toolset } = this.factory.create(options).settings;
    const best = await toolset.select(toMessages(query), true);
    return [...new Set([...best, ...(toolset.isRouted ? [] : toolset.list())])].map(({ spec }) => spec.name);
  }

  /** Resolves as soon as the run is saved. Follow it with `get()` or `watch()`, and stop it with `cancel()`. */
  async runInBackground(input: RunInput, options: Omit<RunOptions, 'signal'>): Promise<Pick<Run, 'id' | 'status'>> {
    return this.stored.runInBackground(this.prepare(input, options));
  }

  /** A stored run, whatever its status, for its owner or an approver. */
  async get(id: string, { user }: AsUser): Promise<Run> {
    return toRun((await this.approvals.loadFor(id, user)).state);
  }

  /** A stored run's events whose `seq` is over `after`, and then the live ones, until it ends or is parked. */
  watch(id: string, { user, after = 0 }: AsUser & { after?: number }): Observable<RunEvent> {
    return defer(() => this.approvals.loadFor(id, user)).pipe(concatMap(() => this.follower.follow(id, after)));
  }

  /** Decides on calls that wait for approval, and goes on with the run. It settles as `run()` does. */
  resume(id: string, { user, decisions, model }: ResumeOptions): Promise<Run> {
    return this.stored.resume(id, user, decisions, { model });
  }

  /** As `resume()`, with the events. Unsubscribing does not cancel the run. */
  streamResume(id: string, { user, decisions, model }: ResumeOptions): Observable<RunEvent> {
    return eventsOf((listener) => this.stored.resume(id, user, decisions, { model, listener }));
  }

  /** Resolves with the run, once the writes that had started have ended. */
  cancel(id: string, { user }: AsUser): Promise<Run> {
    return this.stored.cancel(id, user);
  }

  /** The calls that this user can decide on, oldest first. */
  async listApprovals({ user, limit = 1_000 }: AsUser & { limit?: number }): Promise<PendingApproval[]> {
    aCount(limit, 'limit');
    return this.approvals.listFor(user, limit);
  }

  /** The user's own latest runs, newest first. */
  async listRuns({ user, limit = 50 }: AsUser & { limit?: number }): Promise<RunSummary[]> {
    aCount(limit, 'limit');
    return this.stored.recent(user, limit);
  }

  getConversation(id: string, { user }: AsUser): Promise<Conversation> {
    return this.stored.conversation(id, user);
  }

  /** Deletes all the user's runs and conversations, and returns how many runs. One that is running starts no more writes. */
  async deleteUserRuns(userId: RunUser['id']): Promise<number> {
    const key = ownerKey({ id: userId });
    if (key === undefined) throw new InputError("deleteUserRuns() takes a user's id.");
    return (await this.access.store()).deleteOfUser(key);
  }

  /** Deletes the runs that ended at least this long ago, and returns how many. */
  async deleteOldRuns({ olderThanMs }: { olderThanMs: number }): Promise<number> {
    rule('a number from 0', (ms) => Number.isFinite(ms) && ms >= 0)(olderThanMs, 'olderThanMs');
    return (await this.access.store()).deleteEndedBefore(Math.floor(Date.now() - olderThanMs) + 1);
  }

  private prepare(input: RunInput, options: RunOptions, listener?: Listener): Launch {
    const run = this.factory.create(options, listener);
    const started = this.factory.startedFact(run, options, { input: toMessages(input) });
    return { run, started, work: { model: this.factory.modelFor(options.model) }, options, listener };
  }

  private preparePlan(plan: Plan | string, options: RunOptions, listener?: Listener): Launch {
    const run = this.factory.create(options, listener);
    if (options.conversationId !== undefined)
      throw new ConfigurationError('A plan is no part of a conversation. Remove conversationId.');
    const graph = compileGivenPlan(run, plan);
    const started = this.factory.startedFact(run, options, { input: [], plan: JSON.parse(JSON.stringify(plan)) });
    return { run, started, work: { graph }, options, listener };
  }

  private observe(prepare: (listener: Listener) => Launch): Observable<RunEvent> {
    return eventsOf((listener, onUnsubscribe) => {
      const launch = prepare(listener);
      onUnsubscribe(() => launch.run.interrupt('cancelled'));
      return this.launch(launch);
    });
  }

  private async launch(launch: Launch): Promise<Run> {
    const { run, started, work, options } = launch;
    const { signal, conversationId, idempotencyKey } = options;
    const cancel = (): void => run.interrupt('cancelled');
    if (signal?.aborted) cancel();
    signal?.addEventListener('abort', cancel);
    try {
      if (this.access.isConfigured) return await this.stored.run(launch);
      if ((conversationId ?? idempotencyKey) !== undefined) {
        throw new InputError(
          `${conversationId === undefined ? 'An idempotency key' : 'conversationId'} needs a store, and none is configured.`,
        );
      }
      run.record(started);
      return await this.inFlight.track(run, () => advance(run, work));
    } finally {
      signal?.removeEventListener('abort', cancel);
    }
  }
}

function eventsOf(
  start: (listener: Listener, onUnsubscribe: (stop: () => void) => void) => Promise<unknown>,
): Observable<RunEvent> {
  return new Observable<RunEvent>((subscriber) => {
    start(
      (event) => subscriber.next(event),
      (stop) => subscriber.add(stop),
    ).then(
      () => subscriber.complete(),
      (error: unknown) => subscriber.error(error),
    );
  });
}
