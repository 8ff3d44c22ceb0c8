import {
  type createPostgresBackend,
  type JobsOptions,
  PostgresConnection,
  PostgresQueueBackend,
  Queue,
  runMigrations,
  Worker,
} from 'bullmq';
import type pg from 'pg';
import type { Coordinator } from '../coordinator.js';
import type { DueRun } from '../store.js';
import { type Address, clientClass, connectionConfig, openPool } from './database.js';
import { escaped, unescaped } from './user-ids.js';

const NAME = 'runs';

/** A job that is `ahead` goes before all that wait, and one that is `behind` after all that are not. */
export type QueuedRun = DueRun & { place?: 'ahead' | 'behind' };

/** One job means "advance this run", and holds nothing but the ids of the run and its owner. */
export class RunQueue {
  private queue?: Pick<Queue, 'addBulk' | 'close'>;
  private worker?: Pick<Worker, 'run' | 'close'>;
  private readonly pools: pg.Pool[] = [];
  private advance?: Parameters<Coordinator['work']>[0];

  /** With no `concurrency`, it only adds jobs. */
  constructor(
    private readonly address: Address,
    private readonly concurrency: number | undefined,
    private readonly onError: (error: unknown) => void,
  ) {}

  async open(): Promise<void> {
    // A migration, or the wait for another replica's, may take longer than any other statement is allowed.
    const migrating = this.openPool({ max: 1, query_timeout: undefined });
    const client = await migrating.connect();
    await runMigrations(client, this.schema).finally(() => client.release(true));

    const queue = new Queue(NAME, { connection: this.openPool({ max: 2 }) }, this.backend);
    this.queue = queue;
    await queue.on('error', this.onError).waitUntilReady();
    if (this.concurrency === undefined) return;

    const options = {
      connection: this.openPool({ max: 3 }),
      concurrency: this.concurrency,
      autorun: false,
      // BullMQ's own settings take a minute to notice a dead worker, and give up on a job that lost two.
      lockDuration: 5_000,
      stalledInterval: 1_000,
      maxStalledCount: 1_000,
      runRetryDelay: 500,
      drainDelay: 1,
    };
    const worker = new Worker(
      NAME,
      ({ data }) => this.advance!({ id: data.id, userId: unescaped(data.user), tenant: unescaped(data.tenant) }),
      options,
      this.backend,
    );
    this.worker = worker;
    await worker.on('error', this.onError).waitUntilReady();
  }

  async add(runs: readonly QueuedRun[]): Promise<void> {
    const jobs = runs.map(({ id, epoch, userId, tenant, place }) => {
      const opts: JobsOptions = {
        // With the epoch, a dead worker's run need not wait for its old job, which BullMQ puts at the back.
        deduplication: { id: `${id}:${epoch}`, keepLastIfActive: true },
        lifo: place === 'ahead',
        priority: place === 'behind' ? 1 : 0,
        removeOnComplete: true,
        removeOnFail: true,
      };
      // jsonb refuses a NUL, which a user's id may hold.
      return { name: 'advance', data: { id, user: escaped(userId), tenant: escaped(tenant) }, opts };
    });
    await this.queue!.addBulk(jobs);
  }

  work(advance: Parameters<Coordinator['work']>[0]): void {
    this.advance = advance;
    this.worker?.run().catch(this.onError);
  }

  /** Takes no more jobs, and resolves once the active ones have ended. */
  async stopWork(): Promise<void> {
    await this.worker?.close();
  }

  async close(): Promise<void> {
    await this.stopWork();
    await this.queue?.close();
    await Promise.all(this.pools.splice(0).map((pool) => pool.end()));
  }

  private get schema(): string {
    return `${this.address.schema}_queue`;
  }

  private openPool(more: pg.PoolConfig): pg.Pool {
    const Client = clientClass(`SET search_path = "${this.schema}"`);
    this.pools.push(openPool({ ...connectionConfig(this.address.url), Client, ...more }));
    return this.pools.at(-1)!;
  }

  /** BullMQ's own connections set their schema by a startup option, and with a pool of ours it would assume its default one. */
  private readonly backend: typeof createPostgresBackend = (name, options) => {
    const connection = Object.assign(new PostgresConnection(options.connection), { schema: this.schema });
    return new PostgresQueueBackend(connection, name, options, true);
  };
}
