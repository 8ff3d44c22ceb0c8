import { execFile } from 'node:child_process';
import { resolve } from 'node:path';
import { freePort } from '../../src/local-model/ollama.js';
import { onTestEnd, tempFolder } from '../support/boot.js';
import { get, jsonOf, post } from '../support/http.js';
import { until } from '../support/time.js';
import { query } from './support/postgres-server.js';
import { postgres } from './support/setup.js';

const as = (name) => ({ authorization: `Basic ${btoa(`${name}:${name}-demo`)}` });

function start(script, env) {
  return new Promise<any>((done) => {
    const child = execFile(
      process.execPath,
      [resolve('dist/app', script)],
      { cwd: tempFolder(), env },
      (error, _out, stderr) => done({ code: error?.code ?? 0, stderr }),
    );
    onTestEnd(() => child.kill('SIGKILL'));
  });
}

async function shop(DATABASE_URL) {
  const PORT = await freePort();
  const url = `http://127.0.0.1:${PORT}/orchestrator`;
  void start('main.js', { DATABASE_URL, PORT });
  await until(() => get(`${url}/approvals`).catch(() => undefined));
  return { url, PORT };
}

it('parks a refund in one shop and approves it in another, with DATABASE_URL alone', async () => {
  const url = await postgres.newDatabase();
  const [first, second] = await Promise.all([shop(url), shop(url)]);
  const steps = [{ tool: 'refund_order', args: { orderId: 'SO-1003', amount: 599 } }];
  const { id, approvals } = await jsonOf(post(`${first.url}/plans`, { steps }, as('agent')));
  const decisions = [{ callId: approvals[0].callId, approve: true }];
  await post(`${second.url}/runs/${id}/resume`, { decisions }, as('supervisor'));
  expect(await jsonOf(get(`${first.url}/runs/${id}`, as('agent')))).toMatchObject({ calls: [{ status: 'ok' }] });

  const third = await start('main.js', { DATABASE_URL: url, PORT: first.PORT });
  expect(third).toEqual({ code: 1, stderr: expect.stringContaining('EADDRINUSE') });
});

it('ends with a message if there is no such database', async () => {
  const ended = await start('main.js', { DATABASE_URL: `${await postgres.newDatabase()}_missing`, PORT: 0 });
  expect(ended).toEqual({ code: 1, stderr: expect.stringContaining('Check the user, password and database') });
});

it("keeps the demo away from the shop's runs", async () => {
  const url = await postgres.newDatabase();
  expect((await start('cli/demo.js', { DATABASE_URL: url })).code).toBe(0);
  expect(await query(url, "SELECT FROM pg_tables WHERE schemaname = 'orchestrator'")).toEqual([]);
});
