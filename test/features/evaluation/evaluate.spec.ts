import { ToolError } from 'nestjs-tool-orchestrator';
import {
  callsTool,
  evaluate,
  formatReport,
  memoryStore,
  scriptedModel,
  toCase,
} from 'nestjs-tool-orchestrator/testing';
import { answersOf, boot, fields, read, rejectionOf, write } from '../../support/boot.js';

const user = { id: 'u1' };
const mails = (to, text = 'Your parcel is late.') => callsTool('mail', { to, text });

async function openShop(options = {}) {
  const entered: string[] = [];
  const noting = (name, result) => () => (entered.push(name), result);
  const approval = { when: noting('when', true), preview: noting('preview', 'p') };
  const app = await boot({
    store: memoryStore(),
    loadUser: (id) => ({ id }),
    tools: [
      read('look', noting('look', { owner: 'ann' })),
      read('missing', () => Promise.reject(new ToolError('No such order.'))),
      write('mail', noting('mail', { id: 7 })),
      write('refund', noting('refund', 'paid'), { approval, parameters: fields({ amount: 'number' }) }),
    ],
    ...options,
  });
  const record = async (turns, input = 'Tell her.') => {
    const run = await app.orchestrator.run(input, { user, model: scriptedModel(turns) });
    entered.length = 0;
    return JSON.parse(JSON.stringify(toCase(run)));
  };
  const replay = async (one, turns, more = {}) => {
    const model = scriptedModel(turns);
    const report = await evaluate(app.app, { cases: [{ name: 'a', input: 'Go.', ...one }], user, model, ...more });
    return { report, ...report.cases[0]!, told: answersOf(model.requests.at(-1)) };
  };
  return { ...app, entered, record, replay };
}

it('turns a run into a case, which passes under other wording with no method entered and nothing stored', async () => {
  const { record, replay, entered, orchestrator, listen } = await openShop();
  const one = await record([[callsTool('look'), callsTool('missing')], mails('ann'), 'Told.']);
  expect(one).toMatchObject({
    input: 'Tell her.',
    recorded: [{ result: { owner: 'ann' } }, { error: { message: 'No such order.' } }, { tool: 'mail' }],
  });
  expect(one.expect).toEqual({ writes: [{ tool: 'mail', args: { to: 'ann' } }] });

  const events = listen();
  const { report, told } = await replay(one, [callsTool('look'), mails('ann', '包裹迟到了，抱歉。'), 'Told.']);
  expect([report.passRate, report.requests, told]).toEqual([1, 3, [{ owner: 'ann' }, { id: 7 }]]);
  expect([entered, events, (await orchestrator.listRuns({ user })).length]).toEqual([[], [], 1]);
});

it.each([
  ['another argument', [mails('eve')], /did not make mail {"to":"ann"}.*It made mail {"to":"eve"/],
  ['a missing write', [], /did not make mail/],
  ['one write more', [mails('ann'), callsTool('refund', { amount: 1 })], /^It made refund {"amount":1}/],
])('shows %s as a regression', async (_name, turns, why) => {
  const { record, replay } = await openShop();
  const one = await record([mails('ann'), 'Told.']);
  const { report: baseline } = await replay(one, [mails('ann'), 'Told.']);
  const { report } = await replay(one, [...turns, 'Told.'], { baseline });
  expect(report).toMatchObject({ passRate: 0, regressions: [one.name], cases: [{ why: expect.stringMatching(why) }] });
  expect(formatReport(report)).toMatch(/\| 0\/1 worse \| Tell her[^]*0% passed/);
});

it('gives outcomes in order with the last repeating, and makes up only that a write worked', async () => {
  const { replay } = await openShop();
  const recorded = [1, 2].map((result) => ({ tool: 'look', args: {}, result }));
  const turns = [...Array(3).fill(callsTool('look')), callsTool('look', { id: 1 }), mails('ann'), 'Done.'];
  const { told } = await replay({ recorded, expect: {} }, turns);
  expect(told).toMatchObject([1, 2, 2, { error: { code: 'not_recorded' } }, { ok: true }]);
});

it('runs only reads when they are live, and counts approvals as granted', async () => {
  const { replay, entered } = await openShop();
  const writes = [{ tool: 'refund', args: { amount: 5 } }];
  const turns = [callsTool('look'), callsTool('refund', { amount: 5 }), 'Paid.'];
  const { passed } = await replay({ expect: { writes, answerIncludes: 'Paid' } }, turns, { reads: 'live' });
  expect([passed, entered]).toEqual([1, ['look']]);
});

it('does not count a write whose arguments its tool would refuse', async () => {
  const { replay } = await openShop();
  const turns = [callsTool('refund', { amount: 5, to: 'eve' }), 'Paid.'];
  expect((await replay({ expect: { writes: [{ tool: 'refund' }] } }, turns)).passed).toBe(0);
});

it('counts each trial, and a run that fails as one that did not pass', async () => {
  const { replay } = await openShop();
  const broken = () => Promise.reject(new Error('down'));
  const { report } = await replay({ expect: { answerIncludes: 'yes' } }, ['yes', 'no', broken, 'yes'], { trials: 4 });
  expect(report).toMatchObject({ passRate: 0.5, cases: [{ passed: 2, trials: 4, why: 'Its answer lacks "yes".' }] });
});

it("replays a workflow's steps and a sub-assistant's calls without making their writes", async () => {
  const plan = { steps: [{ tool: 'mail', args: { to: 'ann' } }] };
  const { replay, entered } = await openShop({
    workflows: [{ name: 'notify', parameters: fields({}), plan }],
    assistants: { default: {}, clerk: { tools: ['mail'] } },
    subAssistants: [{ name: 'ask_clerk', assistant: 'clerk' }],
  });
  const writes = ['ann', 'bob'].map((to) => ({ tool: 'mail', args: { to } }));
  const turns = [callsTool('notify'), callsTool('ask_clerk', { task: 'Mail Bob.' }), mails('bob'), 'Sent.', 'Done.'];
  const { why } = await replay({ expect: { writes } }, turns);
  expect([why, entered]).toEqual([undefined, []]);
});

it("puts a conversation's earlier messages first", async () => {
  const { orchestrator } = await openShop({ model: scriptedModel(['Hello.', 'Bye.']) });
  const first = await orchestrator.run('Hi.', { user, conversationId: 'c' });
  const second = await orchestrator.run('Go.', { user, conversationId: 'c' });
  expect(toCase(second, { history: first.messages }).input).toMatchObject(
    ['Hi.', 'Hello.', 'Go.'].map((content) => ({ content })),
  );
});

it.each([
  [{ trails: 3 }, 'trials'],
  [{ cases: [] }, 'cases.length must be a number of at least 1'],
  [{ cases: [{ name: 'a', input: 'x', expect: { write: [] } }] }, 'write'],
  [{ cases: Array(2).fill({ name: 'a', input: 'x', expect: {} }) }, 'Two cases are named "a"'],
  [{ cases: [{ name: 'a', expect: {} }] }, 'The input of the case "a"'],
])('refuses %j', async (options: any, message) => {
  const { app } = await openShop();
  expect((await rejectionOf(evaluate(app, options))).message).toContain(message);
});

it('does not expect a write that the guard held, or the changes of an approver', async () => {
  const { record, orchestrator, replay } = await openShop({ injectionGuard: { intent: () => ['refund'] } });
  expect((await record([callsTool('look'), mails('eve')])).expect).toEqual({ writes: [] });

  const turns = [callsTool('refund', { amount: 200 }), 'Paid.'];
  const model = scriptedModel(turns);
  const { id } = await orchestrator.run('Refund.', { user, model });
  const decisions = [{ callId: 'c1_1', approve: true, args: { amount: 150 } }];
  expect((await replay(toCase(await orchestrator.resume(id, { user, model, decisions })), turns)).passed).toBe(1);
});

it("keeps the run's assistant, and expects its call of a sub-assistant that writes", async () => {
  const { orchestrator, replay } = await openShop({
    assistants: { default: { tools: [] }, desk: {}, clerk: { tools: ['mail'] } },
    subAssistants: [{ name: 'ask_clerk', assistant: 'clerk' }],
  });
  const asks = (task) => callsTool('ask_clerk', { task });
  const model = scriptedModel([asks('Mail.'), mails('ann'), 'Sent.', 'Done.']);
  const one = toCase(await orchestrator.run('Go.', { user, model, assistant: 'desk' }));
  expect([(await replay(one, [asks('Write.'), 'Done.'])).why, (await replay(one, ['Done.'])).why]).toEqual([
    undefined,
    'It did not make ask_clerk {}.',
  ]);
});

it('fails a trial that reaches a limit, and names a tool that does not exist', async () => {
  const { replay } = await openShop();
  const looping = await replay({ expect: {} }, [callsTool('look'), 'Lost.'], { limits: { maxTurns: 1 } });
  const misspelt = await replay({ expect: { writes: [{ tool: 'refnd' }] } }, ['Done.']);
  expect([looping.why, misspelt.why]).toEqual([
    expect.stringMatching(/^It reached maxTurns/),
    expect.stringMatching(/^There is no tool "refnd"/),
  ]);
});

it('puts the messages that steered a run in its case', async () => {
  let steer;
  const tools = [read('look', (_args, { runId }) => steer(runId))];
  const { orchestrator } = await boot({ tools, model: scriptedModel([callsTool('look'), 'Paris it is.']) });
  steer = (id) => orchestrator.steer(id, 'No, Paris.', { user });
  expect(toCase(await orchestrator.run('Fly to Rome.', { user })).input).toEqual([
    { role: 'user', content: 'Fly to Rome.' },
    { role: 'user', content: 'No, Paris.' },
  ]);
});
