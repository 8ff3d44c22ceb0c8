import { spawnSync } from 'node:child_process';
import { copyFileSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { DatabaseSync } from 'node:sqlite';
import { postgresStore } from 'nestjs-tool-orchestrator/postgres';
import { sqliteStore } from 'nestjs-tool-orchestrator/sqlite';
import { memoryStore, storeContract } from 'nestjs-tool-orchestrator/testing';
import { boot, itKeeps, read, rejectionOf, tempFolder, write } from '../support/boot.js';
import { FINISHED, finishFixture, finishFormat5, KEPT, recoverKilledFixture } from '../support/stored-format.js';
import { until } from '../support/time.js';

const newPath = () => join(tempFolder(), 'data', 'runs.sqlite');
const user = { id: 'u1' };

// The rest of it needs a server, and is in test/cluster.
describe('the options of the Postgres store', () => {
  it.each([
    'postgres://u:p%23@db:5432/shop?sslmode=verify-full',
    'postgresql:///shop',
    'postgres://u@/shop?host=/run/pg',
  ])('takes %s without connecting', (url) => expect(postgresStore(url).coordinator?.role).toBe('both'));

  it.each([
    undefined,
    '',
    'mysql://db/shop',
    'jdbc:postgresql://db/shop',
    'postgres://u:secret#1@db/shop',
    'postgres://u:secret/1@db/shop',
  ])('refuses the URL %s without showing it', (url) => {
    expect(() => postgresStore(url!)).toThrow('The URL given to postgresStore() must be a URL such as');
    expect(() => postgresStore(url!)).not.toThrow('secret');
  });

  it.each([{ role: 'API' }, { schema: 'a"; DROP' }, { concurrency: 0 }, { pool: 5 }])('refuses %j', (options: any) => {
    expect(() => postgresStore('postgres://db/shop', options)).toThrow(Object.keys(options)[0]);
  });
});

describe('the memory store', () => {
  itKeeps(storeContract(memoryStore));
});

describe('the SQLite store', () => {
  itKeeps(storeContract(() => sqliteStore(newPath())));

  function alter(path, sql) {
    const db = new DatabaseSync(path);
    db.exec(sql);
    return db;
  }

  it('refuses a second application on the file, until the first has closed', async () => {
    const path = newPath();
    const first = await boot({ store: sqliteStore(path) });
    await expect(boot({ store: sqliteStore(path) })).rejects.toMatchObject({
      code: 'store_locked',
      message: expect.stringContaining(path),
    });
    await first.close();
    await boot({ store: sqliteStore(path) });
  });

  it.each([
    ['a newer format', (path) => alter(path, 'PRAGMA user_version = 99').close(), 'store_version'],
    ['a file that is no database', (path) => writeFileSync(path, 'not a database '.repeat(20)), 'store_corrupt'],
    ["another program's database", (path) => alter(path, 'PRAGMA application_id = 1').close(), 'store_corrupt'],
  ])('refuses %s, and leaves it as it is', async (_name, spoil, code) => {
    const path = newPath();
    await (await boot({ store: sqliteStore(path) })).close();
    spoil(path);
    const before = readFileSync(path);
    await expect(boot({ store: sqliteStore(path) })).rejects.toMatchObject({ code });
    expect(readFileSync(path).equals(before)).toBe(true);
  });

  it.each([
    [
      'locked',
      'store_locked',
      (_store, path) =>
        (
          (db) => () =>
            db.close()
        )(alter(path, 'BEGIN EXCLUSIVE')),
    ],
    [
      'full',
      'store_full',
      ({ db }) => db.exec('PRAGMA max_page_count = 1') ?? (() => db.exec('PRAGMA max_page_count = 100000')),
    ],
  ])('runs no write while it is %s, and saves the failure afterwards', async (_name, code, spoil) => {
    const path = newPath();
    const store = sqliteStore(path);
    let mend;
    let payments = 0;
    const tools = [
      read('look', () => (mend = spoil(store, path)) && 'x'.repeat(100_000)),
      write('pay', () => payments++),
    ];
    const { orchestrator } = await boot({ store, tools });
    const error = await rejectionOf(orchestrator.runPlan({ steps: [{ tool: 'look' }, { tool: 'pay' }] }, { user }));
    expect([error.code, error.run.calls[1].status]).toEqual([code, 'skipped']);

    mend();
    await until(async () => (await orchestrator.get(error.run.id, { user })).status === 'failed');
    expect(payments).toBe(0);
  });

  it('is private, holds no credential, and keeps no trace of a deleted user', async () => {
    const path = newPath();
    const folder = join(path, '..');
    const bytes = () =>
      readdirSync(folder)
        .filter((name) => !name.endsWith('-lock'))
        .map((name) => readFileSync(join(folder, name), 'latin1'))
        .join();
    const { orchestrator } = await boot({ store: sqliteStore(path), tools: [read('echo')] });
    const secrets = {
      user: { ...user, token: 'hunter2' },
      request: { headers: { cookie: 'hunter2' } },
      model: { name: 'm', apiKey: 'hunter2' },
    };
    await orchestrator.runPlan({ steps: [{ tool: 'echo', args: { v: 'my-address' } }] }, secrets);
    expect([statSync(path).mode & 0o077, bytes().includes('my-address'), bytes().includes('hunter2')]).toEqual([
      0,
      true,
      false,
    ]);
    expect(await orchestrator.deleteUserRuns('u1')).toBe(1);
    expect(bytes()).not.toContain('my-address');
  });

  it('opens format 1 whole, and goes on with its runs', async () => {
    const path = join(tempFolder(), 'runs.sqlite');
    copyFileSync('test/fixtures/store-format-1.db', path);
    expect(await finishFixture(sqliteStore(path), 'test/fixtures/store-format-1.json')).toEqual(FINISHED);
  });

  it('opens format 5 whole, goes on with its runs, and labels them', async () => {
    const path = join(tempFolder(), 'runs.sqlite');
    copyFileSync('test/fixtures/store-format-5.db', path);
    expect(await finishFormat5(sqliteStore(path), 'test/fixtures/store-format-5.json')).toEqual(KEPT);
  });

  it.each([undefined, 1, 4, 8])(
    'recovers what a killed process of format 1 left, after a migration killed at statement %s',
    async (statements) => {
      const path = join(tempFolder(), 'runs.sqlite');
      copyFileSync('test/fixtures/store-format-1-killed.db', path);
      const killed =
        statements && spawnSync(process.execPath, ['test/fixtures/killed-migration.js', path, `${statements}`]);
      expect(killed && killed.signal).toBe(statements && 'SIGKILL');
      await expect(
        recoverKilledFixture(sqliteStore(path), 'test/fixtures/store-format-1-killed.json'),
      ).resolves.toBeUndefined();
    },
  );
});

it("goes through a tenant's runs only to search them, and never to list its approvals", async () => {
  // oxlint-disable-next-line unbound-method
  const { prepare } = DatabaseSync.prototype;
  const plans = new Map<string, string>();
  DatabaseSync.prototype.prepare = function (sql) {
    plans.set(sql, JSON.stringify(prepare.call(this, `EXPLAIN QUERY PLAN ${sql}`).all()));
    return prepare.call(this, sql);
  };
  try {
    const { orchestrator } = await boot({ store: memoryStore() });
    await orchestrator.listApprovals({ user });
    await orchestrator.assignTenants(() => 'a');
    const using = (index) => [...plans.values()].filter((plan) => plan.includes(`INDEX ${index} `)).length;
    expect(['runs_of_tenant', 'runs_for_others_in_tenant', 'runs_unlabelled'].map(using)).toEqual([0, 1, 1]);
    await orchestrator.findRuns({ tenant: 'a' });
    expect(using('runs_of_tenant')).toBe(1);
  } finally {
    DatabaseSync.prototype.prepare = prepare;
  }
});
