import { jest } from '@jest/globals';
import { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { boot, idempotent, onTestEnd, read, rejectionOf, write } from '../../support/boot.js';
import { stores } from '../../support/stores.js';
import { until } from '../../support/time.js';
import { bootTravel, refuses, user } from '../../support/travel.js';

const lost = () => Promise.reject(new Error('reset'));
const conversation = { user, conversationId: 'c' };
const plan = { steps: [{ tool: 'look' }] };

describe(`deleteOldRuns(), on ${stores.name}`, () => {
  it('keeps an unknown payment until it is settled, so that its resend needs approval', async () => {
    const pay = jest.fn(lost);
    const model = scriptedModel([callsTool('pay'), 'Unsure.', callsTool('pay')]);
    const { orchestrator } = await boot({ store: stores.open(), model, tools: [write('pay', pay)] });
    await orchestrator.run('Pay.', conversation);
    expect(await orchestrator.deleteOldRuns({ olderThanMs: 0 })).toBe(0);
    expect([(await orchestrator.run('Again.', conversation)).approvals, pay.mock.calls.length]).toMatchObject([
      [{ mayRepeat: true }],
      1,
    ]);

    await orchestrator.settle((await orchestrator.listUnknown())[0].token, { result: 'paid' });
    expect(await orchestrator.deleteOldRuns({ olderThanMs: 0 })).toBe(1);
  });

  it('keeps a run whose token a later one waits under', async () => {
    const tokens: string[] = [];
    const start = (_args, { token }) => tokens.push(token) === 1 && lost();
    const { orchestrator } = await boot({
      store: stores.open(),
      model: scriptedModel([callsTool('wire'), 'Unsure.', callsTool('wire'), 'Sent.']),
      tools: [idempotent('wire', start, { deferred: true, resilience: { retry: false } })],
    });
    await orchestrator.run('Wire.', conversation);
    const { id } = await orchestrator.run('Again.', conversation);
    await orchestrator.deleteOldRuns({ olderThanMs: 0 });
    await orchestrator.settle(tokens[1], { result: 1 });
    expect(await until(async () => (await orchestrator.get(id, { user })).text)).toBe('Sent.');
  });

  it('cancels and undoes the runs that have been parked for parkedForMs, and no others', async () => {
    const { orchestrator, book, log } = await bootTravel({
      store: stores.open(),
      options: { pay: { approval: true } },
    });
    const old = await book();
    const clock = jest
      .spyOn(Date, 'now')
      .mockImplementation(() => Math.round(performance.timeOrigin + performance.now()) + 3_600_000);
    onTestEnd(() => clock.mockRestore());
    const fresh = await book();
    await orchestrator.deleteOldRuns({ olderThanMs: 600_000 });
    expect(log).toHaveLength(4);

    await orchestrator.deleteOldRuns({ olderThanMs: 600_000, parkedForMs: 600_000 });
    const statuses = await Promise.all(
      [old, fresh].map(async ({ id }) => (await orchestrator.get(id, { user })).status),
    );
    expect([statuses, log.slice(4)]).toEqual([
      ['cancelled', 'awaiting_approval'],
      ['cancel_hotel', 'cancel_flight'],
    ]);
  });
});

describe(`deleteUserRuns(), on ${stores.name}`, () => {
  it('undoes an open workflow first, and logs each write that is left', async () => {
    const { orchestrator, book, log, logs, call } = await bootTravel({
      store: stores.open(),
      options: { pay: { approval: true } },
      fates: { cancel_hotel: refuses },
      tools: [write('lose', lost)],
    });
    const { id } = await book();
    const { idempotencyKey } = await call('lose', {}, { user });
    logs.length = 0;
    expect([await orchestrator.deleteUserRuns(user.id), log.slice(2)]).toEqual([2, ['cancel_hotel', 'cancel_flight']]);
    expect(logs).toEqual([
      expect.stringMatching(`${id}.*hotel as undo_failed`),
      expect.stringMatching(`lose as unknown.*${idempotencyKey}`),
    ]);
  });

  it('waits for the undo that a late outcome has just made due', async () => {
    const { orchestrator, book, log } = await bootTravel({ store: stores.open(), fates: { pay: lost } });
    await book();
    await orchestrator.settle((await orchestrator.listUnknown())[0].token, { error: 'Declined.' });
    expect([await orchestrator.deleteUserRuns(user.id), log.slice(3)]).toEqual([1, ['cancel_hotel', 'cancel_flight']]);
  });

  it('needs the tenant of an id that has runs in several', async () => {
    const { orchestrator } = await boot({ store: stores.open(), tools: [read('look')] });
    for (const tenantId of [undefined, 'A', 7, 7]) await orchestrator.runPlan(plan, { user: { ...user, tenantId } });
    expect((await rejectionOf(orchestrator.deleteUserRuns(user.id))).message).toMatch(
      /Nothing was deleted.*none and "A".*\{ tenant \}/,
    );
    const counts: number[] = [];
    for (const options of [{ tenant: 'B' }, { tenant: null }, { tenant: 7 }, {}])
      counts.push(await orchestrator.deleteUserRuns(user.id, options));
    expect(counts).toEqual([0, 1, 2, 1]);
  });

  it("can be called by one of the user's own tools", async () => {
    const tools = [write('close_account', () => orchestrator.deleteUserRuns(user.id))];
    const { orchestrator, call } = await boot({ store: stores.open(), tools });
    expect([
      (await rejectionOf(call('close_account', {}, { user }))).code,
      await orchestrator.listRuns({ user }),
    ]).toEqual(['taken_over', []]);
  });
});

it(`keeps a photo once however often it is sent, until its last run is deleted, on ${stores.name}`, async () => {
  const store = stores.open();
  const { orchestrator } = await boot({ store, model: scriptedModel(Array(3).fill('Nice.')) });
  const content = [{ type: 'image_url', image_url: { url: `data:image/png;base64,${'QUJD'.repeat(50_000)}` } }];
  const send = (options) => orchestrator.run([{ role: 'user', content }], options);
  const sizes = async () => {
    const sql =
      'SELECT length(fact) AS n FROM facts UNION ALL SELECT length(memory) FROM runs UNION ALL SELECT length(data) FROM attachments';
    return (await store.query(sql, [])).flatMap(({ n }) => (n > 10_000 ? n : []));
  };
  for (let n = 0; n < 2; n++) await send(conversation);
  const { id } = await send({ user: { id: 'bob' } });
  expect(await sizes()).toEqual([200_000]);

  await orchestrator.deleteUserRuns(user.id);
  expect((await orchestrator.get(id, { user: { id: 'bob' } })).messages[0]!.content).toEqual(content);
  await orchestrator.deleteUserRuns('bob');
  expect(await sizes()).toEqual([]);
});
