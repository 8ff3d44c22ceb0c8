// What the SQLite store adds to a run, and whether listing and resuming slow down as it fills.
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { sqliteStore } from '../dist/esm/stores/sqlite/index.js';
import { boot, callsTool, scriptedModel } from './support/library.js';
import { interleave } from './support/measure.js';

const [BATCH, ROUNDS, STORED] = [50, 7, 100_000];
const folder = mkdtempSync(join(tmpdir(), 'store-bench-'));
const user = { id: 'u1' };
const tool = (name, effect, more) => ({
  name,
  effect,
  parameters: { type: 'object' },
  handler: (args) => args,
  ...more,
});
const tools = [tool('look', 'read'), tool('pay', 'write'), tool('refund', 'write', { approval: true })];
const bootOn = (name) => boot({ store: name && sqliteStore(join(folder, name)) }, name ? tools : tools.slice(0, 2));
const times = (job) => async () => {
  for (let n = 0; n < BATCH; n++) await job();
};
const report = (name, labels, [base, other]) =>
  console.log(
    `${name}: ${(base / BATCH).toFixed(2)} ms ${labels[0]}, ${(other / BATCH).toFixed(2)} ms ${labels[1]}: ${(other / base).toFixed(2)}x`,
  );

const reply = [...Array.from({ length: 7 }, (_, n) => callsTool('look', { n })), callsTool('pay')];
const ask = ({ orchestrator }) => orchestrator.run('Go.', { user, model: scriptedModel([reply, 'Done.']) });
const [bare, stored] = [await bootOn(), await bootOn('plain.sqlite')];
report(
  '2 turns, 7 reads and a write',
  ['with no store', 'with SQLite'],
  await interleave(
    [bare, stored].map((app) => times(() => ask(app))),
    ROUNDS,
  ),
);
await Promise.all([bare.close(), stored.close()]);

/** A store with copies of one real run, which belong to a hundred users, `u1` among them. */
async function filledWith(count) {
  const name = `${count}.sqlite`;
  const seeding = await bootOn(name);
  await ask(seeding);
  await seeding.close();
  const db = new DatabaseSync(join(folder, name));
  db.exec(`WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < ${count})
    INSERT INTO runs (position, id, user_id, status, ended_at) SELECT i, hex(randomblob(18)), 'u' || (i % 100), 'completed', i FROM n;
    INSERT INTO facts SELECT position, seq, fact FROM runs CROSS JOIN facts WHERE position > 1 AND run = 1`);
  db.close();

  const app = await bootOn(name);
  const parked = [];
  for (let n = 0; n < BATCH * (ROUNDS + 1); n++)
    parked.push(await app.orchestrator.runPlan({ steps: [{ tool: 'refund' }] }, { user }));
  return { ...app, parked };
}

const apps = [await filledWith(100), await filledWith(STORED)];
const sizes = ['among 100 runs', `among ${STORED}`];
const list = async ({ orchestrator, parked }) =>
  assert.equal((await orchestrator.listApprovals({ user })).length, parked.length);
const resume = async ({ orchestrator, parked }) => {
  const run = await orchestrator.resume(parked.pop().id, { user, decisions: [{ callId: 'c1_1', approve: true }] });
  assert.equal(run.calls[0].status, 'ok');
};
for (const [name, job] of [
  [`list ${apps[0].parked.length} approvals`, list],
  ['resume', resume],
]) {
  report(
    name,
    sizes,
    await interleave(
      apps.map((app) => times(() => job(app))),
      ROUNDS,
    ),
  );
}
for (const { close } of apps) await close();
rmSync(folder, { recursive: true });
