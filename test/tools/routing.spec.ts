import { jest } from '@jest/globals';
import { callsTool, memoryStore, runsPlan, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { boot, fields, read, statusesOf, write } from '../support/boot.js';
import { modelServer, responds } from '../support/model-server.js';
import { elapse, freezeTime, never } from '../support/time.js';

const tool = (name, description, more = {}) => read(name, () => name, { description, ...more });
const filler = Array.from({ length: 60 }, (_, n) =>
  tool(`report_${n}`, `Build warehouse report number ${n}`, { group: 'reports' }),
);
const CATALOG = [
  ...filler,
  tool('trackParcel', 'Find where a shipment is', { group: 'shipping' }),
  tool('get_weather', 'Forecast for a city', { examples: ['Do I need an umbrella?'] }),
  tool('tuikuan', '为订单申请退款'),
  tool('get_invoice', 'Download an invoice', { parameters: fields({ billing_ref: 'string' }) }),
  tool('resolve_contract', 'Look up an agreement', { returns: fields({ billingRef: 'string' }) }),
  tool('whoami', 'The signed-in person'),
  tool('close_account', 'Close the account', { dependsOn: [{ tool: 'whoami' }], group: 'danger' }),
];

const namesIn = (request) => request.tools.map((one) => one.function.name);

const loadedIn = ({ messages }) =>
  Array.from<any, string>(
    JSON.stringify(messages).matchAll(/{\\"name\\":\\"(\w+)\\",\\"description/g),
    ([, name]) => name,
  );
const callsLoaded = (name, args = {}) => callsTool('call_loaded_tool', { name, arguments: args });

async function bootLarge(options = {}) {
  const app = await boot({ tools: CATALOG, ...options });
  async function ask(input, turns: any[] = [], more = {}) {
    const model = scriptedModel([...turns, 'Done.']);
    return {
      ...(await app.orchestrator.run(input, { model, ...more })),
      offered: model.requests.map(namesIn),
      loaded: model.requests.map(loadedIn),
      requests: model.requests,
    };
  }
  return { ...app, ask, best: async (query, more?) => (await app.orchestrator.selectTools(query, more))[0] };
}

it.each([
  ['tracking my parcels', 'trackParcel'],
  ['ＴＲＡＣＫ it', 'trackParcel'],
  ['the forcast, please', 'get_weather'],
  ['should I take an umbrella', 'get_weather'],
  ['我想退款', 'tuikuan'],
  ['anything on shipping?', 'trackParcel'],
  [`${'blah '.repeat(100_000)}weather`, 'get_weather'],
])('ranks by words, case %#', async (query, name) => {
  expect(await (await bootLarge()).best(query)).toBe(name);
});

it('offers all of a small catalogue, and no search', async () => {
  const { ask, orchestrator } = await bootLarge({ routing: { maxTools: 100 } });
  expect((await ask('Hello')).offered[0]).toEqual(['run_plan', ...CATALOG.map(({ name }) => name)]);
  expect(await orchestrator.selectTools('weather')).toMatchObject({ 0: 'get_weather', length: CATALOG.length });
});

it('offers twenty, for each part of the request, with prerequisites and producers', async () => {
  const { offered, requests } = await (
    await bootLarge()
  ).ask('Build a warehouse report, download my invoice and then close the account');
  expect(offered[0]).toHaveLength(23);
  expect(offered[0]).toEqual(
    expect.arrayContaining(['search_tools', 'get_invoice', 'resolve_contract', 'close_account', 'whoami']),
  );
  expect(requests[0].tools[1].function.description).toContain('Groups: danger, reports, shipping');
});

it('lists the tools that the system prompt speaks of, and names all the others', async () => {
  const { offered, requests } = await (await bootLarge({ system: 'Be brief.\nYou track shipments.' })).ask('Hello');
  expect(offered[0]).toEqual(['run_plan', 'search_tools', 'call_loaded_tool', 'trackParcel']);
  expect(requests[0].tools[1].function.description).toContain('report_59 trackParcel get_weather');
});

it.each(['the caller', 'a store'])('begins each request as the last, with the history in %s', async (keeper) => {
  const script = [
    [callsTool('search_tools', { query: 'whoami' }), callsLoaded('whoami'), 'Sunny.'],
    [runsPlan([{ tool: 'tuikuan' }]), 'Shall I close your account?'],
    [callsLoaded('close_account'), 'Here.'],
  ];
  const model = scriptedModel(script.flat());
  const store = memoryStore();
  let messages: any[] = [];
  for (const content of ['The weather?', 'Where is my shipment?', 'Yes.']) {
    // Each message meets a process that remembers nothing.
    const { orchestrator, close } = await bootLarge({ model, store });
    const run = await (keeper === 'a store'
      ? orchestrator.run(content, { user: { id: 1 }, conversationId: 'c' })
      : orchestrator.run([...messages, { role: 'user', content }]));
    expect([statusesOf(run).at(-1), JSON.stringify(run)]).toEqual([
      'ok',
      expect.not.stringMatching(/call_loaded_tool/),
    ]);
    messages = run.messages;
    await close();
  }
  const { requests } = model;
  for (const [at, { tools, messages: sent }] of requests.slice(1).entries())
    expect([tools, sent.slice(0, requests[at]!.messages.length)]).toEqual([requests[0]!.tools, requests[at]!.messages]);
  expect([1, 3, 4, 5].map((at) => loadedIn(requests[at]!))).toEqual([
    ['whoami'],
    expect.arrayContaining(['trackParcel']),
    expect.arrayContaining(['tuikuan']),
    expect.arrayContaining(['close_account']),
  ]);
  expect(requests.at(-1)!.messages.at(-2)).toMatchObject({ tool_calls: [{ function: { name: 'call_loaded_tool' } }] });
});

it("passes a loaded tool's arguments on digit for digit, and refuses a call that it cannot read", async () => {
  const { ask } = await bootLarge({
    tools: [...CATALOG, read('echo', undefined, { parameters: fields({ id: 'string' }) })],
  });
  const sent = [
    '{"name":"echo","arguments":{"id":12345678901234567891}}',
    { name: 'echo', arguments: '{"id":"a"}' },
    "{'name': 'echo', 'arguments': {'id': 'b',}}",
    '{"name"："echo"，"arguments"：{"id"："c"}}',
    { name: 'whoami', arguments: null },
    { name: 'echo', id: 'a' },
    { name: 'echo', arguments: [] },
  ];
  const { calls } = await ask('weather', [sent.map((args) => callsTool('call_loaded_tool', args))]);
  expect(calls.map(({ result, error }) => result ?? error!.code)).toEqual([
    { id: '12345678901234567891' },
    { id: 'a' },
    { id: 'b' },
    { id: 'c' },
    'whoami',
    'invalid_arguments',
    'invalid_arguments',
  ]);
});

it('loads more by words or by group', async () => {
  const search = (args) => callsTool('search_tools', args);
  const { loaded, calls } = await (
    await bootLarge()
  ).ask('weather', [search({ query: 'close account' }), search({ group: 'Reports' }), search({ group: 'x' })]);
  expect(loaded[1]).toEqual(expect.arrayContaining(['close_account', 'whoami']));
  expect(calls[1].result).toMatchObject({ loaded: { length: 20 }, note: expect.stringContaining('60 tools') });
  expect(calls[2].error!.message).toContain('The groups are: danger');
});

it('describes no more than twice the limit, however often the model searches', async () => {
  const { loaded } = await (
    await bootLarge()
  ).ask('weather', Array(4).fill(callsTool('search_tools', { group: 'reports' })));
  expect(loaded.map(({ length }) => length)).toEqual([0, 20, 40, 20, 40]);
});

it('ranks each message once, and only the latest of a very long chat', async () => {
  const rank = jest.fn(() => ['tuikuan']);
  const { ask } = await bootLarge({ routing: { ranker: { rank } } });
  const chat = Array.from({ length: 2_000 }, (_, n) => ({ role: 'user', content: `Message ${n}` }));
  await ask(chat, [callsTool('tuikuan')]);
  await ask([...chat, { role: 'user', content: 'One more' }]);
  // The first, the 16 of the last stretch, the one before it, and the new one.
  expect(rank).toHaveBeenCalledTimes(19);
});

it('describes what a search loaded after a resume too', async () => {
  const model = scriptedModel([[callsTool('search_tools', { query: 'parcel' }), callsLoaded('pay')], 'Done.']);
  const { orchestrator } = await bootLarge({
    model,
    store: memoryStore(),
    tools: [...CATALOG, write('pay', undefined, { approval: true })],
  });
  const user = { id: 1 };
  const { id } = await orchestrator.run('weather', { user });
  await orchestrator.resume(id, { user, decisions: [{ callId: 'c1_2', approve: true }] });
  expect(loadedIn(model.requests[1]!)).toContain('trackParcel');
});

it('does not change the list when a breaker opens', async () => {
  const flaky = read('flaky', () => Promise.reject(new Error('down')), {
    resilience: { retry: false, breaker: { minCalls: 1 } },
  });
  const { requests, calls } = await (await bootLarge({ tools: [flaky] })).ask('Go.', Array(2).fill(callsTool('flaky')));
  expect([requests[2].tools, calls[1].error!.code]).toEqual([requests[0].tools, 'circuit_open']);
});

it('follows register and unregister', async () => {
  const { registry, best } = await bootLarge();
  expect(await best('translate')).toBeUndefined();
  registry.unregister('get_weather');
  registry.register(tool('translate', 'Translate text'));
  expect([await best('translate'), await best('weather')]).toEqual(['translate', undefined]);
});

it('never offers, finds, plans, adds or runs a tool outside the permission', async () => {
  const { ask, orchestrator } = await bootLarge();
  const permission = { groups: ['reports'], tools: ['close_account', 'get_invoice'] };
  const query = 'Track the parcel, get the invoice and close the account';
  const turns = [
    [callsTool('search_tools', { query }), callsTool('search_tools', { group: 'shipping' })],
    [
      runsPlan([{ tool: 'trackParcel' }]),
      callsTool('close_account'),
      callsTool('trackParcel'),
      callsTool('functions.TrackParcel'),
    ],
  ];
  await ask(query);
  const { requests, calls } = await ask(query, turns, permission);
  const shown = JSON.stringify([
    requests.map(({ tools }) => tools),
    requests.map(loadedIn),
    calls[0].result,
    await orchestrator.selectTools(query, permission),
  ]);
  expect(shown).not.toMatch(/trackParcel|whoami|resolve_contract|shipping/);
  expect(calls.slice(1).map(({ error }) => error!.code)).toEqual([
    'invalid_arguments',
    'invalid_plan',
    'dependency_missing',
    'unknown_tool',
    'unknown_tool',
  ]);
});

it("takes a user's ranker, within the permission, and does without one that fails", async () => {
  const rank = jest.fn((request, _tools) =>
    request === 'mine' ? ['tuikuan', 'nope', 'report_7'] : Promise.reject(new Error('bug')),
  );
  const { orchestrator, best, logs } = await bootLarge({ routing: { ranker: { rank } } });
  expect(await orchestrator.selectTools('mine', { groups: ['reports'] })).toEqual(['report_7']);
  expect(rank.mock.calls[0][1]).toHaveLength(60);
  expect([await best('weather'), logs.join()]).toEqual([
    'get_weather',
    expect.stringContaining('routing.ranker failed'),
  ]);
});

describe('with an embedder', () => {
  const vectorOf = (text) => [Number(/rain|forecast/i.test(text)), Number(text.includes('report')), 0.1];
  const counting = () => {
    const texts: string[] = [];
    return { texts, embed: async (batch) => texts.push(...batch) && batch.map(vectorOf) };
  };

  it('ranks by meaning too, and embeds each text once', async () => {
    const embedder = counting();
    const { best, registry } = await bootLarge({ routing: { embedder } });
    expect(await best('Will it rain?')).toBe('get_weather');
    registry.unregister('get_weather');
    registry.register(tool('get_weather', 'Forecast for a city'));
    expect(await best('Will it rain?')).toBe('get_weather');
    expect(new Set(embedder.texts).size).toBe(embedder.texts.length);
  });

  it('lets the words decide in a script that it may not read', async () => {
    const embed = async (batch) => batch.map((text) => (/^我|whoami/.test(text) ? [1, 0] : [0, 1]));
    expect(await (await bootLarge({ routing: { embedder: { embed } } })).best('我想退款')).toBe('tuikuan');
  });

  it('uses an OpenAI-compatible endpoint', async () => {
    const answer = (response, { body }) =>
      responds(200, { data: body.input.map((text, index) => ({ index, embedding: vectorOf(text) })).reverse() })(
        response,
      );
    const { baseURL, requests } = await modelServer([answer]);
    expect(
      await (await bootLarge({ routing: { embedder: { name: 'e', baseURL, apiKey: 'k' } } })).best('Will it rain?'),
    ).toBe('get_weather');
    expect(requests[0]).toMatchObject({
      url: '/v1/embeddings',
      headers: { authorization: 'Bearer k' },
      body: { model: 'e' },
    });
  });

  it.each([() => Promise.reject(new Error('down')), async () => [], async (batch) => batch.map(() => [NaN])])(
    'that fails, ranks by words and says so once',
    async (embed) => {
      const { best, logs } = await bootLarge({ routing: { embedder: { embed } } });
      expect([await best('weather'), await best('parcel'), logs]).toEqual([
        'get_weather',
        'trackParcel',
        [expect.stringContaining('ranking is lexical')],
      ]);
    },
  );

  it('that hangs does not hold a run up', async () => {
    const { ask } = await bootLarge({ routing: { embedder: { embed: never } } });
    freezeTime();
    expect([(await elapse(ask('weather'))).offered[0], Date.now()]).toEqual([
      expect.arrayContaining(['get_weather']),
      0,
    ]);
  });
});

it('ranks a tool no lower for examples that do not fit the request, and forgets those of a tool that is removed', async () => {
  const others = [
    'Print my invoice',
    'Book a parking space for the night',
    'Where can I find the office hours',
    '我要开发票',
  ];
  const rank = async (examples) => {
    const tools = [
      tool('cancel_order', 'Cancel an order', { examples }),
      tool('list_orders', 'List each order, also those that someone tried to cancel'),
    ];
    const { orchestrator, registry } = await boot({
      tools: [...tools, tool('ping', 'Ping')],
      routing: { maxTools: 2 },
    });
    const found = [await orchestrator.selectTools('cancel my order'), await orchestrator.selectTools('发票')];
    registry.unregister('cancel_order');
    registry.register(tool('other', 'Other'));
    return [...found, await orchestrator.selectTools('发票')];
  };
  expect(await rank(others)).toEqual([(await rank(undefined))[0], expect.arrayContaining(['cancel_order']), []]);
});
