import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { postgresStore } from 'nestjs-tool-orchestrator/postgres';
import { boot, onTestEnd, rejectionOf, write } from '../support/boot.js';
import { testStoreContract } from '../support/store-contract.js';
import { until } from '../support/time.js';
import { query } from './support/postgres-server.js';
import { postgres } from './support/setup.js';

async function opened(url, options = {}) {
  const store = postgresStore(url, options);
  await store.open();
  onTestEnd(() => store.close());
  return store;
}

describe('the store contract', () => {
  testStoreContract(async () => postgresStore(await postgres.newDatabase()));
});

it('migrates once when eight replicas start together', async () => {
  const url = await postgres.newDatabase();
  await Promise.all(Array.from({ length: 8 }, () => opened(url)));
  expect(await query(url, 'SELECT version FROM orchestrator.store_format')).toEqual([{ version: 1 }]);
});

it("keeps the runs of two schemas apart, and the URL's own options", async () => {
  const url = `${await postgres.newDatabase()}?options=-c%20work_mem%3D8MB`;
  const [first, second] = [await opened(url), await opened(url, { schema: 'user' })];
  await first.create({ id: 'a' }, { type: 'started' } as any);
  expect([await first.running(), await second.running()]).toEqual([['a'], []]);
  await expect(opened(url.replace('8MB', 'plenty'))).rejects.toThrow('work_mem');
});

it.each([
  ['a newer format', 'UPDATE orchestrator.store_format SET version = 99', 'store_version'],
  ["another program's tables", 'DROP TABLE orchestrator.store_format', 'store_corrupt'],
])('refuses %s', async (_name, change, code) => {
  const url = await postgres.newDatabase();
  await opened(url);
  await query(url, change);
  expect(await rejectionOf(opened(url))).toMatchObject({ code });
});

it('refuses a database that cannot hold Chinese', async () => {
  const url = await postgres.newDatabase("ENCODING 'LATIN1' TEMPLATE template0");
  await expect(opened(url)).rejects.toThrow('must have the encoding UTF8, not LATIN1');
});

it('names a database that it cannot open, without the password', async () => {
  const error = await rejectionOf(opened(`postgres://test:hunter2@127.0.0.1:${postgres.port}/none`));
  expect(error).toMatchObject({ code: 'store_unavailable', message: expect.stringMatching(/:\d+\/none refused us/) });
  expect(error.message).not.toContain('hunter2');
});

it('never starts a run whose caller was told that it failed', async () => {
  const url = await postgres.newDatabase();
  // This passes the run's first statement on to Postgres, but cuts off the answer.
  const proxy = createServer((client) => {
    const server = connect(postgres.port, '127.0.0.1');
    let isCut = false;
    client.on('data', (bytes) => (isCut ||= bytes.includes('Lose the answer'))).pipe(server);
    server.on('data', (bytes) => (isCut ? client.destroy() : client.write(bytes)));
    for (const socket of [client, server])
      socket.on('error', () => undefined).on('close', () => [client, server].map((side) => side.end()));
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestEnd(() => proxy.close());
  const store = postgresStore(url.replace(postgres.port, (proxy.address() as any).port));
  const { orchestrator, events } = await boot({ store, tools: [write('pay')] });

  const steps = [{ tool: 'pay', args: { note: 'Lose the answer' } }];
  expect(await rejectionOf(orchestrator.runPlan({ steps }))).toMatchObject({ code: 'store_unavailable' });
  const counts =
    'SELECT is_called AS "wasSaved", (SELECT count(*)::int FROM orchestrator.runs) AS "left" FROM orchestrator.runs_position_seq';
  await until(async () => (await query(url, counts))[0].left === 0);
  expect([await query(url, counts), events]).toEqual([[{ wasSaved: true, left: 0 }], []]);
});
