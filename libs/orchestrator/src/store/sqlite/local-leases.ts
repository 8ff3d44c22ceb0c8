import { type Lease, LEASE_MS, type LeaseState } from '../store.js';

/** The leases of a store that only one process can open. They need no disk, since they end with that process. */
export class LocalLeases {
  private readonly leases = new Map<string, { epoch: number; until: number }>();
  private readonly cancelled = new Set<string>();

  grant({ id, epoch }: Lease): LeaseState {
    this.leases.set(id, { epoch, until: Date.now() + LEASE_MS });
    return { id, epoch, isCancelled: this.cancelled.has(id) };
  }

  isLive(id: string): boolean {
    return (this.leases.get(id)?.until ?? -Infinity) > Date.now();
  }

  /** For a run that is known to be at this epoch. */
  renew({ id, epoch }: Lease): LeaseState {
    return this.leases.has(id) ? this.grant({ id, epoch }) : { id, epoch, isCancelled: this.cancelled.has(id) };
  }

  release({ id, epoch }: Lease): void {
    if (this.leases.get(id)?.epoch === epoch) this.leases.delete(id);
  }

  requestCancel(id: string): void {
    this.cancelled.add(id);
  }

  /** The run has ended, or is deleted. */
  forget(id: string): void {
    this.leases.delete(id);
    this.cancelled.delete(id);
  }
}
