import type { DatabaseSync, SQLInputValue, StatementSync } from 'node:sqlite';
import { setImmediate as breathe, setTimeout as sleep } from 'node:timers/promises';
import type { Settlement } from '../../call/answer.js';
import { aName } from '../../core/check-options.js';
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
import { LocalLeases } from '../local-leases.js';
import {
  ADD_SETTLEMENT,
  HEADER_COLUMNS,
  type HeaderRow,
  indexValues,
  isAnswered,
  memoryOf,
  setIndex,
  toDueRun,
  toHeader,
  waitingOf,
} from '../rows.js';
import { explainSqliteError, lockFile, openDatabase } from './file.js';

const LOCK_WAIT_MS = 2_000;
const DELETE_BATCH = 200;
const SELECT = `SELECT ${HEADER_COLUMNS}`;
const UPDATE_INDEX = `UPDATE runs SET ${setIndex(() => '?')} WHERE position = ?`;

/** Keeps runs in one SQLite file, for one process at a time. */
export function sqliteStore(path: string): RunStore {
  aName(path, 'The path given to sqliteStore()');
  return new SqliteStore(path);
}

class SqliteStore implements RunStore {
  /** It does one thing at a time anyway, so more would only stand in a quiet user's way. */
  readonly concurrency = 4;
  private db?: DatabaseSync;
  private lock?: DatabaseSync;
  private leases = new LocalLeases();
  private readonly statements = new Map<string, StatementSync>();

  constructor(private readonly path: string) {}

  async open(): Promise<void> {
    const lock = this.path === ':memory:' ? undefined : await this.attempt(() => lockFile(this.path));
    try {
      this.db = await this.attempt(() => openDatabase(this.path));
      this.lock = lock;
    } catch (error) {
      lock?.close();
      throw error;
    }
  }

  async close(): Promise<void> {
    this.statements.clear();
    this.leases = new LocalLeases();
    this.db?.close();
    this.lock?.close();
    this.db = this.lock = undefined;
  }

  create(
    { id, userId, conversationId, idempotencyKey, assistant, request }: NewRun,
    facts: readonly StoredFact[],
  ): ReturnType<RunStore['create']> {
    const holding = `${SELECT} FROM runs WHERE user_id = ? AND conversation_id = ? AND holds_conversation = 1`;
    const insert = `INSERT INTO runs (id, user_id, conversation_id, idempotency_key, assistant, request, holds_conversation)
      VALUES (?, ?, ?, ?, ?, ?, 1) RETURNING ${HEADER_COLUMNS}`;
    return this.transaction(() => {
      const [first] = idempotencyKey
        ? this.rows(
            `${SELECT} FROM runs INDEXED BY runs_by_key WHERE user_id IS ? AND idempotency_key = ?`,
            userId,
            idempotencyKey,
          )
        : [];
      if (first) return { conflict: 'key', run: toHeader(first) };
      const [holder] = conversationId ? this.rows(holding, userId, conversationId) : [];
      if (holder) return { conflict: 'conversation', run: toHeader(holder) };

      const run = toHeader(this.rows(insert, id, userId, conversationId, idempotencyKey, assistant, request)[0]!);
      this.insertFacts(run.position, 0, facts);
      this.leases.grant(run);
      return { run };
    });
  }

  find(id: string): Promise<RunHeader | undefined> {
    return this.attempt(() => this.rows(`${SELECT} FROM runs WHERE id = ?`, id).map(toHeader)[0]);
  }

  latestOf(request: string): ReturnType<RunStore['latestOf']> {
    const sql = `${SELECT}, is_answered FROM runs WHERE request = ? ORDER BY position DESC LIMIT 1`;
    return this.attempt(
      () => this.rows(sql, request).map((row) => ({ ...toHeader(row), isAnswered: isAnswered(row) }))[0],
    );
  }

  async markAnswered(id: string): Promise<void> {
    await this.attempt(() => this.rows('UPDATE runs SET is_answered = 1 WHERE id = ?', id));
  }

  facts(id: string, from: number): Promise<StoredFact[]> {
    const sql = 'SELECT fact FROM facts JOIN runs ON run = position WHERE id = ? AND seq > ? ORDER BY seq';
    return this.attempt(() => {
      const facts: StoredFact[] = [];
      let chars = 0;
      for (const { fact } of this.statement(sql).iterate(id, from) as Iterable<{ fact: string }>) {
        facts.push(JSON.parse(fact));
        if ((chars += fact.length) >= PAGE_BYTES) break;
      }
      return facts;
    });
  }

  async append({ id, epoch, from, facts, index }: Commit): Promise<boolean> {
    const isOurs = await this.transaction(() => {
      const position = this.positionAt({ id, epoch });
      if (position === undefined) return false;
      this.insertFacts(position, from, facts);
      if (index) this.rows(UPDATE_INDEX, ...indexValues(index), position);
      return true;
    });
    if (isOurs && index?.endedAt !== undefined) this.leases.forget(id);
    else if (index) this.leases.release({ id, epoch });
    return isOurs;
  }

  claim({ id, epoch, status }: RunHeader): Promise<LeaseState | undefined> {
    const sql = `UPDATE runs SET epoch = epoch + 1, status = 'running', waiting = NULL, for_others = 0, expires_at = NULL
      WHERE id = ? AND epoch = ? AND status = ? AND ended_at IS NULL RETURNING id, epoch`;
    return this.attempt(() => {
      const [claimed] = this.leases.isLive(id) ? [] : this.rows(sql, id, epoch, status);
      return claimed && this.leases.grant(claimed);
    });
  }

  renew(leases: readonly Lease[]): Promise<LeaseState[]> {
    return this.attempt(() =>
      leases.filter((lease) => this.positionAt(lease) !== undefined).map((lease) => this.leases.renew(lease)),
    );
  }

  async release(lease: Lease): Promise<void> {
    this.leases.release(lease);
  }

  async requestCancel(id: string): Promise<void> {
    this.leases.requestCancel(id);
  }

  addSettlement(id: string, settlement: Settlement): Promise<boolean> {
    return this.transaction(() => {
      const sql = `UPDATE runs SET ${ADD_SETTLEMENT} WHERE id = ? RETURNING position, settlement_count AS seq`;
      const [run] = this.rows<{ position: number; seq: number }>(sql, id);
      if (run) this.rows('INSERT INTO settlements VALUES (?, ?, ?)', run.position, run.seq, JSON.stringify(settlement));
      return run !== undefined;
    });
  }

  settlements(id: string, from: number): Promise<Settlement[]> {
    const sql = 'SELECT settlement FROM settlements JOIN runs ON run = position WHERE id = ? AND seq > ? ORDER BY seq';
    return this.attempt(() =>
      this.rows<{ settlement: string }>(sql, id, from).map((row) => JSON.parse(row.settlement)),
    );
  }

  due(now: number): Promise<DueRun[]> {
    const sql = `${SELECT} FROM runs WHERE status = 'running' UNION ALL ${SELECT} FROM runs INDEXED BY runs_expiring WHERE expires_at <= ? ORDER BY position`;
    return this.attempt(() =>
      this.rows(sql, now)
        .filter(({ id }) => !this.leases.isLive(id))
        .map(toDueRun),
    );
  }

  parked(userId: string, after: number, limit: number): ReturnType<RunStore['parked']> {
    const sql = `${SELECT}, waiting FROM runs INDEXED BY runs_parked WHERE waiting IS NOT NULL AND ended_at IS NULL AND user_id = ? AND position > ?
      UNION ${SELECT}, waiting FROM runs INDEXED BY runs_for_others WHERE for_others = 1 AND position > ? ORDER BY position LIMIT ?`;
    return this.attempt(() =>
      this.rows(sql, userId, after, after, limit).map((row) => ({ ...toHeader(row), waiting: waitingOf(row) })),
    );
  }

  inDoubt(after: number, limit: number): Promise<RunHeader[]> {
    const sql = `${SELECT} FROM runs INDEXED BY runs_in_doubt WHERE has_doubt = 1 AND position > ? ORDER BY position LIMIT ?`;
    return this.attempt(() => this.rows(sql, after, limit).map(toHeader));
  }

  async clearDoubt(id: string): Promise<void> {
    await this.transaction(() => this.rows('UPDATE runs SET has_doubt = 0 WHERE id = ?', id));
  }

  conversation(userId: string, id: string, before: number, limit: number): ReturnType<RunStore['conversation']> {
    const sql = `${SELECT}, memory FROM runs WHERE user_id = ? AND conversation_id = ? AND position < ? ORDER BY position DESC LIMIT ?`;
    return this.attempt(() =>
      this.rows(sql, userId, id, before, limit).map((row) => ({ ...toHeader(row), memory: memoryOf(row) })),
    );
  }

  recent(userId: string, before: number, limit: number): ReturnType<RunStore['recent']> {
    const sql = `${SELECT}, fact FROM runs CROSS JOIN facts ON run = position AND seq = 1 WHERE user_id = ? AND position < ? ORDER BY position DESC LIMIT ?`;
    return this.attempt(() =>
      this.rows(sql, userId, before, limit).map((row) => ({ ...toHeader(row), started: JSON.parse(row.fact!) })),
    );
  }

  async addDecider(id: string, userId: string): Promise<void> {
    const sql = 'INSERT INTO deciders SELECT ?, position FROM runs WHERE id = ? ON CONFLICT DO NOTHING';
    await this.attempt(() => this.rows(sql, userId, id));
  }

  decidedBy(userId: string, before: number, limit: number): Promise<RunHeader[]> {
    const sql = `${SELECT} FROM deciders CROSS JOIN runs ON position = run WHERE decider = ? AND run < ? ORDER BY run DESC LIMIT ?`;
    return this.attempt(() => this.rows(sql, userId, before, limit).map(toHeader));
  }

  deleteOfUser(userId: string): Promise<number> {
    return this.deleteWhere('user_id = ?', userId);
  }

  deleteEndedBefore(time: number): Promise<number> {
    return this.deleteWhere('ended_at < ?', time);
  }

  /** In batches, so that other runs go on meanwhile. */
  private async deleteWhere(condition: string, value: SQLInputValue): Promise<number> {
    const sql = `DELETE FROM runs WHERE position IN (SELECT position FROM runs WHERE ${condition} LIMIT ${DELETE_BATCH}) RETURNING id`;
    let total = 0;
    for (let count = DELETE_BATCH; count === DELETE_BATCH; await breathe()) {
      const deleted = await this.transaction(() => this.rows(sql, value));
      for (const { id } of deleted) this.leases.forget(id);
      total += count = deleted.length;
    }
    // The write-ahead log still holds the deleted text.
    await this.attempt(() => this.rows('PRAGMA wal_checkpoint(TRUNCATE)'));
    return total;
  }

  private positionAt({ id, epoch }: Lease): number | undefined {
    return this.rows<{ position: number }>('SELECT position FROM runs WHERE id = ? AND epoch = ?', id, epoch)[0]
      ?.position;
  }

  private insertFacts(position: number, from: number, facts: readonly StoredFact[]): void {
    for (const [index, fact] of facts.entries()) {
      this.rows(
        'INSERT INTO facts VALUES (?, ?, ?) ON CONFLICT DO NOTHING',
        position,
        from + index + 1,
        JSON.stringify(fact),
      );
    }
  }

  private rows<Row = HeaderRow>(sql: string, ...values: (SQLInputValue | undefined)[]): Row[] {
    return this.statement(sql).all(...values.map((value) => value ?? null)) as Row[];
  }

  private statement(sql: string): StatementSync {
    if (!this.db) throw new Error('it is closed');
    if (!this.statements.has(sql)) this.statements.set(sql, this.db.prepare(sql));
    return this.statements.get(sql)!;
  }

  private transaction<T>(work: () => T): Promise<T> {
    return this.attempt(() => {
      this.rows('BEGIN IMMEDIATE');
      try {
        const result = work();
        this.rows('COMMIT');
        return result;
      } catch (error) {
        try {
          this.rows('ROLLBACK');
        } catch {
          // A full disk has rolled it back already.
        }
        throw error;
      }
    });
  }

  /** Waits a little for a lock. SQLite's own way of waiting would stall the whole process. */
  private async attempt<T>(work: () => T): Promise<T> {
    for (let waitedMs = 0; ; waitedMs += 50) {
      try {
        return work();
      } catch (cause) {
        const error = explainSqliteError(cause, this.path);
        if (error.code !== 'store_locked' || waitedMs >= LOCK_WAIT_MS) throw error;
      }
      await sleep(50);
    }
  }
}
