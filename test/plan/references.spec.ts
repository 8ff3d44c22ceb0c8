import { Exclude } from 'class-transformer';
import { ToolError } from 'nestjs-tool-orchestrator';
import { callsTool, runsPlan } from 'nestjs-tool-orchestrator/testing';
import { boot, fields, read, write } from '../support/boot.js';

const SHELF = {
  owner: null,
  filter: { owner: null, open: true },
  none: [],
  byCode: { 'K-7701': { size: 'M' } },
  goods: [
    { sku: 'K-7701', name: 'Rain Jacket', size: 'M', maker: '张三丰' },
    { sku: 'K-7702', name: 'Sun Hat', size: 'M', maker: '李四光' },
    { sku: 'K-7703', name: 'Scarf', size: 'L', maker: '王五一' },
  ],
};
const optional = (properties) => fields(properties, { required: [] });
const PARAMETERS = optional({
  sku: 'string',
  count: 'integer',
  filter: optional({ owner: 'string', open: 'boolean' }),
  skus: 'array',
  note: { type: ['string', 'null'] },
});

/** The model's plan is a look at the shelf, and then `step`. `told` is all that it is sent about that. */
async function planning(step, { show = undefined as any, handler = (_args): any => 'done', ...setup } = {}) {
  const ran: any[] = [];
  const method = (args) => (ran.push(args), handler(args));
  const tools = [
    read('shelf', () => SHELF),
    write('drop', method, { parameters: PARAMETERS }),
    read('get', method, { parameters: PARAMETERS }),
  ];
  const app = await boot({ tools, ...setup });
  const steps = [
    { id: 's', tool: 'shelf', show },
    { id: 'x', ...step },
  ];
  const run = await app.play([runsPlan(steps)]);
  const [answer] = run.answers;
  return { ...app, ran, steps, error: run.calls.at(-1)!.error, told: JSON.stringify(answer), last: answer.steps[1] };
}

describe('a reference that gives null', () => {
  it.each([
    ['a write', { tool: 'drop', args: { sku: '${s.result.owner}' } }],
    ['a read', { tool: 'get', args: { sku: '${s.result.owner}' } }],
    ['text', { tool: 'drop', args: { sku: 'K-${s.result.owner}' } }],
    ['an object', { tool: 'drop', args: { filter: '${s.result.filter}' } }],
    ['a list', { tool: 'drop', args: { skus: ['${s.result.owner}'] } }],
    ['an element', { tool: 'drop', forEach: ['K-1', '${s.result.owner}'], args: { sku: '${item}' } }],
  ])('fails in %s', async (_name, step) => {
    const { ran, error } = await planning(step);
    expect([ran, error]).toEqual([[], { code: 'invalid_reference', message: expect.stringContaining('gives null') }]);
  });

  it("fails in a binding and in a program's plan", async () => {
    const dependsOn = [{ tool: 'shelf', bindings: { sku: 'result.owner' } }];
    const { registry, call, orchestrator, steps, ran } = await planning({
      tool: 'drop',
      args: { sku: '${s.result.owner}' },
    });
    registry.register(write('bound', (args) => ran.push(args), { parameters: PARAMETERS, dependsOn }));
    const calls = [await call('bound'), (await orchestrator.runPlan({ steps })).calls[1]];
    expect([calls.map(({ error }) => error.code), ran]).toEqual([['invalid_reference', 'invalid_reference'], []]);
  });

  it('reaches a nullable parameter, and a condition', async () => {
    const when = [{ left: '${s.result.owner}', op: '==', right: null }];
    expect((await planning({ tool: 'drop', when, args: { note: '${s.result.owner}' } })).ran).toEqual([{ note: null }]);
  });
});

describe("a model's write", () => {
  it.each([
    [{ args: { skus: '${s.result.none}' } }, /empty list/],
    [{ args: { skus: "${s.result.goods[?@.name=='Hat'].sku}" } }, /empty list.*Sun Hat/],
    [{ args: { skus: "${s.result.byCode[?@.size=='L']}" } }, /empty list/],
    [{ args: { sku: "${s.result.goods[?@.size=='M'][0].sku}" } }, /2 matches.*K-7701.*K-7702/],
    [{ args: { sku: "${s.result.goods[?@.size=='M'][-1].sku}" } }, /2 matches/],
    [{ forEach: "${s.result.goods[?@.size=='M'][:1]}", args: { sku: '${item.sku}' } }, /2 matches/],
    [{ args: { sku: "${s.result.goods[?@.name=='Hat'][0].sku}" } }, /matched nothing.*Rain Jacket/],
    [{ args: { count: '${s.result.goods.length}' } }, /length is not supported/],
    [{ args: { sku: '${s.result.goods.sort()[0].sku}' } }, /sort\(\) are not supported/],
  ])('is refused for %j', async (step, words) => {
    const { ran, error } = await planning({ tool: 'drop', ...step });
    expect([ran, error]).toEqual([[], { code: 'invalid_reference', message: expect.stringMatching(words) }]);
  });

  it("takes a filter's only match, where a read or a program may take the first of several", async () => {
    const pick = (size) => ({ sku: `\${s.result.goods[?@.size=='${size}'][0].sku}` });
    const { orchestrator, steps, ran } = await planning({ tool: 'drop', args: pick('M') });
    await orchestrator.runPlan({ steps });
    const others = [
      await planning({ tool: 'get', args: pick('M') }),
      await planning({ tool: 'drop', args: pick('L') }),
    ];
    expect([ran, ...others.map((one) => one.ran)].flat().map(({ sku }) => sku)).toEqual(['K-7701', 'K-7701', 'K-7703']);
  });
});

describe('what show has hidden', () => {
  const quoting = {
    handler: ({ sku }) => Promise.reject(new ToolError(`找不到${sku}，${sku.split(' ').at(-1)} is gone.`)),
  };
  it.each([
    { tool: 'get', args: { count: '${s.result.goods[0].name}' } },
    { tool: 'get', args: { sku: '${s.result.goods[0]}' } },
    { tool: 'get', args: { sku: '${s.result.goods[0].maker}' } },
    { tool: 'drop', args: { sku: 'Item ${s.result.goods[0].sku}' } },
    { tool: 'drop', args: { sku: '尊敬的${s.result.goods[0].maker}先生' } },
    { tool: 'get', forEach: '${s.result.goods}', args: { sku: '${item.sku}' } },
    { tool: 'get', forEach: '${s.result.goods}', args: { count: '${item.name}' } },
    { tool: 'get', forEach: '${s.result.goods[0]}' },
    { tool: 'get', args: { sku: '${s.result.byCode.x}' } },
    { tool: 'get', forEach: "${s.result.goods[?@.name=='Hat']}" },
    { tool: 'get', when: [{ left: '${s.result.goods[0].name}', op: '>', right: 1 }] },
    { tool: 'drop', args: { sku: "${s.result.goods[?@.size=='M'][0].sku}" } },
  ])('is in no error or note of %j', async (step) => {
    const secrets = /770\d|Jacket|张三/;
    const lastOf = async (show) => JSON.stringify((await planning(step, { show, ...quoting })).last);
    expect(await lastOf(undefined)).toMatch(secrets);
    for (const show of [[], ['goods.size']]) expect(await lastOf(show)).not.toMatch(secrets);
  });

  it('is not among the matches, also if it is a flag, nor at the end of a long text', async () => {
    const rows = [1, 2].map((id) => ({ id, team: 'x', isIll: true, cv: `${'word '.repeat(900)}THE END` }));
    const { play } = await boot({
      tools: [read('staff', () => rows), write('drop', ({ cv }) => Promise.reject(new ToolError(cv)))],
    });
    for (const cv of ["${s.result[?@.team=='x'][0].cv}", '${s.result[0].cv}']) {
      const { calls } = await play([
        runsPlan([
          { id: 's', tool: 'staff', show: ['id'] },
          { tool: 'drop', args: { cv } },
        ]),
      ]);
      expect(calls[1]!.error!.message).toMatch(/: \{"id":1\}, \{"id":2\}\.$|^\[hidden\]$/);
    }
  });

  it('leaves what was shown, and the rest of the message', async () => {
    const step = { tool: 'drop', args: { sku: "${s.result.goods[?@.size=='M'][0].sku}" } };
    expect((await planning(step, { show: ['goods.name'] })).error!.message).toContain(
      '{"name":"Rain Jacket"}, {"name":"Sun Hat"}',
    );
    const { error } = await planning(
      { tool: 'get', args: { sku: '${s.result.goods[0].sku}' } },
      { show: [], ...quoting },
    );
    expect(error!.message).toBe('找不到[hidden]，[hidden] is gone.');
  });

  it.each([encodeURIComponent, (text) => text.toUpperCase()])('is not quoted in another form %#', async (form) => {
    const handler = ({ sku }) => Promise.reject(new ToolError(`No /${form(sku)}`));
    const { error } = await planning(
      { tool: 'get', args: { sku: '${s.result.goods[0].name}' } },
      { show: [], handler },
    );
    expect(error!.message).toBe('No /[hidden]');
  });

  it("is not in a workflow's error", async () => {
    const steps = [
      { id: 's', tool: 'shelf', show: [] },
      { id: 'g', tool: 'get', args: { sku: '${s.result.goods[0].sku}' } },
    ];
    const { error } = await planning({ tool: 'flow' }, {
      ...quoting,
      workflows: [{ name: 'flow', plan: { steps } }],
    } as any);
    expect(error!.message).toMatch(/^Step g: 找不到\[hidden\]/);
  });
});

describe('the answer to a plan', () => {
  it('says that a list had nothing, and what was there', async () => {
    const notes = await Promise.all(
      ["${s.result.goods[?@.name=='Jacket']}", '${s.result.none}'].map(
        async (forEach) => (await planning({ tool: 'drop', forEach })).last,
      ),
    );
    expect(notes).toMatchObject([
      { status: 'ok', note: expect.stringContaining('"Rain Jacket", "Sun Hat", "Scarf"') },
      { status: 'ok', note: expect.stringContaining('made no call') },
    ]);
  });

  it('has no error for a false condition', async () => {
    const { last } = await planning({ tool: 'drop', when: [{ left: '${s.result.none}', op: 'not_empty' }] });
    expect(last).toEqual({ id: 'x', status: 'skipped', note: 'Not run, because its "when" is false.' });
  });

  it('gives the same error of many elements once', async () => {
    const handler = () => Promise.reject(new ToolError('Closed today.'));
    const { told, last } = await planning(
      { tool: 'get', forEach: ['a', 'b', 'c'], args: { sku: '${item}' } },
      { handler },
    );
    expect([told.split('Closed today').length - 1, last.items]).toMatchObject([
      1,
      [{ indexes: [0, 1, 2], items: ['a', 'b', 'c'] }],
    ]);
  });

  it.each([
    [SHELF, ['owner', "goods[?@.size=='L'].sku"], { owner: null, "goods[?@.size=='L'].sku": ['K-7703'] }],
    [SHELF.goods, ['[1:].sku'], { '[1:].sku': ['K-7702', 'K-7703'] }],
    [[SHELF], ['goods[0].sku'], [{ 'goods[0].sku': 'K-7701' }]],
  ])("shows a reference's paths %#", async (result, show, shown) => {
    const { play } = await boot({ tools: [read('shelf', () => result)] });
    expect((await play([runsPlan([{ id: 's', tool: 'shelf', show }])])).answers[0].steps[0].result).toEqual(shown);
  });

  it('says how to read the rest of a large result, and that works', async () => {
    const { play } = await boot({ tools: [read('rows', () => Array.from({ length: 9_000 }, (_, id) => ({ id })))] });
    const { answers } = await play([callsTool('rows'), runsPlan([{ id: 'r', tool: 'rows', show: ['[8998:]'] }])]);
    expect(answers).toMatchObject([
      { tooLarge: expect.stringContaining('"show"') },
      { steps: [{ result: { '[8998:]': [{ id: 8_998 }, { id: 8_999 }] } }] },
    ]);
  });
});

it.each([
  ['an envelope', (own) => ({ data: { attributes: own } })],
  ['a list', (own) => [own]],
])('hides an excluded field that toJSON() puts in %s', async (_name, wrap) => {
  class Member {
    name = 'Ann';
    @Exclude() pin = '4711';
    toJSON() {
      return wrap(Object.assign({}, this));
    }
  }
  class Team {
    @Exclude() key = 1;
    lead = new Member();
  }
  const { call } = await boot({ tools: [read('get', () => [new Member(), new Team()])] });
  expect((await call('get')).result).toEqual([wrap({ name: 'Ann' }), { lead: wrap({ name: 'Ann' }) }]);
});

it('keeps the field of another record that only has the value of an excluded one', async () => {
  class Cart {
    @Exclude() id = 1;
    toJSON() {
      return { lines: [{ id: 1, name: 'Tea' }] };
    }
  }
  const { call } = await boot({ tools: [read('get', () => new Cart())] });
  expect((await call('get')).result).toEqual({ lines: [{ id: 1, name: 'Tea' }] });
});
