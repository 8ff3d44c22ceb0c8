// Whether a user's list of conversations, and a tenant's search and statistics, slow down as other tenants fill the store.
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { postgresStore } from '../../dist/esm/store/postgres/index.js';
import { sqliteStore } from '../../dist/esm/store/sqlite/index.js';
import { query, startPostgres } from '../../test/cluster/support/postgres-server.js';
import { boot, callsTool, scriptedModel } from '../support/library.js';
import { timeOfEach } from '../support/measure.js';

const OWN = 50;
const user = { id: 'u1', tenantId: 'own' };
const tools = [{ name: 'look', effect: 'read', parameters: { type: 'object' }, handler: () => 1 }];

/** Copies of the first run's row, which are newer than the tenant's own, so that a scan would have to pass them. */
const copies = (table, count) => `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${count})
  INSERT INTO ${table} (id, user_id, tenant, conversation_id, status, ended_at, title, outline, tally)
  SELECT 'copy' || i, user_id, '"t' || (i % 100) || '"', 'c' || i, status, ended_at, title, outline, tally
  FROM n, (SELECT * FROM ${table} ORDER BY position LIMIT 1) AS first`;

async function filled(open, fill) {
  const seeding = await boot({ store: open() }, tools);
  for (let n = 0; n < OWN; n++) {
    const model = scriptedModel([callsTool('look'), 'Done.']);
    await seeding.orchestrator.run('Go.', { user, model, conversationId: `own${n}` });
  }
  await seeding.close();
  await fill();
  return boot({ store: open() }, tools);
}

const JOBS = {
  'listConversations()': async (service) => (await service.listConversations({ user })).length,
  'findRuns()': async (service) => (await service.findRuns({ tenant: 'own', tool: 'look' })).length,
  'stats()': async (service) => (await service.stats({ by: 'tool', tenant: 'own' }))[0].calls,
};

export async function lists() {
  const [folder, postgres, rows] = [mkdtempSync(join(tmpdir(), 'lists-bench-')), await startPostgres(), []];
  const stores = {
    SQLite(count) {
      const path = join(folder, `${count}.sqlite`);
      const fill = (db = new DatabaseSync(path)) => (db.exec(copies('runs', count)), db.close());
      return filled(() => sqliteStore(path), fill);
    },
    async Postgres(count) {
      const url = await postgres.newDatabase();
      const fill = () => query(url, `${copies('orchestrator.runs', count)}; ANALYZE`);
      return filled(() => postgresStore(url), fill);
    },
  };
  for (const [name, open] of Object.entries(stores)) {
    const apps = [await open(100_000), await open(100)];
    for (const [label, job] of Object.entries(JOBS)) {
      const jobs = apps.map((app) => async () => assert.equal(await job(app.orchestrator), OWN));
      const [ours, theirs] = await timeOfEach(50, ...jobs);
      rows.push({ label: `${label} on ${name}, among 100,000 runs: ms`, ours, against: 'among 100', theirs });
    }
    for (const { close } of apps) await close();
  }
  await postgres.remove();
  rmSync(folder, { recursive: true });
  return rows;
}
