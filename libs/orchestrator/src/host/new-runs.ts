import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { defer, finalize, type Observable } from 'rxjs';
import { refuseOtherAssistant } from '../features/conversation/memory.js';
import type { ClientRequest } from '../features/retries/client-request.js';
import { retell } from '../features/retries/progress.js';
import { RecentRequests } from '../features/retries/recent-requests.js';
import { Retry } from '../features/retries/retry.js';
import { StoredRequests } from '../features/retries/stored-requests.js';
import { Twins } from '../features/retries/twins/twins.js';
import { isParked } from '../features/waiting/kinds.js';
import { LateOutcomes } from '../features/workflow/late-outcomes.js';
import type { ActiveRun } from '../run/active-run.js';
import { RunFactory, type Task } from '../run/run-factory.js';
import { RunStop } from '../run/run-stop.js';
import { DEFAULT_ASSISTANT } from '../run/settings/assistants.js';
import { checkRunOptions, type RunOptions, userOf } from '../run/settings/options.js';
import { Owners } from '../run/settings/owners.js';
import { eventFor, type Listener, type RunEvent } from '../run/state/events.js';
import { stamp, type Stamped, type Started } from '../run/state/facts.js';
import { apply, type RunState } from '../run/state/state.js';
import { outlineOf } from '../store/outline.js';
import { SharedValues } from '../store/shared-values.js';
import { StoreAccess } from '../store/store-access.js';
import type { UserStore } from '../store/store-queue.js';
import type { NewRun, RunHeader, RunStore, StoredFact } from '../store/store.js';
import { ConfigurationError, InputError, RefusalError } from '../types/errors.js';
import type { Run } from '../types/run.js';
import type { Caller } from '../types/tool-context.js';
import { pick } from '../util/json.js';
import type { StopSignal } from '../util/stop-signal.js';
import { STORABLE_NAME } from '../util/text.js';
import { Capacity, type RunSeat } from './capacity.js';
import { eventsOf } from './follow/event-streams.js';
import { type LocalClaim, LocalClaims } from './local-claims.js';
import { Recovery } from './recovery.js';
import { RunHost } from './run-host.js';
import { RunRestorer } from './run-restorer.js';
import { StoredRuns } from './stored-runs.js';

export type ClientTask = Task & { client?: ClientRequest };

const MOST_BUSY_MS = 60_000;

/** Starts runs. Its events share their values with the run, so they are not for code that may change them. */
@Injectable()
export class NewRuns {
  constructor(
    private readonly access: StoreAccess,
    private readonly owners: Owners,
    private readonly claims: LocalClaims,
    private readonly capacity: Capacity,
    private readonly factory: RunFactory,
    private readonly restorer: RunRestorer,
    private readonly host: RunHost,
    private readonly recovery: Recovery,
    private readonly stored: StoredRuns,
    private readonly storedRequests: StoredRequests,
    private readonly recentRequests: RecentRequests,
    private readonly twins: Twins,
    private readonly lateOutcomes: LateOutcomes,
  ) {}

  run(task: ClientTask, options: RunOptions, listener?: Listener, stop = new RunStop()): Promise<Run> {
    const id = randomUUID();
    return this.claims.hold(id, stop, async (claim) => {
      checkRunOptions(options, 'options');
      const { signal } = options;
      const cancel = (): void => stop.interrupt('cancelled');
      if (signal?.aborted) cancel();
      signal?.addEventListener('abort', cancel);
      const seat = this.capacity.forCaller(this.owners.of(userOf(options)), stop);
      try {
        const wait = seat.take();
        if (wait) await wait;
        const { run, started } = await this.factory.create(id, task, options, stop, listener);
        const retry = this.retryOf(run, started, task, options, seat);
        return await (this.access.isConfigured
          ? this.runStored(run, retry, options, claim, listener)
          : this.runUnsaved(run, retry, claim, listener));
      } finally {
        seat.leave();
        signal?.removeEventListener('abort', cancel);
      }
    });
  }

  /** Each subscription starts a run. Unsubscribing cancels it, unless it has a key by which its caller can come back. */
  stream(task: ClientTask, options: RunOptions): Observable<RunEvent> {
    return defer(() => {
      const stop = new RunStop();
      return eventsOf((listener) => this.run(task, options, listener, stop)).pipe(
        finalize(() => options?.idempotencyKey === undefined && !task.client?.mayResume && stop.interrupt('cancelled')),
      );
    });
  }

  async runInBackground(task: ClientTask, options: RunOptions): Promise<Pick<Run, 'id' | 'status'>> {
    const id = randomUUID();
    const { admission, isPinned } = await this.claims.hold(id, new RunStop(), async ({ stop }) => {
      checkRunOptions(options, 'options');
      const { run, started } = await this.factory.create(id, task, options, stop);
      if (started.userId === undefined)
        throw new InputError('A background run needs a user with an id, who can read it later.');
      const retry = this.retryOf(run, started, task, options);
      await this.restorer.checkRestorable(started, stop);
      return { admission: await this.save(run, retry, options), isPinned: !!started.options.unsavedModel };
    });
    if ('answer' in admission) return pick(admission.answer, ['id', 'status']);
    // A model that could not be stored is only in this process, so its run cannot go through the queue.
    if (isPinned) void this.recovery.takeUpOwn(admission.header, options.model!);
    else await this.host.handOn(admission.header, 'last');
    return pick(admission.header, ['id', 'status']);
  }

  /** Completes the run's first fact, and checks that the run can be kept as its options ask. */
  private retryOf(
    run: ActiveRun,
    started: Started,
    { client }: ClientTask,
    options: RunOptions,
    seat?: RunSeat,
  ): Retry {
    checkNames(started, options);
    if (this.access.isConfigured) {
      requireId(started, run.caller);
      started.userFields = this.restorer.userFieldsOf(run.settings);
    } else if (options.conversationId !== undefined)
      throw new InputError('conversationId needs a store, and none is configured.');
    const twin = options.idempotencyKey === undefined ? client?.twin : undefined;
    Object.assign(started, { route: client?.route, chat: client?.chat, twin });
    return new Retry(stamp(started, run.runId) as Stamped<Started>, options.idempotencyKey, client, seat);
  }

  private async runUnsaved(run: ActiveRun, retry: Retry, claim: LocalClaim, listener?: Listener): Promise<Run> {
    claim.caller = run.caller;
    const { recentRequests: log } = this;
    const { request, owner } = retry;
    const execute = (facts: StoredFact[]): Promise<Run> => {
      begin(run, facts, listener);
      return this.lateOutcomes.watchUnsaved(run, this.execute(run, retry, claim));
    };
    if (request === undefined) return execute([retry.started]);
    for (;;) {
      const earlier = log.latest(owner, request);
      const course = await retry.courseAfter(earlier, run.stop, listener);
      if ('answer' in course) return retry.answered(course.answer, log);
      if (log.latest(owner, request)?.id !== earlier?.id) continue;
      return retry.answered(run.state, log, await log.track(retry, run, course.facts, () => execute(course.facts)));
    }
  }

  private async runStored(
    run: ActiveRun,
    retry: Retry,
    options: RunOptions,
    claim: LocalClaim,
    listener?: Listener,
  ): Promise<Run> {
    const admission = await this.save(run, retry, options, run.stop, listener);
    if ('answer' in admission) return retry.answered(admission.answer, this.storedRequests);
    await this.host.attach(run, admission, claim);
    return retry.answered(run.state, this.storedRequests, await this.execute(run, retry, claim));
  }

  private execute(run: ActiveRun, { started, client }: Retry, claim: LocalClaim): Promise<Run> {
    const execute = (): Promise<Run> => this.host.execute(run, claim);
    return started.twin ? this.twins.serve(run, client!, execute) : execute();
  }

  /** Saves the run's first facts, unless an earlier run answers its request. With a `stop`, it waits for that one. */
  private async save(
    run: ActiveRun,
    retry: Retry,
    { conversationId }: RunOptions,
    stop?: StopSignal,
    listener?: Listener,
  ): Promise<{ header: RunHeader; values: SharedValues } | { answer: RunState }> {
    if (this.claims.closing.cause) throw this.claims.closing.asError();
    const { request, started, owner } = retry;
    const store = await this.access.storeFor(owner);
    const assistant = run.settings.assistant ?? DEFAULT_ASSISTANT;
    const newRun = { id: run.runId, ...owner, conversationId, assistant, request };
    if (conversationId !== undefined) await refuseOtherAssistant(store, newRun);

    let earlier = request === undefined ? undefined : await this.storedRequests.latest(owner, request);
    for (;;) {
      const course = await retry.courseAfter(earlier, stop, listener);
      if ('answer' in course) return course;
      const values = new SharedValues();
      const facts = course.facts.map((fact) => values.pack(fact));
      const created = await this.create(
        store,
        { ...newRun, idempotencyKey: retry.keyAfter(earlier), outline: outlineOf(course.facts[0] as Stamped<Started>) },
        facts,
        started,
        stop,
      );
      if (!created.conflict) {
        begin(run, course.facts, listener);
        return { header: created.run, values };
      }
      earlier = this.storedRequests.earlierRun(created.run);
    }
  }

  /** A new message ends or passes a parked run of its conversation, and is refused beside one that is running. */
  private async create(
    store: UserStore,
    run: NewRun,
    facts: StoredFact[],
    { userId, chat }: Started,
    stop: StopSignal | undefined,
  ): ReturnType<RunStore['create']> {
    let created = await store.create(run, facts);
    // A chat's user who has pressed Stop cannot see that a write is still finishing, so their message waits for it.
    for (const until = Date.now() + MOST_BUSY_MS; chat && !stop?.reason && Date.now() < until;) {
      if (created.conflict !== 'conversation' || isParked(created.run.status)) break;
      await sleep(100);
      created = await store.create(run, facts);
    }
    if (created.conflict === 'conversation' && isParked(created.run.status)) {
      await this.stored.supersede(created.run, userId!);
      created = await store.create(run, facts);
    }
    if (created.conflict !== 'conversation') return created;
    throw new RefusalError(
      'conversation_busy',
      `Run ${created.run.id} of this conversation is still running. Wait for it, or cancel it.`,
    );
  }
}

/** What a run takes over from an earlier one is told only to its caller, since `events$` has had it already. */
function begin(
  { state, audience, bytes }: ActiveRun,
  [started, ...inherited]: StoredFact[],
  listener?: Listener,
): void {
  apply(state, started!);
  if (audience.hasListeners()) audience.emit(eventFor(started!, state));
  if (inherited.length > 0) bytes.take(retell(state, inherited, listener).bytes);
}

function requireId({ userId }: Started, { user }: Caller): void {
  if (userId === undefined && user) {
    throw new ConfigurationError(
      'The user has no "id", "userId" or "sub" that is text or a number, so nobody could read or delete this run. ' +
        'Give the run a user with one: { ...user, id: String(user._id) }.',
    );
  }
}

function checkNames({ userId }: Started, { conversationId, idempotencyKey }: RunOptions): void {
  for (const [name, value] of Object.entries({ conversationId, idempotencyKey })) {
    if (value === undefined) continue;
    if (typeof value !== 'string' || !STORABLE_NAME.test(value))
      throw new InputError(`${name} must be text of 1 to 200 characters.`);
    if (userId === undefined) throw new InputError(`${name} needs a user with an id, to whom it belongs.`);
  }
}
