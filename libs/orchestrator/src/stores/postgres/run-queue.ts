import { createPostgresBackend, type JobsOptions, Queue, Worker } from 'bullmq';
import type { Lease } from '../../durable/store.js';
import { type Address, connectionConfig } from './database.js';

const NAME = 'runs';

/** One job means "advance this run", and holds nothing but the run's id. */
export class RunQueue {
  private queue?: Pick<Queue, 'addBulk' | 'close'>;
  private worker?: Pick<Worker, 'run' | 'close'>;
  private advance?: (id: string) => Promise<void>;

  /** With no `concurrency`, it only adds jobs. */
  constructor(
    private readonly address: Address,
    private readonly concurrency: number | undefined,
    private readonly onError: (error: unknown) => void,
  ) {}

  async open(): Promise<void> {
    const { url, schema } = this.address;
    const connection = { ...connectionConfig(url), schema: `${schema}_queue`, max: 2 };
    // A migration, or the wait for another replica's, may take longer than any other statement is allowed.
    const migrating = { ...connection, migrate: true, query_timeout: undefined };
    const migrator = new Queue(NAME, { connection: migrating }, createPostgresBackend).on('error', this.onError);
    await migrator.waitUntilReady().finally(() => migrator.close());

    const queue = new Queue(NAME, { connection }, createPostgresBackend);
    this.queue = queue;
    await queue.on('error', this.onError).waitUntilReady();
    if (this.concurrency === undefined) return;

    const options = {
      connection,
      concurrency: this.concurrency,
      autorun: false,
      // BullMQ's own settings take a minute to notice a dead worker, and give up on a job that lost two.
      lockDuration: 5_000,
      stalledInterval: 1_000,
      maxStalledCount: 1_000,
      runRetryDelay: 500,
      drainDelay: 1,
    };
    const worker = new Worker(NAME, ({ data }) => this.advance!(data.id), options, createPostgresBackend);
    this.worker = worker;
    await worker.on('error', this.onError).waitUntilReady();
  }

  async add(runs: readonly Lease[], place: 'first' | 'last'): Promise<void> {
    const optionsFor = ({ id, epoch }: Lease): JobsOptions => ({
      // With the epoch, a dead worker's run need not wait for its old job, which BullMQ puts at the back.
      deduplication: { id: `${id}:${epoch}`, keepLastIfActive: true },
      lifo: place === 'first',
      removeOnComplete: true,
      removeOnFail: true,
    });
    await this.queue!.addBulk(runs.map((run) => ({ name: 'advance', data: { id: run.id }, opts: optionsFor(run) })));
  }

  work(advance: (id: string) => Promise<void>): void {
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
  }
}
