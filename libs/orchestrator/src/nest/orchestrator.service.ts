import { Injectable } from '@nestjs/common';
import { map, type Observable } from 'rxjs';
import { Approvals } from '../features/approval/approvals.js';
import { type FindOptions, RunSearch, type StatsOptions } from '../features/audit/run-search.js';
import { ConversationList } from '../features/conversation/conversation-list.js';
import { type Conversation, Conversations } from '../features/conversation/conversations.js';
import { Retention, type RunAges } from '../features/retention/retention.js';
import { Steering } from '../features/steering/steering.js';
import { OutsideAnswers } from '../features/waiting/outside-answers.js';
import { type ResumeOptions, Resumes } from '../features/waiting/resumes.js';
import { callsInDoubtOfAll } from '../features/writes/unknown-calls.js';
import { NewRuns } from '../host/new-runs.js';
import { RunLists, type RunQuery } from '../host/run-lists.js';
import { type AsUser, StoredRuns } from '../host/stored-runs.js';
import type { Plan } from '../plan/parse/syntax.js';
import { RunFactory } from '../run/run-factory.js';
import { toMessages } from '../run/settings/input.js';
import { checkRunOptions, type RunOptions } from '../run/settings/options.js';
import { Owners, type Tenant } from '../run/settings/owners.js';
import { innermost, type RunEvent } from '../run/state/events.js';
import type { ResultSchema } from '../schema/read-schema.js';
import type { OutputOf } from '../schema/results/output-schema.js';
import { StoreAccess } from '../store/store-access.js';
import type { ConversationSummary, FoundRun, PendingApproval, RunSummary, StatsRow } from '../types/lists.js';
import type { RunInput } from '../types/messages.js';
import type { CallAnswer, Run, RunUser, UnknownCall } from '../types/run.js';
import { isolated } from './isolated-events.js';

@Injectable()
export class OrchestratorService {
  /** The events of every run in this process, for audit. They hold arguments and results. */
  readonly events$: Observable<RunEvent>;

  /** @internal */
  constructor(
    private readonly factory: RunFactory,
    private readonly access: StoreAccess,
    private readonly newRuns: NewRuns,
    private readonly stored: StoredRuns,
    private readonly owners: Owners,
    private readonly retention: Retention,
    private readonly resumes: Resumes,
    private readonly answers: OutsideAnswers,
    private readonly approvals: Approvals,
    private readonly lists: RunLists,
    private readonly conversations: Conversations,
    private readonly conversationList: ConversationList,
    private readonly steering: Steering,
    private readonly search: RunSearch,
  ) {
    this.events$ = isolated(factory.events$.pipe(map(innermost)));
  }

  /** Resolves when the run is `completed`, `limit_reached`, `awaiting_approval` or `waiting`. Otherwise rejects with a `RunError`. */
  run<const Output extends ResultSchema>(
    input: RunInput,
    options: RunOptions<Output> = {},
  ): Promise<Run<OutputOf<Output>>> {
    return this.newRuns.run({ input }, options);
  }

  /**
   * Each subscription starts a run, and unsubscribing cancels it unless it has an `idempotencyKey`. The last event is `ended` or `paused`, with the run;
   * after it the Observable completes, or errors as `run()` would reject.
   */
  stream(input: RunInput, options: RunOptions = {}): Observable<RunEvent> {
    return isolated(this.newRuns.stream({ input }, options));
  }

  /**
   * Runs a plan, or its JSON text, with no model. It is `completed` once every step has a status, whichever that is.
   * An unsound plan rejects with a `PlanError`, and nothing runs.
   */
  runPlan(plan: Plan | string, options: RunOptions = {}): Promise<Run> {
    return this.newRuns.run({ plan, mayBeAtomic: true }, options);
  }

  /** As `stream()`, for a plan. */
  streamPlan(plan: Plan | string, options: RunOptions = {}): Observable<RunEvent> {
    return isolated(this.newRuns.stream({ plan, mayBeAtomic: true }, options));
  }

  /** The names of the tools that a run with this input would be offered, best first. It waits for missing vectors. */
  async selectTools(query: RunInput, options: RunOptions = {}): Promise<string[]> {
    checkRunOptions(options, 'options');
    const { toolset, system = '' } = await this.factory.settingsFor(options);
    const messages = toMessages(query);
    const [opening, latest] = await Promise.all([
      toolset.shortlist.select([{ role: 'system', content: system }, ...messages], true),
      toolset.shortlist.forFollowUp(messages, true),
    ]);
    const best = [...latest, ...opening];
    return [...new Set([...best, ...(toolset.isRouted ? [] : toolset.list())])].map(({ spec }) => spec.name);
  }

  /** Resolves as soon as the run is saved. Follow it with `get()` or `watch()`, and stop it with `cancel()`. */
  runInBackground(input: RunInput, options: Omit<RunOptions, 'signal'>): Promise<Pick<Run, 'id' | 'status'>> {
    return this.newRuns.runInBackground({ input }, options);
  }

  /** A stored run, whatever its status, for its owner or an approver. */
  async get(id: string, { user }: AsUser): Promise<Run> {
    return this.stored.get(id, user);
  }

  /** A stored run's events whose `seq` is over `after`, and then the live ones, until it ends or is parked. */
  watch(id: string, { user, after = 0 }: AsUser & { after?: number }): Observable<RunEvent> {
    return isolated(this.stored.watch(id, user, after));
  }

  /** Decides on calls that wait for approval, or answers client tools, and goes on with the run. It settles as `run()` does. */
  resume(id: string, options: ResumeOptions): Promise<Run> {
    return this.resumes.resume(id, options);
  }

  /** As `resume()`, with the events. Unsubscribing does not cancel the run. */
  streamResume(id: string, options: ResumeOptions): Observable<RunEvent> {
    return isolated(this.resumes.stream(id, options));
  }

  /** Gives a deferred or an `unknown` call its result or its error. Resolves once that is saved, and the run goes on in the background. */
  settle(token: string, outcome: CallAnswer): Promise<{ runId: string; callId: string }> {
    return this.answers.settle(token, outcome);
  }

  /** For operators: every user's writes that are still `unknown`, oldest first. Default `limit`: 100. */
  async listUnknown({ limit }: { limit?: number } = {}): Promise<UnknownCall[]> {
    return (await callsInDoubtOfAll(this.access, limit)).map(({ call }) => call);
  }

  /** For the server's own code: the runs of any user, latest first. */
  findRuns(options: FindOptions = {}): Promise<FoundRun[]> {
    return this.search.find(options);
  }

  /** For the server's own code: runs, calls, failures and cost for each tool, assistant or tenant. */
  stats(options: StatsOptions): Promise<StatsRow[]> {
    return this.search.stats(options);
  }

  /** Resolves with the run, once the writes that had started have ended. */
  cancel(id: string, { user }: AsUser): Promise<Run> {
    return this.stored.cancel(id, user);
  }

  /** Adds the owner's message to a run that is going. Once it resolves, no write starts until the model has seen the message. */
  steer(id: string, text: string, { user }: AsUser): Promise<void> {
    return this.steering.steer(id, text, user);
  }

  /** The calls that this user can decide on, oldest first. Default `limit`: 1,000. */
  async listApprovals({ user, limit }: AsUser & { limit?: number }): Promise<PendingApproval[]> {
    return this.approvals.listFor(this.owners.of(user), limit);
  }

  /** The user's own latest runs, newest first. */
  async listRuns({ user, limit, before }: AsUser & Pick<RunQuery, 'limit' | 'before'>): Promise<RunSummary[]> {
    return (await this.lists.runsOf(this.owners.of(user), { limit, before })).entries;
  }

  /** Latest first. Default `limit`: 50. `before` is the id of a conversation. */
  async listConversations({
    user,
    limit,
    before,
  }: AsUser & { limit?: number; before?: string }): Promise<ConversationSummary[]> {
    return (await this.conversationList.page(user, { limit, before })).entries;
  }

  renameConversation(id: string, title: string, { user }: AsUser): Promise<void> {
    return this.conversationList.rename(id, title, user);
  }

  /** Cancels its open runs, and deletes all its runs but those with an `unknown` write, which no longer belong to it. */
  deleteConversation(id: string, { user }: AsUser): Promise<void> {
    return this.conversationList.delete(id, user);
  }

  getConversation(id: string, { user }: AsUser): Promise<Conversation> {
    return this.conversations.read(id, user);
  }

  /**
   * Cancels the user's open runs, then deletes all their runs and conversations, and returns how many runs.
   * An id that has runs in several tenants needs `tenant`, where `null` means none.
   * Call it while `loadUser` still finds the user, since undos act for them. `unknown` writes are logged, and deleted
   * too.
   */
  deleteUserRuns(userId: RunUser['id'], options: { tenant?: Tenant | null } = {}): Promise<number> {
    return this.retention.deleteOfUser(userId, options);
  }

  /** Deletes the runs that ended long ago, unless they have an `unknown` write, and returns how many. */
  deleteOldRuns(ages: RunAges): Promise<number> {
    return this.retention.deleteOld(ages);
  }

  /** Gives the runs that an earlier release stored their user's tenant, and returns how many. `null` is none, and `undefined` leaves them. */
  assignTenants(
    tenantOfUser: (userId: string) => Tenant | null | undefined | Promise<Tenant | null | undefined>,
  ): Promise<number> {
    return this.retention.assignTenants(tenantOfUser);
  }
}
