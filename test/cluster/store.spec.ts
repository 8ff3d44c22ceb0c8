import { readFileSync } from 'node:fs';
import { postgresStore } from 'nestjs-tool-orchestrator/postgres';
import { storeContract } from 'nestjs-tool-orchestrator/testing';
import { itKeeps, onTestEnd, rejectionOf } from '../support/boot.js';
import { FINISHED, finishFixture, finishFormat5, KEPT, recoverKilledFixture } from '../support/stored-format.js';
import { query } from './support/postgres-server.js';
import { postgres } from './support/setup.js';

async function opened(url, options = {}) {
  const store = postgresStore(url, options);
  await store.open();
  onTestEnd(() => store.close());
  return store;
}

describe('the store contract', () => {
  itKeeps(storeContract(async () => postgresStore(await postgres.newDatabase())));
});

it('migrates once when eight replicas start together', async () => {
  const url = await postgres.newDatabase();
  await Promise.all(Array.from({ length: 8 }, () => opened(url)));
  expect(await query(url, 'SELECT version FROM orchestrator.store_format')).toEqual([{ version: 6 }]);
});

it("keeps the runs of two schemas apart, and the URL's own options", async () => {
  const url = `${await postgres.newDatabase()}?options=-c%20work_mem%3D8MB`;
  const [first, second] = [await opened(url), await opened(url, { schema: 'user' })];
  await first.create({ id: 'a' }, [{ type: 'started' } as any]);
  expect([(await first.find('a'))?.id, await second.find('a')]).toEqual(['a', undefined]);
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

it('deals a rate limit no extra seats when its counter is below zero', async () => {
  const url = await postgres.newDatabase();
  const rates = (await opened(url)).coordinator!.rates!;
  (await rates.ticketFor('limit', 3, 60_000)).giveBack();
  await query(url, 'UPDATE orchestrator.rate_limits SET points = -4');
  const waits: number[] = [];
  for (let n = 0; n < 8; n++) waits.push(await (await rates.ticketFor('limit', 3, 60_000)).redeem());
  expect(waits.filter((ms) => ms === 0)).toHaveLength(3);
});

it('opens format 1 whole, and goes on with its runs', async () => {
  const url = await postgres.newDatabase();
  await query(url, readFileSync('test/fixtures/postgres-format-1.sql', 'utf8'));
  expect(await finishFixture(postgresStore(url), 'test/fixtures/postgres-format-1.json')).toEqual(FINISHED);
});

it('opens format 5 whole, goes on with its runs, and labels them', async () => {
  const url = await postgres.newDatabase();
  await query(url, readFileSync('test/fixtures/postgres-format-5.sql', 'utf8'));
  expect(await finishFormat5(postgresStore(url), 'test/fixtures/postgres-format-5.json')).toEqual(KEPT);
});

it("refuses a second application on a schema, and takes the name from the working directory's package.json", async () => {
  const url = await postgres.newDatabase();
  await opened(url);
  const { code, message } = await rejectionOf(opened(url, { application: '账单' }));
  expect([code, message]).toEqual([
    'store_locked',
    expect.stringMatching(/"nestjs-tool-orchestrator".*"账单".*rename.*schema/),
  ]);
  await opened(url, { application: 'nestjs-tool-orchestrator' });
  await opened(url, { application: '账单', schema: 'billing' });
});

it('recovers what a killed process of format 1 left, after a migration that was killed half-way', async () => {
  const url = await postgres.newDatabase();
  await query(url, readFileSync('test/fixtures/postgres-format-1-killed.sql', 'utf8'));
  // By then the columns are renamed and the old indexes are gone.
  await query(
    url,
    `CREATE FUNCTION public.die() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); END';
    CREATE EVENT TRIGGER half_way ON ddl_command_end WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION public.die()`,
  );
  await expect(opened(url)).rejects.toMatchObject({ code: 'store_unavailable' });
  expect(await query(url, 'SELECT version FROM orchestrator.store_format')).toEqual([{ version: 1 }]);

  await query(url, 'DROP EVENT TRIGGER half_way');
  await recoverKilledFixture(postgresStore(url), 'test/fixtures/postgres-format-1-killed.json');
});
