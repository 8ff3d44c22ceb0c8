import { setTimeout as sleep } from 'node:timers/promises';
import {
  type Commit,
  isOpen,
  type NewRun,
  type RunHeader,
  type RunStore,
  type StoredFact,
} from '../../durable/store.js';
import { HEADER_COLUMNS, type HeaderRow, standingValues, toHeader as toSharedHeader } from '../rows.js';
import type { PostgresCluster } from './cluster.js';
import type { Database } from './database.js';
import { FIRST_LEASE_END, LEASE_END } from './leases.js';

const SELECT = `SELECT ${HEADER_COLUMNS}`;
const DELETE_BATCH = 200;
const CLOSE_MS = 5_000;

// Postgres refuses a NUL, and would make two ids with a lone surrogate equal. An ordinary id stays as it is.
const escaped = (userId?: string): string | undefined => userId && JSON.stringify(userId).slice(1, -1);
const toHeader = (row: HeaderRow): RunHeader =>
  toSharedHeader({ ...row, user_id: row.user_id && JSON.parse(`"${row.user_id}"`) });

export class PostgresStore implements RunStore {
  constructor(
    private readonly db: Database,
    readonly cluster: PostgresCluster,
  ) {}

  async open(): Promise<void> {
    this.db.open();
    try {
      await this.cluster.open();
    } catch (error) {
      await this.close();
      throw this.db.explain(error);
    }
  }

  /** pg waits for ever for a server that does not answer its goodbye. */
  async close(): Promise<void> {
    const closed = this.cluster.close().then(() => this.db.close());
    await Promise.race([closed, sleep(CLOSE_MS, undefined, { ref: false })]);
  }

  async create(run: NewRun, started: StoredFact): ReturnType<RunStore['create']> {
    const owner = [escaped(run.userId), run.conversationId, run.idempotencyKey];
    const conflicts = `${SELECT}, idempotency_key = $3 AS "hasKey" FROM runs
      WHERE user_id = $1 AND (idempotency_key = $3 OR conversation_id = $2 AND ended_at IS NULL)
      ORDER BY "hasKey" DESC NULLS LAST LIMIT 1`;
    // The run that was in the way can end or go before we have read it.
    for (;;) {
      const created = await this.insert(run, [...owner, run.id, JSON.stringify(started)]);
      if (created) return { run: toHeader(created) };
      const [other] = await this.db.rows<HeaderRow & { hasKey: boolean | null }>(conflicts, ...owner);
      if (other) return { conflict: other.hasKey ? 'key' : 'conversation', run: toHeader(other) };
    }
  }

  async find(id: string): Promise<RunHeader | undefined> {
    return (await this.db.rows<HeaderRow>(`${SELECT} FROM runs WHERE id = $1`, id)).map(toHeader)[0];
  }

  facts(id: string, from: number): Promise<StoredFact[]> {
    const sql =
      'SELECT fact FROM facts WHERE run = (SELECT position FROM runs WHERE id = $1) AND seq > $2 ORDER BY seq';
    return this.read(sql, [id, from], ({ fact }) => JSON.parse(fact!));
  }

  /** The update locks the run's row, so a claim comes wholly before these facts or wholly after. */
  async append({ id, epoch, from, facts, standing }: Commit): Promise<boolean> {
    const change = standing
      ? 'status = $5, approvals = $6, for_others = $7, expires_at = $8, legacy = $9, ended_at = $10, leased_until = NULL'
      : `leased_until = CASE WHEN leased_until IS NOT NULL THEN ${LEASE_END} END`;
    const sql = `WITH run AS (UPDATE runs SET ${change} WHERE id = $1 AND epoch = $2 RETURNING position),
      added AS (INSERT INTO facts SELECT position, $3 + n, fact FROM run, unnest($4::text[]) WITH ORDINALITY AS batch (fact, n)
        ON CONFLICT DO NOTHING)
      SELECT FROM run`;
    const texts = facts.map((fact) => JSON.stringify(fact));
    const rest = standing ? [...standingValues(standing), isOpen(standing) ? null : facts.at(-1)!.at] : [];
    return (await this.db.rows(sql, id, epoch, from, texts, ...rest)).length > 0;
  }

  async claim({ id, epoch, status }: RunHeader): Promise<boolean> {
    const sql = `UPDATE runs SET epoch = epoch + 1, status = 'running', approvals = NULL, for_others = 0, expires_at = NULL,
      leased_until = ${LEASE_END}, queued_at = NULL WHERE id = $1 AND epoch = $2 AND status = $3 AND ended_at IS NULL RETURNING id`;
    return (await this.db.rows(sql, id, epoch, status)).length > 0;
  }

  running(): Promise<string[]> {
    return this.read("SELECT id FROM runs WHERE status = 'running'", [], ({ id }) => id);
  }

  expired(now: number, limit: number): Promise<string[]> {
    const sql = 'SELECT id FROM runs WHERE expires_at <= $1 ORDER BY expires_at LIMIT $2';
    return this.read(sql, [now, limit], ({ id }) => id);
  }

  parked(userId: string, after: number, limit: number): ReturnType<RunStore['parked']> {
    const page = (condition: string): string =>
      `(${SELECT}, approvals FROM runs WHERE ${condition} AND position > $2 ORDER BY position LIMIT $3)`;
    const sql = `${page("status = 'awaiting_approval' AND user_id = $1")} UNION ${page('for_others = 1')} ORDER BY position LIMIT $3`;
    return this.read(sql, [escaped(userId), after, limit], (row) => ({
      ...toHeader(row),
      approvals: JSON.parse(row.approvals!),
    }));
  }

  conversation(userId: string, id: string, before: number, limit: number): ReturnType<RunStore['conversation']> {
    const sql = `${SELECT}, legacy FROM runs WHERE user_id = $1 AND conversation_id = $2 AND position < $3 ORDER BY position DESC LIMIT $4`;
    return this.read(sql, [escaped(userId), id, before, limit], (row) => ({
      ...toHeader(row),
      legacy: row.legacy ? JSON.parse(row.legacy) : undefined,
    }));
  }

  recent(userId: string, limit: number): ReturnType<RunStore['recent']> {
    const sql = `${SELECT}, fact FROM runs JOIN facts ON run = position AND seq = 1 WHERE user_id = $1 ORDER BY position DESC LIMIT $2`;
    return this.read(sql, [escaped(userId), limit], (row) => ({ ...toHeader(row), started: JSON.parse(row.fact!) }));
  }

  deleteOfUser(userId: string): Promise<number> {
    return this.deleteWhere('user_id = $1', escaped(userId));
  }

  deleteEndedBefore(time: number): Promise<number> {
    return this.deleteWhere('ended_at < $1', time);
  }

  private insert({ id, idempotencyKey }: NewRun, values: unknown[]): Promise<HeaderRow | undefined> {
    const sql = `WITH run AS (INSERT INTO runs (user_id, conversation_id, idempotency_key, id, leased_until)
        VALUES ($1, $2, $3, $4, ${FIRST_LEASE_END}) ON CONFLICT DO NOTHING RETURNING ${HEADER_COLUMNS}),
      first AS (INSERT INTO facts SELECT position, 1, $5 FROM run)
      SELECT * FROM run`;
    return this.db.withClient(async (client) => {
      try {
        return (await client.query(sql, values)).rows[0];
      } catch (error) {
        // One with a key stays, since the caller's retry may have been given it already.
        if (idempotencyKey === undefined) this.cluster.disown(id);
        throw error;
      }
    });
  }

  /** In batches, so that no statement is long. */
  private async deleteWhere(condition: string, value: unknown): Promise<number> {
    const sql = `DELETE FROM runs WHERE position = ANY (array(SELECT position FROM runs WHERE ${condition} LIMIT ${DELETE_BATCH})) RETURNING id`;
    let total = 0;
    for (let count = 1; count > 0;) total += count = (await this.db.rows(sql, value)).length;
    return total;
  }

  private read<T>(sql: string, values: unknown[], convert: (row: HeaderRow) => T): Promise<T[]> {
    return this.db.withClient(async (client) => (await client.query(sql, values)).rows.map(convert));
  }
}
