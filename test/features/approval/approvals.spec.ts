import { setImmediate as nextTurn } from 'node:timers/promises';
import { AsyncLocalStorage } from 'node:async_hooks';
import { jest } from '@jest/globals';
import { APP_GUARD, APP_INTERCEPTOR } from '@nestjs/core';
import { callsTool, memoryStore, runsPlan, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { catchError, of } from 'rxjs';
import { answersOf, boot, fields, read, statusesOf, write } from '../../support/boot.js';
import { advance, elapse, freezeTime, gate, until } from '../../support/time.js';

const user = { id: 'u1', role: 'agent' };
const boss = { id: 'b1', role: 'boss' };
const BY_BOSS = { when: ({ amount }) => amount > 100, by: ({ role }) => role === 'boss' };
const refund = (amount) => callsTool('refund', { amount });

async function bootDesk(turns, approval: any = true, { tools = [], ...options }: any = {}) {
  const pay = jest.fn(({ amount }) => `paid ${amount}`);
  const model = scriptedModel(turns);
  const store = options.store ?? memoryStore();
  const app = await boot({
    store,
    model,
    tools: [write('refund', pay, { approval, parameters: fields({ amount: 'number' }) }), read('echo'), ...tools],
    ...options,
  });
  const { orchestrator } = app;
  return {
    ...app,
    pay,
    model,
    store,
    start: (more = {}) => orchestrator.run('Go.', { user, ...more }),
    decide: (run, as = user, approve = true, reason?) =>
      orchestrator.resume(run.id, { user: as, decisions: [{ callId: run.approvals[0].callId, approve, reason }] }),
  };
}

it('parks a call, lets other branches finish, and runs exactly what was approved', async () => {
  const desk = await bootDesk([
    [refund('5'), callsTool('echo', { v: '${refund.result}' }), callsTool('echo')],
    'Done.',
  ]);
  const parked = await desk.start();
  expect(parked).toMatchObject({
    status: 'awaiting_approval',
    approvals: [{ callId: parked.calls[0].id, tool: 'refund', args: { amount: 5 } }],
  });
  expect(statusesOf(parked)).toEqual(['awaiting_approval', 'ok']);
  expect(answersOf(parked)).toEqual([{ status: 'awaiting_approval' }, { status: 'waiting' }, {}]);
  expect([desk.pay.mock.calls, await desk.orchestrator.get(parked.id, { user })]).toEqual([[], parked]);

  const run = await desk.decide(parked);
  expect(run).toMatchObject({
    status: 'completed',
    approvals: [],
    calls: [{ decision: { approve: true, by: 'u1' } }, { result: { v: 'paid 5' } }, {}],
  });
  expect(answersOf(run)).toEqual(['paid 5', { v: 'paid 5' }, {}]);
  desk.model.assertDone();
});

it('tells the model of a denial, and denies the same call again without asking', async () => {
  const desk = await bootDesk([refund(5), refund(5), 'Sorry.']);
  const run = await desk.decide(await desk.start(), user, false, 'Too late');
  expect([run.status, ...statusesOf(run)]).toEqual(['completed', 'denied', 'denied']);
  expect(answersOf(run)[0].error.message).toContain('Too late');
  expect(desk.pay).not.toHaveBeenCalled();
});

it('asks only when "when" holds, and only someone else whom "by" accepts can decide', async () => {
  const desk = await bootDesk([[refund(5), refund(500)], 'Done.'], BY_BOSS);
  const parked = await desk.start();
  const stranger = { id: 'x', role: 'agent' };
  const listed = await Promise.all([user, boss, stranger].map((as) => desk.orchestrator.listApprovals({ user: as })));
  expect(listed).toMatchObject([[], [{ runId: parked.id, ownerId: 'u1', args: { amount: 500 } }], []]);

  await expect(desk.decide(parked, { ...user, role: 'boss' })).rejects.toMatchObject({ code: 'not_allowed' });
  await expect(desk.decide(parked, stranger)).rejects.toMatchObject({ code: 'not_found' });
  await expect(desk.orchestrator.cancel(parked.id, { user: boss })).rejects.toMatchObject({ code: 'not_allowed' });
  expect((await desk.decide(parked, boss)).calls[1]).toMatchObject({ result: 'paid 500', decision: { by: 'b1' } });
});

it('runs a call once for twenty approvals at the same time', async () => {
  const desk = await bootDesk([refund(5), 'Done.']);
  const parked = await desk.start();
  const results = await Promise.all(
    Array.from({ length: 20 }, () =>
      desk.decide(parked).then(
        ({ status }) => status,
        ({ code }) => code,
      ),
    ),
  );
  expect(results.filter((result) => result === 'already_decided')).toHaveLength(19);
  expect(desk.pay).toHaveBeenCalledTimes(1);
});

it('takes decisions on different calls at the same time, also while a branch still runs', async () => {
  const looked = gate();
  const desk = await bootDesk([[refund(1), refund(2), callsTool('slow')], 'Done.'], true, {
    tools: [read('slow', () => looked)],
  });
  const events = desk.listen();
  const started = desk.start();
  const parkedEvents = () => events.filter((event) => event.type === 'call_parked');
  await until(() => parkedEvents().length === 2);
  const decided = parkedEvents().map(({ runId, id }) => desk.decide({ id: runId, approvals: [{ callId: id }] }));
  await nextTurn();
  looked.open();
  await Promise.all([started, ...decided]);
  expect(statusesOf(await desk.orchestrator.get((await started).id, { user }))).toEqual(['ok', 'ok', 'ok']);
});

it('parks in the middle of a forEach, and holds what is ordered after it', async () => {
  const steps = [{ tool: 'refund', forEach: [5, 500, 6, 600], args: { amount: '${item}' } }, { tool: 'echo' }];
  const desk = await bootDesk([runsPlan(steps), 'Done.'], BY_BOSS);
  const first = await desk.start();
  expect(statusesOf(first)).toEqual(['ok', 'awaiting_approval', 'awaiting_approval']);
  const second = await desk.decide(first, boss);
  expect(statusesOf(second)).toEqual(['ok', 'ok', 'ok', 'awaiting_approval']);
  expect(statusesOf(await desk.decide(second, boss, false))).toEqual(['ok', 'ok', 'ok', 'denied', 'ok']);
  expect(desk.pay.mock.calls.map(([{ amount }]) => amount)).toEqual([5, 500, 6]);
});

describe("the owner's rights", () => {
  const providers = [
    { provide: APP_GUARD, useValue: { canActivate: (context) => !context.switchToHttp().getRequest().user.isDemoted } },
  ];

  it('are checked before parking', async () => {
    const desk = await bootDesk([refund(5), 'No.'], true, { providers, loadUser: (id) => ({ id }) });
    expect((await desk.start({ user: { ...user, isDemoted: true } })).calls[0].error!.code).toBe('forbidden');
  });

  it.each([
    ['unchanged', (id) => ({ id }), 'ok'],

    ['gone', () => null, 'failed'],
  ])('are checked again before the call: %s', async (_name, loadUser, status) => {
    const desk = await bootDesk([refund(500), 'Done.'], BY_BOSS, { providers, loadUser });
    expect(statusesOf(await desk.decide(await desk.start(), boss))).toEqual([status]);
    expect(desk.pay).toHaveBeenCalledTimes(status === 'ok' ? 1 : 0);
  });

  it('that are lost refuse the approval, which can still be denied', async () => {
    const desk = await bootDesk([refund(500)], BY_BOSS, { providers, loadUser: (id) => ({ id, isDemoted: true }) });
    const parked = await desk.start();
    await expect(desk.decide(parked, boss)).rejects.toThrow('lost the right to it, deny it');
    expect([await desk.orchestrator.get(parked.id, { user }), desk.pay.mock.calls]).toEqual([parked, []]);
  });

  it('cannot be checked again without loadUser, which stops the boot', async () => {
    await expect(bootDesk([], true, { providers })).rejects.toThrow(/has approval and a guard.*Add loadUser/);
  });

  it('that cannot be loaded leave the call waiting', async () => {
    const desk = await bootDesk([refund(5)], true, { loadUser: () => Promise.reject(new Error('db down')) });
    const parked = await desk.start();
    await expect(desk.decide(parked)).rejects.toThrow('db down');
    expect(await desk.orchestrator.get(parked.id, { user })).toEqual(parked);
  });

  it("keep the run's permissions, and never take on the approver's context", async () => {
    const storage = new AsyncLocalStorage();
    const tools = [read('who', (_args, call) => [call.user.id, storage.getStore() ?? null])];
    const desk = await bootDesk([refund(500), [callsTool('who'), callsTool('echo')], 'Done.'], BY_BOSS, { tools });
    const parked = await desk.start({ tools: ['refund', 'who'] });
    const { calls } = await storage.run('boss', () => desk.decide(parked, boss));
    expect(calls.slice(1)).toMatchObject([{ result: ['u1', null] }, { error: { code: 'unknown_tool' } }]);
  });
});

it.each([
  [
    'an interceptor that hides errors',
    true,
    {
      providers: [
        {
          provide: APP_INTERCEPTOR,
          useValue: { intercept: (_context, next) => next.handle().pipe(catchError(() => of(1))) },
        },
      ],
    },
    'awaiting_approval',
  ],
  ['a fallback', true, { resilience: { fallback: 1 } }, 'awaiting_approval'],
  ['a "when" that throws', { when: () => Promise.reject(new Error('bug')) }, {}, 'failed'],
])('is not got around by %s', async (_name, approval, options, status) => {
  const desk = await bootDesk([refund(5), 'Done.'], approval, options);
  expect([statusesOf(await desk.start()), desk.pay.mock.calls]).toEqual([[status], []]);
});

it('runs no interceptor for a call that only parks', async () => {
  const intercept = jest.fn((_context, next: any) => next.handle());
  const desk = await bootDesk([refund(5), 'Done.'], true, {
    providers: [{ provide: APP_INTERCEPTOR, useValue: { intercept } }],
  });
  const parked = await desk.start();
  expect(intercept).toHaveBeenCalledTimes(0);
  await desk.decide(parked);
  expect(intercept).toHaveBeenCalledTimes(1);
});

it('cannot be asked for without a user', async () => {
  const desk = await bootDesk([refund(5), 'Done.']);
  const run = await desk.start({ user: undefined });
  expect(run.calls[0].error!.code).toBe('forbidden');
  await expect(desk.orchestrator.get(run.id, { user: undefined as any })).rejects.toMatchObject({ code: 'not_found' });
});

it.each([{ id: '' }, { id: {} }, { name: 'a' }, { id: 'a\ud800' }])(
  'stores no run of the user %j, who could not own it',
  async (nobody) => {
    await expect((await bootDesk([refund(5)])).start({ user: nobody })).rejects.toThrow('no "id", "userId" or "sub"');
  },
);

it.each([{ userId: 7 }, { sub: '7' }])('knows the owner %j', async (owner) => {
  const desk = await bootDesk([refund(5), 'Done.']);
  const { id } = await desk.start({ user: owner });
  const run = await desk.orchestrator.resume(id, { user: owner, decisions: [{ callId: 'c1_1', approve: true }] });
  expect([statusesOf(run), await desk.orchestrator.deleteUserRuns('7')]).toEqual([['ok'], 1]);
});

it('expires by itself, and refuses a late decision', async () => {
  const desk = await bootDesk([refund(5), 'Nobody came.'], { expiresMs: 1 });
  const parked = await desk.start();
  await until(() => Date.now() > parked.approvals[0]!.expiresAt);
  expect(await desk.orchestrator.listApprovals({ user })).toEqual([]);
  await expect(desk.decide(parked)).rejects.toMatchObject({ code: 'approval_expired' });
  await until(async () => (await desk.orchestrator.get(parked.id, { user })).text === 'Nobody came.');
  await expect(desk.decide(parked)).rejects.toMatchObject({ code: 'approval_expired' });
  expect(desk.pay).not.toHaveBeenCalled();
});

it('holds no timer while it waits, and the wait does not count against the deadline', async () => {
  const desk = await bootDesk([refund(5), 'Done.']);
  freezeTime();
  const parked = await elapse(desk.start());
  expect(jest.getTimerCount()).toBe(0);
  await advance(86_400_000);
  expect((await elapse(desk.decide(parked))).status).toBe('completed');
});

it('can be cancelled, and then takes no decision', async () => {
  const desk = await bootDesk([refund(5)]);
  const parked = await desk.start();
  const run = await desk.orchestrator.cancel(parked.id, { user });
  expect([run.status, run.approvals, statusesOf(run), answersOf(run).length]).toEqual([
    'cancelled',
    [],
    ['skipped'],
    1,
  ]);
  await expect(desk.decide(parked)).rejects.toMatchObject({ code: 'run_ended' });
  expect(await desk.orchestrator.cancel(parked.id, { user })).toEqual(run);
});

it.each([
  [[], 'at least one'],
  [[{ callId: 'c1_1', approve: 'false' }], 'true or false'],
  [[{ callId: 'c1_1', approve: true, input: { amount: 1 } }], 'cannot have input'],
  [[{ callId: 'c1_1', approve: false, args: { amount: 1 } }], 'only for an approval'],
  [
    [
      { callId: 'c1_1', approve: true },
      { callId: 'c1_1', approve: false },
    ],
    'again',
  ],
  [
    [
      { callId: 'c1_1', approve: true },
      { callId: 'c9', approve: true },
    ],
    'Those that wait are: c1_1',
  ],
])('refuses the decisions %j as a whole', async (decisions: any, message) => {
  const desk = await bootDesk([refund(5)]);
  await expect(desk.orchestrator.resume((await desk.start()).id, { user, decisions })).rejects.toThrow(message);
  expect(desk.pay).not.toHaveBeenCalled();
});

describe('after a restart', () => {
  it('still waits, and a plan goes on without a model', async () => {
    const before = await bootDesk([]);
    const parked = await before.orchestrator.runPlan({ steps: [{ tool: 'refund', args: { amount: 5 } }] }, { user });
    await before.close();
    const after = await bootDesk([], true, { store: before.store, model: undefined });
    expect((await after.decide(parked)).calls[0].result).toBe('paid 5');
  });

  it('runs nothing whose tool now has other prerequisites', async () => {
    const before = await bootDesk([refund(5)]);
    const parked = await before.start();
    await before.close();
    const after = await bootDesk(['Changed.'], true, { store: before.store });
    after.registry.unregister('refund');
    after.registry.register(write('refund', after.pay, { dependsOn: [{ tool: 'echo' }] }));
    expect((await after.decide(parked)).calls).toMatchObject([{ status: 'skipped', error: { code: 'interrupted' } }]);
  });
});

describe('a `when` that reads a field', () => {
  const parameters = { type: 'object', properties: { amount: { type: 'number' }, note: { type: 'string' } } };
  async function statusUnder(when) {
    const tools = [write('pay', () => 'paid', { approval: { when }, parameters })];
    const { orchestrator, logs } = await boot({ store: memoryStore(), tools });
    const { status } = await orchestrator.runPlan({ steps: [{ tool: 'pay', args: { amount: 600 } }] }, { user });
    return [status, logs.join()];
  }

  it('that the tool does not have makes the call wait, and says why', async () => {
    expect(await statusUnder(({ total }) => total > 100)).toEqual([
      'awaiting_approval',
      expect.stringContaining('reads total'),
    ]);
  });

  it('that was left out is believed', async () => {
    expect((await statusUnder((args) => args.note === 'urgent' || JSON.stringify(args) === '{}'))[0]).toBe('completed');
  });
});
