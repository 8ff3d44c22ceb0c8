import { AsyncLocalStorage } from 'node:async_hooks';
import { OrchestratorService } from 'nestjs-tool-orchestrator';
import { mcpServer } from 'nestjs-tool-orchestrator/mcp';
import { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { lastValueFrom, toArray } from 'rxjs';
import { boot, read, rejectionOf, write } from '../support/boot.js';
import { HeaderGuard, jsonOf } from '../support/http.js';
import { stores } from '../support/stores.js';
import { until } from '../support/time.js';

const [a, b] = ['A', 'B'].map((tenantId) => ({ id: 1, tenantId }));
const bossOf = (tenantId?) => ({ id: 'boss', tenantId });
const approving = ({ approvals }) => [{ callId: approvals[0].callId, approve: true }];

/** The model calls the tool that the message names. Each result, and each argument, names the tenant. */
async function openPlatform(more: any = {}) {
  const writes: string[] = [];
  const noting = (name) => (_args, call) => (writes.push(`${name} ${call.tenant}`), `secret of ${call.tenant}`);
  const turn = ({ messages }) => {
    const { role, content } = messages.at(-1);
    return role === 'user' ? callsTool(content.split(' ')[0], { note: content }) : 'Done.';
  };
  const model = scriptedModel(Array(99).fill(turn));
  const app = await boot({
    store: stores.open(),
    model,
    loadUser: (id, { tenant }) => ({ id, tenantId: tenant }),
    tools: [
      read('look', noting('look')),
      write('pay', noting('pay')),
      write('lose', () => Promise.reject(new Error('reset'))),
      write('tip', noting('tip'), { approval: true }),
      write('refund', noting('refund'), { approval: { by: ({ id }) => id === 'boss' } }),
      read('hang', (_args, { signal }) => new Promise((resolve) => signal.addEventListener('abort', resolve))),
      { name: 'ask', client: true, parameters: { type: 'object' } },
    ],
    ...more,
  });
  return { ...app, model, writes };
}

describe(`tenants, on ${stores.name}`, () => {
  const http = {
    guards: [HeaderGuard],
    user: ({ headers }) => ({ id: headers['x-user'], tenantId: headers['x-store-id'] }),
    expose: true,
    plans: true,
    mcp: mcpServer(),
    inspector: { allow: true, operator: true, auditor: true },
  };

  /** Tenant A has a run in each state, and the same names as B will use. */
  async function withRunsOfA() {
    const platform = await openPlatform({ platform: 'express', http });
    const { orchestrator, url, listen } = platform;
    const events = listen();
    const send = (tenant, method, path, body?, headers = {}) =>
      fetch(`${url}/${path}`, {
        method,
        headers: { 'x-user': '1', 'x-store-id': tenant, 'content-type': 'application/json', ...headers },
        ...(method !== 'GET' && { body: JSON.stringify(body ?? {}) }),
      });
    const runs = [await orchestrator.run('look secret', { user: a, conversationId: 'c', idempotencyKey: 'k' })];
    for (const tool of ['tip', 'refund', 'refund', 'ask', 'lose'])
      runs.push(await orchestrator.run(`${tool} secret`, { user: a }));
    await orchestrator.resume(runs[2].id, { user: bossOf('A'), decisions: approving(runs[2]) });
    const message = { id: 'm', role: 'user', parts: [{ type: 'text', text: 'hang secret' }] };
    const hanging = await send('A', 'POST', 'chat', { id: 'c', messages: [message] });
    await until(() => events.some((event) => event.type === 'call_started' && event.tool === 'hang'));
    const ids = [...runs.map(({ id }) => id), events.at(-1)!.runId];
    const snapshot = () => Promise.all(ids.map((id) => orchestrator.get(id, { user: a })));
    const before = await snapshot();

    return {
      ...platform,
      ids,
      send,
      expectNothingReached: async (seen, modelRequestsFrom) => {
        const text = JSON.stringify([seen, platform.model.requests.slice(modelRequestsFrom)]);
        expect(text).not.toMatch(new RegExp(`secret of A|\\w+ secret|${ids.join('|')}`));
        expect(await snapshot()).toEqual(before);
        await hanging.body!.cancel();
      },
    };
  }

  it('reach nothing of each other through any method of the service', async () => {
    const { orchestrator, ids, model, expectNothingReached } = await withRunsOfA();
    const from = model.requests.length;
    const all = (events$) => lastValueFrom(events$.pipe(toArray()));
    const forEachRun = async (use) => {
      for (const user of [b, bossOf('B'), { id: 1 }, bossOf()])
        for (const id of ids) expect((await rejectionOf(use(id, user))).code).toBe('not_found');
    };
    const answers = { decisions: [{ callId: 'c1_1', approve: true }], results: [] };
    const same = { user: b, conversationId: 'c', idempotencyKey: 'k' };
    const plan = { steps: [{ tool: 'look' }] };
    const uses = {
      getConversation: () => rejectionOf(orchestrator.getConversation('c', { user: b })),
      listRuns: async () => [
        await orchestrator.listRuns({ user: b }),
        (await rejectionOf(orchestrator.listRuns({ user: b, before: ids[1] }))).code,
      ],
      listApprovals: () => Promise.all([b, bossOf('B'), bossOf()].map((user) => orchestrator.listApprovals({ user }))),
      get: () => forEachRun((id, user) => orchestrator.get(id, { user })),
      watch: () => forEachRun((id, user) => all(orchestrator.watch(id, { user }))),
      resume: () => forEachRun((id, user) => orchestrator.resume(id, { user, ...answers })),
      streamResume: () => forEachRun((id, user) => all(orchestrator.streamResume(id, { user, ...answers }))),
      cancel: () => forEachRun((id, user) => orchestrator.cancel(id, { user })),
      steer: () => forEachRun((id, user) => orchestrator.steer(id, 'Stop.', { user })),
      listConversations: async () => expect(await orchestrator.listConversations({ user: b })).toEqual([]),
      renameConversation: () => rejectionOf(orchestrator.renameConversation('c', 'Mine', { user: b })),
      deleteConversation: () => rejectionOf(orchestrator.deleteConversation('c', { user: b })),
      run: () => orchestrator.run('look', same),
      stream: () => all(orchestrator.stream('look', same)),
      runInBackground: () => orchestrator.runInBackground('look', same),
      runPlan: () => orchestrator.runPlan(plan, { user: b }),
      streamPlan: () => all(orchestrator.streamPlan(plan, { user: b })),
      selectTools: () => orchestrator.selectTools('look', { user: b }),
      assignTenants: async () => expect(await orchestrator.assignTenants(() => 'B')).toBe(0),
      deleteUserRuns: async () => expect(await orchestrator.deleteUserRuns(1, { tenant: 'B' })).toBe(3),
    };
    const takeNoUser = ['constructor', 'settle', 'listUnknown', 'deleteOldRuns', 'findRuns', 'stats'];
    expect([...Object.keys(uses), ...takeNoUser].sort()).toEqual(
      Object.getOwnPropertyNames(OrchestratorService.prototype).sort(),
    );

    const seen: unknown[] = [];
    for (const use of Object.values(uses)) seen.push(await use());
    await expectNothingReached(seen, from);
  });

  it('reach nothing of each other through any route', async () => {
    const { app, ids, send, model, expectNothingReached } = await withRunsOfA();
    const from = model.requests.length;
    const bodies = {
      runs: { input: 'look', conversationId: 'c' },
      plans: { steps: [{ tool: 'look' }] },
      chat: {
        id: 'c',
        conversationId: 'c',
        trigger: 'regenerate-message',
        messages: [{ id: 'm', role: 'user', parts: [{ type: 'text', text: 'look' }] }],
      },
      'v1/chat/completions': { messages: [{ role: 'user', content: 'look' }] },
      mcp: { jsonrpc: '2.0', id: 1, method: 'tools/call', params: { name: 'look' } },
      'runs/:id/resume': { decisions: [{ callId: 'c1_1', approve: true }] },
      'runs/:id/messages': { text: 'Stop.' },
      'inspector/runs/:id/settle': { callId: 'c1_1', result: 1 },
    };
    const routes = app
      .getHttpAdapter()
      .getInstance()
      .router.stack.flatMap(({ route }) => route ?? []);
    expect(routes.length).toBeGreaterThan(20);

    const seen: string[] = [];
    for (const { path, methods } of routes) {
      const route = path.replace('/orchestrator/', '');
      const method = methods.post || methods._all ? 'POST' : Object.keys(methods)[0]!.toUpperCase();
      const isOfRun = route.includes('runs/:id');
      for (const id of isOfRun ? ids : ['c']) {
        for (const name of ['1', 'boss']) {
          const headers = {
            'x-user': name,
            accept: route === 'mcp' ? 'application/json, text/event-stream' : '*/*',
            ...(route === 'runs' && { 'idempotency-key': 'k' }),
          };
          const response = await send(
            'B',
            method,
            route.replace(':id', id),
            bodies[route] ?? { title: 'Mine' },
            headers,
          );
          const text = await response.text();
          // A route without a body of ours may find nothing.
          const status = isOfRun ? 404 : bodies[route] ? 200 : response.status;
          expect([route, response.status]).toEqual([route, status]);
          if (route !== 'inspector') seen.push(isOfRun ? text.replace(id, '') : text);
        }
      }
    }
    expect((await jsonOf(send('A', 'GET', 'inspector/unknown'))).writes).toMatchObject([{ tool: 'lose', tenant: 'A' }]);
    await expectNothingReached(seen, from);
  });

  it('go on in the tenant that asked, and show it to tools, hooks, approvers and callers', async () => {
    const seen = new Set<unknown>();
    const hooks = [
      {
        beforeModel: (_request, run) => void seen.add(run.tenant),
        aroundCall: (call, next) => (seen.add(call.tenant), next()),
      },
    ];
    const by = (_approver, call) => seen.add(call.tenant);
    const { orchestrator } = await openPlatform({
      hooks,
      tenantOf: (user) => user.storeId,
      loadUser: (id, { tenant }) => ({ id, storeId: Number(tenant) }),
      tools: [write('refund', (_args, call) => [call.tenant, call.user.storeId], { approval: { by } })],
    });
    const parked = await orchestrator.run('refund', { user: { id: 1, storeId: 7, tenantId: 'ignored' } });
    const boss = { id: 'boss', storeId: '7' };
    expect(await orchestrator.listApprovals({ user: boss })).toMatchObject([{ ownerId: '1', tenant: '7' }]);
    const run = await orchestrator.resume(parked.id, { user: boss, decisions: approving(parked) });
    expect([parked.tenant, run.tenant, run.calls[0].result, [...seen]]).toEqual(['7', '7', ['7', 7], ['7']]);
  });

  it.each([{ id: 1, tenantId: 'A' }, { id: 1 }])("refuse B's approved write if loadUser gives %j", async (loaded) => {
    const { orchestrator, writes, logs } = await openPlatform({ loadUser: () => loaded });
    const parked = await orchestrator.run('tip', { user: b });
    const { calls } = await orchestrator.resume(parked.id, { user: b, decisions: approving(parked) });
    expect([calls[0].error!.code, writes, logs[0]]).toEqual([
      'forbidden',
      [],
      expect.stringContaining('loadUser(id, { tenant })'),
    ]);
  });

  it("are crossed by a platform's staff, whom `by` still judges", async () => {
    const { orchestrator, writes } = await openPlatform({ crossTenant: async ({ tenantId }) => tenantId === 'HQ' });
    const [parked] = [
      await orchestrator.run('refund', { user: a }),
      await orchestrator.run('refund', { user: b }),
      await orchestrator.run('tip', { user: a }),
    ];
    const tenantsFor = async (user) => (await orchestrator.listApprovals({ user })).map(({ tenant }) => tenant);
    expect([
      await tenantsFor(bossOf('HQ')),
      await tenantsFor(bossOf('B')),
      await tenantsFor({ id: 1, tenantId: 'HQ' }),
    ]).toEqual([['A', 'B'], ['B'], []]);
    await orchestrator.resume(parked.id, { user: bossOf('HQ'), decisions: approving(parked) });
    expect(writes).toEqual(['refund A']);
  });

  it('have a share of capacity each', async () => {
    let entered = 0;
    const tools = [read('look', () => (entered++, until(() => entered === 2)))];
    const { orchestrator } = await openPlatform({ tools, capacity: { runsPerUser: 1 } });
    const runs = await Promise.all([a, b].map((user) => orchestrator.run('look', { user })));
    expect(runs.map(({ calls }) => calls[0].status)).toEqual(['ok', 'ok']);
  });

  it.each([{ _id: 1 }, ['A'], NaN, true])('cannot be %j', async (tenantId) => {
    const { orchestrator } = await openPlatform();
    await expect(orchestrator.run('look', { user: { id: 1, tenantId } })).rejects.toThrow(/A tenant must be.*tenantOf/);
  });

  it("give a workflow's approval the context that a hook sets", async () => {
    const context = new AsyncLocalStorage();
    const approval = { when: () => context.getStore() === 'A', preview: () => context.getStore() };
    const { orchestrator } = await openPlatform({
      hooks: [{ aroundCall: (call, next) => context.run(call.tenant, next) }],
      workflows: [{ name: 'flow', parameters: { type: 'object' }, approval, plan: { steps: [{ tool: 'pay' }] } }],
    });
    const [parked, unasked] = [
      await orchestrator.run('flow', { user: a }),
      await orchestrator.run('flow', { user: b }),
    ];
    expect([parked.approvals, unasked.status]).toMatchObject([[{ preview: 'A' }], 'completed']);
    const { calls } = await orchestrator.resume(parked.id, { user: a, decisions: approving(parked) });
    expect(calls.map(({ status }) => status)).toEqual(['ok', 'ok']);
  });
});

it('keep idempotency keys apart without a store', async () => {
  const { orchestrator, writes } = await openPlatform({
    store: undefined,
    tools: [write('pay', (_args, call) => writes.push(call.tenant))],
  });
  for (const user of [a, b, a, b]) await orchestrator.run('pay', { user, idempotencyKey: 'k' });
  expect(writes).toEqual(['A', 'B']);
});

it('says once that tenantOf reads a field which the user lacks, and takes null as meant', async () => {
  const model = scriptedModel(['Hi.', 'Hi.', 'Hi.']);
  const { orchestrator, logs } = await boot({ model, tenantOf: (user) => user.companyId });
  await orchestrator.run('Hi', { user: { id: 1, companyId: null } });
  expect(logs).toEqual([]);
  for (const id of [2, 3]) await orchestrator.run('Hi', { user: { id, agency: 'north' } });
  expect(logs).toEqual([expect.stringMatching(/tenantOf gave undefined .*agency/)]);
});
