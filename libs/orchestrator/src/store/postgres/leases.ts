import { withoutUndefined } from '../../util/json.js';
import { CAN_BE_TAKEN_UP, type HeaderRow, TAKE_UP, tenantColumn, tenantIn } from '../sql/rows.js';
import { type DueRun, type Lease, LEASE_MS, type LeaseState, type RunHeader, type RunStore } from '../store.js';
import type { Channel } from './channel.js';
import type { Database } from './database.js';
import type { QueuedRun } from './run-queue.js';
import { escaped, unescaped } from './user-ids.js';

// Leases go by the database's clock, so the instances' clocks need not agree.
const LEASE = `interval '${LEASE_MS} milliseconds'`;

export const LEASE_END = `now() + ${LEASE}`;
/** Longer than the wait for an answer, so that a run whose answer was lost can be deleted before anyone takes it. */
export const FIRST_LEASE_END = "now() + interval '8 seconds'";

/**
 * Nobody could renew a lease while Postgres was away, so each gets a full period after it starts.
 * The parameter `wasAway` says that this instance has only just found it again, which tells the same of a network's fault.
 */
const isLeased = (wasAway: string): string =>
  `(leased_until IS NOT NULL AND (${wasAway} OR greatest(leased_until, pg_postmaster_start_time() + ${LEASE}) > now()))`;

/** A locked row is being written, which renews it too. A run that was handed on has no lease left to renew. */
const RENEW = `WITH held AS (SELECT * FROM unnest($1::text[], $2::integer[]) AS held (id, epoch)),
  renewed AS (UPDATE runs SET leased_until = ${LEASE_END}, queued_at = NULL WHERE position IN
    (SELECT position FROM runs JOIN held USING (id, epoch) WHERE leased_until IS NOT NULL FOR NO KEY UPDATE OF runs SKIP LOCKED))
  SELECT id, epoch, is_cancelled AS "isCancelled", settlement_count AS settlements FROM runs JOIN held USING (id, epoch)`;

const IS_NEW = 'epoch = 1 AND leased_until IS NULL';

/**
 * Marks the runs that need a worker. One that was queued is queued again later, in case its job was lost.
 * Of an owner's new runs, only the oldest $3 are in the queue at a time, so that other users' need not wait for the rest.
 */
const DUE = `WITH held_back AS MATERIALIZED (SELECT position FROM
    (SELECT position, row_number() OVER (PARTITION BY user_id, tenant ORDER BY position) AS place, ${IS_NEW} AS is_new
      FROM runs WHERE status = 'running' AND user_id IS NOT NULL) AS ranked WHERE place > $3 AND is_new),
  marked AS (UPDATE runs SET queued_at = now() WHERE position IN (SELECT position FROM runs
    WHERE (status = 'running' AND NOT ${isLeased('$2')} OR expires_at <= $1)
      AND (queued_at IS NULL OR queued_at < now() - interval '10 seconds') AND position NOT IN (SELECT position FROM held_back)
    ORDER BY queued_at NULLS FIRST, position LIMIT 500 FOR NO KEY UPDATE SKIP LOCKED)
  RETURNING position, id, epoch, user_id, tenant, status = 'running' AND ${IS_NEW} AS "isNew")
  SELECT * FROM marked ORDER BY position`;

/** Counts the runs of a new run's owner that are ahead of it. If there are $3, it is left for a sweep to find. */
const RUNS_AHEAD = `WITH ahead AS (SELECT count(*)::integer AS count FROM (SELECT FROM runs
    WHERE status = 'running' AND user_id = $2 AND tenant = $4 AND position < (SELECT position FROM runs WHERE id = $1) LIMIT $3) AS earlier),
  held_back AS (UPDATE runs SET queued_at = NULL WHERE id = $1 AND (SELECT count FROM ahead) >= $3)
  SELECT count FROM ahead`;

/** A sweep comes only twice a second, so fewer than this would leave workers idle in between. */
const LEAST_QUEUED = 100;
const mostQueued = (perUser: number): number => Math.min(Math.max(perUser, LEAST_QUEUED), 1_000_000);

const CLAIM = `UPDATE runs SET ${TAKE_UP}, leased_until = ${LEASE_END}, queued_at = NULL
  WHERE ${CAN_BE_TAKEN_UP} AND NOT ${isLeased('$4')} RETURNING id, epoch, is_cancelled AS "isCancelled"`;

const LONGEST_GAP_MS = 3_000;

export class PostgresLeases {
  private lastRenewedAt = 0;
  private backInTouchAt = 0;
  /** Those from `due()` that have never had a process. */
  private readonly newRuns = new WeakSet<DueRun>();

  /** Renewals go over `channel`, which a busy pool cannot hold up. */
  constructor(
    private readonly db: Database,
    private readonly channel: Channel,
  ) {}

  open(): void {
    this.lastRenewedAt = Date.now();
  }

  async claim({ id, epoch, status }: RunHeader): Promise<LeaseState | undefined> {
    return (await this.db.rows<LeaseState>(CLAIM, id, epoch, status, this.wasOutOfTouch))[0];
  }

  async renew(leases: readonly Lease[]): ReturnType<RunStore['renew']> {
    const kept = await this.channel.rows<LeaseState & { settlements: number }>(
      RENEW,
      leases.map(({ id }) => id),
      leases.map(({ epoch }) => epoch),
    );
    if (Date.now() - this.lastRenewedAt > LONGEST_GAP_MS) this.backInTouchAt = Date.now();
    this.lastRenewedAt = Date.now();
    return kept;
  }

  async release({ id, epoch }: Lease): Promise<void> {
    await this.db.rows(
      'UPDATE runs SET leased_until = NULL, queued_at = now() WHERE id = $1 AND epoch = $2',
      id,
      epoch,
    );
  }

  async due(now: number, perUser: number): Promise<DueRun[]> {
    const rows = await this.db.rows<HeaderRow & { isNew: boolean }>(DUE, now, this.wasOutOfTouch, mostQueued(perUser));
    return rows.map(({ id, epoch, user_id, tenant, isNew }) => {
      const run = withoutUndefined({ id, epoch, userId: unescaped(user_id), tenant: tenantIn({ tenant }).tenant });
      if (isNew) this.newRuns.add(run);
      return run;
    });
  }

  /** Where a run goes in the queue. `undefined` if it must wait outside it. */
  async placeOf(run: DueRun, wanted: 'first' | 'last' | 'due', perUser: number): Promise<QueuedRun | undefined> {
    if (wanted !== 'last') return { ...run, place: this.newRuns.has(run) ? 'behind' : 'ahead' };
    const most = mostQueued(perUser);
    const [{ count }] = (await this.db.rows(RUNS_AHEAD, run.id, escaped(run.userId), most, tenantColumn(run))) as [
      { count: number },
    ];
    // A user's only run goes before the backlogs of others.
    return count >= most ? undefined : { ...run, place: count > 0 ? 'behind' : undefined };
  }

  private get wasOutOfTouch(): boolean {
    return Date.now() - this.lastRenewedAt > LONGEST_GAP_MS || Date.now() - this.backInTouchAt < LEASE_MS;
  }
}
