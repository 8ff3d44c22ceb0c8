import { randomUUID } from 'node:crypto';
import { StoreError } from 'nestjs-tool-orchestrator';
import { callsTool, memoryStore, runsPlan, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { lastValueFrom, NEVER, of } from 'rxjs';
import { boot, fields, idempotent, read, rejectionOf, statusesOf, write } from '../support/boot.js';
import { advance, elapse, freezeTime, never, until } from '../support/time.js';

const user = { id: 'u1' };
const stepsOf = (...tools) => ({ steps: tools.map((tool) => ({ tool })) });
const endOf = async (orchestrator, id) => (await lastValueFrom<any>(orchestrator.watch(id, { user }))).run;

describe.each([
  ['idempotent writes', idempotent],
  ['plain writes', write],
])('from every prefix of its facts, a run with %s', (_name, paying) => {
  const TURNS = [
    [
      callsTool('pay', { phone: 'a', n: 1 }),
      callsTool('echo', { v: '${tool_3.result}' }),
      callsTool('list'),
      callsTool('没有', '{"broken'),
    ],
    runsPlan([
      {
        id: 'each',
        tool: 'pay',
        forEach: '${list.result}',
        args: { phone: 'b', n: '${item}' },
        when: [{ left: '${item}', op: '!=', right: 3 }],
      },
      { tool: 'pay', args: { phone: 'c', n: 5 }, when: [{ left: '${each.result}', op: 'not_empty' }] },
      { tool: 'echo', args: { v: '${each.items}' } },
    ]),
    [callsTool('pay', { phone: 'c', n: 5 }), callsTool('ship', { n: 6 })],
    'Done.',
  ];

  it('reaches the same end, and repeats no write', async () => {
    const entries: any[] = [];
    const asked: any[] = [];
    const enter = ({ n }, { runId, callId, idempotencyKey }) => entries.push({ runId, callId, idempotencyKey }) && n;
    const model = {
      stream({ messages }) {
        const turn = messages.filter(({ role }) => role === 'assistant').length;
        asked.push({ runId: messages[0].content, turn: turn + 1 });
        const parts: any[] = [TURNS[turn]].flat();
        const calls = parts.flatMap((part) => part.calls ?? []).map((call, n) => ({ ...call, id: `t${turn}n${n}` }));
        return of({ type: 'reply', text: calls.length ? '' : parts[0], calls });
      },
    };
    const store: any = memoryStore();
    const dependsOn = [{ tool: 'user', bindings: { userId: 'result' } }];
    const tools = [
      read('user', ({ phone }) => phone, { parameters: fields({ phone: 'string' }) }),
      read('list', () => [2, 3, 4]),
      read('echo'),
      paying('pay', enter, { parameters: fields({ userId: 'string', n: 'integer' }), dependsOn }),
      paying('ship', enter, { approval: true }),
    ];
    const { orchestrator } = await boot({ store, model, tools });
    const finish = (run) =>
      run.approvals.length
        ? orchestrator
            .resume(run.id, { user, decisions: [{ callId: run.approvals[0].callId, approve: true }] })
            .then(finish)
        : run;
    const original = await finish(await orchestrator.run('original', { user }));
    const facts = await store.facts(original.id, 0);
    const endingOf = ({ status, text, turns, calls, messages }) => ({
      head: [status, text, turns],
      calls: calls.map((call) => [call.id, call.status, call.args, call.result, call.repeatOf]),
      messages: messages.slice(1),
    });
    expect(new Set(facts.map(({ type }) => type)).size).toBe(13);

    await Promise.all(
      facts.slice(1).map(async (_fact, index) => {
        const id = randomUUID();
        const prefix = JSON.parse(
          JSON.stringify(facts.slice(0, index + 1))
            .replaceAll(original.id, id)
            .replace('"original"', `"${id}"`),
        );
        const isParked = prefix.at(-1).type === 'paused';
        const runIndex = isParked ? { status: 'awaiting_approval', waiting: [] } : undefined;
        await store.create({ id, userId: user.id }, [prefix[0]]);
        await store.append({ id, epoch: 1, from: 1, facts: prefix.slice(1), index: runIndex });
        await store.release({ id, epoch: 1 });
        const run = await finish(await endOf(orchestrator, id));

        const idsOf = (type) => prefix.filter((fact) => fact.type === type).map((fact) => fact.id);
        const again = entries.filter(({ runId, callId }) => runId === id && idsOf('call_started').includes(callId));
        const inFlight = run.calls.filter(
          (call) =>
            /pay|ship/.test(call.tool) &&
            idsOf('call_started').includes(call.id) &&
            !idsOf('call_settled').includes(call.id),
        );
        const replies = prefix.filter(({ type }) => type === 'replied').length;
        expect(asked.filter(({ runId, turn }) => runId === id && turn <= replies)).toEqual([]);

        const isLost = paying === write && inFlight.length > 0;
        expect(again).toEqual(
          isLost ? [] : inFlight.map((call) => ({ runId: id, callId: call.id, idempotencyKey: `${id}:${call.id}` })),
        );
        expect(isLost ? statusesOf({ calls: inFlight }) : endingOf(run)).toEqual(
          isLost ? ['unknown'] : endingOf(original),
        );
      }),
    );
  });
});

it('suspends at shutdown, finishes its write, and goes on at the next boot', async () => {
  const store = memoryStore();
  const entered: string[] = [];
  const { promise: paid, resolve } = Promise.withResolvers();
  const toolsWith = (look) => [
    read('look', look),
    write('pay', () => entered.push('pay') && paid),
    write('tell', () => entered.push('tell')),
  ];
  const reply = [callsTool('look'), callsTool('pay'), callsTool('tell', { v: '${pay.result}' })];
  const before = await boot({ store, model: scriptedModel([reply]), tools: toolsWith(never) });
  const failure = rejectionOf(before.orchestrator.run('Go.', { user }));
  await until(() => entered.length);
  await before.closeThen(() => resolve('receipt'));
  const { code, run } = await failure;
  expect([code, run.status, statusesOf(run)]).toEqual(['shutting_down', 'running', ['ok']]);

  const after = await boot({ store, model: scriptedModel(['Done.']), tools: toolsWith(() => 1) });
  expect(statusesOf(await endOf(after.orchestrator, run.id))).toEqual(['ok', 'ok', 'ok']);
  expect(entered).toEqual(['pay', 'tell']);
});

it('commits every result, and the arguments and key of a write, before it starts', async () => {
  const store = memoryStore();
  const peek = async (_args, { runId }) => (await store.facts(runId, 0)).slice(-2);
  const { orchestrator } = await boot({ store, tools: [read('look', () => 7), write('pay', peek)] });
  const { calls, id } = await orchestrator.runPlan(stepsOf('look', 'pay'));
  expect(calls[1].result).toMatchObject([
    { outcome: { result: 7 } },
    { type: 'call_started', args: {}, key: `${id}:c1_2` },
  ]);
});

it.each([
  [
    'taken over',
    async (store, id) => store.release({ id, epoch: 1 }).then(async () => store.claim(await store.find(id))),
  ],
  ['deleted', (store) => store.deleteOf({ userId: user.id })],
])('starts no write once it was %s', async (_name, fence) => {
  const store = memoryStore();
  let payments = 0;
  const { orchestrator, close } = await boot({
    store,
    tools: [read('look', (_args, { runId }) => fence(store, runId)), write('pay', () => payments++)],
  });
  await expect(orchestrator.runPlan(stepsOf('look', 'pay'), { user })).rejects.toMatchObject({ code: 'taken_over' });
  await close();
  expect(payments).toBe(0);
});

describe('two applications on one store that has no coordinator', () => {
  async function bootBoth() {
    const store = memoryStore();
    const entered: string[] = [];
    const { promise: mayEnd, resolve: end } = Promise.withResolvers<void>();
    const bootOne = (name, own = store) =>
      boot({
        store: own,
        model: scriptedModel(['Done.']),
        tools: [idempotent('pay', () => entered.push(name) && mayEnd, { resilience: { timeoutMs: 600_000 } })],
      });
    let isCutOff = false;
    const cutOff = Object.assign(Object.create(store), {
      renew: (leases) => (isCutOff ? never() : store.renew(leases)),
    });
    freezeTime();
    const [first, second] = [await bootOne('first', cutOff), await bootOne('second')];
    const ended = first.orchestrator.runPlan(stepsOf('pay'), { user }).catch((error) => error);
    await advance(60_000);
    const [{ id }] = await second.orchestrator.listRuns({ user });
    return { second: second.orchestrator, id, ended, entered, end, freezeFirst: () => (isCutOff = true) };
  }

  it("leave each other's live runs alone", async () => {
    const { ended, entered, end } = await bootBoth();
    end();
    expect([(await elapse(ended)).status, entered]).toEqual(['completed', ['first']]);
  });

  it('take over a run whose lease has lapsed', async () => {
    const { ended, entered, end, freezeFirst } = await bootBoth();
    freezeFirst();
    await advance(6_000);
    end();
    expect([(await elapse(ended)).code, entered]).toEqual(['taken_over', ['first', 'second']]);
  });

  it("can cancel each other's runs", async () => {
    const { second, id, ended, end } = await bootBoth();
    const cancelled = second.cancel(id, { user });
    await advance(1_000);
    end();
    expect([(await elapse(ended)).code, (await cancelled).status]).toEqual(['cancelled', 'cancelled']);
  });
});

it('sits out a store that is away, if it runs in the background', async () => {
  const store = memoryStore();
  const append = store.append.bind(store);
  const order: string[] = [];
  store.append = (commit) =>
    order.length < 2
      ? Promise.reject(new StoreError('store_unavailable', `Away ${order.push('refused')}`))
      : append(commit);
  const { orchestrator } = await boot({
    store,
    model: scriptedModel([callsTool('pay'), 'Done.']),
    tools: [write('pay', () => order.push('paid'))],
  });
  const { id, status } = await orchestrator.runInBackground('Go.', { user });
  expect([status, (await endOf(orchestrator, id)).status, order]).toEqual([
    'running',
    'completed',
    ['refused', 'refused', 'paid'],
  ]);
});

it('gives up on a run that keeps bringing its process down, and refuses a newer format', async () => {
  const store: any = memoryStore();
  const { orchestrator } = await boot({ store, model: scriptedModel(['Hi.']) });
  const [started] = await store.facts((await orchestrator.run('Go.', { user })).id, 0);
  const [poisoned, newer] = [randomUUID(), randomUUID()];
  await store.create({ id: poisoned, userId: user.id }, [started]);
  await store.append({ id: poisoned, epoch: 1, from: 1, facts: Array(20).fill({ type: 'resumed', at: 0 }) });
  await store.release({ id: poisoned, epoch: 1 });
  await store.create({ id: newer, userId: user.id }, [{ ...started, version: 99 }]);
  expect((await endOf(orchestrator, poisoned)).error.message).toContain('20 times');
  await expect(orchestrator.get(newer, { user })).rejects.toMatchObject({ code: 'store_version' });
});

test('a watcher that reads behind the run gets live text and progress in their places among the facts', async () => {
  const store = memoryStore();
  const [go, mayRead] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
  const report = async (_args, call) => {
    await go.promise;
    call.progress('half');
  };
  const { orchestrator, listen } = await boot({ store, tools: [read('report', report)] });
  const events = listen();
  const { id } = await orchestrator.runInBackground('Go.', {
    user,
    model: scriptedModel([callsTool('report', {}), 'Done.']),
  });
  await until(() => events.some(({ type }) => type === 'call_started'));

  const seen: string[] = [];
  const watching = orchestrator.watch(id, { user }).forEach(({ type }) => seen.push(type));
  await until(() => seen.includes('call_started'));
  const readFacts = store.facts.bind(store);
  store.facts = (...args) => mayRead.promise.then(() => readFacts(...args));
  go.resolve();
  await until(() => events.some(({ type }) => type === 'ended'));
  mayRead.resolve();
  await watching;
  expect(seen.slice(seen.indexOf('call_started') + 1)).toEqual(
    'progress call_settled answered asking text_delta replied ended'.split(' '),
  );
});

it('lets a background run wait for its conversation while the store is away', async () => {
  const store = memoryStore();
  const conversation = store.conversation.bind(store);
  const create = store.create.bind(store);
  store.create = (...args) => {
    store.conversation = () => {
      store.conversation = conversation;
      return Promise.reject(new StoreError('store_unavailable', 'It is away.'));
    };
    return create(...args);
  };
  const { orchestrator } = await boot({ store, model: scriptedModel(['Hello.']) });
  const { id } = await orchestrator.runInBackground('Hi', { user: { id: 'u1' }, conversationId: 'c' });
  expect(await lastValueFrom(orchestrator.watch(id, { user: { id: 'u1' } }))).toMatchObject({ status: 'completed' });
});

it('tells the approver when no worker takes the run up, and keeps the decision', async () => {
  const coordinator = { isShared: true, signals$: NEVER, async enqueue() {}, send() {}, work() {}, stopWork() {} };
  const store = Object.assign(memoryStore(), { coordinator });
  const { orchestrator } = await boot({ store, tools: [write('refund', undefined, { approval: true })] });
  const { id, approvals } = await orchestrator.runPlan(stepsOf('refund'), { user });
  freezeTime();
  const decisions = [{ callId: approvals[0]!.callId, approve: true }];
  const error = await elapse(rejectionOf(orchestrator.resume(id, { user, decisions })));
  expect([error.code, Date.now()]).toEqual(['no_worker', 60_000]);
  expect(await orchestrator.get(id, { user })).toMatchObject({ status: 'running', approvals: [] });
});
