import pg from 'pg';
import { StoreError } from '../../types/errors.js';
import { messageOf } from '../../util/text.js';

export interface Address {
  url: string;
  schema: string;
  /** Whose the schema is. */
  application: string;
}

// The server gives up first, so a statement that we no longer wait for cannot take effect much later.
const STATEMENT_MS = 4_000;
const ANSWER_MS = 5_000;

/** A busy pooler in transaction mode may give a client the same session twice, but not this often. */
const POOLER_CHECKS = 48;

const asText = (text: string): string => text;
/** By the type's id: boolean, the three sizes of integer, and a double. */
const PARSERS: Record<number, (text: string) => unknown> = {
  16: (text) => text === 't',
  20: asText,
  21: Number,
  23: Number,
  701: Number,
  114: JSON.parse,
  3802: JSON.parse,
};

/** An application may have changed pg's shared parsers, as to make a `BigInt` of every bigint. */
const types = { getTypeParser: (id: number) => PARSERS[id] ?? pg.types.getTypeParser(id) };

/** A client that applies its settings once it has connected. A pooler such as PgBouncer refuses them as startup options. */
export function clientClass(settings: string): new (config?: pg.ClientConfig) => pg.Client {
  return class extends pg.Client {
    override connect(callback?: (...args: any[]) => void): any {
      // A connection that breaks meanwhile fails the statement, and must not also be an unhandled event.
      this.on('error', () => undefined);
      const ready = super.connect().then(() => this.query(settings));
      const connected = ready.then(
        () => this,
        (error: Error) => (void this.end(), Promise.reject(error)),
      );
      return callback ? void connected.then(() => callback(), callback) : connected;
    }
  };
}

/** What every connection uses. */
export function connectionConfig(url: string): Omit<pg.PoolConfig, 'password'> {
  return {
    connectionString: url,
    fallback_application_name: 'nestjs-tool-orchestrator',
    connectionTimeoutMillis: ANSWER_MS,
    query_timeout: ANSWER_MS,
    keepAlive: true,
    types,
  };
}

/** An idle connection that breaks is dropped, and the next statement makes a new one. */
export function openPool(config: pg.PoolConfig): pg.Pool {
  return new pg.Pool(config).on('error', () => undefined);
}

/** Runs single statements, never a transaction: a process that froze in one would keep its locks. */
export class Database {
  readonly config: pg.PoolConfig;
  readonly Client: ReturnType<typeof clientClass>;
  /** Names the database without its password. */
  private readonly place: string;
  private pool?: pg.Pool;

  constructor(
    { url, schema }: Address,
    readonly connections: number,
  ) {
    const settings = `SET search_path = "${schema}"; SET synchronous_commit = on; SET statement_timeout = ${STATEMENT_MS}`;
    this.Client = clientClass(settings);
    this.config = connectionConfig(url);
    const { host, port, database } = new pg.Client(this.config);
    this.place = `${host}:${port}/${database}`;
  }

  async open(): Promise<void> {
    await this.requireSessions().catch((error: unknown) => Promise.reject(this.explain(error)));
    this.pool = openPool({ ...this.config, Client: this.Client, max: this.connections });
  }

  /** Asked before anything is set, since behind such a pooler our settings would stay for the application's other clients. */
  private async requireSessions(): Promise<void> {
    const clients = [0, 1].map(() => new pg.Client(this.config).on('error', () => undefined));
    try {
      for (const client of clients) await client.connect();
      const pidOf = async (client: pg.Client): Promise<number> =>
        (await client.query('SELECT pg_backend_pid() AS pid')).rows[0].pid;
      const pids = [await pidOf(clients[0]!), await pidOf(clients[1]!)];
      // A pooler makes up the process id that it greets with, so one that is true shows a direct connection.
      const isDirect = clients.every((client, index) => (client as { processID?: number }).processID === pids[index]);
      let isKept = pids[0] !== pids[1];
      for (let check = 0; check < POOLER_CHECKS && isKept && !isDirect; check++)
        isKept = (await pidOf(clients[check % 2]!)) === pids[check % 2];
      if (isKept) return;
    } finally {
      await Promise.all(clients.map((client) => client.end()));
    }
    throw new StoreError(
      'store_unavailable',
      `Postgres at ${this.place} is behind a pooler in transaction mode. Connect directly, or set pool_mode = session for this database.`,
    );
  }

  async close(): Promise<void> {
    const { pool } = this;
    this.pool = undefined;
    await pool?.end();
  }

  rows<Row>(text: string, ...values: unknown[]): Promise<Row[]> {
    return this.withClient(async (client) => (await client.query(text, values)).rows);
  }

  async withClient<T>(use: (client: pg.PoolClient) => Promise<T>): Promise<T> {
    let client: pg.PoolClient | undefined;
    try {
      if (!this.pool) throw new Error('the store is closed');
      client = await this.pool.connect();
      const result = await use(client);
      client.release();
      return result;
    } catch (error) {
      client?.release(true);
      throw this.explain(error);
    }
  }

  explain(error: unknown): StoreError {
    if (error instanceof StoreError) return error;
    const { code = '', name } = error as { code?: string; name?: string };
    const explained = (storeCode: StoreError['code'], problem: string): StoreError =>
      new StoreError(storeCode, `Postgres at ${this.place} ${problem} (${messageOf(error) || code}).`, {
        cause: error,
      });
    if (code === '53100') return explained('store_full', 'cannot grow, because its disk is full');
    if (code === 'XX001' || code === 'XX002' || name === 'SyntaxError')
      return explained('store_corrupt', 'holds damaged data. Restore a backup');
    if (code.startsWith('28') || code === '3D000' || code === '42501')
      return explained('store_unavailable', 'refused us. Check the user, password and database in the URL');
    if (messageOf(error).includes('timeout exceeded when trying to connect'))
      return explained(
        'store_unavailable',
        "gave no connection in time. Check that it is up, and a pooler's default_pool_size",
      );
    return explained('store_unavailable', 'cannot be used at the moment');
  }
}
