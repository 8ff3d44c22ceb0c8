import type { Settlement } from '../../features/waiting/answer.js';
import type { StoreError } from '../../types/errors.js';
import type { Owner, Staff } from '../../types/owner.js';
import { upgradeMemory, upgradeWaiting } from '../format.js';
import type { NewRun, RunFilter, RunHeader, RunStore, StoredFact, TwinClaim } from '../store.js';
import { hasAttachments, withAttachments } from './attachments.js';
import { HEADER_COLUMNS, type HeaderRow, tenantColumn, tenantIn } from './rows.js';

const DELETE_BATCH = 200;
const positionOf = (parameter: string): string => `(SELECT position FROM runs WHERE id = ${parameter})`;

/** Postgres counts a file's saves, so one that a run takes up meanwhile no longer matches, and stays. */
const DELETE_UNUSED = `DELETE FROM attachments WHERE (digest, saves) IN (SELECT digest, saves FROM attachments
  WHERE digest > $1 AND NOT EXISTS (SELECT 1 FROM attachment_uses WHERE attachment_uses.digest = attachments.digest)
  ORDER BY digest LIMIT 20) RETURNING digest AS id`;

const ONLY = {
  open: 'ended_at IS NULL',
  'in doubt': 'has_doubt = 1',
  unlabelled: "tenant = '' AND user_id IS NOT NULL",
};

export const select = (more?: string): string => `SELECT ${HEADER_COLUMNS}${more ? `, ${more} AS more` : ''}`;

/** The first `$3` rows of several queries together. Each is cut short by itself, so that it can follow an index. */
function firstOf(queries: string[], direction: 'ASC' | 'DESC', order = 'position'): string {
  const parts = queries.map((query) => `SELECT * FROM (${query} ORDER BY ${order} ${direction} LIMIT $3) AS part`);
  return `${parts.join(' UNION ALL ')} ORDER BY ${order} ${direction} LIMIT $3`;
}

/** A query once for the tenant `$2`, and once for the rows that an earlier release left unlabelled. */
const inTenant = (query: string, column = 'tenant'): string[] =>
  ['$2', "''"].map((tenant) => `${query} AND ${column} = ${tenant}`);

export const ofConversation = (id: string): string => `user_id = $1 AND tenant IN ($2, '') AND conversation_id = ${id}`;

/** The queries that SQLite and Postgres share. In those about an owner, `$1` is the user's id and `$2` the tenant. */
export abstract class SqlStore {
  /** Runs one statement. It rejects with a `StoreError`, also if `convert` finds damaged data. */
  protected abstract query<T = HeaderRow>(
    sql: string,
    values: unknown[],
    convert?: (row: HeaderRow) => T,
  ): Promise<T[]>;
  protected abstract explain(error: unknown): StoreError;
  /** Called for each batch of runs that has been deleted, and at last for an empty one. */
  protected async onDeleted(_ids: string[]): Promise<void> {}

  /** A user's id as this database keeps it, and back. */
  protected userColumn(userId: string | undefined): string | undefined {
    return userId;
  }
  protected userIn(column: string | null): string | undefined {
    return column ?? undefined;
  }

  async find(id: string): Promise<RunHeader | undefined> {
    return (await this.query(`${select()} FROM runs WHERE id = $1`, [id], this.toHeader))[0];
  }

  async latestOf(owner: Owner, request: string): ReturnType<RunStore['latestOf']> {
    // A digest has its user's id in it.
    const sql = `${select('is_answered')} FROM runs WHERE request = $1 AND tenant IN ($2, '') ORDER BY position DESC LIMIT 1`;
    const convert = (row: HeaderRow): RunHeader & { isAnswered: boolean } => ({
      ...this.toHeader(row),
      isAnswered: !!row.more,
    });
    return (await this.query(sql, [request, tenantColumn(owner)], convert))[0];
  }

  async markAnswered(id: string): Promise<void> {
    await this.query('UPDATE runs SET is_answered = true WHERE id = $1', [id]);
  }

  async twinClaim(digest: string): Promise<TwinClaim | undefined> {
    return (await this.query('SELECT claim AS more FROM twin_claims WHERE digest = $1', [digest], asJson))[0];
  }

  async swapTwinClaim(digest: string, claim: TwinClaim, holder?: string): Promise<boolean> {
    const sql =
      holder === undefined
        ? 'INSERT INTO twin_claims SELECT $1, position, $3 FROM runs WHERE id = $2 ON CONFLICT DO NOTHING RETURNING run'
        : `UPDATE twin_claims SET run = position, claim = $3 FROM runs WHERE id = $2 AND digest = $1 AND run = ${positionOf('$4')} RETURNING run`;
    return (await this.query(sql, [digest, claim.runId, JSON.stringify(claim), holder ?? []].flat())).length > 0;
  }

  settlements(id: string, from: number): Promise<Settlement[]> {
    const sql = `SELECT settlement AS more FROM settlements WHERE run = ${positionOf('$1')} AND seq > $2 ORDER BY seq`;
    return this.query(sql, [id, from], asJson);
  }

  parked(approver: Staff, after: number, limit: number): ReturnType<RunStore['parked']> {
    const parked = `${select('waiting')} FROM runs WHERE position > $4 AND`;
    const own = inTenant(`${parked} waiting IS NOT NULL AND ended_at IS NULL AND for_others = 0 AND user_id = $1`);
    const others = approver.crossesTenants ? [`${parked} for_others = 1`] : inTenant(`${parked} for_others = 1`);
    return this.query(firstOf([...own, ...others], 'ASC'), [...this.columnsOf(approver), limit, after], (row) => ({
      ...this.toHeader(row),
      waiting: upgradeWaiting(asJson(row)),
    }));
  }

  list({ userId, inReachOf, only }: RunFilter, after: number, limit: number): Promise<RunHeader[]> {
    const values: unknown[] = [after, limit];
    const parameter = (value: unknown): string => `$${values.push(value)}`;
    const conditions = [
      'position > $1',
      only && ONLY[only],
      userId !== undefined && `user_id = ${parameter(this.userColumn(userId))}`,
      inReachOf?.crossesTenants === false && `tenant IN (${parameter(tenantColumn(inReachOf))}, '')`,
    ];
    const sql = `${select()} FROM runs WHERE ${conditions.filter(Boolean).join(' AND ')} ORDER BY position LIMIT $2`;
    return this.query(sql, values, this.toHeader);
  }

  async conversation(owner: Owner, id: string, before: number, limit: number): ReturnType<RunStore['conversation']> {
    const runs = inTenant(
      `${select('memory')} FROM runs WHERE user_id = $1 AND position < $4 AND conversation_id = $5`,
    );
    const rows = await this.query(firstOf(runs, 'DESC'), [...this.columnsOf(owner), limit, before, id]);
    const page: Awaited<ReturnType<RunStore['conversation']>> = [];
    for (const row of rows)
      page.push({
        ...this.toHeader(row),
        memory: row.more ? upgradeMemory(await this.parse(row.more), row.id) : undefined,
      });
    return page;
  }

  async conversations(owner: Owner, before: number, limit: number): ReturnType<RunStore['conversations']> {
    const runs = inTenant(
      `${select('title, outline')} FROM runs WHERE user_id = $1 AND position < $4 AND title IS NOT NULL`,
    );
    return this.query(firstOf(runs, 'DESC'), [...this.columnsOf(owner), limit, before], (row) => ({
      ...this.toHeader(row),
      title: JSON.parse(row.title!),
      outline: asJson(row) ?? undefined,
    }));
  }

  async setTitle(owner: Owner, id: string, title: string): Promise<boolean> {
    const sql = `UPDATE runs SET title = $4 WHERE ${ofConversation('$3')} AND title IS NOT NULL RETURNING position`;
    return (await this.query(sql, [...this.columnsOf(owner), id, JSON.stringify(title)])).length > 0;
  }

  async deleteConversation(owner: Owner, id: string): Promise<void> {
    const [values, done] = [[...this.columnsOf(owner), id], 'ended_at IS NOT NULL AND has_doubt = 0'];
    await this.query(
      `UPDATE runs SET conversation_id = NULL, memory = NULL, title = NULL WHERE ${ofConversation('$3')} AND NOT (${done})`,
      values,
    );
    await this.deleteWhere(`${ofConversation('$3')} AND ${done}`, values);
  }

  recent(owner: Owner, before: number, limit: number): ReturnType<RunStore['recent']> {
    const runs = inTenant(`${select('outline')} FROM runs WHERE user_id = $1 AND position < $4`);
    return this.query(firstOf(runs, 'DESC'), [...this.columnsOf(owner), limit, before], (row) => ({
      ...this.toHeader(row),
      outline: asJson(row) ?? undefined,
    }));
  }

  search(
    { tenant, userId, status }: Parameters<RunStore['search']>[0],
    before: number,
    limit: number,
  ): ReturnType<RunStore['search']> {
    const values: unknown[] = [before, tenantColumn({ tenant: tenant ?? undefined }), limit];
    const conditions = [
      'position < $1 AND CAST($2 AS text) IS NOT NULL',
      // Always true. SQLite's index of a tenant's runs demands it, or other queries would prefer that to their smaller ones.
      "status <> ''",
      userId !== undefined && `user_id = $${values.push(this.userColumn(userId))}`,
      status !== undefined && `status = $${values.push(status)}`,
    ];
    const runs = `${select('outline, tally')} FROM runs WHERE ${conditions.filter(Boolean).join(' AND ')}`;
    const queries = tenant === undefined ? [runs] : inTenant(runs).slice(0, tenant === null ? 2 : 1);
    return this.query(firstOf(queries, 'DESC'), values, (row) => ({
      ...this.toHeader(row),
      outline: JSON.parse(row.outline!) ?? undefined,
      tally: asJson(row) ?? undefined,
    }));
  }

  async addDecider(id: string, decider: Owner): Promise<void> {
    const highest = (tenant: string): string =>
      `coalesce((SELECT max(turn) FROM deciders WHERE decider = $1 AND tenant = ${tenant}), 0)`;
    const sql = `INSERT INTO deciders (decider, tenant, run, turn) SELECT $1, $2, position, 1 + coalesce(nullif(${highest('$2')}, 0), ${highest("''")})
      FROM runs WHERE id = $3 ON CONFLICT (decider, tenant, run) DO UPDATE SET turn = excluded.turn`;
    await this.query(sql, [...this.columnsOf(decider), id]);
  }

  async decidedBy(approver: Staff, before: number, limit: number): ReturnType<RunStore['decidedBy']> {
    const inReach = approver.crossesTenants ? '' : "AND runs.tenant IN ($2, '')";
    const decided = `${select('turn')} FROM deciders CROSS JOIN runs WHERE position = run AND decider = $1 AND turn < $4 ${inReach}`;
    const sql = firstOf(inTenant(decided, 'deciders.tenant'), 'DESC', 'more');
    const runs = await this.query(sql, [...this.columnsOf(approver), limit, before], (row) => ({
      ...this.toHeader(row),
      order: Number(row.more),
    }));
    // An earlier release may have noted the same run, without a tenant.
    return runs.filter(({ id }, at) => runs.findIndex((run) => run.id === id) === at);
  }

  async label(owner: Owner): Promise<number> {
    const sql = "UPDATE runs SET tenant = $2 WHERE user_id = $1 AND tenant = '' RETURNING position";
    return (await this.query(sql, this.columnsOf(owner))).length;
  }

  deleteOf(owner: Owner): Promise<number> {
    return this.deleteWhere("user_id = $1 AND tenant IN ($2, '')", this.columnsOf(owner));
  }

  deleteEndedBefore(time: number): Promise<number> {
    return this.deleteWhere('ended_at < $1 AND has_doubt = 0', [time]);
  }

  /** A page ends with the first fact that has attachments, since those did not count towards its size. */
  protected async parseFacts(texts: string[]): Promise<StoredFact[]> {
    const facts: StoredFact[] = [];
    for (const text of texts) {
      if (hasAttachments(text)) return [...facts, await this.parse(text)];
      facts.push(this.parseJson(text));
    }
    return facts;
  }

  private async parse(stored: string): Promise<any> {
    const read = async (digest: string): Promise<string | undefined> =>
      (await this.query('SELECT data AS more FROM attachments WHERE digest = $1', [digest]))[0]?.more;
    return this.parseJson(hasAttachments(stored) ? await withAttachments(stored, read) : stored);
  }

  private parseJson(text: string): any {
    try {
      return JSON.parse(text);
    } catch (error) {
      throw this.explain(error);
    }
  }

  /** The owner's run that is in the way of a new one. */
  protected conflictQuery(run: NewRun): [sql: string, values: unknown[]] {
    const owner = `${run.userId === undefined ? 'CAST($1 AS text) IS NULL AND user_id IS NULL' : 'user_id = $1'} AND tenant IN ($2, '')`;
    const sql = `${select("'key'")} FROM runs WHERE ${owner} AND idempotency_key = $3 UNION ALL
      ${select("'conversation'")} FROM runs WHERE ${owner} AND conversation_id = $4 AND holds_conversation = 1 ORDER BY more DESC LIMIT 1`;
    return [sql, [...this.columnsOf(run), run.idempotencyKey, run.conversationId]];
  }

  protected readonly toHeader = (row: HeaderRow): RunHeader => ({
    position: Number(row.position),
    id: row.id,
    userId: this.userIn(row.user_id),
    ...tenantIn(row),
    conversationId: row.conversation_id ?? undefined,
    assistant: row.assistant ?? undefined,
    status: row.status,
    epoch: row.epoch,
    endedAt: row.ended_at === null ? undefined : Number(row.ended_at),
  });

  private columnsOf(owner: Owner): unknown[] {
    return [this.userColumn(owner.userId), tenantColumn(owner)];
  }

  private async deleteUnusedAttachments(): Promise<void> {
    // Any digest of a batch is a place before which none is left.
    for (let after: string | undefined = ''; after !== undefined;)
      [after] = await this.query(DELETE_UNUSED, [after], ({ id }) => id);
  }

  /** In batches, so that no statement is long, and other runs go on meanwhile. */
  private async deleteWhere(condition: string, values: unknown[]): Promise<number> {
    const sql = `DELETE FROM runs WHERE position IN (SELECT position FROM runs WHERE ${condition} LIMIT ${DELETE_BATCH}) RETURNING id`;
    for (let total = 0; ;) {
      const ids = await this.query(sql, values, ({ id }) => id);
      // Also when no run was deleted, since the last call may have been stopped before this.
      if (ids.length === 0) await this.deleteUnusedAttachments();
      await this.onDeleted(ids);
      if (ids.length === 0) return total;
      total += ids.length;
    }
  }
}

export const asJson = ({ more }: HeaderRow): any => JSON.parse(more);
