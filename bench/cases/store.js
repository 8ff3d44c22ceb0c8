// Whether listing, resuming and settling slow down as a store fills.
import assert from 'node:assert/strict';
import { createHook } from 'node:async_hooks';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { setTimeout as sleep } from 'node:timers/promises';
import { filter, firstValueFrom } from 'rxjs';
import { postgresStore } from '../../dist/esm/store/postgres/index.js';
import { sqliteStore } from '../../dist/esm/store/sqlite/index.js';
import { startPostgres } from '../../test/cluster/support/postgres-server.js';
import { boot, callsTool, scriptedModel } from '../support/library.js';
import { interleave } from '../support/measure.js';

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
const bootOn = (name) => boot({ store: sqliteStore(join(folder, name)) }, tools);
const times = (job) => async () => {
  for (let n = 0; n < BATCH; n++) await job();
};
const report = (name, labels, [base, other]) =>
  console.log(
    `${name}: ${(base / BATCH).toFixed(2)} ms ${labels[0]}, ${(other / BATCH).toFixed(2)} ms ${labels[1]}: ${(other / base).toFixed(2)}x`,
  );

const reply = [...Array.from({ length: 7 }, (_, n) => callsTool('look', { n })), callsTool('pay')];
const ask = ({ orchestrator }) => orchestrator.run('Go.', { user, model: scriptedModel([reply, 'Done.']) });

/** A store with copies of one real run, which belong to a hundred users, `u1` among them. */
async function filledWith(count) {
  const name = `${count}.sqlite`;
  const seeding = await bootOn(name);
  await ask(seeding);
  await seeding.close();
  const db = new DatabaseSync(join(folder, name));
  db.exec(`WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < ${count})
    INSERT INTO runs (position, id, user_id, tenant, status, ended_at) SELECT i, hex(randomblob(18)), 'u' || (i % 100), 'null', 'completed', i FROM n;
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

/** A store where this many runs of other tenants wait for an approver, and then ten of the approver's own tenant. */
async function parkedElsewhere(count, store) {
  const approval = { by: ({ role }) => role === 'manager' };
  const app = await boot({ store }, [tool('refund', 'write', { approval })]);
  const park = (tenantId) => app.orchestrator.runPlan({ steps: [{ tool: 'refund' }] }, { user: { id: 1, tenantId } });
  for (let n = 0; n < count; n += BATCH) await Promise.all(Array.from({ length: BATCH }, (_, k) => park(n + k)));
  for (let n = 0; n < 10; n++) await park('own');
  return app;
}

let approvers = 0;
// Each approver is new, so nothing that was remembered for an earlier list can help.
const firstList = async ({ orchestrator }) => {
  const manager = { id: `manager ${++approvers}`, role: 'manager', tenantId: 'own' };
  assert.equal((await orchestrator.listApprovals({ user: manager })).length, 10);
};
const postgres = await startPostgres();
const stores = {
  SQLite: async (count) => sqliteStore(join(folder, `tenants-${count}.sqlite`)),
  Postgres: async () => postgresStore(await postgres.newDatabase()),
};
for (const [name, open] of Object.entries(stores)) {
  const platforms = [await parkedElsewhere(100, await open(100)), await parkedElsewhere(10_000, await open(10_000))];
  const lists = platforms.map((app) => times(() => firstList(app)));
  report(
    `an approver's first list, on ${name}`,
    ["among 100 of other tenants'", 'among 10000'],
    await interleave(lists, ROUNDS),
  );
  for (const { close } of platforms) await close();
}
await postgres.remove();

/** A store with this many runs that wait for `settle()`. */
async function waitingIn(count) {
  const tokens = [];
  const handler = (_args, { token }) => tokens.length < BATCH * (ROUNDS + 1) && tokens.push(token);
  const deferred = tool('pay', 'write', { handler, deferred: { expiresMs: 86_400_000 } });
  const app = await boot({ store: sqliteStore(join(folder, `waiting-${count}.sqlite`)) }, [deferred]);
  const park = (n) => app.orchestrator.runPlan({ steps: [{ tool: 'pay' }] }, { user: { id: n % 100 } });
  const parkMore = async (more) => {
    for (let n = 0; n < more; n += BATCH) await Promise.all(Array.from({ length: BATCH }, (_, k) => park(n + k)));
  };
  const held = async () => {
    await sleep(1_100);
    globalThis.gc();
    return { bytes: process.memoryUsage().heapUsed, timers: timers.size };
  };
  // These are the ones to be settled, so `count` others wait all the while.
  await parkMore(BATCH * (ROUNDS + 1));
  const before = await held();
  await parkMore(count);
  return { ...app, tokens, before, after: await held() };
}

// `getActiveResourcesInfo()` would miss a timer that is unref'd.
const timers = new Set();
const hook = createHook({
  init: (id, type) => type === 'Timeout' && timers.add(id),
  destroy: (id) => timers.delete(id),
}).enable();
const banks = [await waitingIn(100), await waitingIn(STORED)];
hook.disable();
const { before, after } = banks[1];
console.log(
  `${STORED} waiting calls: ${(after.bytes / before.bytes).toFixed(2)}x the heap, and ${after.timers} timers against ${before.timers}`,
);
const settle = async ({ orchestrator, tokens }) => {
  const ended = firstValueFrom(orchestrator.events$.pipe(filter(({ type }) => type === 'ended')));
  await orchestrator.settle(tokens.pop(), { result: 'paid' });
  assert.equal((await ended).run.calls[0].result, 'paid');
};
report(
  'settle a call, until its run has ended',
  ['among 100 waiting', `among ${STORED}`],
  await interleave(
    banks.map((app) => times(() => settle(app))),
    ROUNDS,
  ),
);
for (const { close } of banks) await close();
rmSync(folder, { recursive: true });
