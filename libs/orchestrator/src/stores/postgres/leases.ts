import { type Lease, LEASE_MS, type LeaseState, type RunHeader } from '../../durable/store.js';
import type { Channel } from './channel.js';
import type { Database } from './database.js';

// Leases go by the database's clock, so the instances' clocks need not agree.
const LEASE = `interval '${LEASE_MS} milliseconds'`;

export const LEASE_END = `now() + ${LEASE}`;
/** Longer than the wait for an answer, so that a run whose answer was lost can be deleted before anyone takes it. */
export const FIRST_LEASE_END = "now() + interval '8 seconds'";

/**
 * Nobody could renew a lease while Postgres was away, so each gets a full period after it starts.
 * $2 says that this instance has only just found it again, which tells the same of a network's fault.
 */
const IS_LEASED = `(leased_until IS NOT NULL AND ($2 OR greatest(leased_until, pg_postmaster_start_time() + ${LEASE}) > now()))`;

/** A locked row is being written, which renews it too. A run that was handed on has no lease left to renew. */
const RENEW = `WITH held AS (SELECT * FROM unnest($1::text[], $2::integer[]) AS held (id, epoch)),
  renewed AS (UPDATE runs SET leased_until = ${LEASE_END}, queued_at = NULL WHERE position IN
    (SELECT position FROM runs JOIN held USING (id, epoch) WHERE leased_until IS NOT NULL FOR NO KEY UPDATE OF runs SKIP LOCKED))
  SELECT id, epoch, is_cancelled AS "isCancelled" FROM runs JOIN held USING (id, epoch)`;

/** Marks the runs that need a worker. One that was queued is queued again later, in case its job was lost. */
const DUE = `UPDATE runs SET queued_at = now() WHERE position IN (SELECT position FROM runs
    WHERE (status = 'running' AND NOT ${IS_LEASED} OR expires_at <= $1)
      AND (queued_at IS NULL OR queued_at < now() - interval '10 seconds')
    ORDER BY queued_at NULLS FIRST LIMIT 500 FOR NO KEY UPDATE SKIP LOCKED)
  RETURNING id, epoch`;

const CLAIM = `UPDATE runs SET epoch = epoch + 1, status = 'running', waiting = NULL, for_others = 0, expires_at = NULL,
    leased_until = ${LEASE_END}, queued_at = NULL
  WHERE id = $1 AND NOT ${IS_LEASED} AND epoch = $3 AND status = $4 AND ended_at IS NULL
  RETURNING id, epoch, is_cancelled AS "isCancelled"`;

const LONGEST_GAP_MS = 3_000;

export class PostgresLeases {
  private lastRenewedAt = 0;
  private backInTouchAt = 0;

  /** Renewals go over `channel`, which a busy pool cannot hold up. */
  constructor(
    private readonly db: Database,
    private readonly channel: Channel,
  ) {}

  open(): void {
    this.lastRenewedAt = Date.now();
  }

  async claim({ id, epoch, status }: RunHeader): Promise<LeaseState | undefined> {
    return (await this.db.rows<LeaseState>(CLAIM, id, this.wasOutOfTouch, epoch, status))[0];
  }

  async renew(leases: readonly Lease[]): Promise<LeaseState[]> {
    const kept = await this.channel.rows<LeaseState>(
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

  due(now: number): Promise<Lease[]> {
    return this.db.rows<Lease>(DUE, now, this.wasOutOfTouch);
  }

  private get wasOutOfTouch(): boolean {
    return Date.now() - this.lastRenewedAt > LONGEST_GAP_MS || Date.now() - this.backInTouchAt < LEASE_MS;
  }
}
