import { callsTool, runsPlan, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { boot, read, rejectionOf, statusesOf, write } from '../../support/boot.js';
import { chatAt } from '../../support/chat.js';
import { HeaderGuard } from '../../support/http.js';
import { stores } from '../../support/stores.js';
import { until } from '../../support/time.js';

const user = { id: 'u1' };
const WAIT = 'Wait, not that order.';

describe(`steering on ${stores.name}`, () => {
  /** The tool `hear` steers its own run, so that the message comes at a known moment. */
  async function bootSteered(turns, { tools = [], ...options }: any = {}) {
    const done: string[] = [];
    const model = scriptedModel(turns);
    const steer = () => app.orchestrator.steer(events[0]!.runId, WAIT, { user });
    const app = await boot({
      store: stores.open(),
      model,
      tools: [
        read('hear', steer),
        write('hear_and_write', steer),
        write('pay', () => done.push('pay')),
        write('ask', () => done.push('ask'), { approval: true }),
        ...tools,
      ],
      ...options,
    });
    const events = app.listen();
    return { ...app, model, done, events, steer, start: (more = {}) => app.orchestrator.run('Go.', { user, ...more }) };
  }
  const lastOf = (request, count) =>
    request.messages.slice(-count).map(({ role, content }) => (role === 'user' ? content : role));

  it('skips the writes that were due, and lets the model send them again once it has seen the message', async () => {
    const plan = runsPlan([{ tool: 'hear' }, { tool: 'pay' }]);
    const { start, model, done, events } = await bootSteered([plan, callsTool('pay'), 'Done.']);
    expect([statusesOf(await start()), done]).toEqual([['ok', 'skipped', 'ok'], ['pay']]);
    expect(lastOf(model.requests[1], 2)).toEqual(['tool', WAIT]);
    expect(events.filter(({ type }) => type === 'message_added')).toMatchObject([{ text: WAIT }]);
  });

  it('skips the writes of a reply that was being written, and takes one more turn after an answer', async () => {
    const late = (reply) => async () => (await app.steer(), reply);
    const app = await bootSteered([late(callsTool('pay')), late('Paid.'), 'Stopped.']);
    const run = await app.start({ conversationId: 'c' });
    expect([run.text, statusesOf(run), lastOf(app.model.requests[2], 3)]).toEqual([
      'Stopped.',
      ['skipped'],
      [WAIT, 'assistant', WAIT],
    ]);
    expect((await app.orchestrator.getConversation('c', { user })).messages).toEqual(run.messages);
  });

  it('keeps the answer to a message that came in the last turn', async () => {
    const { start } = await bootSteered([callsTool('hear'), 'Stopped.']);
    expect(lastOf(await start({ limits: { maxTurns: 1 } }), 2)).toEqual([WAIT, 'assistant']);
  });

  it("keeps the message for useChat's Retry", async () => {
    const http = { guards: [HeaderGuard] };
    const app = await bootSteered([callsTool('hear'), new Error('Down.'), 'Stopped.'], { platform: 'express', http });
    const { chat } = chatAt(app.url, { conversationId: 'c' });
    await chat.sendMessage({ text: 'Pay.' });
    await chat.regenerate();
    expect(lastOf(app.model.requests[2], 1)).toEqual([WAIT]);
  });

  it('stops a write that was waiting for its limit', async () => {
    const slow = write('slow', async ({ n }) => n === 1 && app.steer(), { resilience: { concurrency: { limit: 1 } } });
    const app = await bootSteered([[callsTool('slow', { n: 1 }), callsTool('slow', { n: 2 })], 'Done.'], {
      tools: [slow],
    });
    expect(statusesOf(await app.start())).toEqual(['ok', 'skipped']);
  });

  it('lets a workflow that has started finish', async () => {
    const workflows = [{ name: 'flow', plan: { steps: [{ tool: 'hear_and_write' }, { tool: 'pay' }] } }];
    const { start, done } = await bootSteered([callsTool('flow'), 'Done.'], { workflows });
    expect([statusesOf(await start()), done]).toEqual([['ok', 'ok', 'ok'], ['pay']]);
  });

  it('drops an approval that it would have parked for, with the steps after it', async () => {
    const hearLate = read('hear_late', () =>
      until(() => app.events.some(({ type }) => type === 'call_parked')).then(app.steer),
    );
    const app = await bootSteered(
      [[runsPlan([{ tool: 'ask' }, { tool: 'pay' }]), callsTool('hear_late')], 'Stopped.'],
      { tools: [hearLate] },
    );
    const run = await app.start();
    expect([run.status, statusesOf(run), app.done]).toEqual(['completed', ['skipped', 'skipped', 'ok'], []]);
  });

  it("stops a child's write, and counts as the user's words for the guard", async () => {
    const options = {
      assistants: { clerk: {} },
      subAssistants: [{ name: 'clerk', assistant: 'clerk' }],
      injectionGuard: { intent: (messages) => (messages.length === 2 ? ['pay'] : []) },
    };
    const turns = [
      callsTool('clerk', { task: 'Pay.' }),
      callsTool('hear'),
      callsTool('pay'),

      callsTool('pay', { order: 'that order' }),
      'Done.',
    ];
    const { start, done, model } = await bootSteered(turns, options);
    expect([(await start()).status, done]).toEqual(['completed', ['pay']]);
    expect(model.requests[3]!.messages.at(-2)!.content).toContain('did not finish');
  });

  it('refuses a stranger, blank text, a plan, and a run that has parked or ended', async () => {
    const refusal = async (id, text = WAIT, who = user) =>
      (await rejectionOf(app.orchestrator.steer(id, text, { user: who }))).code;
    const codes: string[] = [];
    const tries = async () => {
      codes.push(await refusal(app.events[0]!.runId, WAIT, { id: 'u2' }), await refusal(app.events[0]!.runId, ' '));
      return callsTool('ask');
    };
    const app = await bootSteered([tries, 'Done.']);
    for (const { id } of [
      await app.start(),
      await app.start(),
      await app.orchestrator.runPlan({ steps: [{ tool: 'ask' }] }, { user }),
    ])
      codes.push(await refusal(id));
    expect(codes).toEqual(['not_found', 'invalid_input', 'run_ended', 'run_ended', 'invalid_input']);
  });

  it('needs no store', async () => {
    const model = scriptedModel([runsPlan([{ tool: 'hear' }, { tool: 'pay' }]), 'Done.']);
    const { orchestrator } = await boot({
      tools: [read('hear', (_args, { runId }) => orchestrator.steer(runId, WAIT, { user })), write('pay')],
    });
    expect(statusesOf(await orchestrator.run('Go.', { user, model }))).toEqual(['ok', 'skipped']);
  });
});
