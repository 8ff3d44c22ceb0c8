import { jest } from '@jest/globals';
import fc from 'fast-check';
import { ModelError, ToolError } from 'nestjs-tool-orchestrator';
import { callsTool, runsPlan, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { filter, firstValueFrom } from 'rxjs';
import { boot, fields, idempotent, read, rejectionOf, write } from '../../support/boot.js';
import { stores } from '../../support/stores.js';
import { aMinuteAgo, until } from '../../support/time.js';
import { bootTravel, linesOf, refuses, TRIP, user } from '../../support/travel.js';

const lost = () => Promise.reject(new Error('reset'));
const once = (fate) => jest.fn().mockImplementationOnce(fate);
const trip = callsTool('book_trip', { city: 'Xi' });
const conversation = { user, conversationId: 'c' };
const down = new ModelError('model_unavailable', 'Down.', { isRetryable: false });
const approving = ({ approvals }) => ({ user, decisions: [{ callId: approvals[0].callId, approve: true }] });
const BOOKED = ['flight', 'hotel', 'pay'];
const CANCELLED = ['cancel_hotel', 'cancel_flight'];

const [flight, hotel] = TRIP.plan.steps;
const NESTED = [
  { ...TRIP, name: 'reserve', plan: { atomic: true, steps: [flight, hotel] } },
  { ...TRIP, plan: { atomic: true, steps: [{ tool: 'reserve', args: { city: '${args.city}' } }, { tool: 'pay' }] } },
];

async function travel(turns, more = {}) {
  const app = await bootTravel({
    store: stores.open(),
    model: scriptedModel(turns),
    loadUser: (id) => ({ id }),
    ...more,
  });
  const { orchestrator } = app;
  const settle = async (outcome) => orchestrator.settle((await orchestrator.listUnknown())[0].token, outcome);
  const nextEnd = (): Promise<any> => firstValueFrom(orchestrator.events$.pipe(filter(({ type }) => type === 'ended')));
  return { ...app, settle, nextEnd };
}

describe(`a workflow that is sent again, on ${stores.name}`, () => {
  it.each<[string, any, string[], string[]]>([
    ['its payment is unknown', { fates: { pay: once(lost) } }, BOOKED, ['not_undone', 'not_undone', 'unknown']],
    [
      'its idempotent payment is unknown',
      { fates: { pay: once(lost) }, options: { pay: { effect: 'idempotent-write', resilience: { retry: false } } } },
      BOOKED,
      ['not_undone', 'not_undone', 'unknown'],
    ],
    [
      'an undo in its inner workflow has failed',
      { fates: { pay: once(refuses), cancel_hotel: refuses }, workflows: NESTED },
      [...BOOKED, ...CANCELLED],
      ['undo_failed'],
    ],
  ])('runs nothing and undoes nothing while %s', async (_name, setup, entered, reasons) => {
    const { orchestrator, log } = await travel([trip, trip, 'No.'], setup);
    const { calls, unresolved } = await orchestrator.run('Book.', { user });
    expect([calls.at(-1)!.error!.code, log, unresolved.map(({ reason }) => reason)]).toEqual([
      'repeat_refused',
      entered,
      reasons,
    ]);
  });

  it('is refused as its own inner workflow too', async () => {
    const turns = [trip, callsTool('reserve', { city: 'Xi' }), 'No.'];
    const { orchestrator, log } = await travel(turns, { fates: { hotel: once(lost) }, workflows: NESTED });
    expect([(await orchestrator.run('Book.', { user })).calls.at(-1)!.error!.code, log]).toEqual([
      'repeat_refused',
      ['flight', 'hotel'],
    ]);
  });

  it('does not make a step twice whose arguments have changed', async () => {
    let quotes = 0;
    const steps = [
      { id: 'quote', tool: 'quote' },
      { tool: 'flight', args: { to: '${quote.result}' } },
      { tool: 'pay' },
    ];
    const { orchestrator, log } = await travel([trip, trip, 'No.'], {
      fates: { pay: once(refuses) },
      tools: [read('quote', () => ++quotes)],
      workflows: [{ ...TRIP, plan: { steps } }],
    });
    expect([(await orchestrator.run('Book.', { user })).calls.at(-1)!.error!.code, log]).toEqual([
      'ambiguous_repeat',
      ['flight', 'pay'],
    ]);
  });

  it.each([[[TRIP]], [NESTED]])(
    'asks once in a later message, and then skips what is in effect (%#)',
    async (workflows) => {
      const { orchestrator, log, settle } = await travel([trip, 'Unsure.', trip, 'Booked.', trip, 'Booked another.'], {
        fates: { pay: once(lost) },
        workflows,
      });
      const first = await orchestrator.run('Book.', conversation);
      const parked = await orchestrator.run('Again.', conversation);
      expect(parked.approvals).toMatchObject([{ tool: 'book_trip', mayRepeat: true }]);
      const run = await orchestrator.resume(parked.id, approving(parked));
      expect([run.text, run.calls[0].repeatOf, log]).toEqual([
        'Booked.',
        first.calls[0].idempotencyKey,
        [...BOOKED, 'pay'],
      ]);

      // The second try rests on the first one's bookings.
      await settle({ error: 'Never arrived.' });
      expect(await orchestrator.deleteOldRuns({ olderThanMs: 0 })).toBe(2);
      expect(log).toHaveLength(4);
    },
  );

  it('is refused once the record of what its first try did has been deleted', async () => {
    const { orchestrator, log } = await travel([trip, 'No.', trip, 'I cannot.'], {
      fates: { pay: once(refuses) },
      workflows: [{ ...TRIP, plan: { steps: TRIP.plan.steps } }],
    });
    await orchestrator.run('Book.', conversation);
    const parked = await orchestrator.run('Again.', conversation);
    expect(await orchestrator.deleteOldRuns({ olderThanMs: 0 })).toBe(1);
    const { calls } = await orchestrator.resume(parked.id, approving(parked));
    expect([log, calls.at(-1)!.error?.code]).toEqual([BOOKED, 'repeat_refused']);
  });

  it('is told that it is half done, if another write has come between', async () => {
    const { orchestrator, log } = await travel([trip, callsTool('cancel_hotel', { code: 'H' }), trip, 'No.'], {
      fates: { pay: once(refuses) },
      workflows: [{ ...TRIP, plan: { steps: TRIP.plan.steps } }],
    });
    const { calls } = await orchestrator.run('Book.', { user });
    expect([log, calls.at(-1)!.error]).toEqual([
      [...BOOKED, 'cancel_hotel'],
      { code: 'ambiguous_repeat', message: expect.stringContaining('half done') },
    ]);
  });

  it('asks again for a step that has since been done by itself', async () => {
    const { orchestrator, log } = await travel([trip, 'No.', callsTool('pay'), 'Paid.', trip], {
      fates: { pay: once(refuses) },
      workflows: [{ ...TRIP, plan: { steps: [flight, hotel, { tool: 'pay' }] } }],
    });
    for (const text of ['Book.', 'Pay.']) await orchestrator.run(text, conversation);
    const parked = await orchestrator.run('Finish it.', conversation);
    const { approvals } = await orchestrator.resume(parked.id, approving(parked));
    expect([approvals, log]).toMatchObject([[{ tool: 'pay', mayRepeat: true }], [...BOOKED, 'pay']]);
  });

  it('is refused without asking if that record was deleted first', async () => {
    const { orchestrator, log } = await travel([trip, 'No.', 'Hello.', trip, 'I cannot.'], {
      fates: { pay: once(refuses) },
      workflows: [{ ...TRIP, plan: { steps: TRIP.plan.steps } }],
    });
    await aMinuteAgo(() => orchestrator.run('Book.', conversation));
    await orchestrator.run('Hello?', conversation);
    expect(await orchestrator.deleteOldRuns({ olderThanMs: 30_000 })).toBe(1);
    const { calls } = await orchestrator.run('Again.', conversation);
    expect([log, calls.at(-1)!.error?.code]).toEqual([BOOKED, 'repeat_refused']);
  });

  it('is refused for the rest of its run if the first try succeeds while the approval is open', async () => {
    const { orchestrator, log, settle } = await travel([trip, 'Unsure.', trip, trip, 'It is booked.'], {
      fates: { pay: once(lost) },
    });
    await orchestrator.run('Book.', conversation);
    const parked = await orchestrator.run('Again.', conversation);
    await settle({ result: 1 });
    const { calls } = await orchestrator.resume(parked.id, approving(parked));
    expect([calls.map(({ error }) => error?.code), log]).toEqual([['repeat_refused', 'repeat_refused'], BOOKED]);
  });

  it('does not undo an earlier run, whose payment may have gone through, if its later try fails', async () => {
    const fates = { pay: once(lost).mockImplementationOnce(refuses) };
    const { orchestrator, log } = await travel([trip, 'Unsure.', trip, 'No.'], { fates });
    await orchestrator.run('Book.', conversation);
    const parked = await orchestrator.run('Again.', conversation);
    const { unresolved } = await orchestrator.resume(parked.id, approving(parked));
    expect([log, unresolved.map(({ tool }) => tool)]).toEqual([
      [...BOOKED, 'pay'],
      ['flight', 'hotel'],
    ]);
  });
});

describe(`a late outcome, on ${stores.name}`, () => {
  it.each<[string, string, any, string[]]>([
    ['a failed step', 'pay', { error: 'Declined.' }, [...BOOKED, ...CANCELLED]],
    ['steps that never ran', 'hotel', { result: { code: 'h' } }, ['flight', 'hotel', ...CANCELLED]],
  ])(
    'undoes a workflow that it leaves with %s, and the conversation is told',
    async (_name, late, outcome, entered) => {
      const told: any[] = [];
      const turns = [trip, 'Unsure.', ({ messages }) => (told.push(messages), trip), 'Booked.'];
      const { orchestrator, log, settle, nextEnd, listen } = await travel(turns, {
        fates: { [late]: once(lost) },
        workflows: NESTED,
      });
      const first = await orchestrator.run('Book.', conversation);
      const [events, ended] = [listen(), nextEnd()];
      await settle(outcome);
      const { run } = await ended;
      expect([log.splice(0), run.unresolved, run.status, run.text, run.usage]).toEqual([
        entered,
        [],
        'completed',
        'Unsure.',
        first.usage,
      ]);
      expect(events.flatMap((event) => (event.type === 'call_planned' ? event.tool : []))).toEqual(CANCELLED);
      expect(await orchestrator.get(first.id, { user })).toEqual(run);
      expect(linesOf(run).slice(0, 2)).toEqual(['flight undone', 'hotel undone']);

      expect([(await orchestrator.run('Again.', conversation)).text, log]).toEqual(['Booked.', BOOKED]);
      expect(JSON.stringify(told)).toMatch(/Book\..*Unsure\..*taken back/);
    },
  );

  it('that finishes its workflow undoes nothing, and the run does not end twice', async () => {
    const { orchestrator, book, log, settle, listen } = await travel([], { fates: { pay: lost } });
    const { id } = await book();
    const events = listen();
    await settle({ result: 1 });
    expect([
      (await orchestrator.get(id, { user })).unresolved,
      await orchestrator.deleteOldRuns({ olderThanMs: 0 }),
      events,
      log,
    ]).toEqual([[], 1, [], BOOKED]);
  });

  it('undoes in a run that is still going, before the resend starts afresh', async () => {
    const hooks = [{ beforeModel: (_request, { turn }) => (turn === 2 ? late() : undefined) }];
    const payment = Promise.withResolvers();
    const { orchestrator, log, listen } = await travel([trip, trip, 'Booked.'], {
      hooks,
      fates: { hotel: once(() => payment.promise) },
      options: { hotel: { resilience: { timeoutMs: 20 } } },
    });
    const events = listen();
    const late = () => (payment.resolve({ code: 'h' }), until(() => events.some((event: any) => event.answeredBy)));
    const { unresolved, calls } = await orchestrator.run('Book.', { user });
    expect([log, unresolved, calls.at(-1)!.status]).toEqual([['flight', 'hotel', ...CANCELLED, ...BOOKED], [], 'ok']);
  });

  it('undoes in a run that is parked, which goes on waiting', async () => {
    const { orchestrator, log, settle } = await travel([trip, callsTool('tell')], {
      fates: { pay: lost },
      tools: [write('tell', undefined, { approval: true })],
    });
    const { id } = await orchestrator.run('Book.', { user });
    await settle({ error: 'Declined.' });
    const isParkedAgain = ({ status, unresolved }) => status === 'awaiting_approval' && unresolved.length === 0;
    await until(async () => isParkedAgain(await orchestrator.get(id, { user })));
    expect(log).toEqual([...BOOKED, ...CANCELLED]);
  });

  it('undoes once for a run and its retry, and both show that', async () => {
    const { orchestrator, log, settle, nextEnd } = await travel([trip, down, 'Unsure.'], { fates: { pay: lost } });
    const send = () => orchestrator.run('Book.', { user, idempotencyKey: 'k' });
    const runs = [(await rejectionOf(send())).run, await send()];
    const ended = nextEnd();
    await settle({ error: 'Declined.' });
    expect((await ended).run).toMatchObject({ id: runs[0].id, status: 'failed' });
    const now = await Promise.all(runs.map(({ id }) => orchestrator.get(id, { user })));
    expect([log, now.map(({ unresolved }) => unresolved)]).toEqual([
      [...BOOKED, ...CANCELLED],
      [[], []],
    ]);
  });

  it("undoes a program's atomic plan", async () => {
    const { orchestrator, log, settle, nextEnd } = await travel([], { fates: { pay: lost } });
    await orchestrator.runPlan({ atomic: true, steps: BOOKED.map((tool) => ({ tool })) }, { user });
    const ended = nextEnd();
    await settle({ error: 'Declined.' });
    expect([(await ended).run.unresolved, log]).toEqual([[], [...BOOKED, ...CANCELLED]]);
  });

  it('shows a payment that arrives after it was settled as failed, and its trip undone', async () => {
    const payment = Promise.withResolvers();
    const setup = { fates: { pay: () => payment.promise }, options: { pay: { resilience: { timeoutMs: 20 } } } };
    const { orchestrator, book, settle, nextEnd } = await travel([], setup);
    const { id } = await book();
    const ended = nextEnd();
    await settle({ error: 'Never arrived.' });
    await ended;
    payment.resolve('paid');
    const run = await until(() => orchestrator.get(id, { user }).then((now) => now.unresolved.length > 0 && now));
    expect([run.unresolved, linesOf(run).at(-1)]).toMatchObject([
      [{ tool: 'pay', reason: 'not_undone' }],
      'book_trip failed',
    ]);
  });
});

it('undoes without a store, when a method returns after its run has ended', async () => {
  const booking = Promise.withResolvers();
  const setup = {
    store: undefined,
    fates: { hotel: () => booking.promise },
    options: { hotel: { resilience: { timeoutMs: 20 } } },
  };
  const { book, log, nextEnd } = await travel([], setup);
  await book();
  const ended = nextEnd();
  booking.resolve({ code: 'h' });
  expect([(await ended).run.unresolved, log]).toEqual([[], ['flight', 'hotel', ...CANCELLED]]);
});

describe(`a write of a run that failed, on ${stores.name}`, () => {
  const pay = callsTool('pay');

  it.each([write, idempotent])('needs approval to run again in its conversation, once (%#)', async (kind) => {
    const handler = jest.fn();
    const model = scriptedModel([pay, down, 'Hello.', runsPlan([{ tool: 'pay' }]), 'Paid.', pay, 'Paid.']);
    const { orchestrator } = await boot({ store: stores.open(), model, tools: [kind('pay', handler)] });
    await rejectionOf(orchestrator.run('Pay.', conversation));
    await orchestrator.run('Hello?', conversation);
    const parked = await orchestrator.run('Try again.', conversation);
    expect([parked.approvals, handler.mock.calls.length]).toMatchObject([[{ mayRepeat: true }], 1]);
    await orchestrator.resume(parked.id, approving(parked));
    expect([(await orchestrator.run('And once more.', conversation)).status, handler.mock.calls.length]).toEqual([
      'completed',
      3,
    ]);
  });

  it('needs it too if it was unknown, and has since succeeded', async () => {
    const { orchestrator, settle } = await travel([pay, down, pay], { fates: { pay: lost } });
    await rejectionOf(orchestrator.run('Pay.', conversation));
    await settle({ result: 1 });
    expect((await orchestrator.run('Try again.', conversation)).approvals).toMatchObject([{ mayRepeat: true }]);
  });

  it('asks once for a whole workflow', async () => {
    const { orchestrator, log } = await travel([trip, down, trip, 'Booked.']);
    await rejectionOf(orchestrator.run('Book.', conversation));
    const parked = await orchestrator.run('Another one.', conversation);
    expect([log.length, (await orchestrator.resume(parked.id, approving(parked))).text, log.length]).toEqual([
      3,
      'Booked.',
      6,
    ]);
  });
});

it(`repeats no write, misses no step and hides no leftover in random nested workflows, on ${stores.name}`, async () => {
  /** The test's own record. A write is in `doubts` while the library cannot know whether it is in effect. */
  let world: { effects: Set<string>; doubts: Map<string, any>; fates: string[]; faults: string[] };
  const acting =
    (isUndo) =>
    ({ id }, { idempotencyKey }) => {
      const fate = world.fates.shift() ?? 'fine';
      if (fate === 'refuse') throw new ToolError('No.');
      if (world.effects.has(id) !== isUndo) world.faults.push(`${id} is ${isUndo ? 'undone' : 'done'} again`);
      if (fate !== 'vanish') world.effects[isUndo ? 'delete' : 'add'](id);
      if (fate === 'fine') return { id };
      world.doubts.set(idempotencyKey, { id, outcome: fate === 'vanish' ? { error: 'No.' } : { result: { id } } });
      return lost();
    };
  const options = { parameters: fields({ id: 'string' }), resilience: { breaker: false } };
  let replies: any[] = [];
  const store = stores.open();
  const { orchestrator, registry } = await boot({
    store,
    model: scriptedModel(Array(20_000).fill(() => replies.shift() ?? 'Done.')),
    tools: [
      write('do', acting(false), { ...options, undo: { tool: 'undo', bindings: { id: 'result.id' } } }),
      write('undo', acting(true), options),
    ],
  });

  const { flow: aFlow } = fc.letrec<any>((tie) => ({
    step: fc.oneof({ maxDepth: 2 }, fc.constant('write'), tie('flow')),
    flow: fc.record({
      atomic: fc.constantFrom(true, true, true, false),
      steps: fc.array(tie('step'), { minLength: 1, maxLength: 3 }),
    }),
  }));
  let names = 0;
  /** Registers it, and gives its writes, and those of each workflow in it that is atomic. */
  function register({ atomic, steps }, flows = new Map()) {
    const name = `flow${++names}`;
    const parts = steps.map((step, n) => {
      const id = `${name}.${n}`;
      if (step === 'write') return { step: { tool: 'do', args: { id } }, writes: [id] };
      const inner = register(step, flows);
      return { step: { tool: inner.name }, writes: inner.writes };
    });
    registry.register({ name, plan: { atomic, steps: parts.map(({ step }) => step) } });
    const writes = parts.flatMap((part) => part.writes);
    flows.set(name, { atomic, writes });
    return { name, writes, flows };
  }

  async function settleTruthfully() {
    for (const { token, idempotencyKey } of await orchestrator.listUnknown()) {
      await orchestrator.settle(token, world.doubts.get(idempotencyKey).outcome);
      world.doubts.delete(idempotencyKey);
    }
    // A run that is to be undone stays in doubt until that has ended.
    await until(async () => {
      const [inDoubt, unknown] = [await store.list({ only: 'in doubt' }, 0, 99), await orchestrator.listUnknown()];
      return inDoubt.every(({ id, status }) => status !== 'running' && unknown.some(({ runId }) => runId === id));
    });
  }

  const seen = { ok: 0, refused: 0, approved: 0, skipped: 0, undoneLate: 0, unresolved: 0 };
  const fates = fc.array(fc.constantFrom('fine', 'fine', 'fine', 'fine', 'refuse', 'lose', 'vanish'), {
    minLength: 4,
    maxLength: 16,
  });
  const messages = fc.array(
    fc.record({ sends: fc.integer({ min: 1, max: 3 }), settles: fc.constantFrom('no', 'after', 'while asking') }),
    { minLength: 2, maxLength: 4 },
  );
  const property = fc.asyncProperty(aFlow, fates, messages, async (flow, list, script) => {
    world = { effects: new Set(), doubts: new Map(), fates: [...list], faults: [] };
    const { name, writes, flows } = register(flow);
    const ids: string[] = [];
    for (const { sends, settles } of script) {
      replies = Array(sends).fill(callsTool(name));
      let run = await orchestrator.run('Go.', { user, conversationId: name });
      ids.push(run.id);
      while (run.approvals.length > 0) {
        if (settles === 'while asking') await settleTruthfully();
        // The person has looked, and says no if that would repeat something.
        const approve = [...world.doubts.values()].every(({ id }) => !world.effects.has(id));
        run = await orchestrator.resume(run.id, { user, decisions: [{ callId: run.approvals[0].callId, approve }] });
        if (approve) seen.approved++;
      }
      const { status, error } = run.calls.findLast(({ tool }) => tool === name)!;
      if (status === 'ok' && !writes.every((id) => world.effects.has(id)))
        world.faults.push('it is ok with a step missing');
      if (error?.code === 'repeat_refused') seen.refused++;
      if (run.calls.some(({ repeatOf, workflow }) => repeatOf && workflow)) seen.skipped++;
      const before = world.effects.size;
      if (settles === 'after') await settleTruthfully();
      if (world.effects.size < before) seen.undoneLate++;

      const runs = await Promise.all(ids.map((id) => orchestrator.get(id, { user })));
      const listed = runs.flatMap(({ calls, unresolved }) =>
        unresolved.map(({ callId }) => calls.find(({ id }) => id === callId)!.args.id),
      );
      for (const one of flows.values()) {
        const inEffect = one.writes.filter((id) => world.effects.has(id));
        if (!one.atomic || inEffect.length === one.writes.length) continue;
        for (const id of inEffect)
          if (listed.includes(id)) seen.unresolved++;
          else world.faults.push(`${id} is left, and not listed`);
      }
      // Once it is finished, the next message would be a new request.
      if (runs.some(({ calls }) => calls.some((call) => call.tool === name && call.status === 'ok'))) {
        seen.ok++;
        break;
      }
    }
    await orchestrator.deleteUserRuns(user.id);
    expect(world.faults).toEqual([]);
  });
  await fc.assert(property, { seed: Number(process.env.SEED ?? 28), numRuns: Number(process.env.RUNS ?? 120) });
  expect(Object.entries(seen).filter(([, times]) => times < 5)).toEqual([]);
}, 600_000);
