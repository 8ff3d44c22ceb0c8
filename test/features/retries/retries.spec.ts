import { jest } from '@jest/globals';

import { sqliteStore } from 'nestjs-tool-orchestrator/sqlite';

import { Retry } from '../../../libs/orchestrator/src/features/retries/retry.js';
import { onTestEnd, write } from '../../support/boot.js';
import { chatAt } from '../../support/chat.js';
import { LocalClaims } from '../../../libs/orchestrator/src/host/local-claims.js';
import { eventsOf, get, jsonOf, post } from '../../support/http.js';
import { openShop, textOf, TRANSFER } from '../../support/shop.js';
import { until } from '../../support/time.js';

const user = { id: 'u1' };
const key = { 'idempotency-key': 'k' };
const stored = (more = {}) => openShop({ store: sqliteStore(':memory:'), ...more });

describe.each([
  ['without a store', openShop],
  ['with a store', stored],
])('%s', (_name, open) => {
  describe('with an idempotency key', () => {
    it('a dropped connection does not cancel the run, and a retry gets its answer', async () => {
      const { ask, dropping, ledger, ended, events } = await open();
      (await dropping((signal) => ask('Transfer', key, signal)))();
      await ended();
      expect(ledger).toEqual(['debit', 'credit']);
      expect(await jsonOf(ask('Transfer', key))).toMatchObject({ id: events[0].runId, text: 'Answer 1.' });
    });

    it('a retry joins a run that is still going, and hears all its events', async () => {
      const { ask, hold, ledger } = await open();
      const release = hold();
      const looked = jest.spyOn(Retry.prototype, 'prepareAfter');
      onTestEnd(() => looked.mockRestore());
      const all = Promise.all([1, 2, 3].map(() => eventsOf(ask('Transfer', { ...key, accept: 'text/event-stream' }))));
      await until(() => looked.mock.calls.filter(([earlier]) => earlier).length >= 2);
      release();
      const heard = (await all).map((events) => [
        events.at(-1).run.id,
        events.filter(({ type }) => type === 'call_settled').length,
      ]);
      expect([heard, ledger]).toEqual([Array(3).fill([heard[0][0], 2]), ['debit', 'credit']]);
    });

    it('a retry after a failure of the model goes on, once, from where it stopped', async () => {
      const { orchestrator, failOnce, ledger } = await open();
      const run = () => orchestrator.run('Transfer', { user, idempotencyKey: 'k' });
      failOnce();
      await expect(run()).rejects.toMatchObject({ code: 'model_unavailable' });
      const runs = [...(await Promise.all([run(), run(), run()])), await run()];
      expect([new Set(runs.map(({ id, text }) => id + text)).size, runs[0].text, ledger.length]).toEqual([
        1,
        'Answer 1.',
        2,
      ]);
    });

    it('a run that only read is given again, and its key serves no other input', async () => {
      const { ask, ledger } = await open();
      const first = await jsonOf(ask('Look', key));
      expect([await jsonOf(ask('Look', key)), (await jsonOf(ask('Transfer', key))).error.code, ledger]).toEqual([
        first,
        'key_reused',
        ['look'],
      ]);
    });
  });

  describe('useChat', () => {
    it('knows a caller without a user id by the random id of the message', async () => {
      const { url, failOnce, ledger } = await open({ http: { guards: [], public: true } });
      const { chat } = chatAt(url);
      failOnce();
      await chat.sendMessage({ text: 'Transfer' });
      await chat.regenerate();
      expect([textOf(chat), ledger.length]).toEqual(['Answer 1.', 2]);
    });

    it('goes on from the writes of a run that was stopped, whatever the server has put into its prompt', async () => {
      let requests = 0;
      const { url, hold, ledger, model } = await open({
        http: { options: () => ({ system: `It is ${++requests} past.` }) },
      });
      const { chat } = chatAt(url);
      const release = hold();
      const stopped = chat.sendMessage({ text: 'Transfer' });
      await until(() => ledger.length);
      await Promise.all([chat.stop(), stopped]);
      release();
      await chat.regenerate();
      expect([textOf(chat), ledger]).toEqual([expect.stringContaining('Answer'), ['debit', 'credit']]);
      expect(model.requests.filter(({ messages }) => messages.at(-1)!.role === 'user')).toHaveLength(1);
    });

    const toolsOf = (chat) =>
      chat.lastMessage.parts.flatMap(({ type, state }) => (type.startsWith('tool-') ? `${type} ${state}` : []));

    it.each([
      ['Retry', (chat) => chat.regenerate()],

      ['sendMessage() with nothing', (chat) => chat.sendMessage()],
    ])('gets the answer by %s after a failure, and pays once', async (_how, retry) => {
      const { url, failOnce, ledger } = await open();
      const { chat } = chatAt(url);
      failOnce();
      await chat.sendMessage({ text: 'Transfer' });
      expect(chat.error!.message).toContain('Already done: debit, credit.');
      await retry(chat);
      expect([chat.error, textOf(chat), ledger]).toEqual([undefined, 'Answer 1.', ['debit', 'credit']]);
      expect(toolsOf(chat).slice(-2)).toEqual(['tool-debit output-available', 'tool-credit output-available']);
    });

    it('gets new words for the same writes when it regenerates, and new writes for the same words', async () => {
      const { url, ledger } = await open();
      const { chat } = chatAt(url);
      await chat.sendMessage({ text: 'Transfer' });
      await chat.regenerate();
      await chat.regenerate();
      expect([textOf(chat), ledger.length]).toEqual(['Answer 3.', 2]);
      await chat.sendMessage({ text: 'Transfer' });
      expect(ledger).toHaveLength(4);
    });

    it.each([false, true])(
      'shows the model the writes of a broken turn in a follow-up (expose: %s)',
      async (expose) => {
        const { url, model, hold, ledger, failOnce, ended } = await open({ http: { expose } });
        const { chat, parts } = chatAt(url);
        failOnce();
        await chat.sendMessage({ text: 'Lose' });
        const release = hold();
        const stopped = chat.sendMessage({ text: 'Transfer' });
        await until(() => ledger.includes('debit') && parts().some(({ type }) => type === 'tool-debit'));
        await Promise.all([chat.stop(), stopped]);
        release();
        await ended(2);
        await chat.sendMessage({ text: 'Well?' });
        const history = JSON.stringify(model.requests.at(-1)!.messages);
        expect(history).toMatch(
          expose ? /"lose".*unknown.*May have been done: debit/ : /May have been done: lose.*May have been done: debit/,
        );
      },
    );
  });
});

it('refuses the retry of a run that wrote and was too large to keep in memory', async () => {
  const { registry, url } = await openShop();
  const handler = jest.fn(() => 'x'.repeat(17_000_000));
  registry.register(write('export', handler));
  const send = (headers?) => post(`${url}/plans`, { steps: [{ tool: 'export' }] }, headers);
  await (await send(key)).arrayBuffer();
  const retry = await jsonOf(send(key));
  expect([retry.error.code, handler.mock.calls.length]).toEqual(['already_ran', 1]);
});

describe('with an idempotency key and a store', () => {
  it('a background run goes on too', async () => {
    const { ask, failOnce, ledger, ended, url } = await stored();
    const start = () => jsonOf(ask('Transfer', key, undefined, { background: true }));
    failOnce();
    await start();
    await ended();
    const { id } = await start();
    await ended(2);
    expect([(await jsonOf(get(`${url}/runs/${id}`))).text, (await start()).id, ledger.length]).toEqual([
      'Answer 1.',
      id,
      2,
    ]);
  });

  it("a cancel by the run's owner stands", async () => {
    const { app, ask, hold, ledger, orchestrator, events } = await stored();
    const release = hold();
    const first = ask('Transfer', key);
    await until(() => ledger.length);
    const cancelled = orchestrator.cancel(events[0].runId, { user });
    await until(() => app.get(LocalClaims).get(events[0].runId)!.stop.cause);
    release();
    await Promise.all([first, cancelled]);
    expect([(await jsonOf(ask('Transfer', key))).status, ledger]).toEqual(['cancelled', ['debit']]);
  });

  it('other input, another conversation or another route is refused, and shown nothing', async () => {
    const { ask, url } = await stored();
    await ask('Transfer', key);
    for (const response of await Promise.all([
      ask('Look', key),

      ask('Transfer', key, undefined, { conversationId: 'c' }),
      post(`${url}/plans`, { steps: TRANSFER }, key),
      post(`${url}/v1/chat/completions`, { messages: [{ role: 'user', content: 'Transfer' }] }, key),
    ])) {
      const body: any = await response.json();
      expect([response.status, Object.keys(body), body.error.code]).toEqual([409, ['error'], 'key_reused']);
    }
  });
});

describe('in a conversation', () => {
  const said = async (url) => (await jsonOf(get(`${url}/conversations/c`))).messages.map(({ content }) => content);

  it("a retry takes its run's place, so nothing is there twice", async () => {
    const { url, failOnce, ledger, model } = await stored();
    const { chat } = chatAt(url, { conversationId: 'c' });
    await chat.sendMessage({ text: 'Hi' });
    await chat.regenerate();
    failOnce();
    await chat.sendMessage({ text: 'Transfer' });
    await chat.regenerate();
    await chat.regenerate();
    await chat.sendMessage({ text: 'Thanks' });
    expect([await said(url), ledger.length]).toEqual([
      ['Hi', 'Hello.', 'Transfer', 'Answer 2.', 'Thanks', 'Hello.'],
      2,
    ]);
    expect(
      model.requests
        .at(-1)!
        .messages.map(({ role }) => role[0])
        .join(''),
    ).toBe('uauatau');
  });

  it('Retry after an approved write neither asks nor pays again', async () => {
    const { url, failOnce, ledger } = await stored();
    const { chat, parts } = chatAt(url, { conversationId: 'c' });
    await chat.sendMessage({ text: 'Refund' });
    await chat.regenerate();
    failOnce();
    await chat.addToolApprovalResponse({ id: parts()[0].approval.id, approved: true });
    await until(() => chat.error);
    expect(chat.error!.message).toContain('Already done: refund.');
    await chat.regenerate();
    expect([parts(), ledger]).toMatchObject([[{ state: 'output-available' }, { text: 'Answer 1.' }], ['refund']]);
  });
});
