import { jest } from '@jest/globals';
import { ForbiddenException, Module } from '@nestjs/common';
import { IsInt } from 'class-validator';
import { OrchestratorModule } from 'nestjs-tool-orchestrator';
import { McpClientModule, mcpServer } from 'nestjs-tool-orchestrator/mcp';
import { callsTool, memoryStore, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { lastValueFrom, NEVER } from 'rxjs';
import { boot, read, rejectionOf, statusesOf, write } from '../support/boot.js';
import { get, HeaderGuard, jsonOf, post } from '../support/http.js';
import { calls, modelServer, says } from '../support/model-server.js';
import { until } from '../support/time.js';

const user = { id: 'u1' };
const boss = { id: 'boss' };
const APPROVE = [{ callId: 'c1_1', approve: true }];
const BY_BOSS = { by: ({ id }) => id === 'boss' };
const GROUPS = { agent: ['orders'], admin: ['orders', 'money'] };
const namesIn = ({ tools }) => tools.map((tool) => tool.function.name);
const endOf = async (orchestrator, id, owner: any = user) =>
  (await lastValueFrom<any>(orchestrator.watch(id, { user: owner }))).run;

function shop(approval: any = true) {
  const refund = jest.fn(() => 'paid');
  const tools = [
    read('look', undefined, { group: 'orders' }),
    read('track', undefined, { group: 'orders' }),
    write('refund', refund, { group: 'money', approval }),
  ];
  return { refund, setup: { tools, store: memoryStore(), plans: false } };
}

describe('an assistant', () => {
  const assistants = {
    default: { tools: ['look'] },
    support: { system: 'Help.', groups: ['orders'], limits: { maxTurns: 1 } },
    planner: { plans: true, groups: ['money'] },
    byRole: async ({ role }) => ({ groups: GROUPS[role] }),
  };

  it.each([
    [{}, 'default', 'Module.', ['look']],
    [{ assistant: 'support' }, 'support', 'Help.', ['look', 'track']],
    [{ assistant: 'support', system: 'Mine.', tools: ['track', 'refund'] }, 'support', 'Mine.', ['track']],
    [{ assistant: 'planner' }, 'planner', 'Module.', ['run_plan', 'refund']],
    [{ assistant: 'byRole', user: { id: 1, role: 'admin' } }, 'byRole', 'Module.', ['look', 'track', 'refund']],
    [{ assistant: 'byRole', user: { id: 1, role: 'intern' } }, 'byRole', 'Module.', []],
  ])('is over the module and under the run: %j', async (options, name, system, tools) => {
    const { play } = await boot({ ...shop().setup, system: 'Module.', assistants });
    const { assistant, model } = await play([], options);
    expect([assistant, model.requests[0].messages[0].content, namesIn(model.requests[0])]).toEqual([
      name,
      system,
      tools,
    ]);
  });

  it('limits plans too, and merges its limits and its model', async () => {
    const server = await modelServer([calls(['look', {}]), says('Done.')], { temperature: 1, top_p: 1, seed: 1 });
    const tuned = { ...assistants.support, model: { name: 'tuned', params: { top_p: 2, seed: 2 } } };
    const { orchestrator } = await boot({ ...shop().setup, model: server.model, assistants: { ...assistants, tuned } });
    expect((await orchestrator.run('Go.', { assistant: 'tuned', model: { params: { seed: 3 } } })).limit).toBe(
      'maxTurns',
    );
    expect(server.requests[0].body).toMatchObject({ model: 'tuned', temperature: 1, top_p: 2, seed: 3 });
    await expect(orchestrator.runPlan({ steps: [{ tool: 'track' }] })).rejects.toThrow('Unknown tool "track"');
  });

  it.each([{ groups: undefined }, { tools: undefined }, { tools: undefined, groups: undefined }])(
    'or a run with %j has no tool',
    async (permissions) => {
      const { play, registry } = await boot(shop().setup);
      expect([(await play([callsTool('look')], permissions)).calls[0].error!.code, registry.list(permissions)]).toEqual(
        ['unknown_tool', []],
      );
      expect(registry.list({ tools: ['look'], groups: undefined })).toHaveLength(1);
    },
  );

  it('keeps its conversations, and their approvals, from any other', async () => {
    const { orchestrator, play } = await boot({ ...shop().setup, assistants });
    const options = { user, conversationId: 'c' };
    const { id } = await play([callsTool('refund')], { ...options, assistant: 'planner' });
    for (const assistant of ['support', undefined]) {
      await expect(play([], { ...options, assistant })).rejects.toMatchObject({
        code: 'not_allowed',
        message: expect.stringContaining('belongs to the assistant "planner"'),
      });
    }
    expect((await orchestrator.get(id, { user })).status).toBe('awaiting_approval');
    expect((await play([], { ...options, assistant: 'planner' })).status).toBe('completed');
  });

  it.each(['suport', 'constructor'])('that is unknown, as %s, is an error with the choices', async (assistant) => {
    const { play } = await boot({ ...shop().setup, assistants });
    await expect(play([], { assistant })).rejects.toThrow('use one of: default, support, planner, byRole');
  });

  it.each([
    [{ assistants: { a: { groups: ['order'] } } }, 'assistants.a.groups has "order", which nothing declares'],
    [{ assistants: { a: { tools: ['orders'] } } }, 'The tools are: look, track, refund'],
    [{ assistants: { a: { group: ['orders'] } } }, 'assistants.a.group is not an option'],
    [{ assistants: { a: { model: { params: {} } } } }, 'needs a name'],
    [{ assistants: { a: { output: { id: 'string' } } } }, 'assistants.a.output cannot be used'],
    [{ assistants: { a: {} }, http: { public: true, assistants: ['b'] } }, 'http.assistants: "b" is not in'],
    [{ imports: [OrchestratorModule.forRoot({})] }, 'imported twice'],
  ])('stops the boot for %j', (options, words) => expect(boot({ ...shop().setup, ...options })).rejects.toThrow(words));

  it('may name the tools of an MCP server that is down at boot', async () => {
    const server = await modelServer([]);
    server.close();
    @Module({ imports: [McpClientModule.forRoot({ servers: { crm: { url: server.baseURL } } })] })
    class Crm {}
    const { play } = await boot({ imports: [Crm], assistants: { default: { groups: ['crm'], tools: ['crm_find'] } } });
    expect((await play([])).status).toBe('completed');
  });

  it('that is undefined, with no default, is refused', async () => {
    const { play } = await boot({ ...shop().setup, assistants: { support: assistants.support } });
    await expect(play([], { assistant: undefined })).rejects.toThrow('Use one of: support');
  });

  it('whose function gives no assistant is an error', async () => {
    const { play } = await boot({ assistants: { default: () => undefined } });
    await expect(play([])).rejects.toThrow('The result of assistants.default() must be an object');
  });
});

describe('when its run goes on', () => {
  class Total {
    @IsInt() total!: number;
  }

  it('is worked out for the owner, so its key and its output survive a restart', async () => {
    const server = await modelServer([calls(['refund', {}]), says('{"total":"5"}')]);
    const { setup } = shop(BY_BOSS);
    const options = {
      ...setup,
      loadUser: (id) => ({ id, key: `key-${id}` }),
      assistants: { default: ({ key }) => ({ model: { ...server.model, apiKey: key }, output: Total }) },
    };
    const before = await boot(options);
    const { id } = await before.orchestrator.run('Go.', { user: { ...user, key: 'key-u1' } });
    await before.close();
    const run = await (
      await boot(options)
    ).orchestrator.resume(id, { user: { ...boss, key: 'key-boss' }, decisions: APPROVE });
    expect([run.assistant, run.output instanceof Total, run.output.total]).toEqual(['default', true, 5]);
    expect(server.requests.map(({ headers }) => headers.authorization)).toEqual(['Bearer key-u1', 'Bearer key-u1']);
    expect(JSON.stringify(await setup.store.facts(id, 0))).not.toContain('key-u1');
  });

  it.each([
    ['demoted', { ...user, role: 'agent' }, 'completed'],
    ['gone', null, 'failed'],
  ])('takes its tools from an owner who is %s', async (_name, owner, status) => {
    const { setup, refund } = shop(BY_BOSS);
    const model = scriptedModel([callsTool('refund'), 'Sorry.']);
    const { orchestrator } = await boot({
      ...setup,
      model,
      loadUser: () => owner,
      assistants: { default: ({ role }) => ({ groups: GROUPS[role] }) },
    });
    const { id } = await orchestrator.run('Go.', { user: { ...user, role: 'admin' } });
    const run = await orchestrator.resume(id, { user: boss, decisions: APPROVE }).catch((error) => error.run);
    expect([run.status, statusesOf(run), refund.mock.calls]).toEqual([status, ['skipped'], []]);
  });

  it('is the default, if the run was stored before there was one', async () => {
    const { setup, refund } = shop();
    const before = await boot(setup);
    const { id } = await before.orchestrator.runPlan({ steps: [{ tool: 'refund' }] }, { user });
    await before.close();
    const { orchestrator } = await boot({ ...setup, assistants: { default: { groups: ['orders'] } } });
    const run = await orchestrator.resume(id, { user, decisions: APPROVE });
    expect([statusesOf(run), refund.mock.calls]).toEqual([['skipped'], []]);
  });

  it.each([
    ['refuses the owner', () => Promise.reject(new ForbiddenException('Demoted.')), 'Demoted.'],
    ['gives a model with no name', () => ({ model: { apiKey: 'k' } }), 'needs a name'],
  ])('ends a crashed run if its function now %s', async (_name, now, words) => {
    const { setup } = shop();
    const before = await boot({ ...setup, assistants: { default: { model: { stream: () => NEVER } } } });
    const { id } = await before.orchestrator.runInBackground('Go.', { user });
    await before.close();
    const { orchestrator } = await boot({ ...setup, assistants: { default: now } });
    expect((await endOf(orchestrator, id)).error.message).toContain(words);
  });

  it('shows no hook an owner who is gone', async () => {
    const [beforeModel, aroundCall] = [jest.fn(), jest.fn((_call, next: any) => next())];
    const model = scriptedModel([callsTool('refund'), 'Sorry.']);
    const { orchestrator } = await boot({
      ...shop(BY_BOSS).setup,
      model,
      loadUser: () => null,
      hooks: [{ beforeModel, aroundCall }],
    });
    const { id } = await orchestrator.run('Go.', { user });
    await expect(orchestrator.resume(id, { user: boss, decisions: APPROVE })).rejects.toThrow('no longer exists');
    expect([beforeModel.mock.calls.length, aroundCall.mock.calls.length]).toEqual([1, 1]);
  });

  it('does not run a denied read whose approval has since been removed', async () => {
    const [store, look] = [memoryStore(), jest.fn()];
    const before = await boot({ store, tools: [read('look', look, { approval: true })] });
    const { id } = await before.orchestrator.runPlan({ steps: [{ tool: 'look' }] }, { user });
    await before.close();
    const { orchestrator } = await boot({ store, tools: [read('look', look)] });
    const run = await orchestrator.resume(id, { user, decisions: [{ callId: 'c1_1', approve: false }] });
    expect([statusesOf(run), look.mock.calls]).toEqual([['denied'], []]);
  });

  it('after it was removed, refuses a decision, can be cancelled, and ends a crashed run without asking any model', async () => {
    const { setup, refund } = shop();
    const before = await boot({ ...setup, assistants: { old: { model: { stream: () => NEVER } } } });
    const parked = await before.orchestrator.runPlan({ steps: [{ tool: 'refund' }] }, { user, assistant: 'old' });
    const running = await before.orchestrator.runInBackground('Go.', { user, assistant: 'old' });
    await before.close();

    const model = scriptedModel([]);
    const { orchestrator } = await boot({ ...setup, model });
    await expect(orchestrator.resume(parked.id, { user, decisions: APPROVE })).rejects.toThrow('"old" is not in');
    expect(await orchestrator.get(parked.id, { user })).toEqual(parked);
    expect((await orchestrator.cancel(parked.id, { user })).status).toBe('cancelled');
    expect((await endOf(orchestrator, running.id)).error.message).toContain('"old" is not in');
    expect([model.requests, refund.mock.calls]).toEqual([[], []]);
  });
});

describe('without loadUser', () => {
  class Entity {
    id = 'u1';
    name = 'Li';
    get tenantId() {
      return 7;
    }
  }

  it.each([
    ['a field', (call) => call.user.name, 'failed'],
    ["a prototype's getter", (call) => call.user.tenantId, 'failed'],
    ['a copy', (call) => ({ ...call.user }).id, 'failed'],
    ['only the id, and a field that the user never had', (call) => [call.user.id, call.user.locale], 'ok'],
  ])('a background call that reads %s is %s', async (_name, use, status) => {
    const tools = [read('t', (_args, call) => use(call), { resilience: { fallback: [] } })];
    const { orchestrator } = await boot({
      store: memoryStore(),
      model: scriptedModel([callsTool('t'), 'Done.']),
      tools,
    });
    const [call] = (
      await endOf(orchestrator, (await orchestrator.runInBackground('Go.', { user: new Entity() })).id, new Entity())
    ).calls;
    expect([call.status, call.attempts, /loadUser/.test(call.error?.message)]).toEqual([
      status,
      1,
      status === 'failed',
    ]);
  });

  it('an assistant that reads a lost field refuses a background run at its start, and a resume before it decides', async () => {
    const { setup, refund } = shop();
    const { orchestrator } = await boot({
      ...setup,
      model: scriptedModel([callsTool('refund')]),
      assistants: { default: ({ role }) => ({ groups: GROUPS[role] }) },
    });
    const admin = { user: { ...user, role: 'admin' } };
    await expect(orchestrator.runInBackground('Go.', admin)).rejects.toThrow('loadUser');
    const parked = await orchestrator.run('Go.', admin);
    await expect(orchestrator.resume(parked.id, { ...admin, decisions: APPROVE })).rejects.toThrow('loadUser');
    expect([await orchestrator.listRuns(admin), refund.mock.calls]).toMatchObject([
      [{ status: 'awaiting_approval' }],
      [],
    ]);
  });
});

describe("a run's own model", () => {
  it('must be given again, before anything is decided', async () => {
    const { setup, refund } = shop();
    const { orchestrator } = await boot({ ...setup, model: scriptedModel([]) });
    const parked = await orchestrator.run('Go.', { user, model: scriptedModel([callsTool('refund')]) });
    const error = await rejectionOf(orchestrator.resume(parked.id, { user, decisions: APPROVE }));
    expect([error.code, error.message, refund.mock.calls]).toEqual([
      'model_not_configured',
      expect.stringContaining('assistant'),
      [],
    ]);
    expect(
      (await orchestrator.resume(parked.id, { user, decisions: APPROVE, model: scriptedModel(['Mine.']) })).text,
    ).toBe('Mine.');
  });

  it.each([
    ['key', { apiKey: 'other' }, 403],
    ['name', { name: 'other' }, 403],
    ['server', { baseURL: 'http://127.0.0.1:1/v1' }, 403],
    ['fetch', { fetch: (url, init) => fetch(url, init) }, 403],
    ['params', { params: { seed: 1 } }, 403],
    ['fallback', { fallback: { name: 'other' } }, 403],
    ['nothing', {}, 200],
  ])("is never replaced by an approver's that differs in %s", async (_name, change, status) => {
    const server = await modelServer([calls(['refund', {}]), says('Done.')]);
    const { setup, refund } = shop(BY_BOSS);
    const options = (request) => ({
      model: { ...server.model, apiKey: 'key', ...(request.user.id === 'boss' && change) },
    });
    const { url } = await boot({ ...setup, platform: 'express', http: { guards: [HeaderGuard], options } });
    const { id } = await jsonOf(post(`${url}/runs`, { input: 'Go.' }));
    const response = await post(`${url}/runs/${id}/resume`, { decisions: APPROVE }, { 'x-user': 'boss' });
    const times = Number(status === 200);
    expect([response.status, refund.mock.calls.length, server.requests.length]).toEqual([status, times, 1 + times]);
  });

  it('that is code is the same only as itself', async () => {
    const { orchestrator } = await boot(shop(BY_BOSS).setup);
    const model = scriptedModel([callsTool('refund'), 'Done.']);
    const { id } = await orchestrator.run('Go.', { user, model });
    await expect(
      orchestrator.resume(id, { user: boss, decisions: APPROVE, model: scriptedModel([]) }),
    ).rejects.toMatchObject({ code: 'not_allowed' });
    expect((await orchestrator.resume(id, { user: boss, decisions: APPROVE, model })).text).toBe('Done.');
  });
});

describe('over HTTP', () => {
  const assistants = {
    support: { system: 'support', groups: ['orders'] },
    sales: { system: 'sales', tools: ['look'] },
    admin: { system: 'admin' },
  };
  async function serve(http, turns: any[] = Array(9).fill(({ messages }) => messages[0].content), more = {}) {
    const { setup, refund } = shop();
    const model = scriptedModel(turns);
    const app = await boot({
      ...setup,
      assistants,
      model,
      platform: 'express',
      http: { guards: [HeaderGuard], ...http },
      ...more,
    });
    return { ...app, model, refund };
  }
  const ROUTES = {
    runs: (assistant) => ({ input: 'Hi', assistant }),
    chat: (assistant) => ({ messages: [{ role: 'user', parts: [{ type: 'text', text: 'Hi' }] }], assistant }),
    'v1/chat/completions': (model) => ({ messages: [{ role: 'user', content: 'Hi' }], model }),
  };

  it.each(Object.entries(ROUTES))(
    'a client of /%s chooses among http.assistants, unless http.options picks',
    async (route, bodyFor) => {
      const options = (request) => (request.user.id === 'boss' ? { assistant: 'admin' } : {});
      const { url, model } = await serve({ assistants: ['support', 'sales'], options });
      const statuses: number[] = [];
      for (const [asked, id] of [
        ['sales', 'u1'],
        [undefined, 'u1'],
        ['admin', 'u1'],
        ['sales', 'boss'],
      ]) {
        const response = await post(`${url}/${route}`, bodyFor(asked), { 'x-user': id });
        await response.text();
        statuses.push(response.status);
      }
      expect([statuses, model.requests.map(({ messages }) => messages[0].content)]).toEqual([
        [200, 200, 400, 200],
        ['sales', 'support', 'admin'],
      ]);
    },
  );

  it('a client chooses nothing without http.assistants', async () => {
    const { url } = await serve({});
    expect((await post(`${url}/runs`, ROUTES.runs('admin'))).status).toBe(400);
    expect(
      (await jsonOf(post(`${url}/v1/chat/completions`, ROUTES['v1/chat/completions']('admin')))).choices[0].message
        .content,
    ).toBe('Hi');
  });

  it("the models, the tools and MCP's tools are those of the caller's assistants", async () => {
    const { url } = await serve({ assistants: ['sales', 'support'], mcp: mcpServer() });
    const listing = await post(
      `${url}/mcp`,
      { jsonrpc: '2.0', id: 1, method: 'tools/list' },
      { accept: 'application/json, text/event-stream' },
    );
    expect((await listing.text()).match(/(?<="name":")\w+/g)).toEqual(['look']);
    expect(await jsonOf(get(`${url}/tools`))).toMatchObject({ tools: [{ name: 'look' }] });
    expect(await jsonOf(get(`${url}/v1/models`))).toMatchObject({ data: [{ id: 'sales' }, { id: 'support' }] });
  });

  it.each([
    ['groups', { groups: GROUPS.admin }, { groups: GROUPS.agent }, 0],
    ['every group', { groups: GROUPS.admin }, { groups: undefined }, 0],
    ['their assistant', { assistant: 'admin' }, { assistant: 'support' }, 0],
    ['their assistant, for the default', { assistant: 'admin' }, {}, 0],
    ['nothing', { assistant: 'admin' }, { assistant: 'admin' }, 1],
  ])('an owner who has lost %s approves only what they may still use', async (_name, before, after, refunds) => {
    let current: object = before;
    const more = { assistants: { ...assistants, ...('assistant' in before && { default: assistants.support }) } };
    const { url, refund, model } = await serve({ options: () => current }, [callsTool('refund'), 'Done.'], more);
    const { id } = await jsonOf(post(`${url}/runs`, { input: 'Go.' }));
    current = after;
    expect((await jsonOf(post(`${url}/runs/${id}/resume`, { decisions: APPROVE }))).status).toBe('completed');
    expect([refund.mock.calls.length, namesIn(model.requests[1]).includes('refund')]).toEqual([refunds, refunds === 1]);
  });

  it("an approver's permissions do not narrow the owner's run, and the owner's last through a restart", async () => {
    const { setup, refund } = shop(BY_BOSS);
    const tools = [...setup.tools, write('ask', undefined, { approval: true })];
    const asked = jest.fn(() => NEVER);
    const before = await boot({
      ...setup,
      tools,
      model: scriptedModel([callsTool('refund'), callsTool('ask'), () => asked() && new Promise(() => undefined)]),
    });
    const { id } = await before.orchestrator.run('Go.', { user });
    await before.orchestrator.resume(id, { user: boss, decisions: APPROVE, groups: [] });
    const suspended = rejectionOf(
      before.orchestrator.resume(id, { user, decisions: [{ callId: 'c2_1', approve: true }], tools: ['ask', 'look'] }),
    );
    await until(() => asked.mock.calls.length);
    await Promise.all([before.close(), suspended]);
    const model = scriptedModel(['Done.']);
    await endOf((await boot({ ...setup, tools, model })).orchestrator, id);
    expect([refund.mock.calls.length, namesIn(model.requests[0])]).toEqual([1, ['look', 'ask']]);
  });
});
