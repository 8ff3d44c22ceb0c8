import type { DatabaseSync, SQLInputValue, StatementSync } from 'node:sqlite';
import { setImmediate as breathe, setTimeout as sleep } from 'node:timers/promises';
import type { Settlement } from '../../features/waiting/answer.js';
import type { StoreError } from '../../types/errors.js';
import { aName } from '../../util/check-options.js';
import { Attachments } from '../sql/attachments.js';
import {
  ADD_SETTLEMENT,
  CAN_BE_TAKEN_UP,
  HEADER_COLUMNS,
  type HeaderRow,
  indexValues,
  SET_INDEX,
  TAKE_UP,
} from '../sql/rows.js';
import { ofConversation, select, SqlStore } from '../sql/sql-store.js';
import {
  asDueRun,
  type Commit,
  type DueRun,
  type Lease,
  type LeaseState,
  type NewRun,
  PAGE_BYTES,
  type RunHeader,
  type RunStore,
  type StoredFact,
} from '../store.js';
import { explainSqliteError, lockFile, openDatabase } from './file.js';
import { LocalLeases } from './local-leases.js';
import { SharedCommits } from './shared-commits.js';

const LOCK_WAIT_MS = 2_000;
const UPDATE_INDEX = `UPDATE runs SET ${SET_INDEX} WHERE id = $1 AND epoch = $2`;

/** Keeps runs in one SQLite file, for one process at a time. */
export function sqliteStore(path: string): RunStore {
  aName(path, 'The path given to sqliteStore()');
  return new SqliteStore(path);
}

export class SqliteStore extends SqlStore implements RunStore {
  /** As many as this share a commit. More would only stand in a quiet user's way. */
  readonly concurrency = 64;
  protected db?: DatabaseSync;
  private lock?: DatabaseSync;
  private leases = new LocalLeases();
  private readonly commits = new SharedCommits((work) => this.transaction(work));
  private readonly statements = new Map<string, StatementSync>();

  constructor(private readonly path: string) {
    super();
  }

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
    await this.commits.committing;
    this.statements.clear();
    this.leases = new LocalLeases();
    this.db?.close();
    this.lock?.close();
    this.db = this.lock = undefined;
  }

  create(run: NewRun, facts: readonly StoredFact[]): ReturnType<RunStore['create']> {
    const insert = `INSERT INTO runs (user_id, tenant, idempotency_key, conversation_id, id, assistant, request, outline, title, holds_conversation)
      VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 1) RETURNING ${HEADER_COLUMNS}`;
    const [conflicts, values] = this.conflictQuery(run);
    return this.commit(() => {
      const [other] = (run.idempotencyKey ?? run.conversationId) ? this.rows(conflicts, ...values) : [];
      if (other) return { conflict: other.more, run: this.toHeader(other) };

      const titled = `${ofConversation('$3')} AND title IS NOT NULL`;
      const owned = [values[0], values[1], run.conversationId];
      const [last] =
        run.conversationId === undefined ? [] : this.rows(`SELECT title AS more FROM runs WHERE ${titled}`, ...owned);
      if (last) this.rows(`UPDATE runs SET title = NULL WHERE ${titled}`, ...owned);
      const title = last?.more ?? JSON.stringify(run.title);
      const header = this.toHeader(
        this.rows(insert, ...values, run.id, run.assistant, run.request, JSON.stringify(run.outline), title)[0]!,
      );
      this.insertFacts(header.position, 0, facts, new Attachments());
      this.leases.grant(header);
      return { run: header };
    });
  }

  async facts(id: string, from: number): Promise<StoredFact[]> {
    const sql = 'SELECT fact FROM facts JOIN runs ON run = position WHERE id = ? AND seq > ? ORDER BY seq';
    const page = await this.attempt(() => {
      const facts: string[] = [];
      let chars = 0;
      for (const { fact } of this.statement(sql).iterate(id, from) as Iterable<{ fact: string }>) {
        facts.push(fact);
        if ((chars += fact.length) >= PAGE_BYTES) break;
      }
      return facts;
    });
    return this.parseFacts(page);
  }

  async append({ id, epoch, from, facts, index }: Commit): Promise<boolean> {
    const isOurs = await this.commit(() => {
      const position = this.positionAt({ id, epoch });
      if (position === undefined) return false;
      const attachments = new Attachments();
      if (index) this.rows(UPDATE_INDEX, id, epoch, ...indexValues(index, attachments));
      this.insertFacts(position, from, facts, attachments);
      return true;
    });
    if (isOurs && index?.endedAt !== undefined) this.leases.forget(id);
    else if (index) this.leases.release({ id, epoch });
    return isOurs;
  }

  claim({ id, epoch, status }: RunHeader): Promise<LeaseState | undefined> {
    const sql = `UPDATE runs SET ${TAKE_UP} WHERE ${CAN_BE_TAKEN_UP} RETURNING id, epoch`;
    return this.attempt(() => {
      const [claimed] = this.leases.isLive(id) ? [] : this.rows(sql, id, epoch, status);
      return claimed && this.leases.grant(claimed);
    });
  }

  renew(leases: readonly Lease[]): ReturnType<RunStore['renew']> {
    const sql = 'SELECT settlement_count AS more FROM runs WHERE id = $1 AND epoch = $2';
    return this.attempt(() =>
      leases.flatMap((lease) =>
        this.rows(sql, lease.id, lease.epoch).map(({ more }) => ({ ...this.leases.renew(lease), settlements: more })),
      ),
    );
  }

  async release(lease: Lease): Promise<void> {
    this.leases.release(lease);
  }

  async requestCancel(id: string): Promise<void> {
    this.leases.requestCancel(id);
  }

  addSettlement(id: string, settlement: Settlement): Promise<boolean> {
    return this.commit(() => {
      const sql = `UPDATE runs SET ${ADD_SETTLEMENT} WHERE id = $1 RETURNING position, settlement_count AS seq`;
      const [run] = this.rows<{ position: number; seq: number }>(sql, id);
      if (run)
        this.rows('INSERT INTO settlements VALUES ($1, $2, $3)', run.position, run.seq, JSON.stringify(settlement));
      return run !== undefined;
    });
  }

  async due(now: number): Promise<DueRun[]> {
    const sql = `${select()} FROM runs WHERE status = 'running' UNION ALL ${select()} FROM runs INDEXED BY runs_expiring WHERE expires_at <= $1 ORDER BY position`;
    return (await this.query(sql, [now], this.toHeader)).filter(({ id }) => !this.leases.isLive(id)).map(asDueRun);
  }

  protected query<T = HeaderRow>(
    sql: string,
    values: unknown[],
    convert = (row: HeaderRow): T => row as T,
  ): Promise<T[]> {
    return this.attempt(() => this.rows(sql, ...values).map(convert));
  }

  protected override async onDeleted(ids: string[]): Promise<void> {
    for (const id of ids) this.leases.forget(id);
    // The write-ahead log still holds the deleted text.
    await (ids.length > 0 ? breathe() : this.query('PRAGMA wal_checkpoint(TRUNCATE)', []));
  }

  private positionAt({ id, epoch }: Lease): number | undefined {
    return this.rows<{ position: number }>('SELECT position FROM runs WHERE id = $1 AND epoch = $2', id, epoch)[0]
      ?.position;
  }

  protected explain(error: unknown): StoreError {
    return explainSqliteError(error, this.path);
  }

  private insertFacts(position: number, from: number, facts: readonly StoredFact[], attachments: Attachments): void {
    for (const [index, fact] of facts.entries()) {
      this.rows(
        'INSERT INTO facts VALUES ($1, $2, $3) ON CONFLICT DO NOTHING',
        position,
        from + index + 1,
        attachments.stringify(fact),
      );
    }
    for (const [digest, data] of attachments.all) {
      this.rows('INSERT INTO attachments (digest, data) VALUES ($1, $2) ON CONFLICT DO NOTHING', digest, data);
      this.rows('INSERT INTO attachment_uses VALUES ($1, $2) ON CONFLICT DO NOTHING', position, digest);
    }
  }

  /** SQLite takes Postgres's `$1` for a parameter's name. */
  private rows<Row = HeaderRow>(sql: string, ...values: unknown[]): Row[] {
    const named = Object.fromEntries(values.map((value, index) => [`$${index + 1}`, (value ?? null) as SQLInputValue]));
    return this.statement(sql).all(named) as Row[];
  }

  private statement(sql: string): StatementSync {
    if (!this.db) throw new Error('it is closed');
    if (!this.statements.has(sql)) this.statements.set(sql, this.db.prepare(sql));
    return this.statements.get(sql)!;
  }

  /** In memory there is no disk to wait for, and a test's fake timers must not hold the work up. */
  private commit<T>(work: () => T): Promise<T> {
    return this.path === ':memory:' ? this.transaction(work) : this.commits.add(work);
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
        const error = this.explain(cause);
        if (error.code !== 'store_locked' || waitedMs >= LOCK_WAIT_MS) throw error;
      }
      await sleep(50);
    }
  }
}
