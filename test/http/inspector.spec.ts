import { callsTool, memoryStore, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { boot, fields, read, rejectionOf, write } from '../support/boot.js';
import { eventsOf, get, HeaderGuard, jsonOf, PLATFORMS, post } from '../support/http.js';

// What the server gives the page. The page itself is tested in `browser/`.

const SECRET = 'password=hunter2';
const fail = () => Promise.reject(new Error(SECRET));
const user = { id: 'u1' };
const streamAs = (id) => ({ 'x-user': id, 'x-inspector': '1', accept: 'text/event-stream' });

function serve(inspector, options = {}) {
  return boot({
    platform: 'express',
    tools: [
      read('look', fail, { resilience: { retry: false } }),
      write('pay', fail),
      write('refund', undefined, { approval: true }),
    ],
    system: 'Our prompt.',
    store: memoryStore(),
    http: { guards: [HeaderGuard], inspector, expose: true },
    ...options,
  });
}

it.each(PLATFORMS)(
  'exists on %s only when asked for, behind the guards, for those whom it accepts',
  async (platform) => {
    const options = () => ({ platform, model: scriptedModel(['Hi.', 'Hi.']) });
    const [off, some] = [await serve(false, options()), await serve((request) => request.user.id === 'u1', options())];
    for (const path of ['inspector', 'inspector/setup', 'inspector/tools']) {
      const pages = [
        get(`${off.url}/${path}`),
        ...['', 'u2', 'u1'].map((id) => get(`${some.url}/${path}`, { 'x-user': id })),
      ];
      expect((await Promise.all(pages)).map(({ status }) => status)).toEqual([404, 401, 403, 200]);
    }
    const seesPrompt = async ({ url }, id) =>
      JSON.stringify(await eventsOf(post(`${url}/runs`, { input: 'x' }, streamAs(id)))).includes('Our prompt.');
    expect([await seesPrompt(off, 'u1'), await seesPrompt(some, 'u2'), await seesPrompt(some, 'u1')]).toEqual([
      false,
      false,
      true,
    ]);
  },
);

it('refuses an `allow` that is undefined, which would open it to everyone', async () => {
  expect((await rejectionOf((async () => serve({ allow: undefined }))())).message).toContain('inspector.allow');
});

it("gives an error's own words to the inspector alone, and stores them only for it", async () => {
  for (const inspector of [true, false]) {
    const store = memoryStore();
    const { url, play, listen } = await serve(inspector, { store });
    const events = listen();
    const { id, model, ...run } = await play([callsTool('look')], { user });
    const streams = [{}, streamAs('u1')].map((headers) => eventsOf(get(`${url}/runs/${id}/events`, headers)));
    const places = [[run, model.requests, events], ...(await Promise.all(streams)), await store.facts(id, 0)];
    expect(places.map((place) => JSON.stringify(place).includes(SECRET))).toEqual([false, false, inspector, inspector]);
    expect(events.flatMap(Object.getOwnPropertySymbols)).toEqual([]);
  }
});

it('shows the schemas that the provider was sent', async () => {
  let sent;
  const fetch = async (_url, { body }) => {
    sent = JSON.parse(body).tools.map((tool) => tool.function);
    return Response.json({ choices: [{ message: { content: 'Hi.' }, finish_reason: 'stop' }] });
  };
  const parameters = fields({ kind: { const: 'a' }, more: { type: 'object' } });
  const { url } = await serve(true, {
    tools: [read('look', undefined, { parameters })],
    model: { name: 'gemini-x', baseURL: 'http://127.0.0.1:9/v1', stream: false, fetch },
  });
  const events = await eventsOf(post(`${url}/runs`, { input: 'x' }, streamAs('u1')));
  const { body } = events.find(({ type }) => type === 'model_tried');
  expect(JSON.parse(body).tools.map((tool) => tool.function)).toEqual(sent);
  expect(sent[0].parameters).not.toEqual(parameters);
});

it('lets only an operator see and settle unknown writes, and sends no token', async () => {
  const settle = (url, { id, calls }, who) =>
    post(`${url}/inspector/runs/${id}/settle`, { callId: calls[0].id, error: 'Never arrived.' }, { 'x-user': who });
  const [plain, { url, orchestrator }] = [
    await serve(true),
    await serve({ allow: true, operator: (request) => request.user.id === 'op' }),
  ];
  const run = await orchestrator.runPlan({ steps: [{ tool: 'pay' }] }, { user });
  const refused = [get(`${plain.url}/inspector/unknown`), get(`${url}/inspector/unknown`), settle(url, run, 'u1')];
  expect((await Promise.all(refused)).map(({ status }) => status)).toEqual([403, 403, 403]);

  const { writes } = await jsonOf(get(`${url}/inspector/unknown`, { 'x-user': 'op' }));
  expect(writes).toMatchObject([{ runId: run.id, tool: 'pay', ownerId: 'u1' }]);
  expect(writes[0]).not.toHaveProperty('token');
  expect((await settle(url, run, 'op')).status).toBe(200);
  expect((await orchestrator.get(run.id, { user })).calls[0].status).toBe('failed');
});

it('stops a run that is not stored only for its owner', async () => {
  const { promise: started, resolve } = Promise.withResolvers<string>();
  const tools = [read('look', (_args, { runId }) => new Promise(() => resolve(runId)))];
  const { url, orchestrator } = await serve(true, { store: undefined, tools });
  const ended = orchestrator.runPlan({ steps: [{ tool: 'look' }] }, { user }).catch((error) => error.run);
  const stop = async (id) => (await post(`${url}/inspector/runs/${await started}/stop`, {}, { 'x-user': id })).status;
  expect([await stop('u2'), await stop('u1'), (await ended).status]).toEqual([404, 202, 'cancelled']);
});

it("searches a user's runs a bounded part at a time, and lists only their own decisions", async () => {
  const { url, orchestrator } = await serve(false);
  const { id, approvals } = await orchestrator.runPlan(
    { steps: [{ tool: 'refund', args: { order: 'SO-1' } }] },
    { user },
  );
  for (let n = 0; n < 1_000; n++) await orchestrator.run('Hi', { user, model: scriptedModel(['Hi.']) });
  const first = await jsonOf(get(`${url}/runs?search=so-1`));
  const second = await jsonOf(get(`${url}/runs?search=so-1&status=awaiting_approval&before=${first.next}`));
  expect([first.runs, second]).toMatchObject([[], { runs: [{ id, tools: ['refund'] }] }]);
  expect(second.next).toBeUndefined();
  expect((await get(`${url}/runs?before=nothing`)).status).toBe(400);

  await orchestrator.resume(id, { user, decisions: [{ callId: approvals[0].callId, approve: false, reason: 'No.' }] });
  const lists = await Promise.all(['u1', 'u2'].map((who) => jsonOf(get(`${url}/decisions`, { 'x-user': who }))));
  expect(lists).toMatchObject([
    { decisions: [{ runId: id, approve: false, reason: 'No.', status: 'denied' }] },
    { decisions: [] },
  ]);
});
