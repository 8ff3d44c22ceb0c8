// Leases go by the database's clock, so the instances' clocks need not agree.
const LEASE = "interval '5 seconds'";

export const LEASE_END = `now() + ${LEASE}`;

/** Nobody could renew a lease while Postgres was down, so each gets a full period after its start. */
export const IS_HELD = `(leased_until IS NOT NULL AND greatest(leased_until, pg_postmaster_start_time() + ${LEASE}) > now())`;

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
  RETURNING id`;
