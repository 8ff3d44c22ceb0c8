import { setTimeout as sleep } from 'node:timers/promises';
import type { Settlement } from '../../features/waiting/answer.js';
import type { StoreError } from '../../types/errors.js';
import { STORABLE_NAME } from '../../util/text.js';
import { Attachments } from '../sql/attachments.js';
import { ADD_SETTLEMENT, HEADER_COLUMNS, type HeaderRow, indexValues, SET_INDEX } from '../sql/rows.js';
import { ofConversation, SqlStore } from '../sql/sql-store.js';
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
} from '../store.js';
import type { PostgresCoordinator } from './coordinator.js';
import type { Database } from './database.js';
import { FIRST_LEASE_END, LEASE_END, type PostgresLeases } from './leases.js';
import { escaped, unescaped } from './user-ids.js';

const CLOSE_MS = 5_000;

/** One text, since pg needs many times the size of a `text[]` to escape it. JSON has no line break of its own. */
const asLines = (facts: readonly StoredFact[], attachments: Attachments): string =>
  facts.map(attachments.stringify).join('\n');

/** More parts of a statement that has a `run`, if there are any attachments. It adds their parameter to `values`. */
function saving({ all }: Attachments, values: unknown[]): string {
  if (all.length === 0) return '';
  const lines = `$${values.push(all.map((file) => file.join(' ')).join('\n'))}`;
  return `, saved AS (INSERT INTO attachments (digest, data)
      SELECT split_part(line, ' ', 1), split_part(line, ' ', 2) FROM run, string_to_table(${lines}, E'\\n') AS line
      ON CONFLICT (digest) DO UPDATE SET saves = attachments.saves + 1 RETURNING digest),
    used AS (INSERT INTO attachment_uses SELECT position, digest FROM run, saved ON CONFLICT DO NOTHING)`;
}

export class PostgresStore extends SqlStore implements RunStore {
  constructor(
    private readonly db: Database,
    private readonly leases: PostgresLeases,
    readonly coordinator: PostgresCoordinator,
  ) {
    super();
  }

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
    const [conflicts, values] = this.conflictQuery(run);
    const attachments = new Attachments();
    const all = [
      ...values,
      run.id,
      run.assistant,
      run.request,
      asLines(facts, attachments),
      JSON.stringify(run.outline),
      JSON.stringify(run.title),
    ];
    const more = saving(attachments, all);
    // The run that was in the way can end or go before we have read it.
    for (;;) {
      const created = await this.insert(run, conflicts, more, all);
      if (created) return { run: this.toHeader(created) };
      const [other] = await this.query(conflicts, values);
      if (other) return { conflict: other.more, run: this.toHeader(other) };
    }
  }

  async facts(id: string, from: number): Promise<StoredFact[]> {
    const sql = `SELECT fact AS more FROM (SELECT seq, fact, sum(octet_length(fact)) OVER (ORDER BY seq) - octet_length(fact) AS before
      FROM facts WHERE run = (SELECT position FROM runs WHERE id = $1) AND seq > $2) AS rest WHERE before < ${PAGE_BYTES} ORDER BY seq`;
    return this.parseFacts(await this.query(sql, [id, from], ({ more }) => more));
  }

  /** The update locks the run's row, so a claim comes wholly before these facts or wholly after. */
  async append({ id, epoch, from, facts, index }: Commit): Promise<boolean> {
    const change = index
      ? `${SET_INDEX}, leased_until = NULL`
      : `leased_until = CASE WHEN leased_until IS NOT NULL THEN ${LEASE_END} END`;
    const attachments = new Attachments();
    const values = [id, epoch, ...(index ? indexValues(index, attachments) : []), from, asLines(facts, attachments)];
    const sql = `WITH run AS (UPDATE runs SET ${change} WHERE id = $1 AND epoch = $2 RETURNING position),
      added AS (INSERT INTO facts SELECT position, $${values.length - 1} + n, fact FROM run, string_to_table($${values.length}, E'\\n') WITH ORDINALITY AS batch (fact, n)
        ON CONFLICT DO NOTHING)
      ${saving(attachments, values)} SELECT FROM run`;
    return (await this.db.rows(sql, ...values)).length > 0;
  }

  claim(run: RunHeader): Promise<LeaseState | undefined> {
    return this.leases.claim(run);
  }

  renew(leases: readonly Lease[]): ReturnType<RunStore['renew']> {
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

  due(now: number, perUser: number): Promise<DueRun[]> {
    return this.leases.due(now, perUser);
  }

  protected query<T = HeaderRow>(
    sql: string,
    values: unknown[],
    convert = (row: HeaderRow): T => row as T,
  ): Promise<T[]> {
    return this.db.withClient(async (client) => (await client.query(sql, values)).rows.map(convert));
  }

  protected explain(error: unknown): StoreError {
    return this.db.explain(error);
  }

  protected override userColumn(userId: string | undefined): string | undefined {
    return escaped(userId);
  }

  protected override userIn(column: string | null): string | undefined {
    return unescaped(column);
  }

  /** Unique indexes settle a race within a tenant. They do not see an unlabelled run, which `conflicts` does. */
  private insert(
    { id, idempotencyKey, conversationId }: NewRun,
    conflicts: string,
    more: string,
    values: unknown[],
  ): Promise<HeaderRow | undefined> {
    const isFree = (idempotencyKey ?? conversationId) ? `NOT EXISTS (${conflicts})` : 'true';
    const titled = `${ofConversation('$4')} AND title IS NOT NULL`;
    const [title, untitling] =
      conversationId === undefined
        ? ['$10', '']
        : [
            `coalesce((SELECT title FROM runs WHERE ${titled} LIMIT 1), $10)`,
            `, last AS (UPDATE runs SET title = NULL WHERE ${titled} AND EXISTS (SELECT FROM run))`,
          ];
    const sql = `WITH run AS (INSERT INTO runs (user_id, tenant, idempotency_key, conversation_id, id, assistant, request, outline, title, leased_until)
        SELECT $1, $2, $3, $4, $5, $6, $7, $9, ${title}, ${FIRST_LEASE_END} WHERE ${isFree} ON CONFLICT DO NOTHING RETURNING ${HEADER_COLUMNS}),
      first AS (INSERT INTO facts SELECT position, n, fact FROM run, string_to_table($8, E'\\n') WITH ORDINALITY AS batch (fact, n))
      ${untitling} ${more} SELECT * FROM run`;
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
}
