import { AsyncResource } from 'node:async_hooks';
import { Inject, Injectable } from '@nestjs/common';
import { defer, firstValueFrom, type MonoTypeOperatorFunction, retry, throwError, timeout, timer } from 'rxjs';
import { hasExpired } from '../call/waiting.js';
import { CallFailure, OrchestratorError, StoreError } from '../core/errors.js';
import type { Run } from '../core/run.js';
import { failOnStop, StopSignal } from '../core/stop-signal.js';
import { ORCHESTRATOR_OPTIONS } from '../core/tokens.js';
import type { Caller } from '../core/tool-context.js';
import type { ModelOverride } from '../model/model-options.js';
import { missingModel } from '../model/models.js';
import { type ActiveRun, STOP_MESSAGES } from '../run/active-run.js';
import { type Fact, stamp } from '../run/facts.js';
import { compileGivenPlan } from '../run/given-plan.js';
import type { OrchestratorOptions } from '../run/options.js';
import { type Listener, RunFactory } from '../run/run-factory.js';
import { advance, type Work } from '../run/run-loop.js';
import { RunsInFlight } from '../run/runs-in-flight.js';
import { apply, type RunState } from '../run/state.js';
import { eventFor, pendingApprovals } from '../run/view.js';
import { loadPast } from './conversations.js';
import type { Lease } from './coordinator.js';
import { StoreAccess, type StoredRun } from './store-access.js';
import type { RunHeader } from './store.js';
import { StoredJournal } from './stored-journal.js';

type Decided = Extract<Fact, { type: 'decided' }>;

export interface Resumption {
  decisions?: Decided[];
  /** Settle what is open, and end the run as cancelled. */
  cancel?: boolean;
  /** Nobody waits for it. */
  inBackground?: boolean;
  /** Stands in for a model of the run's own that could not be stored. */
  model?: ModelOverride;
  listener?: Listener;
  /** This instance has just created the run, so the lease on it is its own. */
  isNew?: boolean;
}

/** This process's claim on a run, from before it asks the store until its last fact is written. */
export interface LocalClaim {
  cancelled: StopSignal;
  journal?: StoredJournal;
  /** What the heartbeat renews. */
  lease?: Lease & { run?: ActiveRun };
}

const CANCELLED = new CallFailure('cancelled', STOP_MESSAGES.cancelled);

const LOAD_USER_TIMEOUT_MS = 30_000;
// A run that brings its process down must not do so at every boot.
const MOST_IDLE_RESUMES = 20;

/** Executes stored runs in this process, each at most once at a time. */
@Injectable()
export class Executor {
  private readonly holds = new Map<string, LocalClaim>();
  // A resumed run acts for its owner, so it must not see the async context of whoever woke it.
  private readonly bootContext = new AsyncResource('orchestrator-resume');

  constructor(
    @Inject(ORCHESTRATOR_OPTIONS) private readonly options: OrchestratorOptions,
    private readonly access: StoreAccess,
    private readonly factory: RunFactory,
    private readonly inFlight: RunsInFlight,
  ) {}

  holdOn(id: string): LocalClaim | undefined {
    return this.holds.get(id);
  }

  /** Stops the run, if this process holds it. */
  cancel(id: string): void {
    this.holds.get(id)?.cancelled.stop(CANCELLED);
  }

  leases(): NonNullable<LocalClaim['lease']>[] {
    return [...this.holds.values()].flatMap(({ lease }) => lease ?? []);
  }

  async hold<T>(id: string, use: (hold: LocalClaim) => Promise<T>): Promise<T> {
    if (this.inFlight.isClosed) throw new OrchestratorError('shutting_down', STOP_MESSAGES.shutting_down);
    const hold: LocalClaim = { cancelled: new StopSignal() };
    this.holds.set(id, hold);
    try {
      return await use(hold);
    } finally {
      const release = (): boolean => this.holds.delete(id);
      const writing = hold.journal?.stillWriting;
      if (writing) void writing.then(release);
      else release();
    }
  }

  /** Runs a run that this process holds at `header.epoch`. `first` are the facts to begin with. */
  async execute(
    run: ActiveRun,
    work: Work,
    header: RunHeader,
    hold: LocalClaim,
    { waitsForStore = false, first = [] as Fact[] } = {},
  ): Promise<Run> {
    const store = await this.access.store();
    run.journal = hold.journal = new StoredJournal(run, {
      store,
      epoch: header.epoch,
      waitsForStore,
      closed: this.access.closed,
    });
    hold.lease = { id: header.id, epoch: header.epoch, run };
    for (const fact of first) run.record(fact);
    hold.cancelled.onStop(() => run.interrupt('cancelled'));
    if (run.state.idleResumes > MOST_IDLE_RESUMES) {
      run.fail(
        new OrchestratorError(
          'internal',
          `The run was taken up ${MOST_IDLE_RESUMES} times, and its process ended each time.`,
        ),
      );
    }
    const past$ = defer(() => loadPast(store, header, run.settings.limits.maxHistoryChars));
    const past = header.conversationId !== undefined && {
      loadPast: () => firstValueFrom(waitsForStore ? past$.pipe(whileStoreIsAway(), failOnStop(run.stop)) : past$),
    };
    const handOnIfSuspended = async (): Promise<void> => {
      if (run.stopCause === 'shutting_down' && run.state.status === 'running')
        await store.cluster?.deliver(header, 'first');
    };
    return this.inFlight.track(run, () => advance(run, { ...work, ...past }).finally(handOnIfSuspended));
  }

  /** Goes on with a run that is parked, or has no process. `undefined` if someone else got to it first. */
  async takeUp({ header, state }: StoredRun, resumption: Resumption): Promise<Run | undefined> {
    if (this.holds.has(header.id)) return undefined;
    const { decisions = [], cancel, inBackground, model, listener, isNew } = resumption;
    const resume = async (hold: LocalClaim): Promise<Run | undefined> => {
      if (isNew) hold.lease = { id: header.id, epoch: header.epoch };
      const caller = cancel ? {} : await this.ownerOf(state);
      const lease = await this.access.cluster?.leaseOn(header.id);
      if (lease?.isHeld && !isNew) return undefined;
      if (cancel || lease?.isCancelled) hold.cancelled.stop(CANCELLED);
      if (!(await (await this.access.store()).claim(header))) return undefined;
      // Its last process may have written more before the claim shut it out.
      for (const fact of await this.access.facts(header.id, state.factCount)) apply(state, fact);

      const run = this.factory.restore(state, caller, listener);
      const { plan, options } = state.started!;
      const work =
        plan === undefined
          ? {
              model:
                options.model === 'unsaved' && !model
                  ? missingModel('The run had a model of its own, which is not stored.')
                  : this.factory.modelFor(options.model === 'unsaved' ? model : options.model),
            }
          : { graph: compileGivenPlan(run, plan) };
      const first = resumingFacts(state, decisions);
      return this.execute(run, work, { ...header, epoch: header.epoch + 1 }, hold, {
        waitsForStore: inBackground,
        first,
      });
    };
    return this.bootContext.runInAsyncScope(() => this.hold(header.id, resume));
  }

  /** Saves the decisions on a parked run, for a worker to go on from. `undefined` if someone else got to it first. */
  async saveDecisions(
    { header, state }: StoredRun,
    { decisions = [], listener }: Resumption,
  ): Promise<Lease | undefined> {
    const store = await this.access.store();
    const held = { id: header.id, epoch: header.epoch + 1 };
    const facts = resumingFacts(state, decisions).map((fact) => stamp(fact, held.id, Date.now()));
    if (!(await store.claim(header)) || !(await store.append({ ...held, from: state.factCount, facts })))
      return undefined;
    for (const fact of facts) {
      apply(state, fact);
      const event = eventFor(fact, state);
      this.factory.events$.next(event);
      listener?.(event);
    }
    return held;
  }

  private async ownerOf({ started }: RunState): Promise<Caller> {
    const { loadUser } = this.options;
    const id = started?.userId;
    if (id === undefined || !loadUser) return { user: id === undefined ? undefined : { id }, identity: 'unverified' };
    const user = await firstValueFrom(defer(async () => loadUser(id)).pipe(timeout(LOAD_USER_TIMEOUT_MS)));
    return user ? { user } : { user: { id }, identity: 'gone' };
  }
}

function whileStoreIsAway<T>(): MonoTypeOperatorFunction<T> {
  const isAway = (error: unknown): boolean => error instanceof StoreError && error.code === 'store_unavailable';
  return retry({ delay: (error: unknown) => (isAway(error) ? timer(1_000) : throwError(() => error)) });
}

function resumingFacts(state: RunState, decisions: Decided[]): Fact[] {
  return [{ type: 'resumed' }, ...decisions, ...expiries(state, decisions)];
}

function expiries(state: RunState, decisions: Decided[]): Decided[] {
  return pendingApprovals(state)
    .filter((approval) => hasExpired(approval) && !decisions.some(({ id }) => id === approval.callId))
    .map(({ callId }) => ({
      type: 'decided',
      id: callId,
      approve: false,
      reason: 'Nobody approved this call in time.',
    }));
}
