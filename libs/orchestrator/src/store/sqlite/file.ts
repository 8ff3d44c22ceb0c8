import { closeSync, existsSync, mkdirSync, openSync, realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { DatabaseSync } from 'node:sqlite';
import { StoreError } from '../../types/errors.js';
import { messageOf } from '../../util/text.js';

// "NTOR", so that another program's database is not taken for ours.
const APPLICATION_ID = 0x4e544f52;

/** The file's `user_version` is how many of these have been applied. Add to the list, and never change a released entry. */
const MIGRATIONS = [
  `CREATE TABLE runs (
    position INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    user_id TEXT,
    conversation_id TEXT,
    idempotency_key TEXT,
    status TEXT NOT NULL DEFAULT 'running',
    epoch INTEGER NOT NULL DEFAULT 1,
    ended_at INTEGER,
    expires_at INTEGER,
    for_others INTEGER NOT NULL DEFAULT 0,
    approvals TEXT,
    legacy TEXT
  ) STRICT;
  CREATE TABLE facts (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq INTEGER NOT NULL,
    fact TEXT NOT NULL,
    PRIMARY KEY (run, seq)
  ) STRICT;
  CREATE INDEX runs_of_user ON runs (user_id);
  CREATE INDEX runs_of_conversation ON runs (user_id, conversation_id) WHERE conversation_id IS NOT NULL;
  CREATE UNIQUE INDEX runs_by_key ON runs (user_id, idempotency_key) WHERE idempotency_key IS NOT NULL;
  CREATE INDEX runs_running ON runs (status) WHERE status = 'running';
  CREATE INDEX runs_parked ON runs (user_id) WHERE status = 'awaiting_approval';
  CREATE INDEX runs_for_others ON runs (for_others) WHERE for_others = 1;
  CREATE INDEX runs_expiring ON runs (expires_at) WHERE expires_at IS NOT NULL;
  CREATE INDEX runs_ended ON runs (ended_at) WHERE ended_at IS NOT NULL;`,
  // Any kind of waiting, assistants, and a parked run that need not hold its conversation. No run's text is rewritten.
  `ALTER TABLE runs RENAME COLUMN approvals TO waiting;
  ALTER TABLE runs RENAME COLUMN legacy TO memory;
  ALTER TABLE runs ADD COLUMN assistant TEXT;
  ALTER TABLE runs ADD COLUMN holds_conversation INTEGER NOT NULL DEFAULT 0;
  UPDATE runs SET holds_conversation = 1 WHERE ended_at IS NULL;
  DROP INDEX runs_parked;
  CREATE INDEX runs_parked ON runs (user_id) WHERE waiting IS NOT NULL AND ended_at IS NULL;
  CREATE UNIQUE INDEX runs_holding_conversation ON runs (user_id, conversation_id)
    WHERE conversation_id IS NOT NULL AND holds_conversation = 1;`,
  // A client's retries.
  `ALTER TABLE runs ADD COLUMN request TEXT;
  ALTER TABLE runs ADD COLUMN is_answered INTEGER NOT NULL DEFAULT 0;
  CREATE INDEX runs_of_request ON runs (request) WHERE request IS NOT NULL;`,
  // The results of deferred calls, and the writes in doubt.
  `ALTER TABLE runs ADD COLUMN settlement_count INTEGER NOT NULL DEFAULT 0;
  ALTER TABLE runs ADD COLUMN has_doubt INTEGER NOT NULL DEFAULT 0;
  CREATE INDEX runs_in_doubt ON runs (position) WHERE has_doubt = 1;
  CREATE TABLE settlements (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    seq INTEGER NOT NULL,
    settlement TEXT NOT NULL,
    PRIMARY KEY (run, seq)
  ) STRICT;`,
  // Each approver's record.
  `CREATE TABLE deciders (
    decider TEXT NOT NULL,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    PRIMARY KEY (decider, run)
  ) STRICT;
  CREATE INDEX deciders_of_run ON deciders (run);`,
  // Tenants, twins' claims, outlines, attachments, tallies and titles, which only a conversation's newest run has. An ended run that has been settled is made due, so that its `has_doubt` is looked at again.
  `ALTER TABLE runs ADD COLUMN tenant TEXT NOT NULL DEFAULT '';
  ALTER TABLE runs ADD COLUMN outline TEXT;
  ALTER TABLE deciders RENAME TO old_deciders;
  CREATE TABLE deciders (
    decider TEXT NOT NULL,
    tenant TEXT NOT NULL,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    PRIMARY KEY (decider, tenant, run)
  ) STRICT;
  INSERT INTO deciders SELECT decider, '', run FROM old_deciders;
  DROP TABLE old_deciders;
  CREATE INDEX deciders_of_run ON deciders (run);
  CREATE TABLE twin_claims (
    digest TEXT PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    claim TEXT NOT NULL
  ) STRICT;
  DROP INDEX runs_for_others;
  CREATE INDEX runs_for_others ON runs (position) WHERE for_others = 1;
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
  CREATE TABLE attachments (digest TEXT PRIMARY KEY, saves INTEGER NOT NULL DEFAULT 1, data TEXT NOT NULL);
  CREATE TABLE attachment_uses (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    digest TEXT NOT NULL REFERENCES attachments,
    PRIMARY KEY (run, digest)
  ) WITHOUT ROWID;
  CREATE INDEX uses_of_attachment ON attachment_uses (digest);
  
   ALTER TABLE runs ADD COLUMN tally TEXT;
   CREATE INDEX runs_of_tenant ON runs (tenant, position) WHERE status <> '';
   ALTER TABLE deciders ADD COLUMN turn INTEGER NOT NULL DEFAULT 0;
   UPDATE deciders SET turn = run;
   CREATE INDEX deciders_in_turn ON deciders (decider, tenant, turn);
   ALTER TABLE runs ADD COLUMN title TEXT;
   UPDATE runs SET title = '""' WHERE position IN
     (SELECT max(position) FROM runs WHERE conversation_id IS NOT NULL GROUP BY user_id, conversation_id);
   CREATE INDEX runs_with_title ON runs (user_id, tenant, position) WHERE title IS NOT NULL;
   CREATE INDEX titles ON runs (user_id, tenant, conversation_id) WHERE title IS NOT NULL;
   UPDATE runs SET expires_at = 0 WHERE has_doubt = 1 AND settlement_count > 0 AND ended_at IS NOT NULL;`,
];

/** It is loaded on first use, since Node 22 warns of it, and past the loader of a jest that does not know it. */
const newDatabase = (path: string): DatabaseSync => new (process.getBuiltinModule('node:sqlite').DatabaseSync)(path);

const [BUSY, LOCKED, CORRUPT, FULL, NOT_A_DATABASE] = [5, 6, 11, 13, 26];

export function explainSqliteError(error: unknown, path: string): StoreError {
  if (error instanceof StoreError) return error;
  const { errcode = 0, code, name } = error as { errcode?: number; code?: string; name?: string };
  const kind = errcode & 0xff;
  const explained = (storeCode: StoreError['code'], problem: string): StoreError =>
    new StoreError(storeCode, `The store ${path} ${problem} (${messageOf(error)}).`, { cause: error });
  if (kind === BUSY || kind === LOCKED) return explained('store_locked', 'is locked by another program');
  if (kind === FULL || code === 'ENOSPC') return explained('store_full', 'cannot grow, because the disk is full');
  if (kind === CORRUPT || kind === NOT_A_DATABASE || name === 'SyntaxError') {
    return explained('store_corrupt', 'is corrupt, or is no SQLite file. Restore a backup, or choose another path');
  }
  return explained('store_unavailable', 'cannot be used. Check its folder, its permissions and the free disk space');
}

/**
 * Makes this process the only one on the file, until the result is closed or the process ends, however that happens.
 * The lock is on a file beside the store, so that backups can still read the store itself.
 */
export function lockFile(path: string): DatabaseSync {
  mkdirSync(dirname(path), { recursive: true });
  const real = existsSync(path) ? realpathSync(path) : join(realpathSync(dirname(path)), basename(path));
  const lock = newDatabase(`${real}-lock`);
  try {
    lock.exec('PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE');
    // It holds users' conversations.
    closeSync(openSync(path, 'a', 0o600));
    return lock;
  } catch (error) {
    lock.close();
    if (explainSqliteError(error, path).code !== 'store_locked') throw error;
    throw new StoreError(
      'store_locked',
      `The store ${path} is locked by another process. Only one can run on it: stop the other, or choose another path.`,
    );
  }
}

export function openDatabase(path: string): DatabaseSync {
  const db = newDatabase(path);
  try {
    const numberOf = (sql: string): number => Object.values(db.prepare(sql).get()!)[0] as number;
    const version = numberOf('PRAGMA user_version');
    if (numberOf('PRAGMA application_id') !== APPLICATION_ID && numberOf('SELECT count(*) FROM sqlite_schema') > 0) {
      throw new StoreError('store_corrupt', `${path} is another program's database. Give the store a file of its own.`);
    }
    if (version > MIGRATIONS.length) {
      throw new StoreError(
        'store_version',
        `The store ${path} has format ${version}, which is newer than this release reads (${MIGRATIONS.length}). Upgrade the library.`,
      );
    }
    db.exec(
      'PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON',
    );
    if (version < MIGRATIONS.length) {
      const marks = `PRAGMA application_id = ${APPLICATION_ID}; PRAGMA user_version = ${MIGRATIONS.length}`;
      db.exec(`BEGIN IMMEDIATE; ${MIGRATIONS.slice(version).join('\n')} ${marks}; COMMIT`);
    }
    return db;
  } catch (error) {
    db.close();
    throw error;
  }
}
