import { AsyncResource } from 'node:async_hooks';
import { Injectable, type OnApplicationBootstrap } from '@nestjs/common';
import type { ModelOverride } from '../model/model-options.js';
import { isDue } from '../run/features.js';
import { RunStop } from '../run/run-stop.js';
import type { RunToAdvance } from '../store/coordinator.js';
import { StoreAccess, type StoredRun } from '../store/store-access.js';
import type { RunHeader, RunStore } from '../store/store.js';
import { OrchestratorError, RunError, StoreError } from '../types/errors.js';
import { isParked } from '../types/run.js';
import { logFailure } from '../util/log.js';
import { repeat } from '../util/repeat.js';
import { Capacity } from './capacity.js';
import { HandOver } from './hand-over.js';
import { hasLateWork } from './late-mail.js';
import { LocalClaims } from './local-claims.js';
import { type Resumption, RunHost } from './run-host.js';
import { RunRestorer } from './run-restorer.js';

const SWEEP_MS = 500;
const HEARTBEAT_MS = 1_000;
/** A run that could not be taken up is due again at once, and would fill the log. */
const REST_MS = 10_000;
/** A worker's slot is not kept longer than this for a run whose owner is still being loaded. */
const SLOW_LOOKUP_MS = 1_000;
const FORGET_MS = 600_000;

/** A run that could not be taken up. */
interface Trouble {
  restsUntil: number;
  /** Its deadline, whose time runs from the first try. */
  endsAt: number;
}

/** Keeps this process's leases alive, and keeps runs going that nobody waits for: background, abandoned and expired ones. */
@Injectable()
export class Recovery implements OnApplicationBootstrap {
  private isFailing = false;
  /** Those that wait for a seat here, or have one. */
  private readonly takenUp = new Set<string>();
  private readonly troubles = new Map<string, Trouble>();
  // A run that was queued by a request or a tool is no part of it.
  private readonly bootContext = new AsyncResource('orchestrator-queue');

  constructor(
    private readonly access: StoreAccess,
    private readonly claims: LocalClaims,
    private readonly capacity: Capacity,
    private readonly host: RunHost,
    private readonly restorer: RunRestorer,
    private readonly handOver: HandOver,
  ) {}

  async onApplicationBootstrap(): Promise<void> {
    const { coordinator, closed, isConfigured } = this.access;
    if (!isConfigured) return;
    const store = await this.access.store();
    coordinator.signals$.subscribe((signal) => {
      if (signal.type === 'cancel') this.claims.get(signal.id)?.stop.interrupt('cancelled');
      if (signal.type === 'settle') void this.claims.get(signal.id)?.run?.openMailbox().read();
    });
    // It beats on while shutdown waits for started writes. A store that is away is reported by whoever needs it.
    closed.addEventListener(
      'abort',
      repeat(HEARTBEAT_MS, () => this.renewLeases(store).catch(() => undefined)),
    );
    if (coordinator.role === 'api') return;

    coordinator.work((run) => this.bootContext.runInAsyncScope(() => this.takeUp(run)));
    coordinator.signals$.subscribe((signal) => void (signal.type === 'offer' && this.takeUp(signal.run)));
    const stopSweeping = repeat(SWEEP_MS, () => this.sweep(store));
    this.claims.closing.onStop(() => {
      stopSweeping();
      coordinator.stopWork();
    });
  }

  /** For a run that this process has just created and, since its model cannot be stored, must keep. */
  async takeUpOwn(header: RunHeader, model: ModelOverride): Promise<void> {
    const stop = new RunStop();
    const seat = this.capacity.forBackground(header, stop);
    try {
      await this.claims.hold(header.id, stop, async (claim) => {
        claim.lease = header;
        await seat.take();
      });
      await this.advance(header, { purpose: { for: 'background', model }, isLeased: true });
    } catch {
      // It was cancelled while it waited, or the process is closing. Whoever claims it next ends it.
      await this.access
        .store()
        .then((store) => store.release(header))
        .catch(() => undefined);
    } finally {
      seat.leave();
    }
  }

  /** Resolves when the coordinator may give its slot to another run. */
  private async takeUp(run: RunToAdvance): Promise<void> {
    const { id } = run;
    if (this.claims.closing.cause || this.takenUp.has(id) || (this.troubles.get(id)?.restsUntil ?? 0) > Date.now())
      return;
    const seat = this.capacity.forBackground(run, this.claims.closing);
    const slotIsFree = Promise.withResolvers<void>();
    const advance = async (): Promise<void> => {
      const wait = seat.take();
      // Otherwise a few users' waiting runs would fill the worker, while its seats stood empty.
      if (wait && this.capacity.isAtOwnLimit(run)) slotIsFree.resolve();
      await wait;
      const isSlow = setTimeout(() => this.claims.get(id)?.lease ?? slotIsFree.resolve(), SLOW_LOOKUP_MS);
      await this.advance(run, { purpose: { for: 'background' } }).finally(() => clearTimeout(isSlow));
    };
    this.takenUp.add(id);
    void advance()
      .catch(() => undefined)
      .then(() => {
        this.takenUp.delete(id);
        seat.leave();
        slotIsFree.resolve();
      });
    return slotIsFree.promise;
  }

  /** A run whose owner cannot be loaded is tried again, until its deadline. */
  private async advance(run: RunToAdvance, resumption: Resumption): Promise<void> {
    const { id } = run;
    let endsAt = this.troubles.get(id)?.endsAt ?? Infinity;
    const isOverdue = endsAt <= Date.now();
    this.troubles.delete(id);
    try {
      const stored = await this.access.load(id, run);
      if (!stored || !(await this.hasWork(stored))) return;
      if (!resumption.isLeased && this.handOver.leaves(stored, () => this.takeUp(run))) return;
      endsAt = Math.min(endsAt, Date.now() + this.restorer.msLeftOf(stored.state));
      await this.host.takeUp(
        stored,
        isOverdue ? { purpose: { for: 'deadline' } } : { ...resumption, restoreBy: endsAt },
      );
    } catch (error) {
      if (error instanceof OrchestratorError && /^(?:cancelled|shutting_down|taken_over)$/.test(error.code)) return;
      logFailure(`Run ${id} failed in the background`, error);
      if (error instanceof RunError) return;
      // A store that is away is not the run's fault, and has its own rule.
      if (error instanceof StoreError) endsAt = Infinity;
      const restMs = isOverdue ? REST_MS : Math.max(0, Math.min(REST_MS, endsAt - Date.now()));
      this.troubles.set(id, { endsAt, restsUntil: Date.now() + restMs });
      // A shared queue would bring it back only after some seconds.
      if (restMs < REST_MS) setTimeout(() => void this.takeUp(run), restMs + 2).unref();
    }
  }

  private async hasWork({ header, state }: StoredRun): Promise<boolean> {
    const { id, status } = header;
    if (!isParked(status)) return status === 'running' || hasLateWork(this.access, header);
    if (isDue(state)) return true;
    return (await (await this.access.storeFor(header)).settlements(id, state.settlementsSeen ?? 0)).length > 0;
  }

  /** It also stops the runs that another process has cancelled, deleted or taken over. */
  private async renewLeases(store: RunStore): Promise<void> {
    const held = this.claims.all().flatMap(({ lease, stop, run }) => (lease ? { lease, stop, run } : []));
    const kept = new Map((await store.renew(held.map(({ lease }) => lease))).map((lease) => [lease.id, lease]));
    for (const { lease, stop, run } of held) {
      if (!kept.has(lease.id)) stop.interrupt('taken_over');
      else if (kept.get(lease.id)!.isCancelled) stop.interrupt('cancelled');
      // A signal can be lost.
      else if (kept.get(lease.id)!.settlements > (run?.mailbox?.count ?? 0)) void run?.openMailbox().read();
    }
  }

  private async sweep(store: RunStore): Promise<void> {
    try {
      const { runsPerUser } = this.capacity;
      for (const [id, { restsUntil }] of this.troubles)
        if (restsUntil < Date.now() - FORGET_MS) this.troubles.delete(id);
      const due = await store.due(Date.now(), runsPerUser);
      if (due.length > 0) await this.access.coordinator.enqueue(due, 'due', runsPerUser);
      this.isFailing = false;
    } catch (error) {
      if (!this.isFailing) logFailure('Cannot look for unfinished runs', error);
      this.isFailing = true;
    }
  }
}
