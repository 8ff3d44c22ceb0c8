import { exhaustMap, interval, type Observable, Subscription } from 'rxjs';
import { logFailure } from '../../core/log.js';
import type { Cluster, Lease, Role, Signal } from '../../durable/coordinator.js';
import { PostgresBreakers } from './breakers.js';
import { Channel } from './channel.js';
import type { Address, Database } from './database.js';
import { IS_HELD, LEASE_MS, RELEASE, RENEW, SWEEP } from './leases.js';
import { migrate } from './migrations.js';
import { PostgresRates } from './rates.js';
import { RunQueue } from './run-queue.js';

const SWEEP_MS = 500;
const TIDY_MS = 60_000;
const QUIET_MS = 30_000;
const LONGEST_GAP_MS = 3_000;

export class PostgresCluster implements Cluster {
  readonly rates: PostgresRates;
  readonly breakers: PostgresBreakers;
  readonly signals$: Observable<Signal>;
  private readonly channel: Channel;
  private readonly queue: RunQueue;
  private readonly disowned = new Set<string>();
  private chores = new Subscription();
  private sweeps?: Subscription;
  private lastLoggedAt = 0;
  private lastRenewedAt = 0;
  private backInTouchAt = 0;

  constructor(
    private readonly db: Database,
    private readonly address: Address,
    readonly role: Role,
    concurrency: number,
  ) {
    this.channel = new Channel(db);
    this.signals$ = this.channel.signals$;
    this.queue = new RunQueue(address, role === 'api' ? undefined : concurrency, this.report);
    this.rates = new PostgresRates(db);
    this.breakers = new PostgresBreakers(db, this.channel, this.report);
  }

  async open(): Promise<void> {
    await this.channel.open(await this.db.withClient((client) => migrate(client, this.address.schema)));
    await this.breakers.load();
    await this.queue.open();
    this.lastRenewedAt = Date.now();
    this.chores = this.every(TIDY_MS, () => Promise.all([this.rates.forgetExpired(), this.breakers.forgetExpired()]));
    this.chores.add(this.every(SWEEP_MS, () => this.deleteDisowned()));
  }

  async close(): Promise<void> {
    this.stopWork();
    this.chores.unsubscribe();
    await this.deleteDisowned().catch(this.report);
    await this.queue.close().catch(this.report);
    await this.channel.close();
  }

  send(signal: Signal): void {
    this.channel.send(signal);
  }

  async renew(runs: Lease[]): ReturnType<Cluster['renew']> {
    const [ids, epochs] = [runs.map(({ id }) => id), runs.map(({ epoch }) => epoch)];
    const kept = await this.channel.rows<Lease & { isCancelled: boolean }>(RENEW, ids, epochs);
    if (Date.now() - this.lastRenewedAt > LONGEST_GAP_MS) this.backInTouchAt = Date.now();
    this.lastRenewedAt = Date.now();
    return kept;
  }

  async leaseOn(id: string): ReturnType<Cluster['leaseOn']> {
    const sql = `SELECT ${IS_HELD} AS "isHeld", is_cancelled AS "isCancelled" FROM runs WHERE id = $1`;
    const [lease] = await this.db.rows<{ isHeld: boolean; isCancelled: boolean }>(sql, id, this.wasOutOfTouch);
    return lease ?? { isHeld: false, isCancelled: false };
  }

  async requestCancel(id: string): Promise<void> {
    const sql = 'UPDATE runs SET is_cancelled = true WHERE id = $1 AND NOT is_cancelled RETURNING id';
    if ((await this.db.rows(sql, id)).length > 0) this.send({ type: 'cancel', id });
  }

  async deliver({ id, epoch }: Lease, place: 'first' | 'last'): Promise<void> {
    try {
      await this.db.rows(RELEASE, id, epoch);
      await this.queue.add([{ id, epoch }], place);
    } catch (error) {
      this.report(error);
    }
  }

  work(advance: (id: string) => Promise<void>): void {
    if (this.role === 'api') return;
    this.queue.work(advance);
    this.sweeps = this.every(SWEEP_MS, async () => {
      const runs = await this.db.rows<Lease>(SWEEP, Date.now(), this.wasOutOfTouch);
      if (runs.length > 0) await this.queue.add(runs, 'first');
    });
  }

  stopWork(): void {
    this.sweeps?.unsubscribe();
    this.queue.stopWork().catch(this.report);
  }

  /** The caller was told that this run failed to start, but it may have been saved. No worker must find it. */
  disown(id: string): void {
    this.disowned.add(id);
  }

  private get wasOutOfTouch(): boolean {
    return Date.now() - this.lastRenewedAt > LONGEST_GAP_MS || Date.now() - this.backInTouchAt < LEASE_MS;
  }

  private async deleteDisowned(): Promise<void> {
    const ids = [...this.disowned];
    if (ids.length === 0) return;
    await this.db.rows('DELETE FROM runs WHERE id = ANY ($1) AND epoch = 1', ids);
    for (const id of ids) this.disowned.delete(id);
  }

  private every(ms: number, chore: () => Promise<unknown>): Subscription {
    return interval(ms)
      .pipe(exhaustMap(() => chore().catch(this.report)))
      .subscribe();
  }

  /** While Postgres is away everything fails at once, again and again, and one line says it all. */
  private readonly report = (error: unknown): void => {
    if (Date.now() - this.lastLoggedAt < QUIET_MS) return;
    this.lastLoggedAt = Date.now();
    logFailure('The queue or the shared limits failed, and will try again', this.db.explain(error));
  };
}
