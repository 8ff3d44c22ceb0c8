import { Injectable, type OnApplicationBootstrap } from '@nestjs/common';
import { hasExpired } from '../call/waiting.js';
import { OrchestratorError } from '../core/errors.js';
import { logFailure } from '../core/log.js';
import type { ModelOverride } from '../model/model-options.js';
import { RunsInFlight } from '../run/runs-in-flight.js';
import { pendingApprovals } from '../run/view.js';
import type { Lease } from './coordinator.js';
import { Executor } from './executor.js';
import { StoreAccess } from './store-access.js';

const SWEEP_MS = 500;
const MOST_AT_ONCE = 200;
const RETRY_MS = 10_000;

/** Keeps runs going that nobody waits for: background runs, those of a process that ended, and expired approvals. */
@Injectable()
export class Recovery implements OnApplicationBootstrap {
  /** The runs being taken up, and those that could not be and must wait before the next try. */
  private readonly busy = new Set<string>();
  private active = 0;
  private timer?: NodeJS.Timeout;
  private isFailing = false;

  constructor(
    private readonly access: StoreAccess,
    private readonly executor: Executor,
    private readonly inFlight: RunsInFlight,
  ) {}

  async onApplicationBootstrap(): Promise<void> {
    if (!this.access.isConfigured) return;
    const { cluster } = await this.access.store();
    this.inFlight.closing$.subscribe(() => (cluster ? cluster.stopWork() : clearTimeout(this.timer)));
    if (cluster) cluster.work((id) => this.takeUp(id).catch((error: unknown) => report(id, error)));
    else this.sweepSoon();
  }

  /** Sets a new background run going. */
  async start(run: Lease, model?: ModelOverride): Promise<void> {
    const { cluster } = this.access;
    // A model that could not be stored is only in this process.
    if (cluster && !model) await cluster.deliver(run, 'last');
    else this.wake(run.id, model);
  }

  /** Starts the run at once if there is room. Otherwise a sweep will find it. */
  private wake(id: string, model?: ModelOverride): void {
    if (this.busy.has(id) || this.executor.holdOn(id) || this.inFlight.isClosed) return;
    // A model that could not be stored is here only now.
    if (this.active >= MOST_AT_ONCE && !model) return;
    this.busy.add(id);
    this.active++;
    this.takeUp(id, model)
      .then(
        () => this.busy.delete(id),
        (error: unknown) => {
          report(id, error);
          setTimeout(() => this.busy.delete(id), RETRY_MS).unref();
        },
      )
      .finally(() => this.active--);
  }

  private async takeUp(id: string, model?: ModelOverride): Promise<void> {
    const stored = await this.access.load(id);
    if (stored && (stored.header.status === 'running' || pendingApprovals(stored.state).some(hasExpired)))
      await this.executor.takeUp(stored, { inBackground: true, model, isNew: !!model });
  }

  private sweepSoon(): void {
    if (!this.inFlight.isClosed) this.timer = setTimeout(() => void this.sweep(), SWEEP_MS).unref();
  }

  private async sweep(): Promise<void> {
    try {
      const store = await this.access.store();
      for (const id of [...(await store.running()), ...(await store.expired(Date.now(), MOST_AT_ONCE))]) this.wake(id);
      this.isFailing = false;
    } catch (error) {
      if (!this.isFailing) logFailure('Cannot look for unfinished runs', error);
      this.isFailing = true;
    }
    this.sweepSoon();
  }
}

function report(id: string, error: unknown): void {
  const isExpected = error instanceof OrchestratorError && /^(?:cancelled|shutting_down|taken_over)$/.test(error.code);
  if (!isExpected) logFailure(`Run ${id} failed in the background`, error);
}
