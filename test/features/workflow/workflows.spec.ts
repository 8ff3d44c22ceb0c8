import { Injectable } from '@nestjs/common';
import { jest } from '@jest/globals';
import { Arg, DependsOn, Tool, toPlan } from 'nestjs-tool-orchestrator';
import { callsTool, memoryStore, runsPlan, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { z } from 'zod';
import { boot, fields, read, rejectionOf, statusesOf, write } from '../../support/boot.js';
import { HeaderGuard, post } from '../../support/http.js';
import { never } from '../../support/time.js';
import { bootTravel, linesOf, refuses, TRIP, user } from '../../support/travel.js';

const ORDERS = [
  { id: 'SO-1', status: 'lost', secret: 'x' },
  { id: 'SO-2', status: 'fine', secret: 'x' },
  { id: 'SO-3', status: 'lost', secret: 'x' },
];
const ORDER = fields({ id: 'string', status: 'string', secret: 'string' });
const shopTools = (refund: any = (args) => args, more = {}) => [
  read('who', () => ({ userId: 57 }), {
    parameters: fields({ phone: 'string' }),
    returns: fields({ userId: 'integer' }),
  }),
  read('orders', () => ORDERS, {
    parameters: fields({ userId: 'integer' }),
    returns: { type: 'array', items: ORDER },
    dependsOn: [{ tool: 'who', bindings: { userId: 'result.userId' } }],
  }),
  write('refund', refund, more),
];
const COMPENSATE = {
  name: 'compensate',
  parameters: z.object({ phone: z.string(), note: z.string().optional(), yuan: z.number().default(5) }),
  plan: {
    steps: [
      { id: 'orders', tool: 'orders', args: { phone: '${args.phone}' }, show: ['id'] },
      {
        id: 'refunds',
        tool: 'refund',
        forEach: '${orders.result}',
        when: [{ left: '${item.status}', op: '==', right: 'lost' }],
        args: { id: '${item.id}', yuan: '${args.yuan}', note: '${args.note}' },
      },
    ],
  },
};
const compensate = callsTool('compensate', { phone: '1' });
const withSteps = (...steps) => ({ name: 'flow', parameters: fields({ phone: 'string' }), plan: { steps } });

describe('a workflow', () => {
  it('is one tool, whose result maps its steps to what they show', async () => {
    const { play, registry } = await boot({ tools: shopTools(), workflows: [COMPENSATE], plans: false });
    const { answers, calls, model } = await play([compensate], { tools: ['compensate'] });
    expect(model.requests[0]!.tools.map((tool) => tool.function.name)).toEqual(['compensate']);
    expect(answers).toEqual([
      { orders: ORDERS.map(({ id }) => ({ id })), refunds: ['SO-1', 'SO-3'].map((id) => ({ id, yuan: 5 })) },
    ]);
    expect(calls.map(({ tool, workflow }) => `${tool} ${workflow}`)).toEqual([
      ...['who', 'orders', 'refund', 'refund', 'refund'].map((tool) => `${tool} c1_1`),
      'compensate undefined',
    ]);
    expect(registry.list({ tools: ['compensate'] })[0]!.effect).toBe('write');
  });

  it('answers in one request', async () => {
    const answer = ({ refunds }, { yuan }) => `${refunds.length} × ${yuan}`;
    const model = scriptedModel([compensate]);
    const { orchestrator } = await boot({ model, tools: shopTools(), workflows: [{ ...COMPENSATE, answer }] });
    expect([(await orchestrator.run('Go.')).text, model.requests.length]).toEqual(['2 × 5', 1]);
  });

  it('takes its arguments as data', async () => {
    const { call } = await boot({ tools: shopTools(), workflows: [COMPENSATE] });
    const { result } = await call('compensate', { phone: '1', note: '$${orders.result} $${args.phone}' });
    expect(result.refunds[0].note).toBe('${orders.result} ${args.phone}');
  });

  it('gives a later turn neither its steps nor their tools', async () => {
    const { play } = await boot({ tools: [...shopTools(), read('echo')], workflows: [COMPENSATE] });
    const later = ['${orders.result}', '${c1_1_1.result}', '${compensate.result.orders[0]}'].map((it) =>
      callsTool('echo', { it }),
    );
    const { answers } = await play([compensate, [...later, callsTool('refund')]], { tools: ['compensate', 'echo'] });
    expect(answers.slice(1).map((one) => one.error?.code ?? one.it)).toEqual([
      'invalid_reference',
      'invalid_reference',
      { id: 'SO-1' },
      'unknown_tool',
    ]);
  });

  it("hides its steps' values from a client's plan, and is not for a user who may not have a step", async () => {
    const tools = shopTools(undefined, { available: ({ id }) => id === 'u1' });
    const http = { guards: [HeaderGuard], plans: true };
    const { url, call } = await boot({ platform: 'express', http, tools, workflows: [COMPENSATE] });
    const plan = { steps: [{ tool: 'compensate', args: { phone: '1' } }] };
    for (const accept of ['application/json', 'text/event-stream']) {
      const text = await (await post(`${url}/plans`, plan, { accept })).text();
      expect([text.includes('SO-3'), text.includes('secret')]).toEqual([true, false]);
    }
    expect((await rejectionOf(call('compensate', { phone: '1' }, { user: { id: 'u2' } }))).message).toContain(
      'Unknown tool',
    );
  });

  it('can be a step of a plan, of a forEach and of another workflow, and can be registered later', async () => {
    const { registry, play } = await boot({ tools: shopTools(), workflows: [COMPENSATE] });
    const all = {
      id: 'all',
      tool: 'compensate',
      forEach: '${args.phones}',
      args: { phone: '${item}', note: '${item}' },
      show: ['refunds.note'],
    };
    registry.register({ name: 'many', parameters: z.object({ phones: z.array(z.string()) }), plan: { steps: [all] } });
    const when = [{ left: 1, op: '==', right: 1 }];
    const { answers } = await play([runsPlan([{ id: 'm', tool: 'many', when, args: { phones: ['1', '2'] } }] as any)]);
    expect(answers[0].steps[0].result.all).toEqual(['1', '2'].map((note) => ({ refunds: [{ note }, { note }] })));
  });

  it("parks for all its steps' approvals at once, goes on after a restart, and tells the model of an edit", async () => {
    const setup = { store: memoryStore(), tools: shopTools(undefined, { approval: true }), workflows: [COMPENSATE] };
    const first = await boot({ ...setup, model: scriptedModel([compensate]) });
    const { id, approvals } = await first.orchestrator.run('Go.', { user, tools: ['compensate'] });
    await first.close();
    const model = scriptedModel(['Done.']);
    const decisions = approvals.map(({ callId, args }, n) => ({
      callId,
      approve: true,
      args: { ...args, yuan: n ? 1 : 5 },
    }));
    await (await boot({ ...setup, model })).orchestrator.resume(id, { user, decisions });
    expect(JSON.parse(model.requests[0]!.messages.at(-1)!.content as string)).toMatchObject({
      note: expect.stringContaining('{"yuan":1}'),
      result: { refunds: [{ yuan: 5 }, { yuan: 1 }] },
    });
  });

  it('can need one approval as a whole', async () => {
    const { book, orchestrator, log } = await bootTravel({ workflows: [{ ...TRIP, approval: true }] });
    const { id, approvals } = await book();
    expect([approvals, [...log]]).toEqual([[{ callId: 'c1_1', tool: 'book_trip', args: { city: 'Xi' } }], []]);
    const run = await orchestrator.resume(id, {
      user,
      decisions: [{ callId: 'c1_1', approve: true, args: { city: 'Su' } }],
    });
    expect(run.calls.at(-1)!.result.flight).toEqual({ code: 'flight-Su' });
  });

  it('quotes no hidden value in its error', async () => {
    const steps = [
      { id: 'o', tool: 'orders', args: { phone: '1' }, show: [] },
      { tool: 'refund', args: { n: '${o.result[0].id}' } },
    ];
    const { call } = await boot({
      tools: shopTools(undefined, { parameters: fields({ n: 'integer' }) }),
      workflows: [withSteps(...steps)],
    });
    expect((await call('flow', { phone: '1' })).error).toEqual({
      code: 'invalid_arguments',
      message: expect.not.stringContaining('SO-1'),
    });
  });

  it("meets a later call's rule with its step, and reads its arguments after a transform", async () => {
    const parameters = z.object({ ids: z.string().transform((text) => text.split(',')) });
    const workflows = [
      {
        name: 'flow',
        parameters,
        plan: { steps: [{ tool: 'refund', forEach: '${args.ids}', args: { id: '${item}' } }] },
      },
    ];
    const { play } = await boot({
      tools: [...shopTools(), write('mail', undefined, { dependsOn: [{ tool: 'refund' }] })],
      workflows,
    });
    expect(statusesOf(await play([callsTool('flow', { ids: 'a,b' }), callsTool('mail')]))).toEqual([
      'ok',
      'ok',
      'ok',
      'ok',
    ]);
  });

  it('starts no step with bad arguments, or without room for them all', async () => {
    const { play, log } = await bootTravel();
    const { answers } = await play([callsTool('book_trip', {}), callsTool('book_trip', { city: 'Xi' })], {
      limits: { maxCalls: 4 },
    });
    expect([answers.map(({ error }) => error.code), log]).toEqual([['invalid_arguments', 'too_many_calls'], []]);
  });
});

describe('a workflow that is sent again', () => {
  const trip = (city = 'Xi') => callsTool('book_trip', { city });
  const plain = [{ ...TRIP, plan: { steps: TRIP.plan.steps } }];

  it.each<[string, any[], number]>([
    ['is answered from the first', [trip(), trip()], 1],
    [
      'runs once more as a step with "again"',
      [trip(), runsPlan([{ tool: 'book_trip', args: { city: 'Xi' }, again: true }])],
      2,
    ],
    ['runs once if it is stuttered', [[trip(), trip(), trip()]], 1],
    ['runs with other arguments', [trip(), trip('Su')], 2],
    ['answers one of its steps', [trip(), callsTool('pay', { for: 'flight-Xi' })], 1],
  ])('%s', async (_name, turns, times) => {
    const { play, log } = await bootTravel();
    await play(turns);
    expect(log).toEqual(Array(times).fill(['flight', 'hotel', 'pay']).flat());
  });

  it('takes its lock again for other work', async () => {
    const log: string[] = [];
    const steps = [
      { tool: 'do', args: { what: 'lock' } },
      { tool: 'do', args: { what: '${args.phone}' } },
      { tool: 'do', args: { what: 'unlock' } },
    ];
    const { play } = await boot({
      tools: [write('do', ({ what }) => log.push(what))],
      workflows: [withSteps(...steps)],
    });
    await play(['a', 'b'].map((phone) => callsTool('flow', { phone })));
    expect(log).toEqual(['lock', 'a', 'unlock', 'lock', 'b', 'unlock']);
  });

  it.each<[string, any[], string[]]>([
    [
      'after another write',
      [callsTool('start'), runsPlan([{ tool: 'set', args: { to: 'off' } }, { tool: 'start' }])],
      ['on', 'off', 'on'],
    ],
    ['as a step of another', [callsTool('start'), callsTool('restart')], ['on', 'off', 'on']],
    [
      'after a plan that undid it',
      [runsPlan([{ tool: 'start' }, { tool: 'set', args: { to: 'off' } }]), callsTool('set', { to: 'on' })],
      ['on', 'off', 'on'],
    ],
  ])('writes %s if its step is repeatable, and is otherwise told that it did not', async (_name, turns, wanted) => {
    const set = (to) => ({ tool: 'set', args: { to } });
    const workflows = [
      { name: 'start', plan: { steps: [set('on')] } },
      { name: 'restart', plan: { steps: [set('off'), { tool: 'start' }] } },
    ];
    for (const repeatable of [true, false]) {
      const log: string[] = [];
      const { play } = await boot({ tools: [write('set', ({ to }) => log.push(to), { repeatable })], workflows });
      const { calls } = await play(turns);
      expect([log, calls.at(-1)!.error?.code]).toEqual(
        repeatable ? [wanted, undefined] : [wanted.slice(0, 2), 'ambiguous_repeat'],
      );
    }
  });

  it('pays for another item at the same price, but not what the model has just paid by itself', async () => {
    const { play, log } = await bootTravel({ workflows: [withSteps({ tool: 'pay' })] });
    await play(['tea', 'jam'].map((phone) => callsTool('flow', { phone })));
    const { calls } = await play([callsTool('pay'), callsTool('flow', { phone: 'tea' })]);
    expect([log, calls.at(-1)!.error!.code]).toEqual([['pay', 'pay', 'pay'], 'ambiguous_repeat']);
  });

  it("neither takes over nor repeats an unfinished call's write, if its arguments differ", async () => {
    const workflows = [withSteps({ tool: 'pay' }, { tool: 'hotel', args: { to: '${args.phone}' } })];
    const { play, log } = await bootTravel({ workflows, fates: { hotel: refuses } });
    const { answers } = await play(['a', 'b'].map((phone) => callsTool('flow', { phone })));
    expect([answers[1].error.code, log]).toEqual(['ambiguous_repeat', ['pay', 'hotel']]);
  });

  it('does not make the run forget a write beside it', async () => {
    const { play, log } = await bootTravel({
      tools: [read('check', refuses)],
      workflows: [withSteps({ tool: 'flight' }, { tool: 'check' })],
    });
    const flow = callsTool('flow', { phone: '1' });
    await play([[flow, callsTool('pay')], flow, callsTool('pay')]);
    expect(log.toSorted()).toEqual(['flight', 'pay']);
  });

  it('needs approval in a later message if it was left half done', async () => {
    const conversation = { user, conversationId: 'c' };
    const { orchestrator } = await bootTravel({
      model: scriptedModel([trip(), 'No.', trip()]),
      workflows: plain,
      fates: { hotel: refuses },
    });
    await orchestrator.run('Book.', conversation);
    expect((await orchestrator.run('Again.', conversation)).approvals).toMatchObject([{ mayRepeat: true }]);
  });

  it('looks again if it wrote nothing', async () => {
    const look = jest.fn().mockReturnValueOnce(false).mockReturnValue(true);
    const when = [{ left: '${look.result}', op: '==', right: true }];
    const workflows = [withSteps({ id: 'look', tool: 'look' }, { id: 'fix', tool: 'fix', when })];
    const { play } = await boot({ tools: [read('look', look), write('fix')], workflows });
    const call = callsTool('flow', { phone: '1' });
    expect((await play([call, call])).answers).toEqual([{ look: false }, { look: true, fix: {} }]);
  });

  it('goes on from the step that failed', async () => {
    const { play, log } = await bootTravel({
      workflows: plain,
      fates: { hotel: jest.fn().mockImplementationOnce(refuses) },
    });
    const { answers } = await play([trip(), trip()]);
    expect(log).toEqual(['flight', 'hotel', 'hotel', 'pay']);
    expect(answers).toMatchObject([
      { error: { message: 'Step hotel: Sold out. Done, and still in effect: flight.' }, result: { flight: {} } },
      { status: 'ok', note: 'Done before, and not run again: flight.' },
    ]);
  });

  it('books nothing twice in a later message, while a step waits or is unknown', async () => {
    const conversation = { user, conversationId: 'c' };
    const model = scriptedModel([trip(), trip(), 'Soon.', trip()]);
    const { orchestrator, log } = await bootTravel({ model, options: { pay: { deferred: true } } });
    const { id } = await orchestrator.run('Book.', conversation);
    expect((await orchestrator.run('News?', conversation)).calls[0]!.error!.code).toBe('repeat_refused');
    await orchestrator.cancel(id, { user });
    expect((await orchestrator.run('Again.', conversation)).approvals).toMatchObject([
      { tool: 'book_trip', mayRepeat: true },
    ]);
    expect(log).toEqual(['flight', 'hotel', 'pay']);
  });

  it.each([
    ['pay', { result: 1 }, []],
    ['pay', { error: 'Declined.' }, ['pay']],
    ['hotel', { result: 1 }, ['pay']],
  ])('once approved, after its unknown %s got %j, runs %j', async (late, outcome: any, ranAgain) => {
    const conversation = { user, conversationId: 'c' };
    const { orchestrator, log } = await bootTravel({
      model: scriptedModel([trip(), trip(), 'Done.']),
      workflows: plain,
      options: { [late]: { deferred: true } },
    });
    await orchestrator.cancel((await orchestrator.run('Book.', conversation)).id, { user });
    const { id, approvals } = await orchestrator.run('Again.', conversation);
    await orchestrator.settle((await orchestrator.listUnknown())[0]!.token, outcome);
    log.length = 0;
    await orchestrator.resume(id, { user, decisions: [{ callId: approvals[0]!.callId, approve: true }] });
    expect(log).toEqual(ranAgain);
  });

  it('still needs approval after a second try that left nothing in effect', async () => {
    const conversation = { user, conversationId: 'c' };
    const { orchestrator } = await bootTravel({
      model: scriptedModel([trip(), 'No.', trip(), 'No.', trip()]),
      workflows: plain,
      fates: { hotel: refuses, flight: jest.fn(refuses).mockImplementationOnce((() => undefined) as any) },
    });
    await orchestrator.run('Book.', conversation);
    const { id, approvals } = await orchestrator.run('Again.', conversation);
    await orchestrator.resume(id, { user, decisions: [{ callId: approvals[0]!.callId, approve: true }] });
    expect((await orchestrator.run('Once more.', conversation)).approvals).toMatchObject([{ mayRepeat: true }]);
  });

  it('is refused after messages that show a step as unknown', async () => {
    const model = scriptedModel([trip(), 'Unsure.', trip(), 'No.']);
    const { orchestrator } = await bootTravel({ model, fates: { pay: never }, resilience: { timeoutMs: 20 } });
    const { messages } = await orchestrator.run('Book.');
    expect(linesOf(await orchestrator.run([...messages, { role: 'user', content: 'Again.' }]))).toEqual([
      'book_trip failed',
    ]);
  });
});

describe('the boot', () => {
  const orders = { id: 'o', tool: 'orders', args: { phone: '${args.phone}' } };
  const using = (it, more = {}) => withSteps(orders, { id: 'r', tool: 'refund', args: { it }, ...more });

  it.each<[any, RegExp]>([
    [withSteps({ tool: 'refnd' }), /"flow" \(workflows\[0\]\) has a step that calls "refnd".*refund/],
    [withSteps(), /workflows\[0\].*\n.*at least one step/],
    [withSteps({ tool: 'flow', args: { phone: '1' } }), /calls itself: flow -> flow/],
    [withSteps({ tool: 'orders' }), /Step 1: .*phone is required/],
    [withSteps({ id: 'args', tool: 'refund' }), /Choose another id/],
    [using('${args.fone}'), /Step 2 \(r\): .*no field "fone".*phone/],
    [using('args.phone'), /written \$\{args.phone\}/],
    [using('${later.result}'), /no call is named "later"/],
    [using('${o.result.id}'), /Write \[0\].id or \[\*\].id/],
    [using('${o.result[0].state}'), /no field "state".*id, status/],
    [using("${o.result[?@.state=='lost'][0].id}"), /no field "state"/],
    [using("${o.result[?@.id=='${args.phone}']}"), /inside a filter is not supported/],
    [using('${item.number}', { forEach: "${o.result[?@.status=='lost']}" }), /no field "number"/],
    [using('${item}', { forEach: '${args.phone}' }), /string is no list/],
    [withSteps({ ...orders, show: ['total'] }), /"show": "total".*no field/],
    [
      { ...using(1), plan: { atomic: true, steps: [{ tool: 'refund' }, orders] } },
      /Step 1: .*refund has no undo.*@Undo/,
    ],
    [{ ...using(1), plan: { atomic: true, steps: [{ tool: 'refund', forEach: [1, 2] }] } }, /refund has no undo/],
    [{ ...using(1), atomic: true }, /move "atomic" into its plan/],
    [
      { ...using(1), parameters: z.object({ phone: z.string().optional() }) },
      /"phone" is required, but .* is optional/,
    ],
    [{ ...using(1), effect: 'read' }, /no "effect" of its own/],
  ])('stops for an unsound workflow %#', async (workflow, words) => {
    const error = await rejectionOf(boot({ tools: shopTools(), workflows: [workflow] }));
    expect([error.code, error.message]).toEqual(['invalid_configuration', expect.stringMatching(words)]);
  });

  it('takes the paths that exist, and any into a result that is not described', async () => {
    const paths = [
      "${o.result[?@.status=='lost'][0].id}",
      '${o.result[*].id}',
      '${o.result..id}',
      '${each.items[0].result[0].id}',
      '${any.result.a.b}',
    ];
    const steps = [
      orders,
      { ...orders, id: 'each', forEach: [1] },
      { id: 'any', tool: 'refund' },
      { tool: 'refund', args: { paths } },
    ];
    const { registry } = await boot({ tools: shopTools(), workflows: [withSteps(...steps)] });
    expect(registry.has('flow')).toBe(true);
  });

  it('stops for a binding to a field that is not returned', async () => {
    @Injectable()
    class Profiles {
      @Tool({ effect: 'read' })
      @DependsOn('who', { userId: 'result.user_id' })
      profile(@Arg('userId') userId: number) {
        return userId;
      }
    }
    await expect(boot({ tools: shopTools(), providers: [Profiles] })).rejects.toThrow(
      /Profiles.profile.*no field "user_id".*userId/,
    );
  });
});

it('repairs a whole result that is passed for its field of the same name, and no other', async () => {
  const { play } = await boot({
    tools: [
      ...shopTools(),
      read('get', undefined, { parameters: fields({ userId: 'integer' }) }),
      read('other', undefined, { parameters: fields({ id: 'integer' }) }),
    ],
  });
  const whole = '${who.result}';
  const { calls } = await play([
    [callsTool('who', { phone: '1' }), callsTool('get', { userId: whole }), callsTool('other', { id: whole })],
  ]);
  expect([statusesOf({ calls }), calls[1]!.result]).toEqual([['ok', 'ok', 'failed'], { userId: 57 }]);
});

describe('toPlan', () => {
  it('drafts a plan that does the same, with references, a forEach and lent arguments', async () => {
    const { play, orchestrator, registry } = await boot({
      tools: [...shopTools(), read('track', ({ id }) => ({ place: `at ${id}` }))],
    });
    const run = await play([
      callsTool('orders', { phone: '138' }),
      ORDERS.map(({ id }) => callsTool('track', { id, days: 57 })),
      [callsTool('refund', { id: 'SO-3', why: 'at SO-3', text: '${HOME}' }), callsTool('nope')],
    ]);
    const plan = toPlan(JSON.parse(JSON.stringify({ calls: run.calls })));
    expect(plan.steps).toEqual([
      { id: 'orders', tool: 'orders', args: { phone: '138' } },
      { id: 'track', tool: 'track', forEach: '${orders.result}', args: { id: '${item.id}', days: 57 } },
      {
        id: 'refund',
        tool: 'refund',
        args: { id: '${orders.result[2].id}', why: '${track.result[2].place}', text: '$${HOME}' },
      },
    ]);
    registry.register({ name: 'drafted', plan });
    const argsOf = ({ calls }) => calls.filter(({ status }) => status === 'ok').map(({ args }) => args);
    expect(argsOf(await orchestrator.runPlan(plan))).toEqual(argsOf(run));
  });
});
