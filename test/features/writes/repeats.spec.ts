import { randomUUID } from 'node:crypto';
import { Body, Controller, DefaultValuePipe, Injectable, Param, Post, Query, ValidationPipe } from '@nestjs/common';
import { ConflictException } from '@nestjs/common';
import { Transform } from 'class-transformer';
import { IsOptional, IsString } from 'class-validator';
import fc from 'fast-check';
import { Tool, ToolError } from 'nestjs-tool-orchestrator';
import { callsTool, memoryStore, runsPlan, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { z } from 'zod';
import { boot, fields, idempotent, read, statusesOf, write } from '../../support/boot.js';

const user = { id: 'u1' };
const lost = () => Promise.reject(new Error('connection reset'));
const step = (word) => ({
  tool: 'do',
  args: { what: word.replace('!', '') },
  ...(word.endsWith('!') && { again: true }),
});

/** `a b` is a plan, `a+b` are native calls, `a` is one, and `[a]` a plan of one step. `a!` is marked "again". */
function replyOf(text) {
  if (/[ []/.test(text)) return runsPlan(text.replace(/[[\]]/g, '').split(' ').map(step));
  return text.split('+').map((what) => callsTool('do', { what }));
}

/** The tool refuses `no`, and takes effect but gives no answer for `lost`, and another system's 401 for `half`. */
async function playing(replies, more = {}) {
  const done: string[] = [];
  const handler = ({ what }) => {
    if (what === 'no') throw new ToolError('No.');
    done.push(what);
    if (what === 'half') throw Object.assign(new Error('Unauthorized'), { status: 401 });
    return what === 'lost' ? lost() : { what };
  };
  const { play } = await boot({ tools: [write('do', handler, more), read('look')] });
  const run = await play(replies.map((reply) => (typeof reply === 'string' ? replyOf(reply) : reply)));
  const codes = run.calls.flatMap(({ error }) => (/repeat/.test(error?.code ?? '') ? error!.code : []));
  return { ...run, done: done.join(' '), refusal: [...new Set(codes)].join() };
}

describe('a write that is sent again', () => {
  it.each([
    ['lock 1 unlock|lock! 2 unlock!', 'lock 1 unlock lock 2 unlock'],
    ['a|[a!]', 'a a'],
    ['a! a!', 'a a'],
  ])('runs in %s', async (replies, done) => {
    expect(await playing(replies.split('|'))).toMatchObject({ done, refusal: '' });
  });

  it.each([
    ['a|no|a', 'a'],
    ['a|a b', 'a b'],
    ['a+b|b|a|b+a', 'a b'],
    ['a+b|b a c', 'a b c'],
    ['a+lost|a', 'a lost'],
    ['a b|b|[b]|b+a', 'a b'],
    ['a b|a b|a b c', 'a b c'],
    ['a b no|a b c|a b c', 'a b c'],
    ['a half|a c', 'a half c'],
  ])('is answered from the first in %s', async (replies, done) => {
    expect(await playing(replies.split('|'))).toMatchObject({ done, refusal: '' });
  });

  it.each([
    ['pay|email|pay', 'pay email'],
    ['on|off+on', 'on off'],
    ['on|on+off', 'on off'],
    ['on|off on', 'on off'],
    ['on|lost|on', 'on lost'],
    ['on|half|on', 'on half'],
    ['on lost|on', 'on lost'],
    ['on off|on', 'on off'],
    ['on off|[on]', 'on off'],
    ['on off|off on', 'on off'],
    ['on off on', 'on off'],
    ['a b|x|a b', 'a b x'],
    ['a b|b c', 'a b'],
    ['lock 1 unlock|lock 2 unlock', 'lock 1 unlock'],
    ['lock 1 unlock|lock 1! unlock', 'lock 1 unlock'],
    ['lock 1 unlock|lock 1', 'lock 1 unlock'],
  ])('is ambiguous in %s, and the model is told', async (replies, done) => {
    const run = await playing(replies.split('|'));
    expect(run).toMatchObject({ done, refusal: 'ambiguous_repeat' });
    expect(run.calls.filter(({ repeatOf }) => repeatOf)).toEqual([]);
    expect(JSON.stringify(run.answers)).toMatch(/once more.*again.*the same call (?:was done before|is before it)/);
  });

  it.each(['on|off|on', 'on|off on', 'on|on|on', 'on+on', 'lost|lost'])(
    'runs every time in %s if it is repeatable',
    async (replies) => {
      expect(await playing(replies.split('|'), { repeatable: true })).toMatchObject({
        done: replies.split(/\W/).join(' '),
        refusal: '',
      });
    },
  );

  it('is not answered after a repeatable write, which may have changed what it did', async () => {
    const { play } = await boot({ tools: [write('on'), write('off', undefined, { repeatable: true })] });
    const plan = runsPlan([{ tool: 'off' }, { tool: 'on' }]);
    for (const turns of [
      [plan, plan],
      [callsTool('on'), callsTool('off'), callsTool('on')],
    ])
      expect((await play(turns)).calls.at(-1)!.error!.code).toBe('ambiguous_repeat');
  });

  it('is not told of "again" if the model has no plans', async () => {
    const { play } = await boot({ plans: false, tools: [write('do')] });
    expect(JSON.stringify((await play(['a', 'a', 'b', 'a'].map(replyOf))).answers)).not.toContain('again');
  });

  it('is refused after an unknown in its plan, whose first writes are not repeated', async () => {
    expect(await playing(['a lost b', 'a lost b'])).toMatchObject({ done: 'a lost', refusal: 'repeat_refused' });
  });

  it('goes on after an unknown write in its plan, which is tried again with its key', async () => {
    const done: string[] = [];
    const handler = ({ what }) => done.push(what) !== 2 || lost();
    const { play } = await boot({ tools: [idempotent('do', handler, { resilience: { retry: false } })] });
    const { calls } = await play(['a b c', 'a b c'].map(replyOf));
    expect([done.join(' '), calls[4].idempotencyKey]).toEqual(['a b b c', calls[1].idempotencyKey]);
  });

  it('is ambiguous if what followed it now has a condition', async () => {
    const plan = runsPlan([step('on'), { ...step('off'), when: [{ left: 1, op: '==', right: 2 }] }]);
    expect(await playing(['on off', plan])).toMatchObject({ done: 'on off', refusal: 'ambiguous_repeat' });
  });

  const locked = (text) =>
    runsPlan([
      { id: 'seen', tool: 'look', args: { text } },
      { id: 'lock', tool: 'do', args: { what: 'lock' } },
      { tool: 'do', args: { what: '${seen.result.text}', token: '${lock.result.what}' } },
      { tool: 'do', args: { what: 'unlock', token: '${lock.result.what}' } },
    ]);
  it('is judged through references, before the first write of its plan', async () => {
    const { done, calls } = await playing([locked('1'), locked('1'), locked('2')]);
    expect([done, statusesOf({ calls }).slice(4).join()]).toEqual([
      'lock 1 unlock',
      'ok,ok,ok,ok,ok,failed,skipped,skipped',
    ]);
  });

  const each = (...list) => runsPlan([{ tool: 'do', forEach: list, args: { what: '${item}' } }, step('end')]);
  it.each([
    [[each('a', 'b', 'no'), each('a', 'b', 'c'), each('a', 'b', 'c')], 'a b c end', ''],
    [[each('a', 'b'), each('c', 'b')], 'a b end c', 'ambiguous_repeat'],
    [[each('on', 'off'), each('on')], 'on off end', 'ambiguous_repeat'],
  ])('is judged element by element in a forEach (%#)', async (replies, done, refusal) => {
    expect(await playing(replies)).toMatchObject({ done, refusal });
  });

  it('is judged the same when its plan is resumed after an approval', async () => {
    const done: string[] = [];
    const handler = ({ what }) => (what === 'no' ? Promise.reject(new ToolError('No.')) : done.push(what));
    const { orchestrator } = await boot({
      store: memoryStore(),
      model: scriptedModel([replyOf('a'), replyOf('a off b b'), 'Done.']),
      tools: [write('do', handler, { approval: { when: ({ what }) => what === 'off' } })],
    });
    const { id, approvals } = await orchestrator.run('Go.', { user });
    const run = await orchestrator.resume(id, { user, decisions: [{ callId: approvals[0].callId, approve: true }] });
    expect([done, run.calls.at(-1)!.error!.code]).toEqual([['a', 'off', 'b'], 'ambiguous_repeat']);
  });
});

describe('equal writes in one reply', () => {
  const fromRead = runsPlan([
    { id: 'a', tool: 'look', args: { what: 'a' } },
    { tool: 'do', args: { what: '${a.result.what}' } },
  ]);
  it.each([
    ['calls', replyOf('a+a+a')],
    ['steps of a plan', replyOf('a a')],
    ['steps with a true condition', runsPlan(Array(2).fill({ ...step('a'), when: [{ left: 1, op: '==', right: 1 }] }))],
    ['copies of a plan with references', Array(4).fill(fromRead)],
    ['a forEach that forgets its item', runsPlan([{ ...step('a'), forEach: [1, 2, 3] }])],
  ])('run once as %s, however often the reply is sent', async (_name, reply) => {
    expect(await playing([reply, reply])).toMatchObject({ done: 'a', refusal: 'ambiguous_repeat' });
  });

  it('ask a person once', async () => {
    const { play } = await boot({ store: memoryStore(), tools: [write('do', undefined, { approval: true })] });
    expect((await play([replyOf('a+a')], { user })).approvals).toHaveLength(1);
  });

  it("run in a program's plan", async () => {
    const { orchestrator } = await boot({ tools: [write('do')] });
    expect(statusesOf(await orchestrator.runPlan({ steps: ['a', 'a', 'a'].map(step) }))).toEqual(['ok', 'ok', 'ok']);
  });
});

describe('a write that fails with a 4xx', () => {
  const unauthorized = () => Object.assign(new Error('Request failed'), { response: { status: 401 } });
  async function keysAfter(error, kind = write, more = {}) {
    const keys: string[] = [];
    const handler = (_args, call) => (keys.push(call.idempotencyKey), Promise.reject(error));
    const { play } = await boot({ tools: [kind('pay', handler, more)] });
    return { keys, ...(await play([callsTool('pay'), callsTool('pay'), callsTool('pay', { other: 1 })])) };
  }

  it("is not run again with equal arguments, if the status is another system's", async () => {
    const { keys, calls, answers } = await keysAfter(unauthorized());
    expect(keys).toHaveLength(2);
    expect(calls.map(({ error }) => error!.code)).toEqual(['business_error', 'repeat_refused', 'business_error']);
    expect(answers[0]).toMatchObject({ status: 'failed', note: expect.stringContaining('may have taken effect') });
  });

  it('runs again with its key, if it is idempotent', async () => {
    const { keys, calls } = await keysAfter(unauthorized(), idempotent);
    expect([keys[1], new Set(keys).size, statusesOf({ calls })]).toEqual([keys[0], 2, ['failed', 'failed', 'failed']]);
  });

  it.each([
    ['a ToolError', new ToolError('No.'), {}],
    ["Nest's exception", new ConflictException(), {}],
    ['an error that mapError knows', unauthorized(), { resilience: { mapError: () => new ToolError('No.') } }],
  ])('runs again after %s', async (_name, error, more) => {
    expect((await keysAfter(error, write, more)).keys).toHaveLength(3);
  });
});

class PayDto {
  @IsString() @Transform(({ value }) => value.trim()) to!: string;
  @IsString() @IsOptional() currency: string = 'USD';
}
class TaggedDto extends PayDto {
  @IsString() @IsOptional() tag: string = randomUUID();
}

describe('sameness', () => {
  @Injectable()
  class Payments {
    @Tool({ name: 'pay' }) pay(_args: PayDto) {
      return lost();
    }
  }
  @Controller()
  class PaymentRoutes {
    @Tool({ name: 'pay' }) @Post() pay(@Body(new ValidationPipe({ transform: true })) _body: PayDto) {
      return lost();
    }
  }
  const withSchema = (parameters, handler: any = lost) => ({ tools: [write('pay', handler, { parameters })] });
  const codesOf = async (setup, ...all) =>
    (await (await boot(setup)).play(all.map((args) => callsTool('pay', args)))).calls.map(({ error }) => error?.code);

  it.each([
    ['zod', withSchema(z.object({ to: z.string().trim(), currency: z.string().default('USD') })), ' a '],
    ['a DTO', { providers: [Payments] }, ' a '],
    ["a route's DTO", { controllers: [PaymentRoutes] }, ' a '],
    ['JSON Schema', withSchema({ properties: { to: {}, currency: { default: 'USD' } }, type: 'object' }), 'a'],
  ])('holds after the defaults and transforms of %s', async (_name, setup, to) => {
    expect(await codesOf(setup, { to: 'a' }, { to, currency: 'USD' }, { to, currency: 'EUR' })).toEqual([
      'internal',
      'repeat_refused',
      'internal',
    ]);
  });

  it('holds as sent, when a default is new each time', async () => {
    const setup = withSchema(z.object({ id: z.string().default(() => randomUUID()) }));
    expect(await codesOf(setup, {}, {})).toEqual(['internal', 'repeat_refused']);
  });

  class Money {
    readonly #cents: number;
    constructor(cents) {
      this.#cents = cents;
    }
    valueOf = () => this.#cents;
  }
  it.each([
    ['what a transform made of another value', z.object({ n: z.number().transform((n) => n * 100) })],
    ['values that JSON cannot tell apart', z.object({ n: z.number().transform((n) => new Money(n)) })],
    ['such values under another name', z.object({ n: z.number() }).transform(({ n }) => ({ sum: new Money(n) }))],
  ])('does not hold for %s', async (_name, schema) => {
    expect(await codesOf(withSchema(schema), { n: 1 }, { n: 100 })).toEqual(['internal', 'internal']);
  });

  it('answers a repeat whose arguments the first call has made invalid', async () => {
    const taken = new Set();
    const schema = z.object({ name: z.string().refine(async (name) => !taken.has(name)) });
    const setup = withSchema(schema, ({ name }) => taken.add(name).size);
    expect(await codesOf(setup, { name: 'a' }, { name: 'a' })).toEqual([undefined, undefined]);
  });
});

describe('an approver', () => {
  const got: any[] = [];
  const judged: any[] = [];
  const approval = { by: (_approver, { args }) => judged.push(args) };
  beforeEach(() => void (got.length = judged.length = 0));

  @Injectable()
  class Payments {
    @Tool({ name: 'pay', approval }) pay(args: TaggedDto) {
      got.push(args);
    }
  }
  const loadsCustomer = { transform: (id) => ({ id, passwordHash: 'secret' }) };
  @Controller()
  class PaymentRoutes {
    @Tool({ name: 'pay', approval })
    @Post(':customer')
    pay(
      @Param('customer', loadsCustomer) customer: string,
      @Query('percent', new DefaultValuePipe(100)) percent: number,
      @Body() body: TaggedDto,
    ) {
      got.push(Object.assign(body, { percent, customer: (customer as any).id }));
    }
  }
  const piped = { configure: (app) => app.useGlobalPipes(new ValidationPipe({ transform: true })) };
  const schema = z
    .object({
      to: z.string().transform((to) => `${to.trim()}!`),
      lines: z.array(z.object({ id: z.string().default(() => randomUUID()) })),
      at: z.date().default(() => new Date(Math.random() * 1e12)),
    })
    .readonly();

  it.each([
    [
      'zod',
      { tools: [write('pay', (args) => got.push(args), { approval, parameters: schema })] },
      { lines: [{}] },
      { to: 'a!' },
    ],
    ['a DTO', { providers: [Payments] }, {}, { to: 'a', currency: 'USD' }],
    ['a DTO under ValidationPipe', { providers: [Payments], ...piped }, {}, { to: 'a', currency: 'USD' }],
    [
      'a route',
      { controllers: [PaymentRoutes], ...piped },
      { customer: 'c' },
      { currency: 'USD', percent: 100, customer: 'c' },
    ],
  ])('sees the values after the defaults and transforms of %s, and those run', async (_name, setup, args, shown) => {
    const { orchestrator, listen } = await boot({ ...setup, store: memoryStore(), loadUser: (id) => ({ id }) });
    const events = listen();
    const boss = { id: 'boss' };
    const { id } = await orchestrator.runPlan({ steps: [{ tool: 'pay', args: { to: ' a ', ...args } }] }, { user });
    const [{ callId, args: seen }] = await orchestrator.listApprovals({ user: boss });
    await orchestrator.resume(id, { user: boss, decisions: [{ callId, approve: true }] });

    expect(seen).toMatchObject(shown);
    expect(JSON.parse(JSON.stringify([got, judged[0], events.find(({ type }) => type === 'call_parked')]))).toEqual([
      [seen],
      seen,
      expect.objectContaining({ args: seen }),
    ]);
    expect(got[0].at === undefined || got[0].at instanceof Date).toBe(true);
  });
});

describe('an unknown write in messages that are passed on', () => {
  const asJson = (messages) => JSON.parse(JSON.stringify(messages));
  const standardFields = (messages) => messages.map(({ unknownWrites: _unknownWrites, ...rest }) => rest);
  async function passingOn(kind, replies, keep = asJson) {
    const keys: string[] = [];
    const handler = (_args, call) => keys.push(call.idempotencyKey) > 1 || lost();
    const { orchestrator } = await boot({
      tools: [
        kind('pay', handler, { parameters: fields({ n: 'integer' }), resilience: { retry: false } }),
        read('look'),
      ],
    });
    let messages: any[] = [];
    const statuses: string[] = [];
    for (const reply of replies) {
      const model = scriptedModel([reply, 'Done.']);
      const run = await orchestrator.run([...keep(messages), { role: 'user', content: 'Go.' }], { model });
      expect(JSON.stringify(model.requests)).not.toContain('fingerprint');
      messages = run.messages;
      statuses.push(run.calls.at(-1)!.error?.code ?? 'ok');
    }
    return { statuses, keys };
  }
  const pay = callsTool('pay', { n: 1 });
  const inPlan = runsPlan([
    { id: 'a', tool: 'look', args: { list: [1] } },
    { tool: 'pay', forEach: '${a.result.list}', args: { n: '${item}' } },
  ]);

  it.each([
    ['as a native call', pay, asJson],
    ['in a plan', inPlan, asJson],
    ['of which only the standard fields were kept', callsTool('pay', { n: '1' }), standardFields],
  ])('is refused, also two runs later: %s', async (_name, first, keep) => {
    const { statuses } = await passingOn(write, [first, callsTool('look'), pay, callsTool('pay', { n: 2 })], keep);
    expect(statuses).toEqual(['internal', 'ok', 'repeat_refused', 'ok']);
  });

  it('runs with its key if it is idempotent, and is then settled', async () => {
    const { statuses, keys } = await passingOn(idempotent, [inPlan, pay, pay]);
    expect([statuses, keys.map((key) => key === keys[0])]).toEqual([
      ['internal', 'ok', 'ok'],
      [true, true, false],
    ]);
  });
});

it('pays nothing twice and reports no state falsely, for a model that resends, repairs, reorders and stutters', async () => {
  let world: { paid: Map<string, number>; keys: Set<string>; switches: object; mishaps: string[] };
  const acting = (effect) => (args, call) => {
    const mishap = world.mishaps.shift();
    if (mishap === 'refuse') throw new ToolError('Not now.');
    if (mishap !== 'vanish' && !world.keys.has(call.idempotencyKey)) effect(args, world.keys.add(call.idempotencyKey));
    return mishap === 'fine' || mishap === undefined ? true : lost();
  };
  const pay = acting(({ to }) => world.paid.set(to, (world.paid.get(to) ?? 0) + 1));
  const resilience = { retry: false, breaker: false };
  const parameters = z.object({ to: z.string(), currency: z.string().default('USD') });
  const { orchestrator } = await boot({
    limits: { maxTurns: 100 },
    tools: [
      write('pay', pay, { parameters, resilience }),
      idempotent('pay_with_key', pay, { parameters, resilience }),
      write(
        'set',
        acting(({ name, on }) => (world.switches[name] = on)),
        { resilience },
      ),
    ],
  });

  const aWrite = fc.oneof(
    fc.record({ tool: fc.constantFrom('pay', 'pay_with_key') }),
    fc.record({ tool: fc.constant('set'), args: fc.record({ name: fc.constantFrom('x', 'y'), on: fc.boolean() }) }),
  );
  const aTask = fc.record({
    writes: fc.array(aWrite, { minLength: 1, maxLength: 4 }),
    isPlan: fc.boolean(),
    habits: fc.array(fc.constantFrom('resend', 'reorder', 'stutter', 'spell out'), { minLength: 1, maxLength: 4 }),
  });
  const mishaps = fc.array(fc.constantFrom('fine', 'fine', 'fine', 'refuse', 'lose', 'vanish'), { maxLength: 12 });
  const seen = { repeats: 0, ambiguous_repeat: 0, repeat_refused: 0 };

  /** Sends each task's writes several times, in the ways of its habits. It is given the outcomes of each reply. */
  function* modelFor(tasks) {
    for (const [n, { writes, isPlan, habits }] of tasks.entries()) {
      let steps = writes.map(({ tool, args }, at) => ({ tool, args: args ?? { to: `${n}.${at}` } }));
      // Native calls have no order, so two of them cannot mean anything for one switch.
      if (!isPlan) steps = [...new Map(steps.map((one) => [one.args.name ?? one.args.to, one])).values()];
      for (const [index, habit] of habits.entries()) {
        if (habit === 'reorder') steps = steps.toReversed();
        if (habit === 'spell out')
          steps = steps.map((one) => (one.args.to ? { ...one, args: { ...one.args, currency: 'USD' } } : one));
        const copies = habit === 'stutter' && habits[index - 1] !== 'stutter' ? 4 + index : 1;
        const reply = (all) => (isPlan ? [runsPlan(all)] : all.map(({ tool, args }) => callsTool(tool, args)));
        if (steps.length === 0) break;
        let outcomes = yield { steps, reply: Array(copies).fill(reply(steps)).flat() };
        if (outcomes.some(({ error }) => error?.code === 'ambiguous_repeat')) {
          // As it is told to: it drops the payments that it was told are done or in doubt, and means its switches.
          steps = steps.filter(({ args }) => !told.has(args.to));
          const marked = steps.map((one) => ({ ...one, again: one.tool === 'set' }));
          if (steps.length > 0) outcomes = yield { steps, reply: reply(marked) };
        }
      }
    }
  }
  const told = new Set();

  const property = fc.asyncProperty(fc.array(aTask, { minLength: 1, maxLength: 4 }), mishaps, async (tasks, list) => {
    world = { paid: new Map(), keys: new Set(), switches: {}, mishaps: [...list] };
    told.clear();
    const script = modelFor(tasks);
    const faults: string[] = [];
    let sent;
    const next = ({ messages }) => {
      const answers = messages
        .slice(messages.findLastIndex(({ role }) => role !== 'tool') + 1)
        .map(({ content }) => JSON.parse(content));
      const outcomes = answers.flatMap((answer) => answer.steps ?? (answer === true ? { status: 'ok' } : answer));
      const meant = {};
      for (const [index, { status, error, note }] of outcomes.entries()) {
        const { to, name, on } = sent.steps[index % sent.steps.length].args;
        if (error?.code in seen) seen[error.code]++;
        if (note?.startsWith('Nothing ran')) seen.repeats++;
        if (to && (status === 'ok' || status === 'unknown')) told.add(to);
        if (to && status === 'ok' && !world.paid.has(to)) faults.push(`${to} is ok, and was not paid`);
        if (name && status === 'ok') meant[name] = on;
        if (name && (status === 'unknown' || error?.code === 'repeat_refused')) delete meant[name];
      }
      for (const name in meant) if (world.switches[name] !== meant[name]) faults.push(`${name} is not ${meant[name]}`);
      sent = script.next(outcomes).value;
      return sent?.reply ?? 'Done.';
    };
    await orchestrator.run('Go.', { model: scriptedModel(Array(100).fill(next)) });
    expect([faults, [...world.paid].filter(([, times]) => times > 1)]).toEqual([[], []]);
  });
  await fc.assert(property, { seed: Number(process.env.SEED ?? 16), numRuns: Number(process.env.RUNS ?? 300) });
  expect(Math.min(...Object.values(seen))).toBeGreaterThan(20);
});
