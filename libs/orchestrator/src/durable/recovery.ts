import { Injectable, type OnApplicationBootstrap } from '@nestjs/common';
import { hasExpired, waitingCalls } from '../call/waiting.js';
import { OrchestratorError } from '../core/errors.js';
import { logFailure } from '../core/log.js';
import { repeat } from '../core/repeat.js';
import type { ModelOverride } from '../model/model-options.js';
import { LocalClaims } from './local-claims.js';
import { RunHost } from './run-host.js';
import { StoreAccess } from './store-access.js';
import type { RunStore } from './store.js';

const SWEEP_MS = 500;
const HEARTBEAT_MS = 1_000;

/** Keeps this process's leases alive, and keeps runs going that nobody waits for: background, abandoned and expired ones. */
@Injectable()
export class Recovery implements OnApplicationBootstrap {
  private isFailing = false;

  constructor(
    private readonly access: StoreAccess,
    private readonly claims: LocalClaims,
    private readonly host: RunHost,
  ) {}

  async onApplicationBootstrap(): Promise<void> {
    const { coordinator, closed, isConfigured } = this.access;
    if (!isConfigured) return;
    const store = await this.access.store();
    coordinator.signals$.subscribe(
      (signal) => signal.type === 'cancel' && this.claims.get(signal.id)?.stop.interrupt('cancelled'),
    );
    // It beats on while shutdown waits for started writes. A store that is away is reported by whoever needs it.
    closed.addEventListener(
      'abort',
      repeat(HEARTBEAT_MS, () => this.renewLeases(store).catch(() => undefined)),
    );
    if (coordinator.role === 'api') return;

    coordinator.work((id) => this.takeUp(id));
    const stopSweeping = repeat(SWEEP_MS, () => this.sweep(store));
    this.claims.closing.onStop(() => {
      stopSweeping();
      coordinator.stopWork();
    });
  }

  /** `model` is that of a run which this process has just created and, since the model cannot be stored, must keep. */
  async takeUp(id: string, model?: ModelOverride): Promise<void> {
    try {
      const stored = await this.access.load(id);
      if (stored && (stored.header.status === 'running' || waitingCalls(stored.state.calls).some(hasExpired))) {
        await this.host.takeUp(stored, { occasion: { for: 'background', model }, isLeased: !!model });
      }
    } catch (error) {
      if (error instanceof OrchestratorError && /^(?:cancelled|shutting_down|taken_over)$/.test(error.code)) return;
      logFailure(`Run ${id} failed in the background`, error);
      throw error;
    }
  }

  /** It also stops the runs that another process has cancelled, deleted or taken over. */
  private async renewLeases(store: RunStore): Promise<void> {
    const held = this.claims.all().flatMap(({ lease, stop }) => (lease ? { lease, stop } : []));
    const kept = new Map((await store.renew(held.map(({ lease }) => lease))).map((lease) => [lease.id, lease]));
    for (const { lease, stop } of held) {
      if (!kept.has(lease.id)) stop.interrupt('taken_over');
      else if (kept.get(lease.id)!.isCancelled) stop.interrupt('cancelled');
    }
  }

  private async sweep(store: RunStore): Promise<void> {
    try {
      const due = await store.due(Date.now());
      if (due.length > 0) await this.access.coordinator.enqueue(due, 'first');
      this.isFailing = false;
    } catch (error) {
      if (!this.isFailing) logFailure('Cannot look for unfinished runs', error);
      this.isFailing = true;
    }
  }
}
