import { ToolError } from 'nestjs-tool-orchestrator';
import { callsTool, runsPlan, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { boot, fields, read, statusesOf, write } from '../support/boot.js';
import { elapse, freezeTime, sleep } from '../support/time.js';

const fails = (message) => () => {
  throw new ToolError(message);
};
const summary = ({ calls }) => calls.map(({ tool, args }) => [tool, args]);

describe('scheduling', () => {
  const wait = read('wait', ({ ms }) => sleep(ms).then(() => ms));
  const spans = ({ calls }) => calls.map(({ startedAt, endedAt }) => [startedAt, endedAt]);

  it('overlaps independent calls', async () => {
    const { play } = await boot({ tools: [wait] });
    freezeTime();
    const run = await elapse(play([[callsTool('wait', { ms: 200 }), callsTool('wait', { ms: 200 })]]));
    expect(spans(run)).toEqual([
      [0, 200],
      [0, 200],
    ]);
  });

  it('has no barrier between layers, and answers in call order', async () => {
    const { play } = await boot({ tools: [wait] });
    freezeTime();
    const reply = [500, 100, '${tool_2.result}'].map((ms) => callsTool('wait', { ms }));
    const run = await elapse(play([reply]));
    expect(spans(run)).toEqual([
      [0, 500],
      [0, 100],
      [100, 200],
    ]);
    expect(run.answers).toEqual([500, 100, 100]);
    expect(run.calls[2]).toMatchObject({ layer: 1, dependsOn: [run.calls[1].id] });
  });

  it('queues past maxParallel, and a waiting call holds no slot', async () => {
    const { play } = await boot({ tools: [wait], limits: { maxParallel: 1 } });
    freezeTime();
    const run = await elapse(play([['${tool_3.result}', 10, 20].map((ms) => callsTool('wait', { ms }))]));
    expect(spans(run)).toEqual([
      [30, 50],
      [0, 10],
      [10, 30],
    ]);
  });

  it('skips the dependants of a failure, with its reason, and lets other branches go on', async () => {
    const { play } = await boot({ tools: [read('bad', fails('No stock.')), read('echo')] });
    const run = await play([
      [
        callsTool('bad'),
        callsTool('echo', { a: '${bad.result}' }),
        callsTool('echo', { a: '${tool_2.result}' }),
        callsTool('echo'),
      ],
    ]);
    expect(statusesOf(run)).toEqual(['failed', 'skipped', 'skipped', 'ok']);
    expect(run.answers[2].error.message).toBe('Not run, because bad failed: No stock.');
  });

  it('settles a chain of 3,000 instant or skipped calls', async () => {
    const { orchestrator } = await boot({
      tools: [read('echo'), read('bad', fails('No.'))],
      limits: { maxCalls: 5_000 },
    });
    const rest = Array.from({ length: 2_999 }, (_, n) => ({
      id: `s${n + 1}`,
      tool: 'echo',
      args: { v: `\${s${n}.result.v}` },
    }));
    const lastOf = async (tool) =>
      (await orchestrator.runPlan({ steps: [{ id: 's0', tool, args: { v: 7 } }, ...rest] })).calls[2_999];
    expect(await lastOf('echo')).toMatchObject({ result: { v: 7 }, layer: 2_999 });
    expect(await lastOf('bad')).toMatchObject({ status: 'skipped' });
  });
});

describe('references', () => {
  const DATA = { id: 7, tags: ['a', 'b'], note: '${tool_1.result.id}' };
  const tools = [read('source', () => DATA), read('echo')];

  it.each([
    ['${source.result.id}', 7],
    ['${tool_1.result.tags}', ['a', 'b']],
    ['${call_x.result.tags[1]}', 'b'],
    ['${ source.result.id }', 7],
    ['#${source.result.id} ${source.result.tags}', '#7 ["a","b"]'],
    [{ deep: ['${source.result.id}'] }, { deep: [7] }],
    ['${source.result.note}', '${tool_1.result.id}'],
    ['${HOME} $${source.result.id} $5', '${HOME} $7 $5'],
  ])('resolves %j', async (written, value) => {
    const { play } = await boot({ tools });
    expect((await play([[callsTool('source', {}, 'call_x'), callsTool('echo', { v: written })]])).answers[1]).toEqual({
      v: value,
    });
  });

  it.each([
    ['${source.result.uid}', 'The keys are: id, tags, note'],
    ['${source.result.constructor}', 'no key "constructor"'],
    ['${source.id}', '".result" is missing'],
    ['${sauce.result}', 'no call is named "sauce". You can use: tool_1 (source)'],
    ['${source.result.id', 'not closed'],
  ])('refuses %s', async (v, message) => {
    const { play } = await boot({ tools });
    const { answers } = await play([[callsTool('source'), callsTool('echo', { v })]]);
    expect(answers[1].error).toEqual({ code: 'invalid_reference', message: expect.stringContaining(message) });
  });

  it('lists the calls when a name has several', async () => {
    const { play } = await boot({ tools });
    const { answers } = await play([
      [callsTool('source'), callsTool('source'), callsTool('echo', { v: '${source.result}' })],
    ]);
    expect(answers[2].error.message).toContain('tool_1, tool_2');
  });

  it('reads an earlier turn, but not history that the caller supplied', async () => {
    const { play, orchestrator } = await boot({ tools });
    const reference = callsTool('echo', { v: '${source.result.id}' });
    const first = await play([callsTool('source'), reference]);
    expect(first.answers[1]).toEqual({ v: 7 });
    const input = [...first.messages, { role: 'user', content: 'Again.' } as const];
    const second = await orchestrator.run(input, { model: scriptedModel([reference, 'Done.']) });
    expect(second.calls[0].error!.code).toBe('invalid_reference');
  });

  it('reports a cycle with its path, and runs the rest', async () => {
    const { play } = await boot({ tools });
    const run = await play([
      [callsTool('echo', { v: '${tool_2.result}' }), callsTool('echo', { v: '${tool_1.result}' }), callsTool('source')],
    ]);
    expect(statusesOf(run)).toEqual(['failed', 'failed', 'ok']);
    expect(run.answers[0].error.message).toContain('tool_1 (echo) -> tool_2 (echo) -> tool_1 (echo)');
  });

  it('converts and validates after substitution', async () => {
    const typed = read('typed', undefined, { parameters: fields({ id: 'string' }) });
    const { play } = await boot({ tools: [...tools, typed] });
    const { answers } = await play([
      [callsTool('source'), ...['id', 'tags'].map((key) => callsTool('typed', { id: `\${source.result.${key}}` }))],
    ]);
    expect(answers[1]).toEqual({ id: '7' });
    expect(answers[2].error.message).toContain('id must be a string');
  });

  it('infers a missing argument for a read, from exactly one source, and never for a write', async () => {
    const parameters = fields({ user_id: 'integer' });
    const who = read('who', () => ({ userId: 3 }), { returns: fields({ userId: 'integer' }) });
    const { play } = await boot({
      tools: [who, read('r', undefined, { parameters }), write('w', undefined, { parameters })],
    });
    const one = await play([['r', 'who', 'w'].map((name) => callsTool(name))]);
    expect(one.answers[0]).toEqual({ user_id: 3 });
    expect(one.answers[2].error.message).toContain('user_id is required');
    expect(statusesOf(await play([['r', 'who', 'who'].map((name) => callsTool(name))]))).toEqual([
      'failed',
      'ok',
      'ok',
    ]);
  });
});

describe('@DependsOn', () => {
  const byUser = {
    parameters: fields({ userId: 'integer' }),
    dependsOn: [{ tool: 'user', bindings: { userId: 'result.id' } }],
  };
  const shop = () => [
    read('user', ({ phone }) => (phone === '0' ? fails('No such customer.')() : { id: Number(phone) }), {
      parameters: fields({ phone: 'string' }),
    }),
    read('orders', ({ userId }) => [userId * 10], byUser),
    read('profile', undefined, byUser),
    read('track', undefined, {
      parameters: fields({ order: 'integer' }),
      dependsOn: [{ tool: 'orders', bindings: { order: 'result[0]' } }],
    }),
    write('login', ({ as }) => ({ token: as })),
    read('secret', undefined, {
      parameters: fields({ token: 'string' }),
      dependsOn: [{ tool: 'login', bindings: { token: 'result.token' } }],
    }),
  ];

  it('lends parameters through any depth, and hides the bound ones', async () => {
    const { play, registry } = await boot({ tools: shop() });
    expect(registry.list()[3].parameters).toEqual(fields({ phone: 'string' }));
    const run = await play([callsTool('track', { phone: '4' })]);
    expect(summary(run)).toEqual([
      ['user', { phone: '4' }],
      ['orders', { userId: 4 }],
      ['track', { order: 40 }],
    ]);
    expect(run.answers).toEqual([{ order: 40 }]);
  });

  it("shares one prerequisite for equal arguments, also the model's own, but not across replies", async () => {
    const { play } = await boot({ tools: shop() });
    const run = await play([
      [
        callsTool('orders', { phone: '4' }),
        callsTool('profile', { phone: 4 }),
        callsTool('user', { phone: '4' }),
        callsTool('orders', { phone: '5' }),
      ],
      callsTool('orders', { phone: '4' }),
    ]);
    expect(run.calls.filter(({ tool }) => tool === 'user').map(({ args }) => args.phone)).toEqual(['4', '5', '4']);
  });

  it("uses the model's one call when the lent argument is missing, and refuses otherwise", async () => {
    const { play } = await boot({ tools: shop() });
    const user = (phone) => callsTool('user', { phone });
    const { answers } = await play([
      [callsTool('orders'), user('4')],
      callsTool('orders'),
      [user('1'), user('2'), callsTool('orders')],
    ]);
    expect(answers[0]).toEqual([40]);
    expect([answers[2], answers[5]].map(({ error }) => error.message)).toEqual(
      Array(2).fill('Invalid arguments: phone is required.'),
    );
  });

  it('refuses a call that sets a bound parameter', async () => {
    const { play } = await boot({ tools: shop() });
    const run = await play([callsTool('orders', { phone: '4', userId: 99 })]);
    expect(run.calls).toMatchObject([{ tool: 'orders', status: 'failed', attempts: 0 }]);
    expect(run.answers[0].error.message).toContain('userId is filled in automatically');
  });

  it("puts an added call's error in the dependant's answer", async () => {
    const { play } = await boot({ tools: shop() });
    const { answers } = await play([callsTool('track', { phone: '0' })]);
    expect(answers).toMatchObject([
      { status: 'skipped', error: { message: 'Not run, because user failed: No such customer.' } },
    ]);
  });

  it('hides an added call from references', async () => {
    const { play } = await boot({ tools: [...shop(), read('echo')] });
    const { answers } = await play([
      [
        callsTool('orders', { phone: '4' }),
        ...['tool_1', 'user'].map((name) => callsTool('echo', { v: `\${${name}.result}` })),
      ],
    ]);
    expect(answers[1]).toEqual({ v: [40] });
    expect(answers[2].error.code).toBe('invalid_reference');
  });

  it("never adds a write: it uses this reply's call, or the latest turn's, or says to call it", async () => {
    const { play } = await boot({ tools: shop() });
    const { answers } = await play([
      callsTool('secret'),
      [callsTool('secret'), callsTool('login', { as: 'a' })],
      callsTool('login', { as: 'b' }),
      callsTool('secret'),
    ]);
    expect(answers[0].error.message).toContain('Call login first');
    expect([answers[1], answers[4]]).toEqual([{ token: 'a' }, { token: 'b' }]);
  });

  it('needs "after" to bind from one of several', async () => {
    const { orchestrator } = await boot({ tools: shop() });
    const logins = ['a', 'b'].map((id) => ({ id, tool: 'login', args: { as: id } }));
    await expect(orchestrator.runPlan({ steps: [...logins, { tool: 'secret' }] })).rejects.toThrow('several (a, b)');
    const run = await orchestrator.runPlan({ steps: [...logins, { tool: 'secret', after: ['a'] }] });
    expect(run.calls[2].result).toEqual({ token: 'a' });
  });

  it('adds a check that needs no arguments, and accepts no fallback for it', async () => {
    const check = read('check', () => Promise.reject(new Error('down')), {
      resilience: { retry: false, fallback: true },
    });
    const { play } = await boot({ tools: [check, read('act', undefined, { dependsOn: [{ tool: 'check' }] })] });
    expect((await play([callsTool('act')])).calls).toMatchObject([
      { tool: 'check', status: 'fallback' },
      { tool: 'act', status: 'skipped' },
    ]);
  });

  it("binds from the other call's arguments", async () => {
    const parameters = fields({ phone: 'string', userId: 'integer' });
    const sms = write('sms', undefined, {
      parameters,
      dependsOn: [{ tool: 'user', bindings: { phone: 'args.phone', userId: 'result.id' } }],
    });
    const { play } = await boot({ tools: [...shop(), sms] });
    expect((await play([callsTool('sms', { phone: '4' })])).answers).toEqual([{ phone: '4', userId: 4 }]);
  });

  it('adds only a permitted prerequisite', async () => {
    const { play } = await boot({ tools: shop() });
    const run = await play([callsTool('orders', { phone: '4' })], { tools: ['orders'] });
    expect(run.calls).toMatchObject([{ tool: 'orders', status: 'failed', error: { code: 'dependency_missing' } }]);
  });
});

describe('text that is no reference', () => {
  const customer = read('get_customer', () => ({ name: 'Ann', card: '4242' }));
  async function received(turns, { input = 'Go.', more = {}, ...setup }: any = {}) {
    const got: unknown[] = [];
    const { orchestrator } = await boot({
      ...setup,
      tools: [customer, read('echo'), write('send', ({ text }) => got.push(text), more), ...(setup.tools ?? [])],
    });
    const { calls } = await orchestrator.run(input, { model: scriptedModel([...turns, 'Done.']) });
    return got[0] ?? calls.at(-1)!.error?.code;
  }
  const send = (text) => callsTool('send', { text });
  const inPlan = (text) => runsPlan([{ tool: 'send', args: { text } }]);
  const lookUp = callsTool('get_customer');

  it.each([
    '`Total: $${total}`',
    'echo $${HOME} $$${x} $$ ${',
    'log(`${response.result.id}`)',
    'const s = `${a.result[0].b} and ${c.result',
  ])('arrives byte for byte: %s', async (text) => {
    expect([await received([send(text)]), await received([send(text)], { plans: false })]).toEqual([text, text]);
  });

  it('keeps a dollar sign before a reference, which only a program can use as an escape', async () => {
    const text = '$${get_customer.result.card}';
    expect([await received([lookUp, send(text)]), await received([lookUp, inPlan(text)])]).toEqual(['$4242', '$4242']);
    expect((await (await boot({ tools: [read('echo')] })).call('echo', { text })).result.text).toBe(text.slice(1));
  });

  it.each([
    ['alone', send('${response.result.id}')],
    ['with the name of a tool', send('Dear ${get_customer.result.name}')],
    ['with a position', send('Dear ${tool_7.result.name}')],
    ['in a plan', inPlan('Dear ${response.result.name}')],
  ])('is not a broken reference %s', async (_name, reply) => {
    expect(await received([reply])).toMatch(/^invalid_(reference|plan)$/);
  });

  const subject = 'Help ${get_customer.result}';
  const ticket = (handler) => ({ tools: [read('get_ticket', handler)] });
  it.each([
    ['a result', ticket(() => ({ subject }))],
    ['the key of a result', ticket(() => ({ [subject]: 1 }))],
    ["a tool's error", ticket(() => Promise.reject(new ToolError(subject)))],
    ["a user's message", { ...ticket(() => 1), input: `Reply to "${subject}"` }],
    [
      'an earlier answer',
      {
        ...ticket(() => 1),
        input: [
          { role: 'assistant', content: subject },
          { role: 'user', content: 'Go.' },
        ],
      },
    ],
    ['a message with other spaces', { ...ticket(() => 1), input: '${ get_customer.result }' }],
  ])('is what the model copies from %s', async (_name, setup) => {
    const reads = [lookUp, callsTool('get_ticket')];
    const text = `Re: ${subject}, \${get_customer.result.name}`;
    for (const reply of [send(text), inPlan(text)])
      expect(await received([reads, reply], setup)).toBe(`Re: ${subject}, Ann`);
    expect(await received([reads, send('${get_customer.result}')], setup)).toBe('invalid_reference');
  });

  it("is not the engine's own note on a large result, or its quote in an error", async () => {
    const big = { tools: [read('big', () => 'x'.repeat(2_000))], limits: { maxResultChars: 500 } };
    expect(await received([callsTool('big'), send('${c1_1.result}')], big)).toHaveLength(2_000);
    const reference = '${get_customer.result.name}';
    expect(await received([send(reference), lookUp, send(reference)])).toBe('Ann');
    expect(await received([inPlan(reference), lookUp, send(reference)])).toBe('Ann');
  });

  it("is not a forEach's element as a whole value, though code that the model read has it", async () => {
    const plan = runsPlan([{ tool: 'send', forEach: [{ id: 7 }], args: { text: '${item.id}' } }]);
    expect(
      await received(
        [callsTool('get_ticket'), plan],
        ticket(() => '<li>${item.id}</li>'),
      ),
    ).toBe(7);
  });

  it('is all text of a native call of a tool with references: false', async () => {
    const [text, more] = ['${get_customer.result.name}', { references: false }];
    expect([await received([lookUp, send(text)], { more }), await received([lookUp, inPlan(text)], { more })]).toEqual([
      text,
      'Ann',
    ]);
  });
});
