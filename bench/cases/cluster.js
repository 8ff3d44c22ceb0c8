// Three processes on one throw-away Postgres: throughput, the cost of a run, and how fast a run is taken over.
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { readLedger, startInstance } from '../../test/cluster/support/instance.js';
import { query, startPostgres } from '../../test/cluster/support/postgres-server.js';
import { median } from '../support/measure.js';

const RUNS = 1_000;
const TYPICAL = JSON.stringify([...Array.from({ length: 7 }, (_, n) => ['look', { n }]), ['pay', {}]]);
const WAIT = JSON.stringify([['wait', {}]]);

const postgres = await startPostgres();
const folder = mkdtempSync(join(tmpdir(), 'orchestrator-bench-'));

async function onNewDatabase(count, use) {
  const url = await postgres.newDatabase();
  const ledger = join(folder, url.split('/').at(-1));
  const instances = await Promise.all(Array.from({ length: count }, () => startInstance({ url, ledger })));
  const entry = async (index) => {
    while (readLedger(ledger).length <= index) await sleep(20);
    return readLedger(ledger)[index];
  };
  return use({ url, instances, entry }).finally(() => Promise.all(instances.map(({ end }) => end())));
}

async function throughput({ url, instances }, method) {
  const one = async (text) => Object.values((await query(url, text))[0]).map(Number);
  const totals = () =>
    one("SELECT pg_current_wal_lsn() - '0/0' AS log, txid_current(), pg_database_size(current_database())");
  async function round() {
    const start = performance.now();
    let left = RUNS;
    const client = async (_, n) => {
      while (left-- > 0) await instances[n % instances.length].call(method, TYPICAL);
    };
    await Promise.all(Array.from({ length: 60 }, client));
    while ((await one("SELECT count(*) FROM orchestrator.runs WHERE status = 'running'"))[0] > 0) await sleep(100);
    return (RUNS / (performance.now() - start)) * 1_000;
  }
  await round();
  const before = await totals();
  const perSecond = median([await round(), await round(), await round()]);
  const [logBytes, commits, bytes] = (await totals()).map((total, index) => (total - before[index]) / (3 * RUNS));
  assert.deepEqual(await one("SELECT count(*) FROM orchestrator.runs WHERE status = 'completed'"), [4 * RUNS]);
  const kB = (value) => (value / 1_000).toFixed(0);
  console.log(
    `${method}: ${perSecond.toFixed(0)} runs a second. A run: ${commits.toFixed(1)} commits, ${kB(logBytes)} kB of log, ${kB(bytes)} kB stored`,
  );
}

/** The time from a blow to the run's instance until its read starts elsewhere, or is aborted. */
async function reaction({ instances, entry }, method, blow, afterMs) {
  instances[0].call(method, WAIT).catch(() => undefined);
  const { pid, runId } = await entry(0);
  await sleep(afterMs);
  const holder = instances.find((instance) => instance.pid === pid);
  const start = Date.now();
  if (blow === 'cancel') await instances.find((instance) => instance !== holder).call('cancel', runId);
  else holder.signal(blow);
  // At a shutdown, the read is aborted first.
  return (await entry(blow === 'SIGTERM' ? 2 : 1)).at - start;
}

try {
  for (const method of ['run', 'runInBackground']) await onNewDatabase(3, (cluster) => throughput(cluster, method));
  for (const [method, blow] of [
    ['runInBackground', 'SIGKILL'],
    ['runInBackground', 'SIGSTOP'],
    ['run', 'SIGKILL'],
    ['runInBackground', 'SIGTERM'],
    ['run', 'cancel'],
  ]) {
    const times = [];
    for (const afterMs of [0, 700, 1_400, 2_100, 2_800])
      times.push(await onNewDatabase(2, (cluster) => reaction(cluster, method, blow, afterMs)));
    console.log(`${blow} in ${method}: median ${median(times)} ms, worst ${Math.max(...times)} ms`);
  }
} finally {
  await postgres.remove();
  rmSync(folder, { recursive: true });
}
