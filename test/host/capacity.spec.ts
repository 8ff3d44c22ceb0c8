import { setImmediate as nextTurn } from 'node:timers/promises';
import { inspect } from 'node:util';
import { jest } from '@jest/globals';
import { StoreError } from 'nestjs-tool-orchestrator';
import { sqliteStore } from 'nestjs-tool-orchestrator/sqlite';
import { callsTool, memoryStore, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { lastValueFrom, toArray } from 'rxjs';
import { boot, read, rejectionOf, statusesOf, write } from '../support/boot.js';
import { HeaderGuard, post } from '../support/http.js';
import { modelServer, responds, says } from '../support/model-server.js';
import { advance, elapse, freezeTime, never, sleep, until } from '../support/time.js';

const user = { id: 'u1' };
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const steps = (count, tool) => times(count, (n) => ({ tool, args: { n } }));
const codesOf = ({ calls }) => calls.map(({ status, error }) => error?.code ?? status);

describe('capacity', () => {
  /** A run notes its input as it starts, and ends when `finish` is called, the oldest first. */
  async function bootBusy(capacity, more = {}) {
    const started: string[] = [];
    const running: (() => void)[] = [];
    const turn = ({ messages }) =>
      new Promise<string>((resolve) => (started.push(messages[0].content), running.push(() => resolve('Done.'))));
    const model = scriptedModel(Array(50).fill(turn));
    const app = await boot({ capacity, model, ...more });
    /** `a1` is a run of the user `a`, and `-1` one without a user. */
    const optionsOf = (name) => (name[0] === '-' ? {} : { user: { id: name[0] } });
    const start = (names) =>
      names.split(' ').map((name) =>
        app.orchestrator.run(name, optionsOf(name)).then(
          ({ status }) => status,
          ({ code }) => code,
        ),
      );
    const finish = async (count = 1) => {
      for (let n = 0; n < count; n++) {
        await until(() => running.length);
        running.shift()!();
      }
    };
    return { ...app, model, started, start, finish, optionsOf };
  }

  it('lets runs wait, in turns among users and in order for each', async () => {
    const { start, started, finish } = await bootBusy({ runs: 1, runsPerUser: 100 });
    const all = start('a1 a2 a3 a4 b1 b2 c1');
    await finish(7);
    expect([started.join(' '), new Set(await Promise.all(all))]).toEqual([
      'a1 b1 c1 a2 b2 a3 a4',
      new Set(['completed']),
    ]);
  });

  it('leaves half of a small capacity to other users', async () => {
    const { start, started } = await bootBusy({ runs: 4 });
    start('a1 a2 a3 a4 b1');
    await until(() => started.includes('b1'));
    expect(started.join(' ')).toBe('a1 a2 b1');
  });

  it('holds each user to their share, and runs without a user only to the whole', async () => {
    const { start, started } = await bootBusy({ runs: 7, runsPerUser: 2 });
    start('a1 a2 a3 b1 -1 -2 -3 -4 -5');
    await until(() => started.length >= 7);
    await nextTurn();
    expect(started.join(' ')).toBe('a1 a2 b1 -1 -2 -3 -4');
  });

  it('refuses past what may wait, or a tenth of it for one user, before the run starts or is stored', async () => {
    const { start, listen, orchestrator } = await bootBusy({ runs: 1, waiting: 20 }, { store: memoryStore() });
    const events = listen();
    const own = start('a1 a2 a3 a4');
    const others = start(times(19, (n) => `-${n}`).join(' '));
    expect([await own[3], await others[18]]).toEqual(['overloaded', 'overloaded']);
    await until(() => events.length);
    expect(await Promise.race([own[2], others[17], nextTurn()])).toBeUndefined();
    expect(await orchestrator.listRuns({ user: { id: 'a' } })).toHaveLength(1);
  });

  it('refuses a run that has waited 60 s, and forgets one that is cancelled or shut down meanwhile', async () => {
    const { start, started, orchestrator, close } = await bootBusy({ runs: 1 });
    freezeTime();
    const [, second] = start('a1 b1');
    const controller = new AbortController();
    const cancelled = rejectionOf(orchestrator.run('c1', { signal: controller.signal }));
    controller.abort();
    expect([await elapse(second), Date.now(), (await cancelled).code]).toEqual(['overloaded', 60_000, 'cancelled']);
    const [last] = start('d1');
    await elapse(close());
    expect([await last, started]).toEqual(['shutting_down', ['a1']]);
  });

  it('answers 429 with Retry-After, also for a stream', async () => {
    const { start, url } = await bootBusy(
      { runs: 1, waiting: 0 },
      { platform: 'express', http: { guards: [HeaderGuard] } },
    );
    start('a1');
    const messages = [{ role: 'user', content: 'Hi.', parts: [{ type: 'text', text: 'Hi.' }] }];
    for (const [route, body] of Object.entries({
      runs: { input: 'Hi.' },
      chat: { messages },
      'v1/chat/completions': { messages, stream: true },
    })) {
      const response = await post(`${url}/${route}`, body);
      expect([
        response.status,
        response.headers.get('retry-after'),
        ((await response.json()) as any).error.code,
      ]).toEqual([429, expect.stringMatching(/^[3-8]$/), 'overloaded']);
    }
  });

  it.each([
    ['in memory', memoryStore, false],
    ['on SQLite', () => sqliteStore(':memory:'), false],
    ['with a model of their own', memoryStore, true],
  ])('queues background runs in the same turns, and refuses none: %s', async (_name, store, hasOwnModel) => {
    const { orchestrator, started, finish, optionsOf, model } = await bootBusy(
      { runs: 1, runsPerUser: 100, waiting: 0 },
      { store: store() },
    );
    const ids = {};
    for (const name of 'a1 a2 a3 a4 a5 b1'.split(' '))
      ids[name] = (await orchestrator.runInBackground(name, { ...optionsOf(name), ...(hasOwnModel && { model }) })).id;
    expect((await orchestrator.cancel(ids['a3'], { user: { id: 'a' } })).status).toBe('cancelled');
    await finish(5);
    expect(started.join(' ')).toBe('a1 b1 a2 a4 a5');
  });

  it('counts a resumed run, and decides nothing if it is refused', async () => {
    const setup = { store: memoryStore(), tools: [write('refund', undefined, { approval: true })] };
    const { orchestrator, start, finish } = await bootBusy({ runs: 1, waiting: 0 }, setup);
    const { id, approvals } = await orchestrator.runPlan({ steps: [{ tool: 'refund' }] }, { user });
    const resume = () => orchestrator.resume(id, { user, decisions: [{ callId: approvals[0].callId, approve: true }] });
    const [other] = start('a1');
    await expect(resume()).rejects.toMatchObject({ code: 'overloaded' });
    await Promise.all([finish(), other]);
    expect(statusesOf(await resume())).toEqual(['ok']);
  });

  it('lets a tool start a run within its own', async () => {
    const { orchestrator, registry, call } = await bootBusy({ runs: 1, waiting: 0 }, { tools: [read('inner')] });
    registry.register(read('outer', async () => (await orchestrator.runPlan({ steps: [{ tool: 'inner' }] })).status));
    expect((await call('outer')).result).toBe('completed');
  });

  it.each([{ runs: 0 }, { waiting: -1 }, { perUser: 1 }])('refuses the options %j', async (capacity) => {
    await expect(boot({ capacity })).rejects.toThrow(/options\.capacity/);
  });
});

describe('large values', () => {
  const text = 'x'.repeat(10_000);
  const rows = times(500, (id) => ({ id, name: `Customer ${id}` }));
  const passing = (value, count = 20) => [
    { id: 'v', tool: 'get' },
    { tool: 'save', forEach: times(count, Number), args: { n: '${item}', nested: { value } } },
  ];
  async function bootWith(result, options = {}) {
    const got: unknown[] = [];
    const save = write('save', ({ nested }) => got.push(nested.value));
    return { got, ...(await boot({ tools: [read('get', () => result), save], ...options })) };
  }

  it('fail further calls past maxRunBytes, and a finished write stays ok', async () => {
    const big = jest.fn(() => text);
    const { play } = await boot({ tools: [read('get', big), write('export', big)], limits: { maxRunBytes: 25_000 } });
    const run = await play([callsTool('get'), callsTool('get'), callsTool('export'), callsTool('get')]);
    expect([codesOf(run), statusesOf(run)[2], big.mock.calls.length]).toEqual([
      ['ok', 'ok', 'too_large', 'too_large'],
      'ok',
      3,
    ]);
  });

  it.each([
    ['${v.result.text}', 'ok'],
    ['Dear ${v.result.text}', 'ok'],
    ['${item}: ${v.result.text}', 'too_large'],
  ])('count once if calls share them: %s', async (value, code) => {
    const { orchestrator } = await bootWith({ text }, { limits: { maxRunBytes: 25_000 } });
    expect(codesOf(await orchestrator.runPlan({ steps: passing(value) })).at(-1)).toBe(code);
  });

  it('still count after a resume', async () => {
    const tools = [read('get', () => text), read('ask', () => text, { approval: true })];
    const { orchestrator } = await boot({ tools, store: memoryStore(), limits: { maxRunBytes: 15_000 } });
    const { id, approvals } = await orchestrator.runPlan({ steps: [{ tool: 'get' }, { tool: 'ask' }] }, { user });
    const decisions = [{ callId: approvals[0].callId, approve: true }];
    expect(codesOf(await orchestrator.resume(id, { user, decisions }))).toEqual(['ok', 'too_large']);
  });

  it.each([
    ['a whole result', text, '${v.result}', text, 1],
    ['a field of one', { rows }, '${v.result.rows}', rows, 1],
    ['a part deeper in', { a: { rows } }, '${v.result.a.rows}', rows, 2],
    ['a list that a path makes', rows, '${v.result[*]}', rows, 2],
    [
      'text that only looks large with its escapes',
      { a: '\n'.repeat(3_000) },
      '${v.result}',
      { a: '\n'.repeat(3_000) },
      1,
    ],
  ])(
    'are stored once, also through approvals, and read back whole: %s',
    async (_name, result, reference, value, copies) => {
      const store = memoryStore();
      const { orchestrator, registry, got } = await bootWith(result, { store });
      registry.register(write('confirm', ({ nested }) => got.push(nested.value), { approval: true }));
      const asking = { tool: 'confirm', forEach: [1, 2, 3], args: { n: '${item}', nested: { value: reference } } };
      let run = await orchestrator.runPlan({ steps: [...passing(reference), asking] }, { user });
      while (run.approvals.length > 0)
        run = await orchestrator.resume(run.id, {
          user,
          decisions: [{ callId: run.approvals[0].callId, approve: true }],
        });

      expect([got, await orchestrator.get(run.id, { user })]).toEqual([Array(23).fill(value), run]);
      expect(JSON.stringify(await store.facts(run.id, 0)).split(JSON.stringify(value)).length - 1).toBe(copies);
    },
  );

  it('are written and read in pages, and a watcher gets a copy of its own', async () => {
    const store = sqliteStore(':memory:');
    const append = jest.spyOn(store, 'append');
    const { orchestrator } = await boot({ store, tools: [read('get', ({ n }) => [`${n}`.repeat(3e6)])] });
    const { id } = await orchestrator.runPlan({ steps: steps(5, 'get') }, { user });
    expect(Math.max(...append.mock.calls.map(([commit]) => JSON.stringify(commit).length))).toBeLessThan(7e6);
    expect(JSON.stringify(await store.facts(id, 0)).length).toBeLessThan(7e6);

    const watch = async () => ((await lastValueFrom(orchestrator.watch(id, { user }))) as any).run.calls;
    const [first, second] = await Promise.all([watch(), watch()]);
    first[4].result.pop();
    expect(second.map(({ result }) => result[0].at(-1))).toEqual(['0', '1', '2', '3', '4']);
  });

  it('are read once for all who watch a run', async () => {
    const store = memoryStore();
    const { orchestrator } = await bootWith(rows, { store });
    const { id } = await orchestrator.runPlan({ steps: passing(1, 1) }, { user });
    const [find, readFacts] = [jest.spyOn(store, 'find'), store.facts.bind(store)];
    const allAreWatching = () => until(() => find.mock.calls.length >= 20).then(() => nextTurn());
    const facts = jest
      .spyOn(store, 'facts')
      .mockImplementation((...args) => allAreWatching().then(() => readFacts(...args)));
    const all = await Promise.all(times(20, () => lastValueFrom(orchestrator.watch(id, { user }).pipe(toArray()))));
    expect([
      new Set(all.map(({ length }) => length)).size,
      facts.mock.calls.filter(([, from]) => from === 0).length,
    ]).toEqual([1, 1]);
  });
});

describe('a run that is taken up again', () => {
  it('does not count the bytes of a forEach twice', async () => {
    const send = write('send', () => null, { approval: { when: ({ n }) => n === 8 } });
    const tools = [read('get', () => 'x'.repeat(10_000)), send];
    const { orchestrator } = await boot({ store: memoryStore(), limits: { maxRunBytes: 130_000 }, tools });
    const each = { tool: 'send', forEach: times(10, Number), args: { n: '${item}', text: '${item}: ${v.result}' } };
    const { id, approvals } = await orchestrator.runPlan({ steps: [{ id: 'v', tool: 'get' }, each] }, { user });
    const run = await orchestrator.resume(id, { user, decisions: [{ callId: approvals[0]!.callId, approve: true }] });
    expect(statusesOf(run)).toEqual(Array(11).fill('ok'));
  });

  it("keeps its assistant's deadline while its owner cannot be loaded", async () => {
    const loadUser = jest.fn(() => Promise.reject(new Error('The database is away.')));
    const assistants = { long: () => ({ limits: { deadlineMs: 600_000 }, model: scriptedModel(['Done.']) }) };
    const { orchestrator } = await boot({ store: memoryStore(), limits: { deadlineMs: 20 }, assistants, loadUser });
    freezeTime(Date.now());
    const { id } = await orchestrator.runInBackground('Go.', { user, assistant: 'long' });
    await advance(200);
    expect(loadUser).toHaveBeenCalled();
    expect((await orchestrator.get(id, { user })).status).toBe('running');
  });

  it('is not failed by the one broken connection of another', async () => {
    const store = Object.assign(memoryStore(), { concurrency: 2 });
    const { orchestrator } = await boot({ store, tools: [read('get')] });
    const create = store.create.bind(store);
    jest
      .spyOn(store, 'create')
      .mockImplementation((...args) => sleep(5).then(() => create(...args)))
      .mockImplementationOnce(() => sleep(1).then(() => Promise.reject(new StoreError('store_unavailable', 'Reset.'))));
    freezeTime(Date.now());
    const runs = await elapse(
      Promise.allSettled(times(20, (id) => orchestrator.runPlan({ steps: steps(1, 'get') }, { user: { id } }))),
    );
    expect(runs.filter(({ status }) => status === 'rejected')).toHaveLength(1);
  });
});

describe('a pool shared by runs', () => {
  async function bootPooled(tools) {
    const gate = Promise.withResolvers<void>();
    const pooled = read('pooled', ({ holds }) => (holds ? gate.promise : null), {
      resilience: { concurrency: { limit: 1 } },
    });
    const app = await boot({ tools: [pooled, ...tools] });
    const holder = app.call('pooled', { holds: true }, { user: { id: 'holder' } });
    return { ...app, letGo: () => (gate.resolve(), holder) };
  }

  it('is not held by a call that waits for a seat in its own run', async () => {
    const slow = Promise.withResolvers<void>();
    const entered = jest.fn(() => slow.promise);
    const { orchestrator, call, letGo } = await bootPooled([read('slow', entered)]);
    const full = orchestrator.runPlan(
      { steps: [...steps(1, 'pooled'), ...steps(2, 'slow')] },
      { user, limits: { maxParallel: 2 } },
    );
    await until(() => entered.mock.calls.length === 2);
    await letGo();
    expect((await call('pooled', {}, { user: { id: 'other' } })).status).toBe('ok');
    slow.resolve();
    expect(statusesOf(await full)).toEqual(['ok', 'ok', 'ok']);
  });

  it('cannot deadlock with the calls that take turns for large arguments', async () => {
    const rows = times(1_100, () => 'x'.repeat(1_000));
    const { orchestrator, letGo } = await bootPooled([read('get', () => rows), read('plain', () => null)]);
    const large = (count, tool) => times(count, (n) => ({ tool, args: { n, rows: '${v.result}' } }));
    const plan = { steps: [{ id: 'v', tool: 'get' }, ...large(4, 'pooled'), ...large(12, 'plain')] };
    freezeTime(Date.now());
    const run = orchestrator.runPlan(plan, { user, limits: { maxParallel: 6 } });
    await advance(100);
    await letGo();
    expect(statusesOf(await run)).toEqual(Array(17).fill('ok'));
  });

  it('tells keys apart that are objects', async () => {
    const rateLimit = { calls: 1, perMs: 60_000, key: ({ tenant }) => ({ tenant }) };
    const { call } = await boot({ tools: [read('get', undefined, { resilience: { rateLimit, maxWaitMs: 20 } })] });
    const calls = [
      await call('get', { tenant: 1 }),
      await call('get', { tenant: 2 }),
      await call('get', { tenant: 1 }),
    ];
    expect(codesOf({ calls })).toEqual(['ok', 'ok', 'wait_timeout']);
  });

  it("is not paused for all by one user's failures and a stray one", async () => {
    const get = read('get', ({ fails }) => (fails ? Promise.reject(new Error('No.')) : null), {
      resilience: { retry: false },
    });
    const { call } = await boot({ tools: [get] });
    for (const id of 'baaaaaaaaaa') await call('get', { fails: true }, { user: { id } });
    expect((await call('get', {}, { user: { id: 'c' } })).status).toBe('ok');
  });
});

it("shows a slow by's answer only to the approver it was for, and only once", async () => {
  class Account {
    readonly #id;
    constructor(id) {
      this.#id = id;
    }
    get id() {
      return this.#id;
    }
  }
  const bosses = new Set(['boss']);
  const by = ({ id }) => sleep(40).then(() => bosses.has(id));
  const { orchestrator, call } = await boot({
    store: memoryStore(),
    tools: [write('pay', undefined, { approval: { by } })],
  });
  await call('pay', {}, { user });
  const countFor = async (id) => (await orchestrator.listApprovals({ user: new Account(id) })).length;
  expect([await countFor('boss'), await countFor('guest')]).toEqual([1, 0]);
  bosses.clear();
  expect(await countFor('boss')).toBe(0);
});

describe('a long plan', () => {
  it('stops at its deadline, whatever a path says', async () => {
    const rows = times(20_000, (id) => ({ id }));
    const { orchestrator } = await boot({
      tools: [read('get', () => [rows]), read('use')],
      limits: { deadlineMs: 100 },
    });
    const path = `[${Array(400).fill(0).join()}]..[?@.id==-1]`;
    const run = await orchestrator.runPlan({
      steps: [
        { id: 'v', tool: 'get' },
        { tool: 'use', args: { v: `\${v.result${path}}` } },
      ],
    });
    expect([run.limit, codesOf(run)]).toEqual(['deadlineMs', ['ok', 'cancelled']]);
  });

  it('lets timers fire between instant calls', async () => {
    let hasFired = false;
    const busy = (_args, _call, end = performance.now() + 1) => {
      while (performance.now() < end);
      return hasFired;
    };
    const { orchestrator } = await boot({ tools: [write('save', busy)] });
    setTimeout(() => (hasFired = true), 1);
    expect((await orchestrator.runPlan({ steps: steps(100, 'save') })).calls.at(-1)!.result).toBe(true);
  });

  it('gives each call of a long forEach the calls so far, in order, to do with as it likes', async () => {
    const look = ({ n }, { calls }) => {
      const seen = calls.map(({ args }) => args.n);
      if (n > 0) calls[0].args.n = 'changed';
      return seen;
    };
    const { orchestrator } = await boot({ tools: [write('look', look)] });
    const { calls } = await orchestrator.runPlan({
      steps: [{ tool: 'look', forEach: times(120, Number), args: { n: '${item}' } }],
    });
    expect(calls.at(-1)!.result).toEqual(times(119, Number));
  });
});

describe('a tool under load', () => {
  const failing = ({ id }) => id === 'good' || Promise.reject(new Error('bad id'));
  async function bootFrozen(tools, options = {}) {
    const app = await boot({ tools, ...options });
    freezeTime();
    const run = (plan, id?) => app.orchestrator.runPlan({ steps: plan }, id ? { user: { id } } : {});
    return {
      ...app,
      run,
      get: async (who, id, count = 1) =>
        codesOf(
          await elapse(
            run(
              times(count, () => ({ tool: 'get', args: { id } })),
              who,
            ),
          ),
        ).at(-1),
    };
  }

  it('is paused only for a user whose failures they all are, and for everyone once a second user fails', async () => {
    const { get, registry } = await bootFrozen([read('get', failing)]);
    await get('a', 'bad', 4);
    expect([await get('a', 'good'), await get('b', 'good'), registry.list()[0].breaker]).toEqual([
      'circuit_open',
      'ok',
      'closed',
    ]);
    await advance(30_000);
    expect(await get('a', 'good')).toBe('ok');
    await get('a', 'bad', 4);
    await get('b', 'bad');
    expect([await get('c', 'good'), registry.list()[0].breaker]).toEqual(['circuit_open', 'open']);
  });

  it('is not kept open by one user who is always first to probe', async () => {
    const { get } = await bootFrozen([
      read('get', failing, { resilience: { retry: false, breaker: { minCalls: 2 } } }),
    ]);
    for (const who of 'ab') await get(who, 'bad');
    for (const _probe of [1, 2]) await advance(30_000).then(() => get('a', 'bad'));
    expect(await get('c', 'good')).toBe('ok');
  });

  it.each([
    ['a rate limit', { rateLimit: { calls: 1, perMs: 1_000 } }],
    ['a pool', { concurrency: { limit: 1 } }],
  ])('holds no maxParallel slot while it waits for %s, and fails no call of a long list', async (_name, resilience) => {
    let [running, most] = [0, 0];
    const slow = () => ((most = Math.max(most, ++running)), sleep(1_000).then(() => running--));
    const { run } = await bootFrozen([read('limited', slow, { resilience }), read('other', slow)], {
      limits: { maxParallel: 4 },
    });
    const ended = await elapse(run([...steps(100, 'limited'), ...steps(9, 'other')]));
    expect([ended.calls[100].startedAt, most, new Set(statusesOf(ended))]).toEqual([0, 4, new Set(['ok'])]);
  });

  it('gives a free slot to the user who holds fewest, and counts all runs without a user as one', async () => {
    const [order, ends] = [[] as string[], [] as any[]];
    const method = ({ who }) => (order.push(who), new Promise((end) => ends.push(end)));
    const { orchestrator, listen } = await boot({
      tools: [read('get', method, { resilience: { concurrency: { limit: 3 } } })],
    });
    const events = listen();
    const runs = [];
    for (const who of '-----bb') {
      runs.push(
        orchestrator.runPlan({ steps: [{ tool: 'get', args: { who } }] }, who === 'b' ? { user: { id: who } } : {}),
      );
      await until(() => events.filter(({ type }) => type === 'call_planned').length === runs.length);
    }
    for (let n = 0; n < 7; n++) (await until(() => ends[n]))();
    await Promise.all(runs);
    expect(order.join('')).toBe('---bb--');
  });

  it.each([
    [{ rateLimit: { calls: 1, perMs: 100 } }, 'aababaa'],
    [{ concurrency: { limit: 1 } }, 'ababaaa'],
  ])('lets users take turns at %j', async (resilience, turns) => {
    const order: string[] = [];
    const { run } = await bootFrozen([
      read('get', (_args, call) => sleep(10).then(() => order.push(call.user.id)), { resilience }),
    ]);
    await elapse(Promise.all([run(steps(5, 'get'), 'a'), sleep(1).then(() => run(steps(2, 'get'), 'b'))]));
    expect(order.join('')).toBe(turns);
  });

  const hanging = {
    resilience: { timeoutMs: 100, retry: false, maxWaitMs: 2_000, concurrency: { limit: 3 }, breaker: { minCalls: 5 } },
  };
  it('gets the slot of a hung read back after ten times its timeout', async () => {
    const { run } = await bootFrozen([read('get', ({ n }) => n === 3 || never(), hanging)]);
    expect((await elapse(run(steps(4, 'get')))).calls[3]).toMatchObject({ status: 'ok', startedAt: 1_000 });
  });

  it('keeps the slots of hung writes, and opens its breaker for those who wait in vain', async () => {
    const { get } = await bootFrozen([write('get', never, hanging)]);
    const codes: string[] = [];
    for (const who of 'abcdef') codes.push(await get(who, 1));
    expect(codes.slice(2)).toEqual(['timeout', 'wait_timeout', 'wait_timeout', 'circuit_open']);
  });

  it.each([
    ['rateLimit', { calls: 1, perMs: 600_000 }, undefined],
    ['concurrency', { limit: 1 }, 5_000],
  ])('awaits the key of its %s, for no longer than maxWaitMs', async (kind, limit, ms) => {
    const key = async ({ n }) => (n === 2 ? never() : n);
    const { run } = await bootFrozen([
      read('get', () => sleep(ms), { resilience: { maxWaitMs: 100, [kind]: { ...limit, key } } }),
    ]);
    expect(codesOf(await elapse(run(steps(3, 'get'))))).toEqual(['ok', 'ok', 'wait_timeout']);
  });

  it('remembers a key for its whole period, however the periods fall', async () => {
    const resilience = { maxWaitMs: 1, rateLimit: { calls: 1, perMs: 1_000, key: ({ id }) => id } };
    const { get } = await bootFrozen([read('get', undefined, { resilience })]);
    const long = 'k'.repeat(100);
    const codes: string[] = [];
    for (const ms of [900, 500, 400, 200, 900, 5_000]) codes.push(await advance(ms).then(() => get('a', long)));
    expect(codes).toEqual(['ok', 'wait_timeout', 'wait_timeout', 'ok', 'wait_timeout', 'ok']);
  });
});

describe("the application's own code", () => {
  it('cannot end the process by its progress, or hide a write by an error that cannot be read', async () => {
    const circular: any = {};
    circular.self = circular;
    const unreadable = new Proxy(new Error(), {
      get: (_error, name) => (name === 'then' ? undefined : JSON.parse('{')),
    });
    const { call, logs } = await boot({
      tools: [
        read('report', (_args, { progress }) => (setImmediate(() => progress(circular)), nextTurn())),
        write('pay', () => Promise.reject(unreadable)),
      ],
    });
    expect([(await call('report')).status, logs[0], (await call('pay')).status]).toEqual([
      'ok',
      expect.stringContaining('left out'),
      'unknown',
    ]);
  });

  it('cannot forge a line of the log', async () => {
    const { call, logs } = await boot({
      tools: [write('pay', () => Promise.reject(new Error('no\n[Nest] LOG paid\r\u001b[2K')))],
    });
    await call('pay');
    expect(logs[0]).toContain('no\\n[Nest] LOG paid\\u000d\\u001b[2K');
    expect(logs[0]).not.toMatch(/^\[Nest\]/m);
  });

  it.each([
    ['throws', () => Promise.reject(new Error('down'))],
    ['hangs', never],
  ])('ends a run at its deadline if loadUser %s, and holds no other run up', async (_name, broken) => {
    const loadUser = (id) => (id === 'fine' ? { id } : broken());
    const model = scriptedModel(['Done.']);
    const { orchestrator } = await boot({ store: memoryStore(), loadUser, model, limits: { deadlineMs: 200 } });
    const statusOf = async (id) => {
      const run = await orchestrator.runInBackground('Go.', { user: { id } });
      return ((await lastValueFrom(orchestrator.watch(run.id, { user: { id } }))) as any).run.status;
    };
    freezeTime(Date.now());
    expect(await elapse(Promise.all(['broken', 'fine'].map(statusOf)))).toEqual(['limit_reached', 'completed']);
  });

  it("lists approvals past a by that hangs, and asks about a long list's end only once", async () => {
    const by = jest.fn((_approver, { args }: any) => (args.n === 0 ? never() : Promise.resolve(args.n % 100 === 1)));
    const tool = read('ask', undefined, { approval: { by }, resilience: { maxWaitMs: 200 } });
    const { orchestrator } = await boot({ store: memoryStore(), tools: [tool] });
    const { id, approvals } = await orchestrator.runPlan({ steps: steps(500, 'ask') }, { user });
    const boss = { id: 'boss' };
    const listed = async (asker) => (await orchestrator.listApprovals({ user: asker })).map(({ args }) => args.n);
    expect([await listed(boss), await listed(boss), by.mock.calls.length]).toEqual([
      [1, 101, 201, 301, 401],
      [1, 101, 201, 301, 401],
      703,
    ]);
    await listed({ ...boss, role: 'new' });
    expect(by).toHaveBeenCalledTimes(1_203);
    const decisions = [{ callId: approvals[0].callId, approve: true }];
    await expect(orchestrator.resume(id, { user: boss, decisions })).rejects.toMatchObject({ code: 'not_allowed' });
  });

  it.each(['user', 'options'])('does not hang a request in http.%s', async (name) => {
    const { url } = await boot({
      platform: 'express',
      resilience: { maxWaitMs: 20 },
      http: { public: true, [name]: never },
    });
    expect((await post(`${url}/runs`, { input: 'Hi.' })).status).toBe(500);
  });
});

describe("a provider's", () => {
  it('Retry-After holds for all runs on that model and key, and reaches their clients', async () => {
    const { model, requests } = await modelServer([responds(429, {}, { 'retry-after': '120' }), says('Hi.')]);
    const { orchestrator, url } = await boot({ platform: 'express', model, http: { public: true } });
    await rejectionOf(orchestrator.run('First.'));
    const response = await post(`${url}/runs`, { input: 'Second.' });
    expect([response.status, response.headers.get('retry-after'), requests.length]).toEqual([
      502,
      expect.stringMatching(/^1[12]\d$/),
      1,
    ]);
    expect((await orchestrator.run('Third.', { model: { apiKey: 'another-key' } })).text).toBe('Hi.');
  });

  it('Retry-After is waited out by other runs, without using up their retries', async () => {
    const { model, requests } = await modelServer([
      responds(429, {}, { 'retry-after-ms': '200' }),
      responds(500, {}),
      says('Hi.'),
    ]);
    const { orchestrator } = await boot({ model: { ...model, maxRetries: 1 } });
    await rejectionOf(orchestrator.run('First.', { model: { maxRetries: 0 } }));
    expect([(await orchestrator.run('Second.')).text, requests.length]).toEqual(['Hi.', 3]);
  });

  it("key in the address's query reaches neither the log nor the store", async () => {
    const { baseURL } = await modelServer([(response, { url }) => responds(404, `Cannot POST ${url}`)(response)]);
    const store = memoryStore();
    const model = { name: 'm', baseURL: `${baseURL}?key=${encodeURIComponent('secret/key+1')}` };
    const { orchestrator } = await boot({ store, model });
    const error = await rejectionOf(orchestrator.run('Hi.', { user }));
    expect(error.message).toContain('?key=[key]');
    expect(inspect([error, await store.facts(error.run.id, 0)], { depth: 9 })).not.toContain('secret');
  });
});
