import type pg from 'pg';
import { StoreError } from '../../types/errors.js';
import { requireOwnSchema } from './application.js';
import type { Address } from './database.js';

/** `store_format.version` is how many of these have been applied. Add to the list, and never change a released entry. */
const MIGRATIONS = [
  // Facts are text, since jsonb refuses a NUL and reorders keys.
  `CREATE TABLE store_format (version integer NOT NULL, channel uuid NOT NULL DEFAULT gen_random_uuid());
  INSERT INTO store_format VALUES (0);
  CREATE TABLE runs (
    position bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text NOT NULL UNIQUE,
    user_id text,
    conversation_id text,
    idempotency_key text,
    status text NOT NULL DEFAULT 'running',
    epoch integer NOT NULL DEFAULT 1,
    ended_at bigint,
    expires_at bigint,
    for_others integer NOT NULL DEFAULT 0,
    approvals text,
    legacy text,
    leased_until timestamptz,
    queued_at timestamptz,
    is_cancelled boolean NOT NULL DEFAULT false
  ) WITH (fillfactor = 80);
  CREATE TABLE facts (
    run bigint NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq integer NOT NULL,
    fact text NOT NULL,
    PRIMARY KEY (run, seq)
  );
  CREATE TABLE rate_limits (key varchar(255) PRIMARY KEY, points integer NOT NULL DEFAULT 0, expire bigint);
  CREATE TABLE open_breakers (name text PRIMARY KEY, until timestamptz NOT NULL);
  CREATE INDEX runs_of_user ON runs (user_id, position);
  CREATE INDEX runs_of_conversation ON runs (user_id, conversation_id, position) WHERE conversation_id IS NOT NULL;
  CREATE UNIQUE INDEX runs_by_key ON runs (user_id, idempotency_key) WHERE idempotency_key IS NOT NULL;
  CREATE UNIQUE INDEX runs_open_in_conversation ON runs (user_id, conversation_id)
    WHERE conversation_id IS NOT NULL AND ended_at IS NULL;
  CREATE INDEX runs_running ON runs (position) WHERE status = 'running';
  CREATE INDEX runs_parked ON runs (user_id, position) WHERE status = 'awaiting_approval';
  CREATE INDEX runs_for_others ON runs (position) WHERE for_others = 1;
  CREATE INDEX runs_expiring ON runs (expires_at) WHERE expires_at IS NOT NULL;
  CREATE INDEX runs_ended ON runs (ended_at) WHERE ended_at IS NOT NULL;`,
  // Any kind of waiting, assistants, and a parked run that need not hold its conversation. No run's text is rewritten.
  // An instance of the last release can still create runs, so those hold their conversations by default.
  `ALTER TABLE runs RENAME COLUMN approvals TO waiting;
  ALTER TABLE runs RENAME COLUMN legacy TO memory;
  ALTER TABLE runs ADD COLUMN assistant text, ADD COLUMN holds_conversation integer NOT NULL DEFAULT 0;
  ALTER TABLE runs ALTER COLUMN holds_conversation SET DEFAULT 1;
  UPDATE runs SET holds_conversation = 1 WHERE ended_at IS NULL;
  DROP INDEX runs_parked, runs_open_in_conversation;
  CREATE INDEX runs_parked ON runs (user_id, position) WHERE waiting IS NOT NULL AND ended_at IS NULL;
  CREATE UNIQUE INDEX runs_holding_conversation ON runs (user_id, conversation_id)
    WHERE conversation_id IS NOT NULL AND holds_conversation = 1;`,
  // A client's retries, and each user's turn in the queue.
  `ALTER TABLE runs ADD COLUMN request text, ADD COLUMN is_answered boolean NOT NULL DEFAULT false;
  CREATE INDEX runs_of_request ON runs (request, position) WHERE request IS NOT NULL;
  CREATE UNIQUE INDEX runs_by_key_alone ON runs (idempotency_key) WHERE user_id IS NULL AND idempotency_key IS NOT NULL;
  CREATE INDEX runs_running_of_user ON runs (user_id, position) WHERE status = 'running';`,
  // The results of deferred calls, and the writes in doubt.
  `ALTER TABLE runs ADD COLUMN settlement_count integer NOT NULL DEFAULT 0;
  ALTER TABLE runs ADD COLUMN has_doubt integer NOT NULL DEFAULT 0;
  CREATE INDEX runs_in_doubt ON runs (position) WHERE has_doubt = 1;
  CREATE TABLE settlements (
    run bigint NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq integer NOT NULL,
    settlement text NOT NULL,
    PRIMARY KEY (run, seq)
  );`,
  // Each approver's record.
  `CREATE TABLE deciders (
    decider text NOT NULL,
    run bigint NOT NULL REFERENCES runs ON DELETE CASCADE,
    PRIMARY KEY (decider, run)
  );
  CREATE INDEX deciders_of_run ON deciders (run);`,
  // Tenants, twins' claims, outlines, attachments, tallies and titles, which only a conversation's newest run has. An ended run that has been settled is made due, so that its `has_doubt` is looked at again.
  `ALTER TABLE runs ADD COLUMN tenant text NOT NULL DEFAULT '', ADD COLUMN outline text;
  ALTER TABLE store_format ADD COLUMN application text;
  ALTER TABLE deciders ADD COLUMN tenant text NOT NULL DEFAULT '', DROP CONSTRAINT deciders_pkey, ADD PRIMARY KEY (decider, tenant, run);
  CREATE TABLE twin_claims (digest text PRIMARY KEY, run bigint NOT NULL REFERENCES runs ON DELETE CASCADE, claim text NOT NULL);
  DROP INDEX runs_running_of_user, runs_by_key_alone;
  CREATE INDEX runs_running_of_owner ON runs (user_id, tenant, position) WHERE status = 'running';
  CREATE UNIQUE INDEX runs_by_key_alone ON runs (tenant, idempotency_key) WHERE user_id IS NULL AND idempotency_key IS NOT NULL;
  DROP INDEX runs_of_user; DROP INDEX runs_of_conversation; DROP INDEX runs_by_key; DROP INDEX runs_holding_conversation;
  DROP INDEX runs_parked;
  CREATE INDEX runs_of_owner ON runs (user_id, tenant, position);
  CREATE INDEX runs_of_conversation ON runs (user_id, tenant, conversation_id, position) WHERE conversation_id IS NOT NULL;
  CREATE UNIQUE INDEX runs_by_key ON runs (user_id, tenant, idempotency_key) WHERE idempotency_key IS NOT NULL;
  CREATE UNIQUE INDEX runs_holding_conversation ON runs (user_id, tenant, conversation_id)
    WHERE conversation_id IS NOT NULL AND holds_conversation = 1;
  CREATE INDEX runs_parked ON runs (user_id, tenant, position) WHERE waiting IS NOT NULL AND ended_at IS NULL;
  CREATE INDEX runs_for_others_in_tenant ON runs (tenant, position) WHERE for_others = 1;
  CREATE INDEX runs_open ON runs (position) WHERE ended_at IS NULL;
  CREATE INDEX runs_unlabelled ON runs (position) WHERE tenant = '' AND user_id IS NOT NULL;
  CREATE INDEX twin_claims_of_run ON twin_claims (run);
  CREATE TABLE attachments (digest text PRIMARY KEY, saves integer NOT NULL DEFAULT 1, data text NOT NULL);
  CREATE TABLE attachment_uses (run bigint REFERENCES runs ON DELETE CASCADE, digest text REFERENCES attachments, PRIMARY KEY (run, digest));
  CREATE INDEX uses_of_attachment ON attachment_uses (digest);
  
   ALTER TABLE runs ADD COLUMN tally text;
   CREATE INDEX runs_of_tenant ON runs (tenant, position);
   ALTER TABLE deciders ADD COLUMN turn bigint NOT NULL DEFAULT 0;
   UPDATE deciders SET turn = run;
   CREATE INDEX deciders_in_turn ON deciders (decider, tenant, turn);
   ALTER TABLE runs ADD COLUMN title text;
   UPDATE runs SET title = '""' WHERE position IN
     (SELECT max(position) FROM runs WHERE conversation_id IS NOT NULL GROUP BY user_id, conversation_id);
   CREATE INDEX runs_with_title ON runs (user_id, tenant, position) WHERE title IS NOT NULL;
   CREATE INDEX titles ON runs (user_id, tenant, conversation_id) WHERE title IS NOT NULL;
   UPDATE runs SET expires_at = 0 WHERE has_doubt = 1 AND settlement_count > 0 AND ended_at IS NOT NULL;`,
];

// "NTOR"
const LOCK_CLASS = 0x4e544f52;
const MIGRATION_MS = 600_000;

/** Brings the schema up to date, one replica at a time. Gives the name of the replicas' channel. */
export async function migrate(client: pg.ClientBase, { schema, application }: Address): Promise<string> {
  const run = async (text: string): Promise<any> =>
    (await client.query({ text, query_timeout: MIGRATION_MS } as pg.QueryConfig)).rows?.[0];

  const { server_encoding: encoding } = await run('SHOW server_encoding');
  if (encoding !== 'UTF8')
    throw new StoreError('store_unavailable', `The Postgres database must have the encoding UTF8, not ${encoding}.`);

  await run('BEGIN; SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 10000');
  await run(`SELECT pg_advisory_xact_lock(${LOCK_CLASS}, hashtext('${schema}'))`);
  const found = await run(`SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = '${schema}') AS "hasSchema",
    array(SELECT tablename::text FROM pg_tables WHERE schemaname = '${schema}') AS tables`);
  const isOurs = found.tables.includes('store_format');
  if (!isOurs && found.tables.length > 0) {
    const problem = `The Postgres schema ${schema} holds another program's tables. Give the store a schema of its own.`;
    throw new StoreError('store_corrupt', problem);
  }
  const version: number = isOurs ? (await run('SELECT version FROM store_format')).version : 0;
  if (version > MIGRATIONS.length) {
    throw new StoreError(
      'store_version',
      `The Postgres schema ${schema} has format ${version}, which is newer than this release reads (${MIGRATIONS.length}). Upgrade the library.`,
    );
  }
  if (!found.hasSchema) await run(`CREATE SCHEMA "${schema}"`);
  if (version < MIGRATIONS.length)
    await run(`${MIGRATIONS.slice(version).join('\n')} UPDATE store_format SET version = ${MIGRATIONS.length}`);
  await requireOwnSchema(client, schema, application);
  const { channel } = await run('SELECT channel FROM store_format');
  await run('COMMIT');
  return channel;
}
