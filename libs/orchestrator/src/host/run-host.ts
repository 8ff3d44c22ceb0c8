import { AsyncResource } from 'node:async_hooks';
import { Injectable } from '@nestjs/common';
import { ActiveRun } from '../run/active-run.js';
import { RunFactory } from '../run/run-factory.js';
import { advance } from '../run/run-loop.js';
import { RunStop } from '../run/run-stop.js';
import type { Listener } from '../run/state/events.js';
import type { Fact } from '../run/state/facts.js';
import { apply, fold } from '../run/state/state.js';
import type { SharedValues } from '../store/shared-values.js';
import { StoreAccess, type StoredRun } from '../store/store-access.js';
import { asDueRun, type DueRun, type RunHeader } from '../store/store.js';
import { StoredJournal } from '../store/stored-journal.js';
import { allCallsOf } from '../types/call-record.js';
import { OrchestratorError } from '../types/errors.js';
import { isOpen, type Run } from '../types/run.js';
import { pick } from '../util/json.js';
import { logFailure } from '../util/log.js';
import { runContext } from '../util/run-context.js';
import { StopSignal, within } from '../util/stop-signal.js';
import { Capacity } from './capacity.js';
import { type LocalClaim, LocalClaims } from './local-claims.js';
import { type Purpose, RunRestorer } from './run-restorer.js';

// A run that brings its process down must not do so at every boot.
const MOST_IDLE_RESUMES = 20;

export interface Resumption {
  purpose: Purpose;
  /** What it is to record first, such as people's answers. */
  facts?: Fact[];
  /** More fields of its `resumed` fact. */
  marks?: Omit<Extract<Fact, { type: 'resumed' }>, 'type'>;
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
  ) {}

  /** Runs until the run ends or parks. One that a shutdown suspends is queued for another process. */
  async execute(run: ActiveRun, { lease }: LocalClaim): Promise<Run> {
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
    const store = await this.access.storeFor(header);
    const journal = new StoredJournal(run, { access: this.access, store, header, values, waitsForStore });
    run.journal = journal;
    claim.run = run;
    claim.lease = asDueRun(header);
    claim.stillWriting = () => journal.stillWriting;
  }

  /** Goes on with a run that is parked, or has no process. `undefined` if someone else got to it first. */
  takeUp(stored: StoredRun, resumption: Resumption): Promise<Run | undefined> {
    return this.reopen(stored, resumption, (run, claim) => this.execute(run, claim));
  }

  /** Saves the resumption's facts, for a worker to go on from. `undefined` if someone else got to it first. */
  saveOnly(stored: StoredRun, resumption: Resumption): Promise<DueRun | undefined> {
    return this.reopen(stored, resumption, async (run, { lease }) => {
      await run.journal.commit();
      return lease;
    });
  }

  /** Gives `use` a copy of a stored run, for its owner, that saves nothing and that nobody hears of. */
  withCopy<T>(stored: StoredRun, purpose: Purpose, use: (copy: ActiveRun) => Promise<T>): Promise<T> {
    const { header, state, log } = stored;
    return this.bootContext.runInAsyncScope(async () => {
      const stop = new RunStop();
      const { settingsOf } = await this.restorer.restore(stored, purpose, stop);
      const nobody = { hasListeners: () => false, emit: () => undefined };
      const copy = new ActiveRun(fold(header.id, log.facts), settingsOf(state), stop, nobody);
      copy.settings.tracer = undefined;
      return runContext.run(header.id, () => use(copy));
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
    { purpose, facts = [], marks, listener, isLeased, restoreBy }: Resumption,
    use: (run: ActiveRun, claim: LocalClaim) => Promise<T>,
  ): Promise<T | undefined> {
    const { header, log } = stored;
    if (this.claims.get(header.id)) return undefined;
    // An ended run is read with its late outcomes laid over it, which are now to become its facts.
    const state = isOpen(stored.state) ? stored.state : fold(header.id, log.facts);
    const stop = new RunStop();
    const reopen = async (claim: LocalClaim): Promise<T | undefined> => {
      if (isLeased) claim.lease = header;
      const restoring = this.restorer.restore(stored, purpose, stop);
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
        purpose.for === 'background',
      );
      run.record({ type: 'resumed', permissions: narrowing.length > 0 ? narrowing : undefined, ...marks });
      for (const fact of facts) run.record(fact);
      run.bytes.take(state.bytes - bytesBefore);
      // A result that has come counts for more than an expiry or a cancel.
      if (allCallsOf(run).some(({ token }) => token)) await run.openMailbox().read();
      await run.tell('onResume');
      if (purpose.for === 'cancel' || lease.isCancelled) stop.interrupt('cancelled');
      if (purpose.for === 'deadline') stop.interrupt('deadline');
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
