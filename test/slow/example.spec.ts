import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { jest } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { lastAssistantMessageIsCompleteWithToolCalls } from 'ai';
import { OrchestratorService } from 'nestjs-tool-orchestrator';
import { callsTool, runsPlan, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { AppModule } from '../../src/app.module.js';
import { Settings } from '../../src/settings.js';
import { BankService } from '../../src/shop/bank.service.js';
import { ShopDatabase } from '../../src/shop/database.js';
import { answersOf, onTestEnd, tempFolder } from '../support/boot.js';
import { chatAt } from '../support/chat.js';
import { jsonOf, post } from '../support/http.js';
import { calls, modelServer, says } from '../support/model-server.js';
import { until } from '../support/time.js';

/** Runs a built command in an empty folder, so that no `.env.local` applies. */
function command(name, args: string[] = [], files = {}, typed = '') {
  const cwd = tempFolder();
  for (const [file, content] of Object.entries<any>(files)) writeFileSync(join(cwd, file), content);
  return new Promise<any>((done) => {
    const script = resolve(`dist/app/cli/${name}.js`);
    execFile(process.execPath, [script, ...args], { cwd, env: {} }, (error, stdout, stderr) =>
      done({ code: error?.code ?? 0, stdout, stderr }),
    ).stdin!.end(typed);
  });
}

describe('the shop', () => {
  async function bootShop(turns) {
    const module = await Test.createTestingModule({ imports: [AppModule] })
      .overrideProvider(Settings)
      .useValue({ database: ':memory:', runStore: ':memory:', model: scriptedModel([...turns, 'Done.']) })
      .compile();
    const app = module.createNestApplication({ forceCloseConnections: true });
    onTestEnd(() => app.close());
    await app.listen(0, '127.0.0.1');
    return app;
  }

  async function answersTo(...turns) {
    const app = await bootShop(turns);
    return answersOf(await app.get(OrchestratorService).run('Go.', { user: { id: 'agent', role: 'agent' } }));
  }

  it('holds a large refund until the supervisor signs in and approves', async () => {
    const app = await bootShop([callsTool('refund_order', { orderId: 'SO-1003', amount: 599 })]);
    const url = `${await app.getUrl()}/orchestrator/runs`;
    const as = (login) => ({ authorization: `Basic ${btoa(login)}` });
    expect((await post(url, { input: 'x' }, as('agent:wrong'))).status).toBe(401);

    const { id, approvals } = await jsonOf(post(url, { input: 'Refund it.' }, as('agent:agent-demo')));
    const approve = (login) =>
      post(`${url}/${id}/resume`, { decisions: [{ callId: approvals[0].callId, approve: true }] }, as(login));
    expect((await approve('agent:agent-demo')).status).toBe(403);
    expect(await jsonOf(approve('supervisor:supervisor-demo'))).toMatchObject({
      status: 'completed',
      calls: [{ result: { amount: 599 } }],
    });
  });

  it('shows the supervisor what a refund leaves, and asks nobody about one that is too large', async () => {
    const orchestrator = (await bootShop([])).get(OrchestratorService);
    const refund = (amount) =>
      orchestrator.runPlan(
        { steps: [{ tool: 'refund_order', args: { orderId: 'so-1003', amount } }] },
        { user: { id: 'agent', role: 'agent' } },
      );
    expect((await refund(500)).approvals[0]!.preview).toMatchObject({ total: 599, left: 99 });
    expect((await refund(600)).calls[0]!.error!.message).toContain('Only 599 yuan');
  });

  it("asks the customer in useChat, and takes the bank's confirmation at its webhook", async () => {
    const app = await bootShop([runsPlan(JSON.parse(readFileSync('src/plans/card-refund.json', 'utf8')).steps)]);
    const transfer = jest.spyOn(app.get(BankService), 'transfer').mockImplementation(() => undefined);
    const [url, headers] = [await app.getUrl(), { authorization: `Basic ${btoa('agent:agent-demo')}` }];
    const { chat, parts } = chatAt(
      `${url}/orchestrator`,
      {},
      { headers },
      { sendAutomaticallyWhen: lastAssistantMessageIsCompleteWithToolCalls },
    );
    await chat.sendMessage({ text: 'Refund it to my card.' });
    await chat.addToolOutput({ tool: 'ask_customer', toolCallId: parts()[0].toolCallId, output: 'Broken' });
    await until(() => transfer.mock.calls.length && chat.status === 'ready');

    const confirm = async (reference) => (await post(`${url}/bank/webhook`, { reference, transferId: 'T-1' })).status;
    expect([await confirm('guess'), await confirm(transfer.mock.calls[0]![0])]).toEqual([404, 204]);
    const get = () => jsonOf(fetch(`${url}/orchestrator/runs/${chat.lastMessage.metadata.runId}`, { headers }));
    await until(async () => (await get()).status === 'completed');
    expect((await get()).calls.map(({ result }) => result)).toMatchObject([
      'Broken',
      { transferId: 'T-1' },
      { refunded: 20 },
    ]);
  });

  it("keeps a branch's runs, approvals and refunds from the same staff in the other", async () => {
    const url = await (await bootShop([])).getUrl();
    const as = (name) => ({ authorization: `Basic ${btoa(`${name}:${name.split('@')[0]}-demo`)}` });
    const read = (path, name) => jsonOf(fetch(`${url}/${path}`, { headers: as(name) }));
    const steps = [{ tool: 'refund_order', args: { orderId: 'SO-1003', amount: 599 } }];
    const { id } = await jsonOf(post(`${url}/orchestrator/plans`, { steps }, as('agent@outlet')));
    const approve = (name) =>
      post(`${url}/orchestrator/runs/${id}/resume`, { decisions: [{ callId: 'c1_1', approve: true }] }, as(name));

    expect([await read('orchestrator/runs', 'agent'), (await approve('supervisor')).status]).toEqual([
      { runs: [] },
      404,
    ]);
    await approve('supervisor@outlet');
    const orders = await Promise.all(
      ['agent', 'agent@outlet', 'agent@nowhere'].map((name) => read('orders/SO-1003', name)),
    );
    expect(orders).toMatchObject([{ refunded: 0 }, { refunded: 599 }, { statusCode: 401 }]);
  });

  it('serves the same routes to people, and holds an agent to small refunds there', async () => {
    const url = await (await bootShop([])).getUrl();
    const as = (name) => ({ authorization: `Basic ${btoa(`${name}:${name}-demo`)}` });
    const refund = async (name, amount) => (await post(`${url}/orders/so-1003/refunds`, { amount }, as(name))).status;
    expect([
      await refund('nobody', 1),
      await refund('agent', 101),
      await refund('agent', -1),
      await refund('agent', 1),
      await refund('supervisor', 101),
    ]).toEqual([401, 403, 400, 201, 201]);
    expect((await jsonOf(fetch(`${url}/orders/SO-1003`, { headers: as('agent') }))).refunded).toBe(102);
  });

  it.each(['13800138000', '+86 138-0013-8000', '１３８００１３８０００', 13800138000])(
    'finds the orders of %s',
    async (phone) => {
      const [orders] = await answersTo(callsTool('get_orders', { phone }));
      expect(orders.map(({ orderId }) => orderId)).toEqual(['SO-1001', 'SO-1002', 'SO-1003']);
    },
  );

  it('compensates lost parcels with no second request', async () => {
    const app = await bootShop([callsTool('coupon_if_lost', { phone: '13800138000' })]);
    const run = await app.get(OrchestratorService).run('Go.', { user: { id: 'agent', role: 'agent' } });
    expect([run.text, run.turns]).toEqual([expect.stringMatching(/SO-1003\..*SORRY-1\.$/), 1]);
  });

  it('keeps all the bookings of an exchange or none, and offers no step of it', async () => {
    const exchanges = ['so-1001', 'SO-3001'].map((orderId) => callsTool('exchange_order', { orderId }));
    const app = await bootShop([...exchanges, callsTool('reserve_item', { orderId: 'SO-1001' })]);
    const run = await app.get(OrchestratorService).run('Go.', { user: { id: 'agent', role: 'agent' } });
    expect(answersOf(run).map(({ error }) => error?.code)).toEqual([undefined, 'business_error', 'unknown_tool']);
    expect(app.get(ShopDatabase).central.all('SELECT order_id FROM bookings')).toMatchObject(
      Array(3).fill({ order_id: 'SO-1001' }),
    );
  });

  it('refunds once, and never more than was paid', async () => {
    const refund = (amount) => callsTool('refund_order', { orderId: 'so-1002', amount });
    const answers = await answersTo(refund(50), refund(50), refund(40), callsTool('get_order', { orderId: 'SO-1002' }));
    expect(answers[2].error.message).toContain('Only 39 yuan');
    expect(answers[3].refunded).toBe(50);
  });

  it.each([
    ['how do returns work?', 'Returns'],
    ['怎么开发票', '发票'],
  ])('finds the article for %s', async (query, title) => {
    expect((await answersTo(callsTool('search_help', { query })))[0][0].title).toBe(title);
  });
});

describe('the commands', () => {
  it('demo shows a retry and a fallback', async () => {
    const { code, stdout } = await command('demo');
    expect([code, stdout]).toEqual([0, expect.stringMatching(/░.*ok, \d attempts[^]*fallback, 3 attempts/)]);
  });

  it("demo holds the refund that a ticket asks for, and hides the customer's details", async () => {
    const { stdout } = await command('demo', ['--injection']);
    expect(stdout).toMatch(
      /\[private:\w{6}\].*\[phone:\w{6}\][^]*refund_order .* is held .*not_requested.*orderId.*amount/,
    );
  });

  it('demo sends a coupon only if a late parcel is lost', async () => {
    const plan = readFileSync('src/plans/late-orders.json', 'utf8');
    const outputFor = async (phone) =>
      (await command('demo', ['plan.json'], { 'plan.json': plan.replaceAll('13800138000', phone) })).stdout;
    expect(await outputFor('13800138000')).toContain('SORRY-1');
    expect(await outputFor('13900139000')).toMatch(/track\[0\].*in transit[^]*"when" is false/);
  });

  it('demo draws an undo', async () => {
    const { stdout } = await command('demo', [resolve('src/plans/exchange.json')]);
    expect(stdout).toMatch(/book_pickup.*ok, undone[^]*undo: cancel_booking.*◀[^]*Undone: reserve_item, book_pickup/);
  });

  it('demo runs a named plan, and lists the faults of a wrong one', async () => {
    const plan = (tool) => ({ 'plan.json': `\ufeff{"steps":[{"tool":"${tool}","args":{"city":"上海"}}]}\r\n` });
    expect((await command('demo', ['plan.json'], plan('get_weather'))).stdout).toContain('cloudy');
    expect(await command('demo', ['plan.json'], plan('weather'))).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('Unknown tool "weather"'),
    });
  });

  it('ask shows the calls and then the answer, as text', async () => {
    const { baseURL } = await modelServer([calls(['get_orders', { phone: '13900139000' }]), says('两个\u001b[2J订单')]);
    const { stdout } = await command('ask', ['订单？'], { '.env.local': `MODEL_NAME=mock\nMODEL_BASE_URL=${baseURL}` });
    expect(stdout).toMatch(/get_user_id[^]*get_orders.*SO-2001[^]*两个\[2J订单/);
  });

  it('ask puts a question to the terminal, and waits for the bank', async () => {
    const { baseURL } = await modelServer([
      calls(['run_plan', readFileSync('src/plans/card-refund.json', 'utf8')]),
      says('It is on its way.'),
    ]);
    const { stdout } = await command(
      'ask',
      ['Refund.'],
      { '.env.local': `MODEL_NAME=mock\nMODEL_BASE_URL=${baseURL}` },
      '坏了\n',
    );
    expect(stdout).toMatch(
      /Why do you want a refund\?[^]*"reason":"坏了"[^]*waits for the bank[^]*transferId[^]*on its way/,
    );
  });

  it.each([
    ['MODEL_API_KEY=sk-1', 'MODEL_NAME is needed too'],
    ['MODEL_NAME=m\nMODEL_BASE_URL=api.deepseek.com', 'MODEL_BASE_URL must be a URL'],
  ])('ask names the wrong setting in %j', async (settings, message) => {
    expect(await command('ask', ['Hi'], { '.env.local': settings })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(message),
    });
  });
});
