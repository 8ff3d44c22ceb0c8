import type { Observable } from 'rxjs';
import { logFailure } from '../../util/log.js';
import { repeat } from '../../util/repeat.js';
import type { Coordinator, Role, Signal } from '../coordinator.js';
import type { DueRun } from '../store.js';
import { PostgresBreakers } from './breakers.js';
import type { Channel } from './channel.js';
import type { Address, Database } from './database.js';
import type { PostgresLeases } from './leases.js';
import { migrate } from './migrations.js';
import { PostgresRates } from './rates.js';
import { RunQueue } from './run-queue.js';

const DISOWN_MS = 500;
const TIDY_MS = 60_000;
const QUIET_MS = 30_000;

export class PostgresCoordinator implements Coordinator {
  readonly isShared = true;
  readonly rates: PostgresRates;
  readonly breakers: PostgresBreakers;
  readonly signals$: Observable<Signal>;
  private readonly queue: RunQueue;
  private readonly disowned = new Set<string>();
  private chores: (() => void)[] = [];
  private lastLoggedAt = 0;

  constructor(
    private readonly db: Database,
    private readonly channel: Channel,
    private readonly leases: PostgresLeases,
    private readonly address: Address,
    readonly role: Role,
    concurrency: number,
  ) {
    this.signals$ = this.channel.signals$;
    this.queue = new RunQueue(address, role === 'api' ? undefined : concurrency, this.report);
    this.rates = new PostgresRates(db);
    this.breakers = new PostgresBreakers(db, this.channel, this.report);
  }

  async open(): Promise<void> {
    await this.channel.open(await this.db.withClient((client) => migrate(client, this.address)));
    await this.breakers.load();
    await this.queue.open();
    const tidy = (): Promise<unknown> => Promise.all([this.rates.forgetExpired(), this.breakers.forgetExpired()]);
    this.chores = [
      repeat(TIDY_MS, () => tidy().catch(this.report)),
      repeat(DISOWN_MS, () => this.deleteDisowned().catch(this.report)),
    ];
  }

  async close(): Promise<void> {
    this.stopWork();
    for (const stop of this.chores) stop();
    await this.deleteDisowned().catch(this.report);
    await this.queue.close().catch(this.report);
    await this.channel.close();
  }

  get process(): string {
    return this.channel.sender;
  }

  async haveEnded(processes: readonly string[]): Promise<boolean> {
    const sql = 'SELECT FROM unnest($1::text[]) AS name WHERE NOT pg_try_advisory_xact_lock(hashtextextended(name, 0))';
    return (await this.db.rows(sql, processes)).length === 0;
  }

  send(signal: Signal): void {
    this.channel.send(signal);
  }

  async enqueue(runs: readonly DueRun[], place: 'first' | 'last' | 'due', perUser: number): Promise<void> {
    const placed = await Promise.all(runs.map((run) => this.leases.placeOf(run, place, perUser)));
    const queued = placed.filter((run) => run !== undefined);
    if (queued.length > 0) await this.queue.add(queued);
  }

  work(advance: Parameters<Coordinator['work']>[0]): void {
    this.queue.work(advance);
  }

  stopWork(): void {
    this.queue.stopWork().catch(this.report);
  }

  /** The caller was told that this run failed to start, but it may have been saved. No worker must find it. */
  disown(id: string): void {
    this.disowned.add(id);
  }

  private async deleteDisowned(): Promise<void> {
    const ids = [...this.disowned];
    if (ids.length === 0) return;
    await this.db.rows('DELETE FROM runs WHERE id = ANY ($1) AND epoch = 1', ids);
    for (const id of ids) this.disowned.delete(id);
  }

  /** While Postgres is away everything fails at once, again and again, and one line says it all. */
  private readonly report = (error: unknown): void => {
    if (Date.now() - this.lastLoggedAt < QUIET_MS) return;
    this.lastLoggedAt = Date.now();
    logFailure('The queue or the shared limits failed, and will try again', this.db.explain(error));
  };
}
