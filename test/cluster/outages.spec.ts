import { postgresStore } from 'nestjs-tool-orchestrator/postgres';
import { boot, read, rejectionOf, statusesOf, write } from '../support/boot.js';
import { gate, sleep, until } from '../support/time.js';
import { query } from './support/postgres-server.js';
import { faultyNetwork } from './support/proxy.js';
import { after, BOTH, model, ran, restOf, user } from './support/runs.js';
import { postgres, replicas } from './support/setup.js';

describe('while Postgres is away', () => {
  it('runs no write, tells the callers, and goes on afterwards', async () => {
    const [looked, paid] = [gate(), [] as string[]];
    const tools = [read('look', () => looked), write('pay', (_args, { runId }) => paid.push(runId), after('look'))];
    const [app] = await replicas({ model, tools }, BOTH);
    const { orchestrator } = app;
    const background = await orchestrator.runInBackground('look pay', { user });
    const foreground = rejectionOf(orchestrator.run('look pay', { user }));
    await until(() => ran(app).length === 2);

    await postgres.crash();
    try {
      looked.open();
      const refused = [
        foreground,
        ...[orchestrator.run('pay', { user }), orchestrator.get(background.id, { user })].map(rejectionOf),
      ];
      for (const error of await Promise.all(refused))
        expect(error).toMatchObject({ code: 'store_unavailable', message: expect.stringMatching(/^Postgres at 127/) });
      await sleep(1_000);
      expect(paid).toEqual([]);
    } finally {
      await postgres.start();
    }

    const later = await orchestrator.runInBackground('pay', { user });
    const ids = [background.id, later.id, (await foreground).run.id];
    const runs = await Promise.all(ids.map((id) => restOf(app, id)));
    expect(runs.map(({ status }) => status)).toEqual(['completed', 'completed', 'failed']);
    expect(ids.map((id) => paid.filter((other) => other === id).length)).toEqual([1, 1, 0]);
  });

  it('starts no call that a shared rate limit cannot count, and still shuts down', async () => {
    const [looked, tracked] = [gate(), [] as unknown[]];
    const resilience = { rateLimit: { calls: 5, perMs: 100 }, maxWaitMs: 1_000 };
    const tools = [read('look', () => looked), read('track', () => tracked.push(1), { resilience, ...after('look') })];
    const [app] = await replicas({ model, tools }, BOTH);
    await app.orchestrator.runInBackground('track', { user });
    await until(() => ran(app).length);
    await postgres.crash();
    try {
      looked.open();
      await sleep(1_500);
      await app.close();
      expect(tracked).toEqual([]);
    } finally {
      await postgres.start();
    }
  });
});

describe('when the answer to a new run is lost', () => {
  const steps = [{ tool: 'pay', args: { note: 'Lose the answer' } }];
  async function failedOnce(options) {
    const url = await postgres.newDatabase();
    const network = await faultyNetwork(url, 'Lose the answer');
    const app = await boot({ store: postgresStore(network.url), tools: [write('pay', () => 'paid')] });
    const events = app.listen();
    expect(await rejectionOf(app.orchestrator.runPlan({ steps }, options))).toMatchObject({
      code: 'store_unavailable',
    });
    return { ...app, url, events };
  }

  it('never starts it', async () => {
    const { url, events } = await failedOnce({});
    const counts = `SELECT is_called AS "wasSaved", (SELECT count(*)::int FROM orchestrator.runs) AS "left"
      FROM orchestrator.runs_position_seq`;
    await until(async () => (await query(url, counts))[0].left === 0);
    expect([await query(url, counts), events]).toEqual([[{ wasSaved: true, left: 0 }], []]);
  });

  it('gives it to the retry that has its key', async () => {
    const options = { user, idempotencyKey: 'order-1' };
    const { url, close } = await failedOnce(options);
    await close();
    const { orchestrator } = await boot({ store: postgresStore(url), tools: [write('pay')] });
    expect((await orchestrator.runPlan({ steps }, options)).calls).toMatchObject(steps);
  });
});

describe('while the network hangs', () => {
  it('leaves an instance its runs, if it comes back a little later than another', async () => {
    const url = await postgres.newDatabase();
    const [paid, networks] = [gate(), [await faultyNetwork(url), await faultyNetwork(url)]];
    const start = async (network) => {
      const tools = [write('pay', () => paid, { resilience: { timeoutMs: 60_000 } })];
      const app = await boot({ model, store: postgresStore(network.url), tools });
      return { ...app, events: app.listen() };
    };
    const owner = await start(networks[0]);
    const { id } = await owner.orchestrator.runInBackground('pay', { user });
    await until(() => ran(owner).length);
    const other = await start(networks[1]);

    for (const network of networks) network.hang();
    await sleep(6_000);
    for (const { mend } of networks.toReversed()) await sleep((mend(), 2_500));
    paid.open();
    expect([statusesOf(await restOf(other, id)), other.events]).toEqual([['ok'], []]);
  });

  it('tells its callers, and still shuts down', async () => {
    const network = await faultyNetwork(await postgres.newDatabase());
    const { orchestrator, close } = await boot({ model, store: postgresStore(network.url), tools: [write('pay')] });
    network.hang();
    expect(await rejectionOf(orchestrator.run('pay', { user }))).toMatchObject({ code: 'store_unavailable' });
    await close();
  });
});
