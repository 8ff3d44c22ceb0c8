import type { DatabaseSync, SQLInputValue, StatementSync } from 'node:sqlite';
import { setImmediate as breathe, setTimeout as sleep } from 'node:timers/promises';
import { aName } from '../../core/check-options.js';
import {
  type Commit,
  isOpen,
  LAST_POSITION,
  type NewRun,
  type RunHeader,
  type RunStore,
  type StoredFact,
} from '../../durable/store.js';
import { HEADER_COLUMNS, type HeaderRow, standingValues, toHeader } from '../rows.js';
import { explainSqliteError, lockFile, openDatabase } from './file.js';

const LOCK_WAIT_MS = 2_000;
const DELETE_BATCH = 200;
const SELECT = `SELECT ${HEADER_COLUMNS}`;

/** Keeps runs in one SQLite file, for one process at a time. */
export function sqliteStore(path: string): RunStore {
  aName(path, 'The path given to sqliteStore()');
  return new SqliteStore(path);
}

class SqliteStore implements RunStore {
  private db?: DatabaseSync;
  private lock?: DatabaseSync;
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
    this.db?.close();
    this.lock?.close();
    this.db = this.lock = undefined;
  }

  create({ id, userId, conversationId, idempotencyKey }: NewRun, started: StoredFact): ReturnType<RunStore['create']> {
    return this.transaction(() => {
      const [first] = idempotencyKey
        ? this.rows(`${SELECT} FROM runs WHERE user_id = ? AND idempotency_key = ?`, userId, idempotencyKey)
        : [];
      if (first) return { conflict: 'key', run: toHeader(first) };
      const [latest] = conversationId ? this.conversationRows(userId!, conversationId, LAST_POSITION, 1) : [];
      if (latest && isOpen(latest)) return { conflict: 'conversation', run: toHeader(latest) };

      const insert = `INSERT INTO runs (id, user_id, conversation_id, idempotency_key) VALUES (?, ?, ?, ?) RETURNING ${HEADER_COLUMNS}`;
      const run = toHeader(this.rows(insert, id, userId, conversationId, idempotencyKey)[0]!);
      this.insertFacts(run.position, 0, [started]);
      return { run };
    });
  }

  find(id: string): Promise<RunHeader | undefined> {
    return this.attempt(() => this.rows(`${SELECT} FROM runs WHERE id = ?`, id).map(toHeader)[0]);
  }

  facts(id: string, from: number): Promise<StoredFact[]> {
    const sql = 'SELECT fact FROM facts JOIN runs ON run = position WHERE id = ? AND seq > ? ORDER BY seq';
    return this.attempt(() => this.rows<{ fact: string }>(sql, id, from).map(({ fact }) => JSON.parse(fact)));
  }

  append({ id, epoch, from, facts, standing }: Commit): Promise<boolean> {
    return this.transaction(() => {
      const [run] = this.rows<{ position: number }>('SELECT position FROM runs WHERE id = ? AND epoch = ?', id, epoch);
      if (!run) return false;
      this.insertFacts(run.position, from, facts);
      if (!standing) return true;
      const sql =
        'UPDATE runs SET status = ?, approvals = ?, for_others = ?, expires_at = ?, legacy = ?, ended_at = ? WHERE position = ?';
      this.rows(sql, ...standingValues(standing), isOpen(standing) ? null : facts.at(-1)!.at, run.position);
      return true;
    });
  }

  claim({ id, epoch, status }: RunHeader): Promise<boolean> {
    const sql = `UPDATE runs SET epoch = epoch + 1, status = 'running', approvals = NULL, for_others = 0, expires_at = NULL
      WHERE id = ? AND epoch = ? AND status = ? AND ended_at IS NULL RETURNING id`;
    return this.transaction(() => this.rows(sql, id, epoch, status).length > 0);
  }

  running(): Promise<string[]> {
    return this.ids("SELECT id FROM runs WHERE status = 'running'");
  }

  expired(now: number, limit: number): Promise<string[]> {
    return this.ids('SELECT id FROM runs WHERE expires_at <= ? ORDER BY expires_at LIMIT ?', now, limit);
  }

  parked(userId: string, after: number, limit: number): ReturnType<RunStore['parked']> {
    const sql = `${SELECT}, approvals FROM runs INDEXED BY runs_parked WHERE status = 'awaiting_approval' AND user_id = ? AND position > ?
      UNION ${SELECT}, approvals FROM runs INDEXED BY runs_for_others WHERE for_others = 1 AND position > ? ORDER BY position LIMIT ?`;
    return this.attempt(() =>
      this.rows(sql, userId, after, after, limit).map((row) => ({
        ...toHeader(row),
        approvals: JSON.parse(row.approvals!),
      })),
    );
  }

  conversation(userId: string, id: string, before: number, limit: number): ReturnType<RunStore['conversation']> {
    return this.attempt(() =>
      this.conversationRows(userId, id, before, limit).map((row) => ({
        ...toHeader(row),
        legacy: row.legacy ? JSON.parse(row.legacy) : undefined,
      })),
    );
  }

  recent(userId: string, limit: number): ReturnType<RunStore['recent']> {
    const sql = `${SELECT}, fact FROM runs CROSS JOIN facts ON run = position AND seq = 1 WHERE user_id = ? ORDER BY position DESC LIMIT ?`;
    return this.attempt(() =>
      this.rows(sql, userId, limit).map((row) => ({ ...toHeader(row), started: JSON.parse(row.fact!) })),
    );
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
      total += count = await this.transaction(() => this.rows(sql, value).length);
    }
    // The write-ahead log still holds the deleted text.
    await this.attempt(() => this.rows('PRAGMA wal_checkpoint(TRUNCATE)'));
    return total;
  }

  private conversationRows(userId: string, id: string, before: number, limit: number): HeaderRow[] {
    const sql = `${SELECT}, legacy FROM runs WHERE user_id = ? AND conversation_id = ? AND position < ? ORDER BY position DESC LIMIT ?`;
    return this.rows(sql, userId, id, before, limit);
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

  private ids(sql: string, ...values: SQLInputValue[]): Promise<string[]> {
    return this.attempt(() => this.rows(sql, ...values).map(({ id }) => id));
  }

  private rows<Row = HeaderRow>(sql: string, ...values: (SQLInputValue | undefined)[]): Row[] {
    if (!this.db) throw new Error('it is closed');
    if (!this.statements.has(sql)) this.statements.set(sql, this.db.prepare(sql));
    return this.statements.get(sql)!.all(...values.map((value) => value ?? null)) as Row[];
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
