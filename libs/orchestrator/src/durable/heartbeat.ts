import { Injectable, type OnApplicationBootstrap } from '@nestjs/common';
import { exhaustMap, fromEvent, interval, takeUntil } from 'rxjs';
import type { Cluster } from './coordinator.js';
import { Executor } from './executor.js';
import { StoreAccess } from './store-access.js';

const BEAT_MS = 1_000;

/** Renews the leases of this instance's runs, and stops those that another has cancelled, deleted or taken over. */
@Injectable()
export class Heartbeat implements OnApplicationBootstrap {
  constructor(
    private readonly access: StoreAccess,
    private readonly executor: Executor,
  ) {}

  async onApplicationBootstrap(): Promise<void> {
    const { cluster, closed } = this.access;
    if (!cluster) return;
    await this.access.store();
    cluster.signals$.subscribe((signal) => signal.type === 'cancel' && this.executor.cancel(signal.id));
    // A store that is away is reported by whoever needs it. The next beat tries again.
    const beat = (): Promise<void> => this.beat(cluster).catch(() => undefined);
    interval(BEAT_MS)
      .pipe(exhaustMap(beat), takeUntil(fromEvent(closed, 'abort')))
      .subscribe();
  }

  private async beat(cluster: Cluster): Promise<void> {
    const leases = this.executor.leases();
    const kept = new Map((await cluster.renew(leases)).map((lease) => [lease.id, lease]));
    for (const { id, run } of leases) {
      if (!kept.has(id)) run?.interrupt('taken_over');
      else if (kept.get(id)!.isCancelled) this.executor.cancel(id);
    }
  }
}
