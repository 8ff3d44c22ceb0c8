import { jest } from '@jest/globals';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { ModelError } from 'nestjs-tool-orchestrator';
import { mcpServer } from 'nestjs-tool-orchestrator/mcp';
import { sqliteStore } from 'nestjs-tool-orchestrator/sqlite';
import { callsTool, runsPlan, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { OpenAI } from 'openai';
import { LocalClaims } from '../libs/orchestrator/src/durable/local-claims.js';
import { Retry } from '../libs/orchestrator/src/durable/retries/retry.js';
import { boot, idempotent, onTestEnd, read, write } from './support/boot.js';
import { chatAt } from './support/chat.js';
import { eventsOf, get, HeaderGuard, jsonOf, post } from './support/http.js';
import { sleep, until } from './support/time.js';

const user = { id: 'u1' };
const key = { 'idempotency-key': 'k' };
const TRANSFER = [{ tool: 'debit' }, { tool: 'credit' }];
const REPLIES = {
  Transfer: runsPlan(TRANSFER),
  Look: callsTool('look'),
  Refund: callsTool('refund'),
  Both: runsPlan([{ tool: 'debit' }, { tool: 'refund' }]),
  Lose: callsTool('lose'),
};

/** Its model makes the calls that the last message names, and then answers. `debit` waits while `shop.hold()` is in force. */
async function openShop(setup: any = {}) {
  const ledger: string[] = [];
  const failures: Error[] = [];
  let held: Promise<void> | undefined;
  let answers = 0;
  const turn = ({ messages }) => {
    const { role, content } = messages.at(-1);
    if (role === 'user') return REPLIES[content] ?? 'Hello.';
    return (
      failures.shift() ?? { text: `Answer ${++answers}.`, usage: { inputTokens: 1, outputTokens: 1, totalTokens: 2 } }
    );
  };
  const model = scriptedModel(Array(50).fill(turn));
  const noting =
    (name, then = () => held) =>
    async () => (ledger.push(name), await then(), `${name} done`);
  const app = await boot({
    platform: 'express',
    model,
    loadUser: (id) => ({ id }),
    tools: [
      write('debit', noting('debit')),
      write(
        'credit',
        noting('credit', () => undefined),
      ),
      write(
        'lose',
        noting('lose', () => Promise.reject(new Error('reset'))),
      ),
      read('look', noting('look')),
      ...(setup.store ? [write('refund', noting('refund'), { approval: true })] : []),
    ],
    ...setup,
    http: { guards: [HeaderGuard], plans: true, mcp: mcpServer(), ...setup.http },
  });
  const events = app.listen();
  let unanswered = 0;
  app.app.getHttpServer().on('request', ({ method }, response) => {
    if (method !== 'POST') return;
    unanswered++;
    response.on('close', () => unanswered--);
  });
  const ask = (input, headers = {}, signal?, more = {}) => post(`${app.url}/runs`, { input, ...more }, headers, signal);
  const hold = () => {
    const { promise, resolve } = Promise.withResolvers<void>();
    held = promise;
    onTestEnd(resolve);
    return resolve;
  };
  /** Sends a request, and drops its connection while `debit` is running. It gives the function that lets `debit` end. */
  async function dropping(send) {
    const [release, connection, before] = [hold(), new AbortController(), ledger.length];
    const sent = send(connection.signal).catch(() => undefined);
    await until(() => ledger.length > before);
    connection.abort();
    await sent;
    await until(() => unanswered === 0);
    return release;
  }
  const ended = (count = 1) => until(() => events.filter(({ type }) => type === 'ended').length >= count);
  const failOnce = () => failures.push(new ModelError('model_unavailable', 'Down.', { isRetryable: false }));
  return { ...app, model, ledger, events, ask, hold, dropping, ended, failOnce };
}
async function mcpClientAt(url, mode: any = 'legacy') {
  const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode } });
  await client.connect(
    new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit: { headers: { 'x-user': 'u1' } } }),
  );
  onTestEnd(() => client.close());
  return client;
}
const stored = (more = {}) => openShop({ store: sqliteStore(':memory:'), ...more });
const textOf = (chat) => chat.lastMessage.parts.flatMap(({ text }) => text ?? []).join('');

describe.each([
  ['without a store', openShop],
  ['with a store', stored],
])('%s', (_name, open) => {
  describe('the same body again', () => {
    it('goes on from the writes of a run that was cut off, with no model turn for them', async () => {
      const { ask, dropping, ledger, model, events } = await open();
      const release = await dropping((signal) => ask('Transfer', {}, signal));
      const retry = jsonOf(ask('Transfer'));
      release();
      expect(await retry).toMatchObject({ text: 'Answer 1.', calls: [{ status: 'ok' }, { status: 'ok' }] });
      expect([ledger, model.requests.length]).toEqual([['debit', 'credit'], 2]);
      expect(events.flatMap((event) => (event.type === 'call_started' ? event.tool : []))).toEqual(ledger);
    });

    it('goes on after the model failed, and the error names the writes', async () => {
      const { ask, failOnce, ledger } = await open();
      failOnce();
      failOnce();
      const { error } = await jsonOf(ask('Transfer'));
      expect(error.message).toBe('The model did not give an answer. Already done: debit, credit.');
      expect([(await ask('Transfer')).status, (await jsonOf(ask('Transfer'))).text]).toEqual([424, 'Answer 1.']);
      expect(ledger).toEqual(['debit', 'credit']);
    });

    it('joins a run that is still going, and is a new request once that was answered', async () => {
      const { ask, hold, ledger } = await open();
      const release = hold();
      const looked = jest.spyOn(Retry.prototype, 'courseAfter');
      onTestEnd(() => looked.mockRestore());
      const all = Promise.all([1, 2, 3, 4].map(() => jsonOf(ask('Transfer'))));
      await until(() => looked.mock.calls.filter(([earlier]) => earlier).length >= 3);
      release();
      expect(new Set((await all).map(({ id, text }) => `${id} ${text}`)).size).toBe(1);
      expect([ledger.length, (await jsonOf(ask('Transfer'))).text, ledger.length]).toEqual([2, 'Answer 2.', 4]);
    });

    it('gets the answer again if the client marks it as a retry', async () => {
      const { ask, ledger } = await open();
      const first = await jsonOf(ask('Transfer'));
      const marked = { 'x-stainless-retry-count': '1' };
      expect([await jsonOf(ask('Transfer', marked)), ledger.length]).toEqual([first, 2]);
      const events = await eventsOf(ask('Transfer', { ...marked, accept: 'text/event-stream' }));
      expect(events.at(-1).run).toEqual(first);
    });

    it('is a new request after ten minutes, from another user or tenant, or on another route', async () => {
      const { ask, failOnce, ledger, url } = await open();
      failOnce();
      await ask('Transfer');
      await ask('Transfer', { 'x-user': 'u2' });
      await ask('Transfer', { 'x-tenant-id': 'other' });
      await post(`${url}/v1/chat/completions`, { messages: [{ role: 'user', content: 'Transfer' }] });
      const clock = jest.spyOn(Date, 'now').mockReturnValue(Date.now() + 601_000);
      onTestEnd(() => clock.mockRestore());
      await ask('Transfer');
      expect(ledger).toHaveLength(10);
    });

    it.each([
      [{ tenant: { slug: 'a' } }, { tenant: { slug: 'b' } }],
      [
        { orgId: 1, teamId: 2 },
        { orgId: 2, teamId: 1 },
      ],
      [{ host: 'a.example' }, { host: 'b.example' }],
    ])('is never answered with the run of %j for %j', async (...tenants) => {
      const { ask, failOnce, ledger } = await open({
        http: { user: ({ headers }) => ({ id: 1, ...JSON.parse(headers['x-who']) }) },
      });
      for (const { host = 'same.example', ...who } of tenants as any[]) {
        failOnce();
        await ask('Transfer', { 'x-who': JSON.stringify(who), 'x-forwarded-host': host });
      }
      expect(ledger).toHaveLength(4);
    });

    it('reads afresh if the first run wrote nothing', async () => {
      const { ask, failOnce, ledger } = await open();
      failOnce();
      expect([(await ask('Look')).status, (await ask('Look')).status, ledger]).toEqual([502, 200, ['look', 'look']]);
    });

    it('finishes a plan', async () => {
      const { dropping, ledger, url } = await open();
      const send = (steps, signal?) => post(`${url}/plans`, { steps }, {}, signal);
      (await dropping((signal) => send(TRANSFER, signal)))();
      expect((await jsonOf(send(TRANSFER))).calls.map(({ result }) => result)).toEqual(['debit done', 'credit done']);
      expect(ledger).toEqual(['debit', 'credit']);
    });
  });

  describe('a caller without a user id', () => {
    const anyone = { http: { guards: [], public: true } };

    it("never gets another's answer, and a marked retry does not pay again", async () => {
      const { ask, hold, ledger } = await open(anyone);
      const release = hold();
      const both = Promise.all([1, 2].map(() => jsonOf(ask('Transfer'))));
      await until(() => ledger.length === 2);
      release();
      expect(new Set((await both).map(({ text }) => text)).size).toBe(2);

      const retry = await ask('Transfer', { 'x-stainless-retry-count': '1' });
      expect([retry.status, retry.headers.get('x-should-retry'), await retry.json(), ledger.length]).toEqual([
        409,
        'false',
        { error: { code: 'already_ran', message: expect.any(String) } },
        4,
      ]);
    });

    it("is known by the random id of useChat's message", async () => {
      const { url, failOnce, ledger } = await open(anyone);
      const { chat } = chatAt(url);
      failOnce();
      await chat.sendMessage({ text: 'Transfer' });
      await chat.regenerate();
      expect([textOf(chat), ledger.length]).toEqual(['Answer 1.', 2]);
    });
  });

  it('pays once for the openai package, when it times out and retries by itself', async () => {
    const { url, hold, ledger } = await open();
    const release = hold();
    let tries = 0;
    const openai = new OpenAI({
      baseURL: `${url}/v1`,
      apiKey: 'unused',
      defaultHeaders: { 'x-user': 'u1' },
      timeout: 400,
      fetch: (...args) => (++tries === 2 && release(), fetch(...args)),
    });
    const { choices } = await openai.chat.completions.create({
      model: 'm',
      messages: [{ role: 'user', content: 'Transfer' }],
    });
    expect([choices[0].message.content, ledger, tries > 1]).toEqual(['Answer 1.', ['debit', 'credit'], true]);
  });

  describe('useChat', () => {
    const toolsOf = (chat) =>
      chat.lastMessage.parts.flatMap(({ type, state }) => (type.startsWith('tool-') ? `${type} ${state}` : []));

    it.each([
      ['Retry', (chat) => chat.regenerate()],
      ['the same words', (chat) => chat.sendMessage({ text: 'Transfer' })],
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

  it('tells an MCP client that it took a call for a retry, if another write has run in between', async () => {
    const { url, dropping, ledger, ended } = await open();
    const client = await mcpClientAt(url, 'auto');
    const texts = async (name) => (await client.callTool({ name })).content.map(({ text }: any) => text);
    (await dropping((signal) => client.callTool({ name: 'debit' }, { signal })))();
    await ended();
    await texts('credit');
    expect([await texts('debit'), [...ledger]]).toEqual([
      ['debit done', expect.stringContaining('taken for a retry')],
      ['debit', 'credit'],
    ]);
    expect([await texts('debit'), ledger]).toEqual([['debit done'], ['debit', 'credit', 'debit']]);
  });

  it('gives an MCP client no such note after only a read', async () => {
    const { url, dropping, ended } = await open();
    const client = await mcpClientAt(url, 'auto');
    (await dropping((signal) => client.callTool({ name: 'debit' }, { signal })))();
    await ended();
    await client.callTool({ name: 'look' });
    expect((await client.callTool({ name: 'debit' })).content).toEqual([{ type: 'text', text: 'debit done' }]);
  });

  it.each(['legacy', 'auto'])('pays once for an MCP client that times out and calls again (%s)', async (mode: any) => {
    const { app, url, hold, ledger, ended } = await open();
    const client = await mcpClientAt(url, mode);
    const call = { name: 'debit', arguments: { a: 1, b: 2 } };
    const release = hold();
    await expect(client.callTool(call, { timeout: 500 })).rejects.toThrow('timed out');
    await until(() => app.get(LocalClaims).all()[0]?.stop.cause === 'cancelled');
    release();
    await ended();
    expect([(await client.callTool({ ...call, arguments: { b: 2, a: 1 } })).content, ledger.length]).toEqual([
      [{ type: 'text', text: 'debit done' }],
      1,
    ]);
    await client.callTool(call);
    expect(ledger).toHaveLength(2);
  });

  it('tries an MCP call that was unknown again only if it is idempotent, and then with its key', async () => {
    const { url, registry, ledger } = await open();
    const keys: string[] = [];
    const handler = (_args, call) => keys.push(call.idempotencyKey) > 1 || Promise.reject(new Error('reset'));
    registry.register(idempotent('book', handler, { resilience: { retry: false } }));
    const client = await mcpClientAt(url);
    const plan = { name: 'run_plan', arguments: { steps: [{ tool: 'debit' }, { tool: 'book' }, { tool: 'credit' }] } };
    for (const call of [{ name: 'lose' }, { name: 'lose' }, plan, plan]) await client.callTool(call);
    expect([ledger, keys]).toEqual([
      ['lose', 'debit', 'credit'],
      [keys[0], keys[0]],
    ]);
  });
});

it('refuses the retry of a run that wrote and was too large to keep in memory', async () => {
  const { registry, url } = await openShop();
  const handler = jest.fn(() => 'x'.repeat(17_000_000));
  registry.register(write('export', handler));
  const send = (headers?) => post(`${url}/plans`, { steps: [{ tool: 'export' }] }, headers);
  await (await send()).arrayBuffer();
  const retry = await jsonOf(send({ 'x-stainless-retry-count': '1' }));
  expect([retry.error.code, handler.mock.calls.length]).toEqual(['already_ran', 1]);
});

describe('with an idempotency key', () => {
  it('a dropped connection does not cancel the run, and a retry gets its answer', async () => {
    const { ask, dropping, ledger, ended, events } = await stored();
    (await dropping((signal) => ask('Transfer', key, signal)))();
    await ended();
    expect(ledger).toEqual(['debit', 'credit']);
    expect(await jsonOf(ask('Transfer', key))).toMatchObject({ id: events[0].runId, text: 'Answer 1.' });
  });

  it('a retry after a failure of the model goes on, once, from where it stopped', async () => {
    const { orchestrator, failOnce, ledger } = await stored();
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
    const { ask, hold, ledger, orchestrator, events } = await stored();
    const release = hold();
    const first = ask('Transfer', key);
    await until(() => ledger.length);
    const cancelled = orchestrator.cancel(events[0].runId, { user });
    await sleep(30);
    release();
    await Promise.all([first, cancelled]);
    expect([(await jsonOf(ask('Transfer', key))).status, ledger]).toEqual(['cancelled', ['debit']]);
  });

  it('other input, another conversation or another route is refused, and shown nothing', async () => {
    const { ask, url } = await stored();
    await ask('Transfer', key);
    for (const response of await Promise.all([
      ask('Look', key),
      ask('Transfer', { ...key, 'x-tenant-id': 'other' }),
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

  it('the same words after another message are a new request', async () => {
    const { ask, failOnce, ledger } = await stored();
    failOnce();
    for (const input of ['Transfer', 'Hi', 'Transfer']) await ask(input, {}, undefined, { conversationId: 'c' });
    expect(ledger).toHaveLength(4);
  });

  it.each([
    ['Retry', (chat) => chat.regenerate()],
    ['typing the same words', (chat) => chat.sendMessage({ text: 'Refund' })],
  ])('%s after an approved write neither asks nor pays again', async (_how, retry) => {
    const { url, failOnce, ledger } = await stored();
    const { chat, parts } = chatAt(url, { conversationId: 'c' });
    await chat.sendMessage({ text: 'Refund' });
    await chat.regenerate();
    failOnce();
    await chat.addToolApprovalResponse({ id: parts()[0].approval.id, approved: true });
    await until(() => chat.error);
    expect(chat.error!.message).toContain('Already done: refund.');
    await retry(chat);
    expect([parts(), ledger]).toMatchObject([[{ state: 'output-available' }, { text: 'Answer 1.' }], ['refund']]);
  });
});

describe('after an approval', () => {
  it('a run that fails names all its writes, and the same body goes on from them', async () => {
    const { ask, url, failOnce, ledger } = await stored();
    const { id, approvals } = await jsonOf(ask('Both'));
    failOnce();
    const decisions = [{ callId: approvals[0].callId, approve: true }];
    expect((await jsonOf(post(`${url}/runs/${id}/resume`, { decisions }))).error.message).toContain(
      'done: debit, refund.',
    );
    expect([(await jsonOf(ask('Both'))).text, ledger]).toEqual(['Answer 1.', ['debit', 'refund']]);
  });

  it('an MCP client that sends its waiting call again asks nobody twice, and gets the result', async () => {
    const { url, orchestrator, ledger } = await stored();
    const client = await mcpClientAt(url);
    const refund = async () => ((await client.callTool({ name: 'refund' })).content[0] as any).text;
    expect(await refund()).toBe(await refund());
    const [{ runId, callId }, ...others] = await orchestrator.listApprovals({ user });
    await orchestrator.resume(runId, { user, decisions: [{ callId, approve: true }] });
    expect([others, await refund(), ledger]).toEqual([[], 'refund done', ['refund']]);
  });

  it('the same words after a denial that was delivered ask again, also about a read', async () => {
    const { ask, url } = await stored({ tools: [read('look', undefined, { approval: true })] });
    const { id, approvals } = await jsonOf(ask('Look'));
    await post(`${url}/runs/${id}/resume`, { decisions: [{ callId: approvals[0].callId, approve: false }] });
    expect((await jsonOf(ask('Look'))).status).toBe('awaiting_approval');
  });

  it('an MCP client that sends a denied call again is told why, once', async () => {
    const { url, orchestrator } = await stored();
    const client = await mcpClientAt(url);
    const refund = async () => ((await client.callTool({ name: 'refund' })).content[0] as any).text;
    await refund();
    const [{ runId, callId }] = await orchestrator.listApprovals({ user });
    await orchestrator.resume(runId, { user, decisions: [{ callId, approve: false, reason: 'Too much.' }] });
    expect([await refund(), await orchestrator.listApprovals({ user })]).toEqual([
      expect.stringContaining('Too much.'),
      [],
    ]);
    expect(await refund()).toContain('waits for');
  });
});

it("takes useChat's same words for a retry, past a message that never started a run", async () => {
  const { url, hold, ledger, ended } = await stored();
  const { chat } = chatAt(url, { conversationId: 'c' });
  const release = hold();
  const stopped = chat.sendMessage({ text: 'Transfer' });
  await until(() => ledger.length && chat.lastMessage.role === 'assistant');
  await Promise.all([chat.stop(), stopped]);
  await chat.sendMessage({ text: 'Hello?' }, { body: { assistant: 'nobody' } });
  expect(chat.error!.message).toContain('invalid_input');
  release();
  await ended();
  await chat.sendMessage({ text: 'Transfer' });
  expect([textOf(chat), ledger]).toEqual(['Answer 1.', ['debit', 'credit']]);
});
