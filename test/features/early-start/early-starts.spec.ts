import { AsyncLocalStorage } from 'node:async_hooks';
import { ToolError } from 'nestjs-tool-orchestrator';
import { callsTool, memoryStore, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { map, Subject, timer } from 'rxjs';
import { boot, fields, read, rejectionOf, statusesOf, write } from '../../support/boot.js';
import { chunk, frame, modelServer, says, wireCall } from '../../support/model-server.js';
import { advance, elapse, freezeTime, sleep, until } from '../../support/time.js';

const tick = () => new Promise((resolve) => setImmediate(resolve));

/** A run whose model is driven by the test. A call with `hold` runs until `release()`. */
async function startRun(options = {}, around = (start) => start()) {
  const entered: any[] = [];
  const storage = new AsyncLocalStorage();
  const { promise: released, resolve: release } = Promise.withResolvers<void>();
  const handler = async (args, { signal }) => {
    entered.push({ ...args, signal, store: storage.getStore() });
    if (args.hold) await released;
    if (args.fail) throw new ToolError('No.');
    return args;
  };
  const dependsOn = [{ tool: 'look' }];
  const tools = [
    read('look', handler),
    write('pay', handler),
    read('linked', handler, { dependsOn }),
    read('reviewed', handler, { approval: 'store' in options && { when: () => false } }),
    read('typed', handler, { parameters: fields({ n: { type: 'integer', minimum: 1 } }) }),
  ];
  let reply$ = new Subject<any>();
  const requests: any[] = [];
  const model = { stream: (request) => requests.push(request) && (reply$ = new Subject()) };
  const app = await boot({ tools, model, ...options });
  const events = app.listen();
  const ended = around(() => storage.run('caller', () => app.orchestrator.run('Go.')));

  await until(() => requests.length);
  const written: any[] = [];
  const settle = () => tick().then(tick);
  return {
    ...app,
    events,
    entered,
    release,
    ended,
    numbers: () => entered.map(({ n }) => n),
    fail: () => reply$.error(new Error('cut')),
    async write(index, name, text) {
      const piece = typeof text === 'string' ? text : JSON.stringify(text);
      written[index] = { name, arguments: (written[index]?.arguments ?? '') + piece };
      reply$.next({ type: 'call_delta', index, name, arguments: piece });
      await settle();
    },
    async finish(calls = written) {
      reply$.next({ type: 'reply', text: '', calls });
      await settle();
    },
    async answer() {
      await until(() => requests.length === 2);
      reply$.next({ type: 'reply', text: 'Done.', calls: [] });
      return ended;
    },
  };
}

it("starts a read once its arguments are complete, in the caller's context, and runs it once", async () => {
  const run = await startRun();
  await run.write(0, 'look', '{"n":');
  expect(run.entered).toEqual([]);
  await run.write(0, 'look', '1}');
  expect(run.entered).toMatchObject([{ n: 1, store: 'caller' }]);
  await run.finish();
  expect((await run.answer()).calls).toMatchObject([{ status: 'ok', attempts: 1, result: { n: 1 } }]);
  expect(run.entered).toHaveLength(1);
  expect(run.events.map(({ type }) => type).slice(3, 8)).toEqual([
    'early_start',
    'replied',
    'call_planned',
    'call_started',
    'call_settled',
  ]);
});

it.each([
  ['a write', 'pay', { n: 1 }],
  ['empty arguments', 'look', {}],
  ['a miswritten reference', 'look', { n: 1, from: '${look.id}' }],
  ['a step after one that has not run', 'run_plan', { steps: [{ tool: 'look', args: { n: 1 }, after: ['other'] }] }],
  ['@DependsOn', 'linked', { n: 1 }],
  ['a tool that may need approval', 'reviewed', { n: 1 }],
  ['invalid arguments', 'typed', { n: 0 }],
])('does not guess at %s', async (_name, tool, args) => {
  const run = await startRun({ store: memoryStore() }, (start) => rejectionOf(start()));
  await run.write(0, tool, args);
  // A call that may be guessed shows that the one before it had its chance.
  await run.write(1, 'look', { n: 9 });
  expect([run.numbers(), run.logs]).toEqual([[9], []]);
});

it('aborts a guess that the finished reply does not hold, and never uses its result', async () => {
  const run = await startRun();
  await run.write(0, 'look', { n: 1, hold: true });
  await run.write(1, 'look', { n: 2 });
  await run.finish([3, 4].map((n) => ({ name: 'look', arguments: `{"n":${n}}` })));
  expect(run.entered[0].signal.aborted).toBe(true);
  expect((await run.answer()).calls.map(({ result }) => result.n)).toEqual([3, 4]);
});

it('aborts its guesses when the model fails', async () => {
  const run = await startRun({}, (start) => rejectionOf(start()));
  await run.write(0, 'look', { hold: true });
  run.fail();
  expect([(await run.ended).run.calls, run.entered[0].signal.aborted]).toEqual([[], true]);
});

it('keeps to maxParallel, before and after the reply ends', async () => {
  const run = await startRun({ limits: { maxParallel: 2 } });
  await run.write(0, 'pay', { n: 0, hold: true });
  for (const n of [1, 2, 3]) await run.write(n, 'look', { n, hold: true });
  await run.finish();
  expect(run.numbers()).toEqual([1, 2]);
  run.release();
  await run.answer();
  expect(run.numbers()).toEqual([1, 2, 0, 3]);
});

describe('in a plan', () => {
  const writeSteps = async (run, steps) => {
    for (const [index, step] of steps.entries())
      await run.write(0, 'run_plan', `${index ? ',' : '{"steps":['}${JSON.stringify(step)}`);
  };
  const look = (id, args, more = {}) => ({ id, tool: 'look', args, ...more });

  it('starts the reads that need only earlier reads, and none after a write', async () => {
    const run = await startRun();
    await writeSteps(run, [
      look('a', { n: 1 }),
      look('b', { n: 2, from: '${a.result.n}' }),
      look('c', { n: 3 }, { when: [{ left: 1, op: '==', right: 1 }] }),
      look('d', { n: 4, from: '${c.result.n}' }),
      look('e', { n: 5 }, { after: ['b'] }),
      { tool: 'pay', args: { n: 6 } },
      look('g', { n: 7 }),
    ]);
    expect(run.entered).toMatchObject([{ n: 1 }, { n: 2, from: 1 }, { n: 5 }]);
    await run.write(0, 'run_plan', ']}');
    await run.finish();
    await run.answer();
    expect(run.numbers()).toEqual([1, 2, 5, 3, 4, 6, 7]);
  });

  it('keeps what had started when the plan turns out unsound', async () => {
    const run = await startRun({}, (start) => rejectionOf(start()));
    await writeSteps(run, [look('a', { n: 1 }), { tool: 'pay', args: { n: 2 } }, { tool: 'nope' }]);
    await run.write(0, 'run_plan', ']}');
    await run.finish();
    await run.finish([{ name: 'look', arguments: '{"n":3,"from":"${a.result.n}"}' }]);
    expect(run.entered).toMatchObject([{ n: 1 }, { n: 3, from: 1 }]);
  });
});

describe('the deadline of a resumed run', () => {
  const user = { id: 'u1' };
  const approve = (orchestrator, { id, approvals }) =>
    elapse<any>(orchestrator.resume(id, { user, decisions: [{ callId: approvals[0].callId, approve: true }] }));
  const tools = [read('look', ({ ms }) => sleep(ms)), write('refund', undefined, { approval: true })];

  it('counts reads that started early together once', async () => {
    const looks = Array.from({ length: 8 }, (_, n) => ({ name: 'look', arguments: JSON.stringify({ n, ms: 250 }) }));
    const deltas = looks.map((call, index) => ({ type: 'call_delta', index, ...call }));
    const reply = { type: 'reply', text: '', calls: [...looks, { name: 'refund', arguments: '{}' }] };
    const streamed$ = new Subject<any>();
    const model = {
      stream: ({ messages }) =>
        messages.length > 1 ? timer(900).pipe(map(() => ({ ...reply, text: 'Done.', calls: [] }))) : streamed$,
    };
    const { orchestrator } = await boot({ store: memoryStore(), model, tools, limits: { deadlineMs: 1_500 } });
    freezeTime();
    const parking = orchestrator.run('Go.', { user });
    await tick();
    deltas.forEach((delta) => streamed$.next(delta));
    await tick().then(tick);
    await advance(300);
    streamed$.next(reply);
    const parked = await elapse(parking);
    expect(parked.calls.slice(0, 8)).toMatchObject(Array(8).fill({ startedAt: 0, endedAt: 250 }));
    const run = await approve(orchestrator, parked);
    expect([run.status, run.calls[8].status]).toEqual(['completed', 'ok']);
  });

  it('is what was left when it parked', async () => {
    const model = scriptedModel([
      [callsTool('look', { ms: 1_000 }), callsTool('refund')],
      callsTool('look', { ms: 9_000 }),
    ]);
    const { orchestrator } = await boot({ store: memoryStore(), model, tools, limits: { deadlineMs: 1_500 } });
    freezeTime();
    const run = await approve(orchestrator, await elapse(orchestrator.run('Go.', { user })));
    expect([run.limit, Date.now(), statusesOf(run)]).toEqual(['deadlineMs', 1_500, ['ok', 'ok', 'failed']]);
  });
});

it('starts early on a real stream', async () => {
  const { promise: started, resolve } = Promise.withResolvers<void>();
  const waitsForTheTool = async (response) => {
    response.write(frame(chunk({ tool_calls: [wireCall(0, 'look', { n: 1 })] })));
    await started;
    response.end(frame(chunk({}, 'tool_calls')));
  };
  const { model } = await modelServer([waitsForTheTool, says('Done.')]);
  const { orchestrator } = await boot({ model, tools: [read('look', () => resolve())] });
  expect((await orchestrator.run('Go.')).calls).toMatchObject([{ status: 'ok' }]);
});
