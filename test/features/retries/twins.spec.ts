import { jest } from '@jest/globals';
import { ToolError } from 'nestjs-tool-orchestrator';
import { OpenAI } from 'openai';
import { LocalClaims } from '../../../libs/orchestrator/src/host/local-claims.js';
import { onTestEnd, read, rejectionOf, write } from '../../support/boot.js';
import { chatAt } from '../../support/chat.js';
import { eventsOf, jsonOf, post } from '../../support/http.js';
import { mcpClientAt, openShop, textOf, TRANSFER } from '../../support/shop.js';
import { stores } from '../../support/stores.js';
import { until } from '../../support/time.js';

const user = { id: 'u1' };
const stored = (more = {}) => openShop({ store: stores.open(), ...more });
const count = (retries) => ({ 'x-stainless-retry-count': String(retries) });
const textIn = ({ content }: any) => content[0].text;

function openaiAt(url, more = {}) {
  const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey: 'unused', defaultHeaders: { 'x-user': 'u1' }, ...more });
  return (content, fields = {}, options = {}): Promise<any> =>
    openai.chat.completions.create({ model: 'm', messages: [{ role: 'user', content }], ...fields }, options);
}

describe.each([['without a store', openShop] as const, [`on ${stores.name}`, stored] as const])(
  'twins %s',
  (_name, open) => {
    it('let one of five write, and tell the others how that stands', async () => {
      const { ask, hold, ledger } = await open();
      const release = hold();
      const responses: Response[] = [];
      const all = Promise.all([1, 2, 3, 4, 5].map(async () => responses.push(await ask('Transfer'))));
      await until(() => responses.length === 4 && ledger.length);
      release();
      await all;

      const { id } = await jsonOf(responses.pop());
      for (const response of responses) {
        expect([response.status, response.headers.get('x-should-retry')]).toEqual([409, 'false']);
        const message = expect.stringContaining(`${id}, is still running`);
        expect(await response.json()).toEqual({ error: { code: 'already_ran', runId: id, message } });
      }
      expect([ledger.length, (await jsonOf(ask('Transfer'))).text, ledger.length]).toEqual([2, 'Answer 2.', 4]);
    });

    it('refuse one that began before the answer, and reaches its write after it', async () => {
      const [slow, paid] = [Promise.withResolvers(), []];
      let looks = 0;
      const tools = [read('look', () => (++looks === 1 ? slow.promise : 1)), write('pay', () => paid.push(1))];
      const { url } = await open({ tools });
      const steps = [
        { id: 'a', tool: 'look' },
        { tool: 'pay', after: ['a'] },
      ];
      const early = post(`${url}/plans`, { steps });
      const began = await until(() => looks && Date.now());
      await until(() => Date.now() > began);
      expect((await post(`${url}/plans`, { steps })).status).toBe(200);
      slow.resolve(1);
      expect([(await early).status, paid.length]).toEqual([409, 1]);
    });

    it('keep the claim after a workflow that was left half done', async () => {
      const booked = [];
      const tools = [
        write('book', () => booked.push(1)),
        write('pay', () => Promise.reject(new ToolError('Declined.'))),
      ];
      const workflows = [{ name: 'trip', plan: { steps: [{ tool: 'book' }, { tool: 'pay' }] } }];
      const client = await mcpClientAt((await open({ tools, workflows })).url);
      await client.callTool({ name: 'trip' });
      expect([textIn(await client.callTool({ name: 'trip' })), booked]).toEqual([
        expect.stringContaining('Already done: book.'),
        [1],
      ]);
    });

    it('never collide if they only read, or their write is repeatable', async () => {
      let entered = 0;
      const both = () => (entered++, until(() => entered % 2 === 0));
      const { url } = await open({ tools: [read('look', both), write('set', both, { repeatable: true })] });
      for (const tool of ['look', 'set']) {
        const runs = await Promise.all([1, 2].map(() => jsonOf(post(`${url}/plans`, { steps: [{ tool }] }))));
        expect(runs.map(({ calls }) => calls[0].status)).toEqual(['ok', 'ok']);
      }
    });

    it('do not say "on" for a switch that is off, until the claim has lapsed', async () => {
      const { ask, failOnce, ledger } = await open();
      failOnce();
      const first = await jsonOf(ask('On'));
      await ask('Off');
      const { error } = await jsonOf(ask('On'));
      expect([error.runId, error.message, ledger.length]).toEqual([
        first.id,
        expect.stringMatching(/ended as failed. Already done: debit.$/),
        2,
      ]);

      const clock = jest.spyOn(Date, 'now').mockReturnValue(Date.now() + 601_000);
      onTestEnd(() => clock.mockRestore());
      expect([(await ask('On')).status, ledger.length]).toEqual([200, 3]);
    });

    it('keep the claim after an answer with an unknown write, and refuse in a stream by an event', async () => {
      const { ask, ledger } = await open();
      const { id } = await jsonOf(ask('Lose'));
      const events = await eventsOf(ask('Lose', { accept: 'text/event-stream' }));
      const error = { code: 'already_ran', runId: id, message: expect.stringContaining('May have been done: lose.') };
      expect([events.at(-1), ledger]).toMatchObject([{ type: 'error', error }, ['lose']]);
    });

    it("never get each other's answer if only a header or a cookie differs", async () => {
      const { ask, failOnce, ledger } = await open();
      failOnce();
      await ask('Transfer', { 'x-store-id': 'A', cookie: 'store=A' });
      const others = [await ask('Transfer', { 'x-store-id': 'B' }), await ask('Transfer', { cookie: 'store=B' })];
      expect([others.map(({ status }) => status), ledger.length]).toEqual([[409, 409], 2]);
    });

    it('are only of one owner, address and body', async () => {
      const http = { user: ({ user: { id }, headers }) => ({ id, tenantId: headers['x-store-id'] }) };
      const { ask, url, failOnce, ledger } = await open({ http });
      for (const send of [
        () => ask('Transfer'),
        () => ask('Transfer', { 'x-user': 'u2' }),
        () => ask('Transfer', { 'x-store-id': 'B' }),
        () => post(`${url}/runs?page=2`, { input: 'Transfer' }),
        () => ask([{ role: 'user', content: 'Transfer' }]),
      ]) {
        failOnce();
        expect((await send()).status).toBe(424);
      }
      expect(ledger).toHaveLength(10);
    });

    it('of a plan that was cut off do not run it again', async () => {
      const { dropping, ledger, url, ended } = await open();
      const send = (signal?) => post(`${url}/plans`, { steps: TRANSFER }, {}, signal);
      (await dropping(send))();
      await ended();
      expect([(await jsonOf(send())).error.message, ledger]).toEqual([
        expect.stringContaining('cancelled. Already done: debit.'),
        ['debit'],
      ]);
    });

    it('without a user id are each new, and a marked retry is refused and shown nothing', async () => {
      const { ask, hold, ledger } = await open({ http: { guards: [], public: true } });
      const release = hold();
      const both = Promise.all([1, 2].map(() => jsonOf(ask('Transfer'))));
      await until(() => ledger.length === 2);
      release();
      expect(new Set((await both).map(({ text }) => text)).size).toBe(2);
      const error = { code: 'already_ran', message: expect.not.stringMatching(/debit|\d/) };
      expect([await jsonOf(ask('Transfer', count(1))), ledger.length]).toEqual([{ error }, 4]);
    });

    describe('from the openai package', () => {
      it('pay once when it times out and retries, though the server puts the time into the prompt', async () => {
        let requests = 0;
        const { url, hold, ledger } = await open({
          http: { options: () => ({ system: `It is ${++requests} past.` }) },
        });
        hold();
        const timeout = new AbortController();
        const complete = openaiAt(url, {
          fetch: (address, init) => fetch(address, requests === 0 ? { ...init, signal: timeout.signal } : init),
        });
        const refusal = rejectionOf(complete('Transfer'));
        await until(() => ledger.length);
        timeout.abort();
        expect([await refusal, requests, ledger]).toMatchObject([{ status: 409, code: 'already_ran' }, 2, ['debit']]);
      });

      it('all write if they are meant, at once or after a failure', async () => {
        const { url, hold, ledger, failOnce } = await open();
        const complete = openaiAt(url);
        const release = hold();
        const all = Promise.all([1, 2, 3, 4, 5].map(() => complete('On')));
        await until(() => ledger.length === 5);
        release();
        await all;

        failOnce();
        await expect(complete('On')).rejects.toMatchObject({ status: 424 });
        await complete('Off');
        await complete('On');
        expect(ledger).toHaveLength(8);
      });

      it('are refused as a retry even after an answer, and as a first try after a hang-up', async () => {
        const { url, ask, dropping, ledger } = await open();
        await ask('Transfer', count(0));
        expect((await ask('Transfer', count(1))).status).toBe(409);

        const complete = openaiAt(url);
        await dropping((signal) => complete('On', {}, { signal }));
        const stream = await complete('On', {}).catch((error) => error);
        expect([stream.code, ledger.length]).toEqual(['already_ran', 3]);
      });

      it('refuse a first try that its own retry has overtaken', async () => {
        const slow = Promise.withResolvers<void>();
        let requests = 0;
        const { ask, ledger } = await open({
          hooks: [{ beforeModel: () => (++requests === 1 ? slow.promise : undefined) }],
        });
        const first = ask('Transfer', count(0));
        await until(() => requests === 1);
        expect((await ask('Transfer', count(1))).status).toBe(200);
        slow.resolve();
        expect([(await first).status, ledger.length]).toEqual([409, 2]);
      });

      it('get an error in a stream', async () => {
        const { url, ledger } = await open();
        const read = async (retries) =>
          Array.fromAsync(await openaiAt(url)('Transfer', { stream: true }, { headers: count(retries) }));
        await read(0);
        expect([await rejectionOf(read(1)), ledger.length]).toMatchObject([{ code: 'already_ran' }, 2]);
      });
    });

    it("refuse useChat's same words after a failure, and its Retry button does not get round that", async () => {
      const { url, failOnce, ledger } = await open();
      const { chat } = chatAt(url);
      failOnce();
      await chat.sendMessage({ text: 'Transfer' });
      await chat.sendMessage({ text: 'Transfer' });
      expect(chat.error!.message).toMatch(/made before.*Already done: debit, credit/);
      await chat.regenerate();
      expect([textOf(chat), ledger]).toEqual(['', ['debit', 'credit']]);
    });

    describe.each(['legacy', 'auto'])('from an MCP client (%s)', (mode) => {
      it('do not pay again after a timeout, and are told what was done', async () => {
        const { app, url, hold, ledger, ended, events } = await open();
        const client = await mcpClientAt(url, mode);
        const [release, timeout] = [hold(), new AbortController()];
        const first = rejectionOf(
          client.callTool({ name: 'debit', arguments: { a: 1, b: 2 } }, { signal: timeout.signal }),
        );
        await until(() => ledger.length);
        timeout.abort();
        await Promise.all([first, until(() => app.get(LocalClaims).all()[0]?.stop.cause)]);
        release();
        await ended();

        const again = await client.callTool({ name: 'debit', arguments: { b: 2, a: 1 } });
        expect([again.isError, ledger]).toEqual([true, ['debit']]);
        expect(textIn(again)).toMatch(new RegExp(`^already_ran.*${events[0].runId}.*Already done: debit.$`));
      });

      it('run, with no note, after a call that was cancelled before its write or that was answered', async () => {
        let guarded = 0;
        const hooks = [{ aroundCall: (_call, next) => (++guarded === 1 ? new Promise(() => undefined) : next()) }];
        const { url, ledger, ended } = await open({ hooks });
        const client = await mcpClientAt(url, mode);
        const cancel = new AbortController();
        const first = rejectionOf(client.callTool({ name: 'debit' }, { signal: cancel.signal }));
        await until(() => guarded);
        cancel.abort();
        await Promise.all([first, ended()]);

        for (const name of ['credit', 'debit', 'debit'])
          expect((await client.callTool({ name })).content).toEqual([{ type: 'text', text: `${name} done` }]);
        expect(ledger).toEqual(['credit', 'debit', 'debit']);
      });
    });
  },
);

describe(`twins that wait, on ${stores.name}`, () => {
  const approving = ({ approvals }, approve = true) => ({ decisions: [{ callId: approvals[0].callId, approve }] });

  it('ask nobody twice, and are new once their own client has had the answer', async () => {
    const { ask, url, ledger } = await stored();
    const parked = await jsonOf(ask('Refund'));
    expect((await jsonOf(ask('Refund'))).error.message).toContain('is still waiting. Waiting for approval: refund.');
    await post(`${url}/runs/${parked.id}/resume`, approving(parked));
    expect([(await jsonOf(ask('Refund'))).status, ledger]).toEqual(['awaiting_approval', ['refund']]);
  });

  it.each([
    [true, 'Already done: refund.'],
    [false, 'A person denied this call: Too much.'],
  ])('tell an MCP client of a decision (%s)', async (approve, words) => {
    const { url, orchestrator } = await stored();
    const client = await mcpClientAt(url);
    await client.callTool({ name: 'refund' });
    const [{ runId, callId }] = await orchestrator.listApprovals({ user });
    await post(`${url}/runs/${runId}/resume`, { decisions: [{ callId, approve, reason: 'Too much.' }] });
    expect([textIn(await client.callTool({ name: 'refund' })), await orchestrator.listApprovals({ user })]).toEqual([
      expect.stringContaining(words),
      [],
    ]);
  });

  it('take the claim after a resume, if that is when they first write', async () => {
    const tools = [read('check', undefined, { approval: true }), write('pay')];
    const { url, orchestrator } = await stored({ tools });
    const park = () => jsonOf(post(`${url}/plans`, { steps: [{ tool: 'check' }, { tool: 'pay' }] }));
    const [one, other] = [await park(), await park()];
    await orchestrator.resume(one.id, { user, ...approving(one) });
    const response = await post(`${url}/runs/${other.id}/resume`, approving(other));
    expect([response.status, (await jsonOf(response)).error.runId]).toEqual([409, one.id]);
  });

  it('ask again in a conversation, where the second has cancelled the first', async () => {
    const { ask } = await stored();
    const say = () => jsonOf(ask('Refund', {}, undefined, { conversationId: 'c' }));
    expect([(await say()).status, (await say()).status]).toEqual(['awaiting_approval', 'awaiting_approval']);
  });

  it('are each new in the background', async () => {
    const { ask, ledger, ended } = await stored();
    await Promise.all([1, 2].map(() => ask('Transfer', count(1), undefined, { background: true })));
    await ended(2);
    expect(ledger).toHaveLength(4);
  });

  it("ask before they repeat useChat's same words in a conversation", async () => {
    const { url, failOnce, ledger } = await stored();
    const { chat, parts } = chatAt(url, { conversationId: 'c' });
    failOnce();
    await chat.sendMessage({ text: 'On' });
    await chat.sendMessage({ text: 'On' });
    expect([parts()[0].state, ledger]).toEqual(['approval-requested', ['debit']]);
  });
});
