// Leases go by the database's clock, so the instances' clocks need not agree.
export const LEASE_MS = 5_000;
const LEASE = `interval '${LEASE_MS} milliseconds'`;

export const LEASE_END = `now() + ${LEASE}`;
/** Longer than the wait for an answer, so that a run whose answer was lost can be deleted before anyone takes it. */
export const FIRST_LEASE_END = "now() + interval '8 seconds'";

/**
 * Nobody could renew a lease while Postgres was away, so each gets a full period after it starts.
 * $2 says that this instance has only just found it again, which tells the same of a network's fault.
 */
export const IS_HELD = `(leased_until IS NOT NULL AND ($2 OR greatest(leased_until, pg_postmaster_start_time() + ${LEASE}) > now()))`;

/** A locked row is being written, which renews it too. A run that was handed on has no lease left to renew. */
export const RENEW = `WITH held AS (SELECT * FROM unnest($1::text[], $2::integer[]) AS held (id, epoch)),
  renewed AS (UPDATE runs SET leased_until = ${LEASE_END}, queued_at = NULL WHERE position IN
    (SELECT position FROM runs JOIN held USING (id, epoch) WHERE leased_until IS NOT NULL FOR NO KEY UPDATE OF runs SKIP LOCKED))
  SELECT id, epoch, is_cancelled AS "isCancelled" FROM runs JOIN held USING (id, epoch)`;

export const RELEASE = 'UPDATE runs SET leased_until = NULL, queued_at = now() WHERE id = $1 AND epoch = $2';

/** Marks the runs that need a worker. One that was queued is queued again later, in case its job was lost. */
export const SWEEP = `UPDATE runs SET queued_at = now() WHERE position IN (SELECT position FROM runs
    WHERE (status = 'running' AND NOT ${IS_HELD} OR expires_at <= $1)
      AND (queued_at IS NULL OR queued_at < now() - interval '10 seconds')
    ORDER BY queued_at NULLS FIRST LIMIT 500 FOR NO KEY UPDATE SKIP LOCKED)
  RETURNING id, epoch`;
