import pg from 'pg';
import { StoreError } from '../../core/errors.js';
import { messageOf } from '../../core/text.js';

export interface Address {
  url: string;
  schema: string;
}

// The server gives up first, so a statement that we no longer wait for cannot take effect much later.
const STATEMENT_MS = 4_000;
const ANSWER_MS = 5_000;

/** What every connection uses. The URL's own `options` would replace ours, so they are joined. */
export function connectionConfig(url: string, ...settings: string[]): Omit<pg.PoolConfig, 'password'> {
  const [base, ...query] = url.split('?');
  const parameters = new URLSearchParams(query.join('?'));
  const options = [...parameters.getAll('options'), ...settings.map((setting) => `-c ${setting}`)].join(' ');
  parameters.delete('options');
  return {
    connectionString: `${base}?${parameters.toString()}`,
    options,
    fallback_application_name: 'nestjs-tool-orchestrator',
    connectionTimeoutMillis: ANSWER_MS,
    query_timeout: ANSWER_MS,
    keepAlive: true,
  };
}

/** Runs single statements, never a transaction: a process that froze in one would keep its locks. */
export class Database {
  readonly config: pg.PoolConfig;
  /** Names the database without its password. */
  private readonly place: string;
  private pool?: pg.Pool;

  constructor(
    { url, schema }: Address,
    private readonly connections: number,
  ) {
    const settings = [`search_path=${schema}`, 'synchronous_commit=on', `statement_timeout=${STATEMENT_MS}`];
    this.config = connectionConfig(url, ...settings);
    const { host, port, database } = new pg.Client(this.config);
    this.place = `${host}:${port}/${database}`;
  }

  open(): void {
    // An idle connection that breaks is dropped, and the next statement makes a new one.
    this.pool = new pg.Pool({ ...this.config, max: this.connections })
      .on('error', () => undefined)
      .on('connect', (client) => client.on('error', () => undefined));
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
    return explained('store_unavailable', 'cannot be used at the moment');
  }
}
