import { jest } from '@jest/globals';
import { toMermaid, ToolError } from 'nestjs-tool-orchestrator';
import { callsTool, runsPlan } from 'nestjs-tool-orchestrator/testing';
import { boot, fields, read, rejectionOf, statusesOf, write } from '../support/boot.js';
import { HeaderGuard, jsonOf, PLATFORMS, post } from '../support/http.js';
import { elapse, freezeTime, sleep } from '../support/time.js';

const ORDERS = [
  { id: 1, status: 'late', buyer: { name: 'a', phone: 'p1' } },
  { id: 2, status: 'done', buyer: { name: 'b', phone: 'p2' } },
  { id: 3, status: 'late', buyer: { name: 'a', phone: 'p1' } },
];
const byId = { parameters: fields({ id: 'integer' }) };
const refuse13 = async ({ id }) =>
  sleep(10).then(() => (id === 13 ? Promise.reject(new ToolError('Unlucky.')) : id * 10));

async function bootShop(options = {}, more: any[] = []) {
  const pay = jest.fn(refuse13);
  const tools = [
    read('orders', () => ORDERS),
    read('track', refuse13, byId),
    write('pay', pay, byId),
    read('echo'),
    write('note'),
    ...more,
  ];
  const app = await boot({ tools, ...options });
  freezeTime();
  const runSteps = (...steps) => elapse(app.orchestrator.runPlan({ steps }));
  return { ...app, pay, runSteps, play: (turns) => elapse(app.play(turns)) };
}

const orders = { id: 'o', tool: 'orders' };
const each = (id, tool, forEach, more = {}) => ({ id, tool, forEach, args: { id: '${item}' }, ...more });
const echo = (v, more = {}) => ({ tool: 'echo', args: { v }, ...more });
const IF_NOT = [{ left: 1, op: '==', right: 2 }];

describe('forEach', () => {
  it('makes one call for each element, in parallel, and lists the results', async () => {
    const { runSteps } = await bootShop();
    const { calls } = await runSteps(
      orders,
      each('t', 'track', "${o.result[?@.status=='late'].id}"),
      echo('${t.result}'),
    );
    expect(calls).toMatchObject([
      { step: 'o' },
      { step: 't', args: { id: 1 }, startedAt: 0, dependsOn: [calls[0].id] },
      { step: 't', args: { id: 3 }, startedAt: 0, dependsOn: [calls[0].id] },
      { result: { v: [10, 30] }, dependsOn: [calls[1].id, calls[2].id] },
    ]);
  });

  it('gives an empty list for no elements', async () => {
    const { runSteps } = await bootShop();
    expect((await runSteps(each('t', 'pay', []), echo('${t.result}'))).calls).toMatchObject([{ result: { v: [] } }]);
  });

  it('runs writes in order, and stops at the first that does not succeed', async () => {
    const { runSteps } = await bootShop();
    const run = await runSteps(each('p', 'pay', [1, 2, 13, 4]), { tool: 'note' });
    expect(statusesOf(run)).toEqual(['ok', 'ok', 'failed', 'skipped', 'skipped']);
    expect(run.calls.slice(0, 3).map(({ startedAt }) => startedAt)).toEqual([0, 10, 20]);
  });

  it('starts no element if one is invalid', async () => {
    const { runSteps, pay } = await bootShop();
    const run = await runSteps(each('p', 'pay', [1, 'two', 3]));
    expect(statusesOf(run)).toEqual(['skipped', 'failed', 'skipped']);
    expect(pay).not.toHaveBeenCalled();
  });

  it('starts no element unless all fit in maxCalls', async () => {
    const { runSteps, pay } = await bootShop({ limits: { maxCalls: 3 } });
    expect((await runSteps(each('p', 'pay', [1, 2, 3, 4]))).calls).toMatchObject([
      { step: 'p', error: { code: 'too_many_calls' } },
    ]);
    expect(pay).not.toHaveBeenCalled();
    expect(statusesOf(await runSteps(each('p', 'pay', [1, 2, 3])))).toEqual(['ok', 'ok', 'ok']);
  });

  it('fails on a value that is not a list', async () => {
    const { runSteps } = await bootShop();
    expect((await runSteps(orders, each('t', 'track', '${o.result[0]}'))).calls[1].error!.message).toContain(
      'needs a list',
    );
  });

  it('leaves what a false "when" skipped out of .result, and keeps it in .items', async () => {
    const { runSteps } = await bootShop();
    const when = [{ left: '${item}', op: '!=', right: 2 }];
    const { calls } = await runSteps(each('p', 'pay', [1, 2, 3], { when }), echo(['${p.result}', '${p.items[1]}']));
    expect(calls[3].result.v).toEqual([[10, 30], { item: 2, status: 'skipped', result: null }]);
  });

  it('lets only the steps that read .items go on after a failed element', async () => {
    const { runSteps } = await bootShop();
    const report = (n) => ({ tool: 'note', args: { n, failed: "${t.items[?@.status!='ok'].item}" } });
    const run = await runSteps(
      each('t', 'track', [1, 13]),
      report(1),
      report(2),
      { tool: 'note' },
      echo('${t.result}'),
    );
    expect(statusesOf(run)).toEqual(['ok', 'failed', 'ok', 'ok', 'skipped', 'skipped']);
    expect(run.calls[2].result.failed).toEqual([13]);
    expect(run.calls[5].error!.message).toContain('Element 1: Unlucky.');
  });

  it('never expands text that is in an element', async () => {
    const { runSteps } = await bootShop({}, [read('evil', () => ['${o.result}'])]);
    const { calls } = await runSteps(orders, { id: 'e', tool: 'evil' }, echo('${item}', { forEach: '${e.result}' }));
    expect(calls[2].result).toEqual({ v: '${o.result}' });
  });

  it('runs no write for elements that came from a fallback', async () => {
    const guess = read('guess', () => Promise.reject(new Error('down')), {
      resilience: { retry: false, fallback: [1] },
    });
    const { runSteps } = await bootShop({}, [guess]);
    const { calls } = await runSteps(
      { id: 'g', tool: 'guess' },
      each('t', 'track', '${g.result}'),
      each('p', 'pay', '${t.result}'),
    );
    expect(calls.slice(1)).toMatchObject([
      { fromFallback: true },
      { status: 'skipped', error: { code: 'fallback_input' } },
    ]);
  });
});

describe('forEach and "when" with @DependsOn', () => {
  const byUser = {
    parameters: fields({ userId: 'string' }),
    dependsOn: [{ tool: 'user', bindings: { userId: 'result' } }],
  };
  const linked = () => [
    read('user', ({ phone }) => `id-${phone}`, { parameters: fields({ phone: 'string' }) }),
    read('profile', undefined, byUser),
    write('gift', undefined, byUser),
    write('ship', undefined, { dependsOn: [{ tool: 'track' }] }),
  ];
  const forBuyers = (tool) => ({ tool, forEach: '${o.result}', args: { phone: '${item.buyer.phone}' } });
  const lookUps = ({ calls }) => calls.filter(({ tool }) => tool === 'user').map(({ args }) => args.phone);

  it('shares equal prerequisites between reads, but not across writes', async () => {
    const { runSteps } = await bootShop({}, linked());
    expect(lookUps(await runSteps(orders, forBuyers('profile'), forBuyers('profile')))).toEqual(['p1', 'p2']);
    const run = await runSteps(orders, forBuyers('gift'));
    expect(lookUps(run)).toEqual(['p1', 'p2', 'p1']);
    expect(run.calls.at(-1)!.result).toEqual({ userId: 'id-p1' });
  });

  it('adds a prerequisite only if the condition holds', async () => {
    const { runSteps } = await bootShop({}, linked());
    const gift = (phone, right) => ({ tool: 'gift', args: { phone }, when: [{ left: 1, op: '==', right }] });
    const run = await runSteps(gift('no', 2), gift('yes', 1));
    expect(lookUps(run)).toEqual(['yes']);
    expect(run.calls[2].dependsOn).toContain(run.calls[1].id);
  });

  it('finds a missing lent argument before anything runs', async () => {
    const { runSteps } = await bootShop({}, linked());
    await expect(runSteps({ tool: 'note' }, { tool: 'gift', forEach: [1] })).rejects.toThrow('phone is required');
  });

  it.each([each('t', 'track', []), { tool: 'track', args: { id: 1 }, when: IF_NOT }])(
    'is not satisfied by %j',
    async (check) => {
      const { runSteps } = await bootShop({}, linked());
      expect((await runSteps(check, { tool: 'ship' })).calls.at(-1)).toMatchObject({ tool: 'ship', status: 'skipped' });
    },
  );
});

describe('"when"', () => {
  it('skips the step and those that reference it, and is no failure', async () => {
    const { runSteps } = await bootShop();
    const run = await runSteps(
      echo(1, { id: 'a', when: IF_NOT }),
      { tool: 'note', args: { v: '${a.result}' } },
      { tool: 'note' },
      echo(2, { after: ['a'] }),
    );
    expect(statusesOf(run)).toEqual(['skipped', 'skipped', 'ok', 'ok']);
  });

  it('does not let a skipped write hide an earlier failure', async () => {
    const { runSteps } = await bootShop();
    const run = await runSteps({ tool: 'track', args: { id: 13 } }, { tool: 'note', when: IF_NOT }, { tool: 'note' });
    expect(statusesOf(run)).toEqual(['failed', 'skipped', 'skipped']);
  });

  it('guards the paths of later conditions and of the arguments', async () => {
    const { runSteps } = await bootShop();
    const lost = "${o.result[?@.status=='lost']";
    const when = [
      { left: `${lost}}`, op: 'not_empty' },
      { left: `${lost}[0].id}`, op: '>', right: 0 },
    ];
    expect((await runSteps(orders, echo(`${lost}[0]}`, { when }))).calls[1].error!.code).toBe('condition_false');
  });

  it('fails the step on mixed types, so that no later write runs', async () => {
    const { runSteps } = await bootShop();
    const run = await runSteps(orders, echo(1, { when: { left: '${o.result[0].status}', op: '>', right: 1 } }), {
      tool: 'note',
    });
    expect(run.calls.map(({ error }) => error?.code)).toEqual([undefined, 'invalid_condition', 'dependency_failed']);
  });
});

it('runs no write after a write that only fell back', async () => {
  const resilience = { fallback: 'queued', breaker: { minCalls: 1 } };
  const { runSteps } = await bootShop({}, [write('charge', () => Promise.reject(new Error('down')), { resilience })]);
  await runSteps({ tool: 'charge' });
  await runSteps({ tool: 'charge' });
  expect(statusesOf(await runSteps({ tool: 'charge' }, { tool: 'note' }))).toEqual(['fallback', 'skipped']);
});

describe('an unsound plan', () => {
  it('is refused with every fault, before its first write', async () => {
    const { runSteps, pay } = await bootShop();
    const { faults } = await rejectionOf(
      runSteps(
        { id: 'p', tool: 'pay', args: { id: 1 } },
        { id: 'p', tool: 'refund' },
        { tool: 'track', args: { id: 'x' }, foreach: [] },
        echo(['${later.result}', '${nobody.result}', '${p.id}', '${item.id}', '{{p.result.id}}', 'p.result']),
        echo(1, { id: 'later', when: [{ left: 1, op: 'is' }], forEach: 'all' }),
      ),
    );
    for (const words of [
      'An earlier step has the id "p"',
      'Unknown tool "refund". The tools are: orders',
      'Step 3: Invalid arguments: id must be an integer',
      '"foreach" is not a key of a step. The keys are: id, tool, args, forEach',
      'Move "later" before',
      'no call is named "nobody". You can use: p',
      'Write ${p.result.id}',
      'Give it "forEach"',
      'a reference is written ${p.result.id}',
      'a reference is written ${p.result}',
      '"op" is one of: ==',
      '"forEach" must be a list',
    ]) {
      expect(faults).toContainEqual(expect.stringContaining(words));
    }
    expect(pay).not.toHaveBeenCalled();
  });

  const loop: any = { tool: 'echo' };
  loop.args = loop;
  it.each([
    [null, 'A plan is'],
    [{ steps: [] }, 'at least one step'],
    [{ steps: [7] }, 'A step is an object'],
    ['{"steps":[', 'not JSON'],
    [{ steps: [loop] }, 'holds itself'],
    [`${'['.repeat(100_000)}${']'.repeat(100_000)}`, 'nested more than 64'],
    [{ steps: Array(1_001).fill(orders) }, 'has 1001 steps'],
    [{ steps: [echo('x'.repeat(300_000))] }, 'over the limit'],
    [{ steps: [{ tool: 'pay', args: { id: 2 ** 60 } }] }, 'too large'],
    [{ steps: [each('a', 'pay', [1], { args: { id: '{item.id}' } })] }, 'is written ${item.id}'],
  ])('case %#', async (plan: any, message) => {
    const { orchestrator } = await bootShop({ limits: { maxValueBytes: 250_000 } });
    await expect(orchestrator.runPlan(plan)).rejects.toMatchObject({
      code: 'invalid_plan',
      message: expect.stringContaining(message),
    });
  });
});

it.each([
  '```json\n{"steps":[{"id":"a","tool":"echo","args":{"v":1}}]}\n```',
  [{ id: 'a', tool: 'echo', args: '{"v":1}', when: null, forEach: '', after: [], show: null }],
  { steps: '[{"id":"a","tool":"echo","args":{"v":1},"when":{"left":1,"op":"=","right":"1.0"}}]' },
])('reads a plan as people and models write it, case %#', async (plan: any) => {
  const { orchestrator } = await bootShop();
  expect((await orchestrator.runPlan(plan)).calls).toMatchObject([{ step: 'a', result: { v: 1 } }]);
});

describe('run_plan', () => {
  it('is offered, briefly, unless plans are off', async () => {
    const { model } = await (await bootShop()).play([]);
    const offered = model.requests[0].tools[0];
    expect(offered.function.name).toBe('run_plan');
    expect(JSON.stringify(offered).length).toBeLessThan(1_500);

    const off = await (await bootShop({ plans: false })).play([runsPlan([orders])]);
    expect(JSON.stringify(off.model.requests[0].tools)).not.toContain('run_plan');
    expect(off.answers[0].error.code).toBe('unknown_tool');
  });

  it('answers with the fields of "show", while references see all', async () => {
    const { play } = await bootShop();
    const { answers, turns } = await play([
      runsPlan([
        { ...orders, show: [] },
        echo('${o.result[:1]}', { id: 'e', show: ['v.id', 'v[*].buyer.name'] }),
        { ...orders, id: 'typo', show: ['ID'] },
      ]),
    ]);
    expect(turns).toBe(2);
    expect(answers[0]).toEqual({
      status: 'ok',
      steps: [
        { id: 'o', status: 'ok' },
        { id: 'e', status: 'ok', result: { v: [{ id: 1, buyer: { name: 'a' } }] } },
        {
          id: 'typo',
          status: 'ok',
          result: [{}, {}, {}],
          note: '"show" found no ID. The fields are: id, status, buyer.',
        },
      ],
    });
  });

  it('says which elements took effect', async () => {
    const { play } = await bootShop();
    const { answers } = await play([runsPlan([each('p', 'pay', [1, 13, 3])])]);
    expect(answers[0]).toMatchObject({
      status: 'incomplete',
      steps: [
        {
          status: 'failed',
          counts: { ok: 1, failed: 1, skipped: 1 },
          items: [{ result: 10 }, { item: 13 }, { status: 'skipped' }],
        },
      ],
    });
  });

  it('reuses finished results, and repeats no write, when the model repairs its plan', async () => {
    const { play, pay } = await bootShop();
    const { calls } = await play([
      runsPlan([orders, each('p', 'pay', [1, 13, 3])]),
      runsPlan([each('again', 'pay', '${o.result[*].id}'), echo('${p.items[*].status}')]),
    ]);
    expect(pay.mock.calls.map(([{ id }]) => id)).toEqual([1, 13, 2, 3]);
    expect(calls.at(-1)!.result.v).toEqual(['ok', 'failed', 'skipped']);
  });

  it('tells the model every fault, and still runs the other calls of the reply', async () => {
    const { play, pay } = await bootShop();
    const plan = runsPlan([{ id: 'p', tool: 'pay', args: { id: 1 } }, { tool: 'nope' }, echo('${x.result}')]);
    const { answers } = await play([
      [
        plan,
        callsTool('track', { id: 1 }),
        callsTool('echo', { v: '${tool_2.result}' }),
        callsTool('echo', { v: '${p.result}' }),
      ],
    ]);
    expect(answers).toMatchObject([
      { error: { code: 'invalid_plan' }, faults: { length: 2 } },
      10,
      { v: 10 },
      { status: 'skipped' },
    ]);
    expect(pay).not.toHaveBeenCalled();
  });

  it('runs nothing of a plan that the token limit cut off', async () => {
    const { play, pay } = await bootShop();
    const { answers } = await play([
      { ...callsTool('run_plan', '{"steps":[{"tool":"pay","args":{"id":1}},'), truncated: true },
    ]);
    expect([answers[0].faults[0], pay.mock.calls]).toEqual([expect.stringContaining('cut off'), []]);
  });
});

describe('passing by reference', () => {
  const rows = Array.from({ length: 50_000 }, (_, id) => ({ id, text: `"行"\\${'x'.repeat(80)}` }));
  const big = () => [
    read('export', () => ({ rows, total: rows.length })),
    write('upload', ({ data }) => JSON.stringify(data) === JSON.stringify(rows)),
  ];
  const growthOf = ({ requests }) =>
    requests.slice(1).map((request, n) => JSON.stringify(request).length - JSON.stringify(requests[n]).length);

  it.each([
    ['a call', callsTool('export')],
    ['several calls', [1, 2, 3, 4, 5].map((n) => callsTool('export', { n }))],
    [
      'a plan',
      runsPlan([
        { id: 'a', tool: 'export' },
        { id: 'b', tool: 'export', forEach: [1, 2] },
      ]),
    ],
  ])('takes 5 MB from %s to a later tool whole', async (_name, first) => {
    const { play } = await bootShop({}, big());
    const upload = ({ messages }) => {
      const told = JSON.parse(messages[2].content);
      const { reference, shape, start } = told.steps?.[0] ?? told;
      expect([shape, start.rows[0], start.total]).toEqual([
        '{rows:{id:number,text:string}[50000],total:number}',
        rows[0],
        50_000,
      ]);
      return callsTool('upload', { data: reference.replace('}', '.rows}') });
    };
    const { answers, model } = await play([first, upload]);
    expect(answers.at(-1)).toBe(true);
    expect(Math.max(...growthOf(model))).toBeLessThan(20_000);
  });

  it('shows the small results of a reply whole', async () => {
    const { play } = await bootShop({}, big());
    expect((await play([[callsTool('export'), callsTool('orders')]])).answers[1]).toEqual(ORDERS);
  });
});

it('draws a run as Mermaid, with names as text', async () => {
  const { runSteps, play } = await bootShop();
  const run = await runSteps(orders, each('t', 'track', '${o.result[:2].id}'), { id: 'n', tool: 'note', when: IF_NOT });
  expect(toMermaid(run).replace(/\n *classDef.*/g, '')).toBe(`flowchart LR
  c1_1["o: orders<br>ok, 0 to 0 ms"]:::ok
  subgraph c1_2["t"]
    c1_2_i0["track<br>ok, 0 to 10 ms"]:::ok
    c1_2_i1["track<br>ok, 0 to 10 ms"]:::ok
  end
  c1_3["n: note<br>skipped"]:::skipped
  c1_1 --> c1_2
  c1_1 --> c1_3
  c1_2 --> c1_3`);
  expect(toMermaid(await play([callsTool('"]\n<b>')]))).toContain('c1_1["#34;#93;#10;#60;b#62;<br>failed"]');
});

describe.each(PLATFORMS)('POST /plans on %s', (platform) => {
  const serve = (http) =>
    boot({ platform, tools: [read('echo'), write('pay')], http: { guards: [HeaderGuard], ...http } });

  it('exists only with http.plans', async () => {
    const { url } = await serve({});
    expect((await post(`${url}/plans`, { steps: [echo(1)] })).status).toBe(404);
  });

  it("returns results, within the caller's permissions", async () => {
    const { url } = await serve({ plans: true, options: () => ({ tools: ['echo'] }) });
    expect((await jsonOf(post(`${url}/plans`, { steps: [echo(1)] }))).calls[0].result).toEqual({ v: 1 });
    const refused = await post(`${url}/plans`, { steps: [{ tool: 'pay' }] });
    expect([refused.status, (await jsonOf(refused)).error.faults]).toEqual([
      400,
      [expect.stringContaining('The tools are: echo.')],
    ]);
  });
});

it('takes an operator in any letter case', async () => {
  const { orchestrator } = await boot({ tools: [read('look')] });
  const steps: any = ['IN', 'Contains'].map((op) => ({ tool: 'look', when: [{ left: 'a', op, right: 'ab' }] }));
  expect(statusesOf(await orchestrator.runPlan({ steps }))).toEqual(['ok', 'skipped']);
});
