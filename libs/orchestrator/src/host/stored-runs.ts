import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { concatMap, defer, lastValueFrom, type Observable, tap, timeout } from 'rxjs';
import { resultOf } from '../run/endings.js';
import { callsWhenCancelled, isDue } from '../run/features.js';
import type { RunOptions } from '../run/settings/options.js';
import { type Asker, Owners } from '../run/settings/owners.js';
import type { RunEvent } from '../run/state/events.js';
import { toRun } from '../run/state/view.js';
import { StoreAccess, type StoredRun } from '../store/store-access.js';
import type { RunHeader } from '../store/store.js';
import { CHILD_MARK, findCall } from '../types/call-record.js';
import { RefusalError, RunError } from '../types/errors.js';
import { isOwnedBy } from '../types/owner.js';
import { type AnyUser, isOpen, type Run } from '../types/run.js';
import { quote } from '../util/text.js';
import { Capacity } from './capacity.js';
import { RunFollower } from './follow/run-follower.js';
import { HandOver } from './hand-over.js';
import { LocalClaims } from './local-claims.js';
import { type Resumption, RunHost } from './run-host.js';

const LONGEST_WAIT_MS = 60_000;

/** Who is asking. */
export interface AsUser {
  user: NonNullable<RunOptions['user']>;
}

/** Who may see a run beside its owner. */
export abstract class RunViewers {
  abstract maySee(stored: StoredRun, asker: Asker): Promise<boolean>;
}

const notFound = (id: unknown): RefusalError => new RefusalError('not_found', `Run not found: ${quote(String(id))}.`);

/** A child run is stored inside its root. */
function partsOfRunId(id: string): [rootId: string, thread?: string] {
  const at = String(id).indexOf(CHILD_MARK);
  return at < 0 ? [id] : [id.slice(0, at), id.slice(at + 1)];
}

/** What callers can do with stored runs. Its events share their values with the run. */
@Injectable()
export class StoredRuns {
  constructor(
    private readonly access: StoreAccess,
    private readonly owners: Owners,
    private readonly claims: LocalClaims,
    private readonly capacity: Capacity,
    private readonly host: RunHost,
    private readonly handOver: HandOver,
    private readonly viewers: RunViewers,
    private readonly follower: RunFollower,
  ) {}

  /** A run that is not this user's to see is refused in the same words as one that does not exist. */
  async loadFor(id: string, asker: Asker): Promise<StoredRun> {
    const stored = await this.access.load(id, asker);
    if (stored && (await this.maySee(stored, asker))) return stored;
    throw notFound(id);
  }

  /** As `loadFor`, without a copy of the run of its own. */
  async headerFor(id: string, asker: Asker): Promise<RunHeader> {
    const header = await this.access.find(id, asker);
    if (header && isOwnedBy(header, asker)) return header;
    const stored = header && (await this.follower.peek(header));
    if (stored && (await this.maySee(stored, asker))) return stored.header;
    throw notFound(id);
  }

  async get(id: string, user: AnyUser): Promise<Run> {
    const [rootId, thread] = partsOfRunId(id);
    const { state } = await this.loadFor(rootId, this.owners.of(user));
    const found = thread === undefined ? state : findCall(state.calls, thread)?.child;
    if (!found) throw notFound(id);
    return toRun(found);
  }

  watch(id: string, user: AnyUser, after: number): Observable<RunEvent> {
    const [rootId, thread] = partsOfRunId(id);
    const own = (event: RunEvent): RunEvent[] =>
      event.runId === id ? (event.seq! <= after ? [] : [event]) : event.type === 'child_event' ? own(event.event) : [];
    return defer(() => this.headerFor(rootId, this.owners.of(user))).pipe(
      concatMap((header) =>
        thread === undefined
          ? this.follower.follow(header, after, true)
          : this.follower.follow(header, 0).pipe(concatMap(own)),
      ),
    );
  }

  /** Resolves once the writes that had started have ended. A run that has ended is returned as it is. */
  async cancel(id: string, user: AnyUser): Promise<Run> {
    const asker = this.owners.of(user);
    const header = await this.headerFor(id, asker);
    if (!isOwnedBy(header, asker)) throw new RefusalError('not_allowed', "Only a run's owner can cancel it.");
    return this.cancelRun(header);
  }

  /** As `cancel`, whoever asks. */
  cancelRun(header: RunHeader): Promise<Run> {
    const { id } = header;
    let hasAsked = false;
    return this.whenFree(async () => {
      const stored = await this.access.load(id, header);
      if (!stored) throw notFound(id);
      this.claims.get(id)?.stop.interrupt('cancelled');
      if (stored.header.status === 'running' && !hasAsked) {
        await (await this.access.store()).requestCancel(id);
        this.access.coordinator.send({ type: 'cancel', id });
        hasAsked = true;
      }
      if (isOpen(stored.state)) return this.end(stored);
      return isDue(stored.state) ? this.end(stored, { purpose: { for: 'background' } }) : toRun(stored.state);
    });
  }

  /** Goes on with a parked run for a caller who waits. `undefined` if someone else got to it first. */
  goOn(stored: StoredRun, resumption: Resumption): Promise<Run | undefined> {
    // A model that could not be stored is only in this process.
    const isForWorker = this.access.coordinator.isShared && !stored.state.started!.options.unsavedModel;
    return isForWorker ? this.resumeOnWorker(stored, resumption) : this.resumeHere(stored, resumption);
  }

  /** The same for a run that is to end, which is then no failure. */
  async end(stored: StoredRun, resumption: Resumption = { purpose: { for: 'cancel' } }): Promise<Run | undefined> {
    const isCancel = resumption.purpose.for === 'cancel';
    const isForOthers = (!isCancel || callsWhenCancelled(stored.state)) && this.handOver.lackingFor(stored.state);
    if (isForOthers && isCancel) await (await this.access.store()).requestCancel(stored.header.id);
    return (isForOthers ? this.resumeOnWorker(stored, resumption) : this.host.takeUp(stored, resumption)).catch(
      (error: unknown) => {
        if (error instanceof RunError && !isOpen(error.run) && !error.code.startsWith('store_')) return error.run;
        throw error;
      },
    );
  }

  private async maySee(stored: StoredRun, asker: Asker): Promise<boolean> {
    return (
      stored.header.userId !== undefined && (isOwnedBy(stored.header, asker) || this.viewers.maySee(stored, asker))
    );
  }

  private async resumeHere(stored: StoredRun, resumption: Resumption): Promise<Run | undefined> {
    const { closing } = this.claims;
    const seat = this.capacity.forCaller(stored.header, closing);
    try {
      await seat.take()?.catch((error: unknown) => Promise.reject(closing.cause ? closing.asError() : error));
      return await this.host.takeUp(stored, resumption);
    } finally {
      seat.leave();
    }
  }

  private async resumeOnWorker(stored: StoredRun, resumption: Resumption): Promise<Run | undefined> {
    const lease = await this.host.saveOnly(stored, resumption);
    if (!lease) return undefined;
    const noWorker = (): never => {
      const message = 'The decision is saved, but no worker has taken the run up yet. It will go on when one does.';
      throw new RunError('no_worker', message, toRun(stored.state));
    };
    const events$ = this.follower
      .follow(lease, stored.state.factCount)
      .pipe(timeout({ first: LONGEST_WAIT_MS, with: noWorker }));
    const heard$ = events$.pipe(tap((event) => resumption.listener?.(event)));
    const [last] = await Promise.all([lastValueFrom(heard$), this.host.handOn(lease, 'first')]);
    return resultOf((last as { run: Run }).run);
  }

  /** Tries again, on a fresh reading of the run, each time that `attempt` finds it taken. */
  async whenFree(attempt: () => Promise<Run | undefined>): Promise<Run> {
    for (const start = Date.now(); ;) {
      const run = await attempt();
      if (run) return run;
      if (this.claims.closing.cause) throw this.claims.closing.asError();
      if (Date.now() - start > LONGEST_WAIT_MS)
        throw new RefusalError('run_busy', 'The run is still busy. Try again later.');
      await sleep(50);
    }
  }
}
