import { AsyncLocalStorage } from 'node:async_hooks';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { join } from 'node:path';
import { Body, Controller, Injectable, Param, ParseIntPipe, Post, UseInterceptors } from '@nestjs/common';
import { jest } from '@jest/globals';
import { Resilient, Tool } from 'nestjs-tool-orchestrator';
import { sqliteStore } from 'nestjs-tool-orchestrator/sqlite';
import { callsTool, memoryStore, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { concat, map, NEVER, of } from 'rxjs';
import { boot, idempotent, read, rejectionOf, statusesOf, tempFolder, write } from '../../support/boot.js';
import { advance, elapse, freezeTime, gate, never, sleep, until } from '../../support/time.js';

const user = { id: 'u1' };
const conversation = { user, conversationId: 'c' };
const pay = callsTool('pay', { n: 1 });
const breaks = () => Promise.reject(new Error('socket hang up'));

async function bootBank(handler, more = {}, { turns = [], tools = [], ...options }: any = {}) {
  const model = scriptedModel(turns);
  const resilience = { timeoutMs: 20, retry: false };
  const app = await boot({
    store: memoryStore(),
    model,
    resilience,
    tools: [write('pay', handler, more), write('ship'), ...tools],
    ...options,
  });
  const steps = [
    { id: 'pay', tool: 'pay', args: { n: 1 } },
    { tool: 'ship', args: { for: '${pay.result}' } },
  ];
  const plan = () => app.orchestrator.runPlan({ steps }, { user });
  const now = ({ id }) => app.orchestrator.get(id, { user });
  const settled = (run) => until(async () => (await now(run)).calls[0]!.status !== 'unknown').then(() => now(run));
  return { ...app, model, plan, now, settled };
}

describe('listUnknown', () => {
  it('lists a write after a restart, until it is settled. Its dependant stays skipped', async () => {
    const file = join(tempFolder(), 'runs.sqlite');
    const first = await bootBank(breaks, {}, { store: sqliteStore(file) });
    const events = first.listen();
    const [run, other] = [await first.plan(), await first.plan()];
    await first.close();
    const { orchestrator, now } = await bootBank(breaks, {}, { store: sqliteStore(file) });
    const [listed, ...more] = await orchestrator.listUnknown({ limit: 1 });
    expect([listed, more]).toEqual([
      {
        runId: run.id,
        callId: 'c1_1',
        tool: 'pay',
        args: { n: 1 },
        idempotencyKey: run.calls[0]!.idempotencyKey,
        token: expect.stringMatching(/^\w{64}$/),
      },
      [],
    ]);
    await orchestrator.settle(listed!.token, { result: 'R-1' });
    expect(JSON.stringify([events, await now(run)])).not.toContain(listed!.token);
    expect([statusesOf(await now(run)), await orchestrator.listUnknown()]).toMatchObject([
      ['ok', 'skipped'],
      [{ runId: other.id }],
    ]);
    expect((await rejectionOf(orchestrator.settle(listed!.token, { error: 'No.' }))).code).toBe('already_decided');
  });

  it('ends the doubt for the conversation', async () => {
    const { orchestrator, model } = await bootBank(
      jest.fn().mockImplementationOnce(breaks),
      {},
      { turns: [pay, 'Unsure.', pay, 'Paid.'] },
    );
    await orchestrator.run('Pay.', conversation);
    await orchestrator.settle((await orchestrator.listUnknown())[0]!.token, { error: 'Never arrived.' });
    expect(statusesOf(await orchestrator.run('Again.', conversation))).toEqual(['ok']);
    expect(JSON.stringify(model.requests[2]!.messages)).toContain('has since failed');
  });

  it("tells the conversation's model a late result, and shows its reader no note", async () => {
    const { orchestrator, model } = await bootBank(breaks, {}, { turns: [pay, 'Unsure.', 'It is R-1.'] });
    await orchestrator.run('Pay.', conversation);
    await orchestrator.settle((await orchestrator.listUnknown())[0]!.token, { result: { receipt: 'R-1\n)' } });
    await orchestrator.run('Any news?', conversation);
    expect(model.requests[2]!.messages.at(-2)!.content).toContain('{"receipt":"R-1');
    const { messages } = await orchestrator.getConversation(conversation.conversationId, conversation);
    const said = messages.flatMap(({ role, content }) => (role === 'tool' ? [] : (content ?? [])));
    expect(said).toEqual(['Pay.', 'Unsure.', 'Any news?', 'It is R-1.']);
  });

  it.each([
    ['its run', [pay, pay, 'Paid.'], 1],
    ['a later one', [pay, 'Unsure.', pay, 'Unsure.', pay, 'Paid.'], 3],
  ])('drops a write that %s has repeated with its key', async (_name, turns, runs) => {
    const handler = jest.fn().mockImplementationOnce(breaks);
    if (runs > 1) handler.mockImplementationOnce(breaks);
    const { orchestrator } = await bootBank(handler, { effect: 'idempotent-write' }, { turns });
    const counts: number[] = [];
    for (let n = 0; n < runs; n++) {
      await orchestrator.run('Pay.', conversation);
      await nextTurn();
      counts.push((await orchestrator.listUnknown()).length);
    }
    expect(counts).toEqual([...Array(runs - 1).fill(1), 0]);
  });
});

describe('a method that returns after its timeout', () => {
  const late = (value) => () => sleep(60).then(() => value);

  it('settles its call', async () => {
    const paid = gate();
    const { plan, settled, orchestrator } = await bootBank(() => paid);
    const run = await plan();
    paid.open('R-1');
    expect([statusesOf(run), (await settled(run)).calls, await orchestrator.listUnknown()]).toMatchObject([
      ['unknown', 'skipped'],
      [{ status: 'ok', result: 'R-1' }, { status: 'skipped' }],
      [],
    ]);
  });

  it('outranks an operator who said too early that it did not happen', async () => {
    const paid = gate();
    const { plan, now, orchestrator } = await bootBank(() => paid);
    const run = await plan();
    await orchestrator.settle((await orchestrator.listUnknown())[0]!.token, { error: 'Not found.' });
    paid.open('R-1');
    await until(async () => (await now(run)).calls[0]!.status === 'ok');
    expect((await now(run)).calls[0]!.result).toBe('R-1');
  });

  it('is known to a retry', async () => {
    const paid = gate();
    const { orchestrator, settled } = await bootBank(() => paid);
    const send = () => orchestrator.runPlan({ steps: [{ tool: 'pay' }] }, { user, idempotencyKey: 'k' });
    const run = await send();
    paid.open('R-1');
    await settled(run);
    expect(statusesOf(await send())).toEqual(['ok']);
  });

  it('does so without a store while its run goes on, and a resend is then answered from it', async () => {
    const handler = jest.fn(late('R-1'));
    const tools = [read('wait', () => sleep(100), { resilience: { timeoutMs: 1_000 } })];
    const { play } = await bootBank(handler, {}, { store: undefined, tools });
    freezeTime();
    expect([(await elapse(play([pay, callsTool('wait'), pay]))).answers[2].result, handler.mock.calls.length]).toEqual([
      'R-1',
      1,
    ]);
  });

  it('keeps its key for a model that was told that it is safe to send it again', async () => {
    const keys = new Set();
    const handler = (_args, { idempotencyKey }) => (keys.add(idempotencyKey), sleep(60));
    const tools = [idempotent('other', () => sleep(100), { resilience: { timeoutMs: 1_000 } })];
    const { play } = await bootBank(handler, { effect: 'idempotent-write' }, { tools });
    freezeTime();
    await elapse(play([pay, callsTool('other'), pay]));
    expect(keys.size).toBe(1);
  });

  it.each<[string, any, any?]>([
    ['gives up on its signal', (_args, { signal }) => sleep(60).then(() => (signal.aborted ? undefined : 1))],
    ['is an Observable that was cut off', () => concat(of('started'), NEVER)],
    ['throws', () => sleep(60).then(breaks)],
    ['is rolled back by a hook', late('R-1'), { hooks: [{ aroundCall: (_call, next) => next().then(breaks) }] }],
  ])('stays unknown if it %s', async (...[, handler, options]) => {
    const { plan, now } = await bootBank(handler, {}, { ...options });
    freezeTime(Date.now());
    const run = await elapse(plan());
    await advance(1_000);
    expect(statusesOf(await now(run))[0]).toBe('unknown');
  });

  it('passes its interceptors first', async () => {
    const charged = gate();
    @Injectable()
    class Cards {
      @Tool()
      @UseInterceptors({ intercept: (_context, next) => next.handle().pipe(map(({ id }) => ({ id }))) })
      charge() {
        return charged;
      }
    }
    const { orchestrator, settled } = await bootBank(never, {}, { providers: [Cards] });
    const run = await orchestrator.runPlan({ steps: [{ tool: 'charge' }] }, { user });
    charged.open({ id: 1, number: '4111' });
    expect((await settled(run)).calls[0]!.result).toEqual({ id: 1 });
  });
});

describe('reconcile', () => {
  it.each<[unknown, string[]]>([
    [{ result: 'R-1' }, ['ok', 'ok']],
    [{ error: 'No such payment.' }, ['failed', 'skipped']],
    [undefined, ['unknown', 'skipped']],
    [{ result: null }, ['unknown', 'skipped']],
    [{ paid: true }, ['unknown', 'skipped']],
  ])('that gives %j makes the plan %j', async (answer, statuses) => {
    const reconcile = jest.fn((_args, _call: any) => answer);
    const run = await (await bootBank(breaks, { reconcile })).plan();
    expect([statusesOf(run), reconcile.mock.calls]).toMatchObject([
      statuses,
      [[{ n: 1 }, { idempotencyKey: `${run.id}:c1_1` }]],
    ]);
  });

  it.each([breaks, never])(
    'that fails or hangs leaves the call unknown, and the cause in the log',
    async (reconcile) => {
      const { plan, logs } = await bootBank(breaks, { reconcile });
      expect([statusesOf(await plan())[0], logs.join()]).toEqual([
        'unknown',
        expect.stringContaining('reconcile of pay failed'),
      ]);
    },
  );

  it('is not believed that nothing happened until the method has ended', async () => {
    const reconcile = jest.fn(() => ({ error: 'Not there.' }));
    const ended = gate();
    const { plan, settled } = await bootBank(() => ended.then(breaks), { reconcile });
    const run = await plan();
    ended.open();
    expect([statusesOf(run)[0], statusesOf(await settled(run))[0], reconcile.mock.calls.length]).toEqual([
      'unknown',
      'failed',
      2,
    ]);
  });

  it('is asked when a deferred write expires, and its dependant runs', async () => {
    const { plan, now } = await bootBank(() => 1, {
      deferred: { expiresMs: 10 },
      reconcile: () => ({ result: 'R-1' }),
    });
    const run = await plan();
    await until(async () => (await now(run)).status === 'completed');
    expect((await now(run)).calls).toMatchObject([{ reconciled: true, attempts: 1 }, { result: { for: 'R-1' } }]);
  });

  it("can be a route's other method, which gets piped arguments, in the context of the hooks", async () => {
    const tenant = new AsyncLocalStorage();
    @Controller()
    class Orders {
      @Tool({ reconcile: 'find' })
      @Resilient({ timeoutMs: 60_000 })
      @Post(':id')
      place(@Param('id', ParseIntPipe) _id: number, @Body('note') _note: string) {
        return breaks();
      }
      find(args: object) {
        return { result: [args, tenant.getStore()] };
      }
    }
    const hooks = [{ aroundCall: (_call, next) => tenant.run('acme', next) }];
    const { call } = await bootBank(never, {}, { controllers: [Orders], hooks });
    expect((await call('place', { id: '7', note: 'x' })).result).toEqual([{ id: 7, note: 'x' }, 'acme']);
  });

  it.each([
    [{ reconcile: 'nope' }, 'no method'],
    [{ reconcile: () => undefined, effect: 'read' }, 'a read has nothing to reconcile'],
  ])('stops the boot with %j', (more, words) => expect(bootBank(never, more)).rejects.toThrow(words));
});
