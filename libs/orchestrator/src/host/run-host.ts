import { AsyncResource } from 'node:async_hooks';
import { Injectable } from '@nestjs/common';
import { EXPIRED } from '../call/outcome.js';
import { type AskedDecision, checkedDecisions, mayRefuseWithoutRequest } from '../features/approval/check-decisions.js';
import { Twins } from '../features/retries/twins/twins.js';
import { hasExpired, waitingCalls } from '../features/waiting/kinds.js';
import { Inbox, unansweredFact } from '../features/waiting/settlements.js';
import { doubtToReconcile } from '../features/writes/late-results.js';
import { ActiveRun } from '../run/active-run.js';
import { RunFactory } from '../run/run-factory.js';
import { advance } from '../run/run-loop.js';
import { RunStop } from '../run/run-stop.js';
import type { Listener } from '../run/state/events.js';
import type { Decided, Fact } from '../run/state/facts.js';
import { apply, fold } from '../run/state/state.js';
import type { SharedValues } from '../store/shared-values.js';
import { StoreAccess, type StoredRun } from '../store/store-access.js';
import { asDueRun, type DueRun, isOpen, type RunHeader } from '../store/store.js';
import { StoredJournal } from '../store/stored-journal.js';
import { ToolRegistry } from '../tools/registry.js';
import { callOf, type CallRecord } from '../types/call-record.js';
import { OrchestratorError } from '../types/errors.js';
import type { Run } from '../types/run.js';
import { pick } from '../util/json.js';
import { logFailure } from '../util/log.js';
import { runContext } from '../util/run-context.js';
import { StopSignal, within } from '../util/stop-signal.js';
import { Capacity } from './capacity.js';
import { type LocalClaim, LocalClaims } from './local-claims.js';
import { type Occasion, RunRestorer } from './run-restorer.js';

// A run that brings its process down must not do so at every boot.
const MOST_IDLE_RESUMES = 20;

export interface Resumption {
  occasion: Occasion;
  /** Decisions and answers. */
  facts?: Fact[];
  /** Its user has sent a new message. */
  givesWay?: boolean;
  listener?: Listener;
  /** This process has just created the run, so the lease on it is its own. */
  isLeased?: boolean;
  /** Epoch milliseconds. Its owner and its assistant are not waited for beyond this. */
  restoreBy?: number;
}

/** Executes runs in this process: new and stored ones, with a store and without, alone or as one of many instances. */
@Injectable()
export class RunHost {
  // A resumed run acts for its owner, so it must not see the async context of whoever woke it.
  private readonly bootContext = new AsyncResource('orchestrator-resume');

  constructor(
    private readonly access: StoreAccess,
    private readonly claims: LocalClaims,
    private readonly capacity: Capacity,
    private readonly factory: RunFactory,
    private readonly restorer: RunRestorer,
    private readonly twins: Twins,
    private readonly registry: ToolRegistry,
  ) {}

  /** Runs until the run ends or parks. One that a shutdown suspends is queued for another process. */
  async execute(run: ActiveRun, { lease }: LocalClaim): Promise<Run> {
    if (run.state.started!.twin) run.takeTwinClaim = () => this.twins.take(run);
    try {
      return await advance(run);
    } finally {
      if (lease && run.stop.cause === 'shutting_down' && run.state.status === 'running')
        await this.handOn(lease, 'first');
    }
  }

  /** From now on the run's facts go to the store, under the lease that this process has just got. */
  async attach(
    run: ActiveRun,
    { header, values }: { header: RunHeader; values: SharedValues },
    claim: LocalClaim,
    waitsForStore = false,
  ): Promise<void> {
    const journal = new StoredJournal(run, {
      store: await this.access.storeFor(header),
      header,
      values,
      waitsForStore,
      closed: this.access.closed,
      coordinator: this.access.coordinator,
      load: (id) => this.access.load(id, header),
    });
    run.journal = journal;
    claim.run = run;
    claim.lease = asDueRun(header);
    claim.stillWriting = () => journal.stillWriting;
  }

  /** Goes on with a run that is parked, or has no process. `undefined` if someone else got to it first. */
  takeUp(stored: StoredRun, resumption: Resumption): Promise<Run | undefined> {
    return this.reopen(stored, resumption, (run, claim) => this.execute(run, claim));
  }

  /** Saves the decisions on a parked run, for a worker to go on from. `undefined` if someone else got to it first. */
  saveDecisions(stored: StoredRun, resumption: Resumption): Promise<DueRun | undefined> {
    return this.reopen(stored, resumption, async (run, { lease }) => {
      await run.commit();
      return lease;
    });
  }

  /** The decisions with their edits and guards checked, on a copy of the run that nobody hears of. */
  checkDecisions(stored: StoredRun, occasion: Occasion, decisions: readonly AskedDecision[]): Promise<Decided[]> {
    const { header, state, log } = stored;
    const isGuarded = ({ id }: AskedDecision): boolean => {
      const tool = this.registry.find(callOf(state.calls, id).tool);
      return !!tool && mayRefuseWithoutRequest(tool);
    };
    if (!decisions.some((one) => one.args ?? (one.approve && isGuarded(one)))) return Promise.resolve([...decisions]);
    return this.bootContext.runInAsyncScope(async () => {
      const stop = new RunStop();
      const { settingsOf } = await this.restorer.restore(stored, occasion, stop);
      const nobody = { hasListeners: () => false, emit: () => undefined };
      const copy = new ActiveRun(fold(header.id, log.facts), settingsOf(state), stop, nobody);
      return runContext.run(header.id, () => checkedDecisions(copy, decisions));
    });
  }

  /** Gives up the lease, and queues the run. If that fails the lease lapses, and a sweep finds the run. */
  async handOn(lease: DueRun, place: 'first' | 'last'): Promise<void> {
    try {
      const store = await this.access.store();
      await this.access.inTurn(lease, async () => {
        await store.release(pick(lease, ['id', 'epoch']));
        await this.access.coordinator.enqueue([asDueRun(lease)], place, this.capacity.runsPerUser);
      });
    } catch (error) {
      logFailure(`Run ${lease.id} could not be queued, and will be a little later`, error);
    }
  }

  private async reopen<T>(
    stored: StoredRun,
    { occasion, facts = [], givesWay = false, listener, isLeased, restoreBy }: Resumption,
    use: (run: ActiveRun, claim: LocalClaim) => Promise<T>,
  ): Promise<T | undefined> {
    const { header, log } = stored;
    if (this.claims.get(header.id)) return undefined;
    // An ended run is read with its late outcomes laid over it, which are now to become its facts.
    const state = isOpen(stored.state) ? stored.state : fold(header.id, log.facts);
    const stop = new RunStop();
    const reopen = async (claim: LocalClaim): Promise<T | undefined> => {
      if (isLeased) claim.lease = header;
      const restoring = this.restorer.restore(stored, occasion, stop);
      const { narrowing, settingsOf } = await (restoreBy === undefined
        ? restoring
        : within(restoring, new StopSignal(), Math.max(1_000, restoreBy - Date.now()), 'Loading its owner'));
      if (stop.cause === 'shutting_down') throw stop.reason;
      const lease = isLeased
        ? { ...header, isCancelled: false }
        : await (await this.access.storeFor(header)).claim(header);
      if (!lease) return undefined;
      // Its last process may have written more before the claim shut it out.
      await log.refresh();
      for (const fact of log.facts.slice(state.factCount)) apply(state, fact);

      const run = this.factory.open(state, settingsOf(state), stop, listener);
      const bytesBefore = state.bytes;
      await this.attach(
        run,
        { header: { ...header, epoch: lease.epoch }, values: log.values.copy() },
        claim,
        occasion.for === 'background',
      );
      const isPassed = (givesWay && occasion.for !== 'cancel') || undefined;

      run.record({
        type: 'resumed',
        permissions: narrowing.length > 0 ? narrowing : undefined,
        isPassed,
        givesWay: (givesWay && facts.length > 0) || undefined,
      });
      for (const fact of facts) run.record(fact);
      run.bytes.take(state.bytes - bytesBefore);
      // A result that has come counts for more than an expiry or a cancel.
      if ([...run.calls.values()].some(({ token }) => token)) await (run.inbox = new Inbox(run)).read();
      for (const { callId } of waitingCalls(run.calls).filter(hasExpired)) {
        const call = callOf(run.calls, callId);
        if (!doubtToReconcile(call, run.settings.toolset.toolOf(call))) run.record(expiryOf(call));
      }
      if (occasion.for === 'cancel' || lease.isCancelled) stop.interrupt('cancelled');
      if (occasion.for === 'deadline') stop.interrupt('deadline');
      if (state.idleResumes > MOST_IDLE_RESUMES) {
        stop.fail(
          new OrchestratorError(
            'internal',
            `The run was taken up ${MOST_IDLE_RESUMES} times, and its process ended each time.`,
          ),
        );
      }
      return use(run, claim);
    };
    return this.bootContext.runInAsyncScope(() => this.claims.hold(header.id, stop, reopen));
  }
}

function expiryOf(call: CallRecord): Fact {
  if (call.waiting!.on === 'approval')
    return { type: 'decided', id: call.id, approve: false, reason: 'Nobody approved this call in time.' };
  return unansweredFact(call, EXPIRED);
}
