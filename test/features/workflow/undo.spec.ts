import { once } from 'node:events';
import { Injectable } from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { jest } from '@jest/globals';
import { Arg, getToolCall, Tool, toMermaid, Undo } from 'nestjs-tool-orchestrator';
import { callsTool, memoryStore, runsPlan, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { boot, fields, read, rejectionOf, write } from '../../support/boot.js';
import { HeaderGuard, nextHangUp, post } from '../../support/http.js';
import { advance, elapse, freezeTime, gate, never, sleep, until } from '../../support/time.js';
import { bootTravel, linesOf, refuses, TRIP, user } from '../../support/travel.js';

const trip = callsTool('book_trip', { city: 'Xi' });
const UNDONE = ['flight', 'hotel', 'pay', 'cancel_hotel', 'cancel_flight'];
const quick = { resilience: { timeoutMs: 20 } };

it('undoes the writes before a step that fails, last first, with no permission or approval for that', async () => {
  const options = { cancel_hotel: { approval: true }, cancel_flight: { available: () => false } };
  const { play, log } = await bootTravel({ fates: { pay: refuses }, options });
  const run = await play([trip], { user, groups: ['trips'] });
  expect([log, run.unresolved]).toEqual([UNDONE, []]);
  expect(run.calls).toMatchObject([
    { id: 'c1_1_1', status: 'ok', undone: true },
    { id: 'c1_1_2', status: 'ok', undone: true },
    { status: 'failed' },
    { undoes: 'c1_1_2', args: { code: 'hotel-Xi' }, status: 'ok' },
    { undoes: 'c1_1_1', args: { code: 'flight-Xi' }, status: 'ok' },
    { tool: 'book_trip' },
  ]);
  expect(run.answers).toEqual([
    { status: 'failed', error: { code: 'business_error', message: 'Step pay: Sold out. Undone: flight, hotel.' } },
  ]);
  expect(toMermaid(run)).toMatch(/ok, undone[^]*undo: cancel_hotel/);
});

it('runs the undone writes again, with new keys, if the workflow is sent again', async () => {
  const { play, log } = await bootTravel({ fates: { pay: refuses } });
  const { calls } = await play([trip, trip]);
  expect(log).toEqual([...UNDONE, ...UNDONE]);
  expect(new Set(calls.flatMap(({ idempotencyKey }) => idempotencyKey ?? [])).size).toBe(10);
});

it('goes on past an undo that fails, and refuses a second try', async () => {
  const fates = { pay: jest.fn().mockImplementationOnce(refuses), cancel_flight: refuses };
  const first = await (await bootTravel({ fates: { pay: refuses, cancel_hotel: refuses } })).play([trip]);
  expect([linesOf(first)[0], first.unresolved, first.answers[0].error.message]).toEqual([
    'flight undone',
    [{ callId: 'c1_1_2', tool: 'hotel', reason: 'undo_failed' }],
    expect.stringContaining('since its undo failed: hotel'),
  ]);
  const { play, log } = await bootTravel({ fates });
  const { unresolved, answers } = await play([trip, trip]);
  expect([unresolved, answers[1].error.code, log]).toMatchObject([
    [{ reason: 'undo_failed' }],
    'repeat_refused',
    UNDONE,
  ]);
});

it('neither trusts nor repeats a write whose undo is unknown', async () => {
  const { play, log } = await bootTravel({ ...quick, fates: { pay: refuses, cancel_flight: never } });
  expect([(await play([trip, trip])).unresolved, log]).toMatchObject([
    [{ tool: 'flight', reason: 'undo_unknown' }],
    UNDONE,
  ]);
});

it('undoes nothing while a step is unknown, and is whole once that is settled', async () => {
  const { book, log, orchestrator } = await bootTravel({ ...quick, fates: { pay: never } });
  const run = await book();
  expect([log, linesOf(run).at(-1), run.unresolved.map(({ reason }) => reason)]).toEqual([
    UNDONE.slice(0, 3),
    'book_trip unknown',
    ['not_undone', 'not_undone', 'unknown'],
  ]);
  const [doubt, ...others] = await orchestrator.listUnknown();
  await orchestrator.settle(doubt!.token, { result: 'paid' });
  const settled = await orchestrator.get(run.id, { user });
  expect([others, linesOf(settled).at(-1), settled.unresolved]).toEqual([[], 'book_trip ok', []]);
});

it('undoes after a timeout that reconcile shows to have done nothing', async () => {
  const options = { pay: { reconcile: () => ({ error: 'No such payment.' }) } };
  const { book, log } = await bootTravel({ options, fates: { pay: () => Promise.reject(new Error('ETIMEDOUT')) } });
  expect([(await book()).unresolved, log]).toEqual([[], UNDONE]);
});

it('undoes after a timeout whose method then gives up', async () => {
  const fates = {
    pay: (_args, { signal }) =>
      once(signal, 'abort')
        .then(() => sleep(2))
        .then(() => Promise.reject(new Error('Aborted.'))),
  };
  const { book, log } = await bootTravel({
    options: { pay: { reconcile: () => ({ error: 'Not paid.' }) } },
    fates,
  });
  freezeTime();
  expect([(await elapse(book())).unresolved, log]).toEqual([[], UNDONE]);
});

it('does not answer a later write from an undo', async () => {
  const { play, log } = await bootTravel({ fates: { pay: refuses } });
  await play([trip, callsTool('cancel_hotel', { code: 'hotel-Xi' })]);
  expect(log).toEqual([...UNDONE, 'cancel_hotel']);
});

describe('a run that stops', () => {
  const BEFORE_PAY = UNDONE.filter((name) => name !== 'pay');
  const seenBy = (users) => ({
    provide: APP_GUARD,
    useValue: { canActivate: (context) => users.push(getToolCall(context)!.user) },
  });

  it.each([
    ['a cancel', (controller) => controller.abort()],
    ['its deadline', () => advance(1_000)],
  ])('is undone after %s, also without a store', async (_name, stop) => {
    const controller = new AbortController();
    const hotel = async () => (await stop(controller), { code: 'h' });
    const { book, log } = await bootTravel({ store: undefined, fates: { hotel } });
    freezeTime();
    const run = await book({ signal: controller.signal, limits: { deadlineMs: 1_000 } }).catch((error) => error.run);
    expect([log, run.unresolved]).toEqual([BEFORE_PAY, []]);
  });

  it.each<[string, any]>([
    [
      'a denial',
      ({ orchestrator }, { id, approvals }) =>
        orchestrator.resume(id, { user, decisions: [{ callId: approvals[0].callId, approve: false }] }),
    ],
    ['a cancel', ({ orchestrator }, { id }) => orchestrator.cancel(id, { user })],
    ['a new message', ({ orchestrator }) => orchestrator.run('Forget it.', { user, conversationId: 'c' })],
  ])('is undone for its owner, after a restart, by %s', async (_name, stop) => {
    const [users, log] = [[], []];
    const setup = {
      store: memoryStore(),
      log,
      loadUser: (id) => ({ id, role: 'agent' }),
      options: { pay: { approval: true } },
    };
    const first = await bootTravel({ ...setup, model: scriptedModel([trip]) });
    const parked = await first.orchestrator.run('Book.', { user, conversationId: 'c' });
    await first.close();
    await stop(await bootTravel({ ...setup, providers: [seenBy(users)], model: scriptedModel(['No.']) }), parked);
    expect([log, users]).toEqual([BEFORE_PAY, Array(2).fill({ id: 'u1', role: 'agent' })]);
  });

  it('is undone if a deploy has changed its steps', async () => {
    const setup = { store: memoryStore(), log: [], options: { pay: { approval: true } } };
    const first = await bootTravel(setup);
    const { id, approvals } = await first.book();
    await first.close();
    const { orchestrator, log } = await bootTravel({
      ...setup,
      workflows: [{ ...TRIP, plan: { steps: TRIP.plan.steps.slice(0, 2) } }],
    });
    await orchestrator.resume(id, { user, decisions: [{ callId: approvals[0]!.callId, approve: true }] });
    expect(log).toEqual(BEFORE_PAY);
  });

  it('leaves the rest of its undos to the next process at a shutdown', async () => {
    const undone = gate();
    const setup = { store: memoryStore(), log: [] as string[], fates: { pay: refuses, cancel_hotel: () => undone } };
    const first = await bootTravel(setup);
    const stopped = rejectionOf(first.book());
    await until(() => setup.log.includes('cancel_hotel'));
    await first.closeThen(undone.open);
    expect(setup.log).toEqual(UNDONE.slice(0, 4));
    const [{ orchestrator }, { run }] = [await bootTravel(setup), await stopped];
    await until(async () => (await orchestrator.get(run.id, { user })).status === 'completed');
    expect(setup.log).toEqual(UNDONE);
  });

  it("is not taken on from its undone writes by a client's retry", async () => {
    const booked = gate();
    const { app, url, log } = await bootTravel({
      platform: 'express',
      http: { guards: [HeaderGuard] },
      fates: { hotel: () => booked },
      model: scriptedModel([trip, 'It failed.']),
    });
    const [leaving, hasLeft] = [new AbortController(), nextHangUp(app)];
    const left = fetch(`${url}/runs`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'x-user': 'u1' },
      body: '{"input":"Book."}',
      signal: leaving.signal,
    });
    await until(() => log.includes('hotel'));
    leaving.abort();
    await Promise.all([rejectionOf(left), hasLeft]);
    booked.open({ code: 'h' });
    await until(() => log.includes('cancel_flight'));
    expect([((await (await post(`${url}/runs`, { input: 'Book.' })).json()) as any).text, log]).toEqual([
      'It failed.',
      BEFORE_PAY,
    ]);
  });
});

describe('an atomic plan', () => {
  const plan = JSON.parse(JSON.stringify(TRIP.plan).replaceAll('${args.city}', 'Xi'));

  it('can come from runPlan(), but not from a model or a client', async () => {
    const { orchestrator, play, url, log } = await bootTravel({
      platform: 'express',
      http: { guards: [HeaderGuard], plans: true },
      fates: { pay: refuses },
    });
    const [{ answers }, response] = [await play([callsTool('run_plan', plan)]), await post(`${url}/plans`, plan)];
    expect([answers[0].faults, response.status, [...log]]).toEqual([
      [expect.stringContaining('Only a workflow')],
      400,
      [],
    ]);
    expect([linesOf(await orchestrator.runPlan(plan)).slice(0, 2), log]).toEqual([
      ['flight undone', 'hotel undone'],
      UNDONE,
    ]);
    await expect(orchestrator.runPlan({ ...plan, steps: [{ tool: 'pay' }, { tool: 'pay' }] })).rejects.toThrow(
      'pay has no undo',
    );
  });

  it('undoes the elements of a forEach and the steps of a workflow in it, when a read fails', async () => {
    const inner = { name: 'stay', plan: { steps: [{ tool: 'hotel', forEach: ['a', 'b'], args: { to: '${item}' } }] } };
    const { orchestrator } = await bootTravel({ workflows: [inner], tools: [read('check', refuses)] });
    const { calls } = await orchestrator.runPlan({
      atomic: true,
      steps: [{ tool: 'stay' }, plan.steps[0], { tool: 'check' }],
    });
    expect(calls.filter(({ undoes }) => undoes).map(({ args }) => args.code)).toEqual([
      'flight-Xi',
      'hotel-b',
      'hotel-a',
    ]);
  });

  it("is the only kind that undoes: a model's plan keeps its writes", async () => {
    const { play, log } = await bootTravel({ fates: { pay: refuses } });
    expect([(await play([runsPlan(plan.steps)])).unresolved, log]).toEqual([[], UNDONE.slice(0, 3)]);
  });
});

describe('@Undo', () => {
  it('binds from the arguments too', async () => {
    const freed: unknown[] = [];
    @Injectable()
    class Seats {
      @Tool()
      @Undo('free', { seat: 'args.seat' })
      hold(@Arg('seat') seat: string) {
        return seat;
      }
      @Tool()
      free(@Arg('seat') seat: string) {
        freed.push(seat);
      }
    }
    const { orchestrator } = await boot({ providers: [Seats], tools: [read('check', refuses)] });
    await orchestrator.runPlan({ atomic: true, steps: [{ tool: 'hold', args: { seat: '1A' } }, { tool: 'check' }] });
    expect(freed).toEqual(['1A']);
  });

  it.each<[object, RegExp]>([
    [{ tool: 'nope' }, /undone by "nope", which is not a tool/],
    [{ tool: 'look' }, /must be a write/],
    [{ tool: 'cancel' }, /"code" nothing fills/],
    [{ tool: 'cancel', bindings: { id: 'result.code' } }, /"cancel" has no such parameter/],
    [{ tool: 'cancel', bindings: { code: 'result.id' } }, /no field "id".*code/],
  ])('stops the boot with %j', async (undo, words) => {
    const code = fields({ code: 'string' });
    const tools = [
      write('book', undefined, { undo, returns: code }),
      write('cancel', undefined, { parameters: code }),
      read('look'),
    ];
    await expect(boot({ tools })).rejects.toThrow(words);
  });
});
