import { setTimeout as sleep } from 'node:timers/promises';
import type { Settlement } from '../../call/answer.js';
import { STORABLE_NAME } from '../../core/text.js';
import {
  type Commit,
  type DueRun,
  type Lease,
  type LeaseState,
  type NewRun,
  PAGE_BYTES,
  type RunHeader,
  type RunStore,
  type StoredFact,
} from '../../durable/store.js';
import { ADD_SETTLEMENT, setIndex } from '../rows.js';
import {
  HEADER_COLUMNS,
  type HeaderRow,
  indexValues,
  isAnswered,
  memoryOf,
  toHeader as toSharedHeader,
  waitingOf,
} from '../rows.js';
import type { PostgresCoordinator } from './coordinator.js';
import type { Database } from './database.js';
import { FIRST_LEASE_END, LEASE_END, type PostgresLeases } from './leases.js';
import { escaped, unescaped } from './user-ids.js';

const SELECT = `SELECT ${HEADER_COLUMNS}`;
const DELETE_BATCH = 200;
const CLOSE_MS = 5_000;

const toHeader = (row: HeaderRow): RunHeader => toSharedHeader({ ...row, user_id: unescaped(row.user_id) ?? null });

/** One text, since pg needs many times the size of a `text[]` to escape it. JSON has no line break of its own. */
const asLines = (facts: readonly StoredFact[]): string => facts.map((fact) => JSON.stringify(fact)).join('\n');

export class PostgresStore implements RunStore {
  constructor(
    private readonly db: Database,
    private readonly leases: PostgresLeases,
    readonly coordinator: PostgresCoordinator,
  ) {}

  /** One connection is left for what is not queued, such as sweeps and rate limits. */
  get concurrency(): number {
    return Math.max(1, this.db.connections - 1);
  }

  async open(): Promise<void> {
    await this.db.open();
    try {
      await this.coordinator.open();
      this.leases.open();
    } catch (error) {
      await this.close();
      throw this.db.explain(error);
    }
  }

  /** pg waits for ever for a server that does not answer its goodbye. */
  async close(): Promise<void> {
    const closed = this.coordinator.close().then(() => this.db.close());
    await Promise.race([closed, sleep(CLOSE_MS, undefined, { ref: false })]);
  }

  async create(run: NewRun, facts: readonly StoredFact[]): ReturnType<RunStore['create']> {
    const owner = [escaped(run.userId), run.conversationId, run.idempotencyKey];
    const conflicts = `${SELECT}, idempotency_key = $3 AS "hasKey" FROM runs
      WHERE user_id = $1 AND (idempotency_key = $3 OR conversation_id = $2 AND holds_conversation = 1)
        OR $1 IS NULL AND user_id IS NULL AND idempotency_key = $3
      ORDER BY "hasKey" DESC NULLS LAST LIMIT 1`;
    const texts = asLines(facts);
    // The run that was in the way can end or go before we have read it.
    for (;;) {
      const created = await this.insert(run, [...owner, run.id, texts, run.assistant, run.request]);
      if (created) return { run: toHeader(created) };
      const [other] = await this.db.rows<HeaderRow & { hasKey: boolean | null }>(conflicts, ...owner);
      if (other) return { conflict: other.hasKey ? 'key' : 'conversation', run: toHeader(other) };
    }
  }

  async find(id: string): Promise<RunHeader | undefined> {
    return (await this.db.rows<HeaderRow>(`${SELECT} FROM runs WHERE id = $1`, id)).map(toHeader)[0];
  }

  async latestOf(request: string): ReturnType<RunStore['latestOf']> {
    const sql = `${SELECT}, is_answered FROM runs WHERE request = $1 ORDER BY position DESC LIMIT 1`;
    return (await this.read(sql, [request], (row) => ({ ...toHeader(row), isAnswered: isAnswered(row) })))[0];
  }

  async markAnswered(id: string): Promise<void> {
    await this.db.rows('UPDATE runs SET is_answered = true WHERE id = $1', id);
  }

  facts(id: string, from: number): Promise<StoredFact[]> {
    const sql = `SELECT fact FROM (SELECT seq, fact, sum(octet_length(fact)) OVER (ORDER BY seq) - octet_length(fact) AS before
      FROM facts WHERE run = (SELECT position FROM runs WHERE id = $1) AND seq > $2) AS rest WHERE before < ${PAGE_BYTES} ORDER BY seq`;
    return this.read(sql, [id, from], ({ fact }) => JSON.parse(fact!));
  }

  /** The update locks the run's row, so a claim comes wholly before these facts or wholly after. */
  async append({ id, epoch, from, facts, index }: Commit): Promise<boolean> {
    const change = index
      ? `${setIndex((n) => `$${n + 5}`)}, leased_until = NULL`
      : `leased_until = CASE WHEN leased_until IS NOT NULL THEN ${LEASE_END} END`;
    const sql = `WITH run AS (UPDATE runs SET ${change} WHERE id = $1 AND epoch = $2 RETURNING position),
      added AS (INSERT INTO facts SELECT position, $3 + n, fact FROM run, string_to_table($4, E'\\n') WITH ORDINALITY AS batch (fact, n)
        ON CONFLICT DO NOTHING)
      SELECT FROM run`;
    const texts = asLines(facts);
    return (await this.db.rows(sql, id, epoch, from, texts, ...(index ? indexValues(index) : []))).length > 0;
  }

  claim(run: RunHeader): Promise<LeaseState | undefined> {
    return this.leases.claim(run);
  }

  renew(leases: readonly Lease[]): Promise<LeaseState[]> {
    return this.leases.renew(leases);
  }

  release(lease: Lease): Promise<void> {
    return this.leases.release(lease);
  }

  async requestCancel(id: string): Promise<void> {
    await this.db.rows('UPDATE runs SET is_cancelled = true WHERE id = $1', id);
  }

  /** The update locks the run's row, so settlements are numbered in the order that they become visible. */
  async addSettlement(id: string, settlement: Settlement): Promise<boolean> {
    const sql = `WITH run AS (UPDATE runs SET ${ADD_SETTLEMENT} WHERE id = $1 RETURNING position, settlement_count)
      INSERT INTO settlements SELECT position, settlement_count, $2 FROM run RETURNING seq`;
    return (await this.db.rows(sql, id, JSON.stringify(settlement))).length > 0;
  }

  settlements(id: string, from: number): Promise<Settlement[]> {
    const sql =
      'SELECT settlement AS fact FROM settlements WHERE run = (SELECT position FROM runs WHERE id = $1) AND seq > $2 ORDER BY seq';
    return this.read(sql, [id, from], ({ fact }) => JSON.parse(fact!));
  }

  due(now: number, perUser: number): Promise<DueRun[]> {
    return this.leases.due(now, perUser);
  }

  parked(userId: string, after: number, limit: number): ReturnType<RunStore['parked']> {
    const page = (condition: string): string =>
      `(${SELECT}, waiting FROM runs WHERE ${condition} AND position > $2 ORDER BY position LIMIT $3)`;
    const sql = `${page('waiting IS NOT NULL AND ended_at IS NULL AND user_id = $1')} UNION ${page('for_others = 1')} ORDER BY position LIMIT $3`;
    return this.read(sql, [escaped(userId), after, limit], (row) => ({ ...toHeader(row), waiting: waitingOf(row) }));
  }

  inDoubt(after: number, limit: number): Promise<RunHeader[]> {
    const sql = `${SELECT} FROM runs WHERE has_doubt = 1 AND position > $1 ORDER BY position LIMIT $2`;
    return this.read(sql, [after, limit], toHeader);
  }

  async clearDoubt(id: string): Promise<void> {
    await this.db.rows('UPDATE runs SET has_doubt = 0 WHERE id = $1', id);
  }

  conversation(userId: string, id: string, before: number, limit: number): ReturnType<RunStore['conversation']> {
    const sql = `${SELECT}, memory FROM runs WHERE user_id = $1 AND conversation_id = $2 AND position < $3 ORDER BY position DESC LIMIT $4`;
    return this.read(sql, [escaped(userId), id, before, limit], (row) => ({ ...toHeader(row), memory: memoryOf(row) }));
  }

  recent(userId: string, before: number, limit: number): ReturnType<RunStore['recent']> {
    const sql = `${SELECT}, fact FROM runs JOIN facts ON run = position AND seq = 1 WHERE user_id = $1 AND position < $2 ORDER BY position DESC LIMIT $3`;
    return this.read(sql, [escaped(userId), before, limit], (row) => ({
      ...toHeader(row),
      started: JSON.parse(row.fact!),
    }));
  }

  async addDecider(id: string, userId: string): Promise<void> {
    const sql = 'INSERT INTO deciders SELECT $1, position FROM runs WHERE id = $2 FOR KEY SHARE ON CONFLICT DO NOTHING';
    await this.db.rows(sql, escaped(userId), id);
  }

  decidedBy(userId: string, before: number, limit: number): Promise<RunHeader[]> {
    const sql = `${SELECT} FROM deciders JOIN runs ON position = run WHERE decider = $1 AND run < $2 ORDER BY run DESC LIMIT $3`;
    return this.read(sql, [escaped(userId), before, limit], toHeader);
  }

  deleteOfUser(userId: string): Promise<number> {
    return this.deleteWhere('user_id = $1', escaped(userId));
  }

  deleteEndedBefore(time: number): Promise<number> {
    return this.deleteWhere('ended_at < $1', time);
  }

  private insert({ id, idempotencyKey }: NewRun, values: unknown[]): Promise<HeaderRow | undefined> {
    const sql = `WITH run AS (INSERT INTO runs (user_id, conversation_id, idempotency_key, id, assistant, request, leased_until)
        VALUES ($1, $2, $3, $4, $6, $7, ${FIRST_LEASE_END}) ON CONFLICT DO NOTHING RETURNING ${HEADER_COLUMNS}),
      first AS (INSERT INTO facts SELECT position, n, fact FROM run, string_to_table($5, E'\\n') WITH ORDINALITY AS batch (fact, n))
      SELECT * FROM run`;
    return this.db.withClient(async (client) => {
      try {
        return (await client.query(sql, values)).rows[0];
      } catch (error) {
        // One with the caller's own key stays, since the caller's retry may have been given it already.
        if (idempotencyKey === undefined || !STORABLE_NAME.test(idempotencyKey)) this.coordinator.disown(id);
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
