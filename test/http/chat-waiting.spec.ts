import { lastAssistantMessageIsCompleteWithApprovalResponses, lastAssistantMessageIsCompleteWithToolCalls } from 'ai';
import { callsTool, memoryStore, runsPlan, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { answersOf, boot, fields, write } from '../support/boot.js';
import { chatAt } from '../support/chat.js';
import { HeaderGuard } from '../support/http.js';
import { sleep, until } from '../support/time.js';

const user = { id: 'u1' };
const boss = { id: 'boss' };
const sendAutomaticallyWhen = (state) =>
  lastAssistantMessageIsCompleteWithApprovalResponses(state) || lastAssistantMessageIsCompleteWithToolCalls(state);

async function bootChat(turns, body: any = { conversationId: 'c' }, onToolCall?) {
  const done: unknown[] = [];
  const doing = (name, more) => write(name, (args) => done.push(args.n ?? name), more);
  const model = scriptedModel(turns);
  const app = await boot({
    platform: 'express',
    http: { guards: [HeaderGuard] },
    store: memoryStore(),
    model,
    tools: [
      { name: 'ask', parameters: fields({ question: 'string' }), returns: { type: 'string' }, client: true },
      doing('send', { approval: { preview: ({ n }) => ({ to: n }) } }),
      doing('refund', { approval: { by: ({ id }) => id === 'boss' } }),
      doing('pay', { deferred: true }),
      doing('note', {}),
    ],
  });
  let posts = 0;
  const counting = { fetch: (...request: [any, any]) => (posts++, fetch(...request)) };
  const client = chatAt(app.url, body, counting, { sendAutomaticallyWhen, onToolCall });
  const { chat, parts } = client;
  /** Waits for this many requests, and checks that the client sends no more by itself. */
  const after = async (count) => {
    await until(() => posts >= count && /ready|error/.test(chat.status));
    await sleep(30);
    expect([posts, chat.error]).toEqual([count, undefined]);
  };
  const approveAll = async (isApproved = (_n) => true) => {
    for (const { approval, input } of parts().filter(({ state }) => state === 'approval-requested'))
      await chat.addToolApprovalResponse({ id: approval.id, approved: isApproved(input.n) });
  };
  const answer = (output) =>
    chat.addToolOutput({
      tool: 'ask',
      toolCallId: parts().findLast(({ type }) => type === 'tool-ask').toolCallId,
      output,
    });
  const states = () =>
    parts().flatMap(({ type, state }) => (type.startsWith('tool-') ? `${type.slice(5)} ${state}` : []));
  return { ...app, ...client, model, done, after, approveAll, answer, states };
}
const QUESTION = { id: 'ask', tool: 'ask', args: { question: 'Which?' } };

it('answers a client tool, whose dependant runs with no model turn', async () => {
  const { chat, parts, after, answer, done } = await bootChat([
    runsPlan([QUESTION, { tool: 'note', args: { n: '${ask.result}' } }]),
    'Noted.',
  ]);
  await chat.sendMessage({ text: 'Go.' });
  expect(parts()).toMatchObject([{ type: 'tool-ask', state: 'input-available', input: { question: 'Which?' } }]);
  await answer('红色');
  await after(2);
  expect([done, parts()]).toMatchObject([
    ['红色'],
    [{ output: '红色' }, { output: { status: 'ok' } }, { text: 'Noted.' }],
  ]);
});

it('gets new words by Retry after a client tool, and neither asks nor writes again', async () => {
  const { chat, parts, after, answer, done } = await bootChat([
    runsPlan([QUESTION, { tool: 'note', args: { n: '${ask.result}' } }]),
    'Noted.',
    'Done.',
  ]);
  await chat.sendMessage({ text: 'Go.' });
  await answer('红色');
  await after(2);
  await chat.regenerate();
  await after(3);
  expect([done, parts()]).toMatchObject([
    ['红色'],
    [{ input: QUESTION.args, output: '红色' }, { output: { status: 'ok' } }, { text: 'Done.' }],
  ]);
});

describe('Retry after a payment was cancelled while it waited', () => {
  async function cancelled(laterTurns) {
    const desk = await bootChat([callsTool('charge'), ...laterTurns]);
    const calls: any[] = [];
    desk.registry.register(
      write('charge', (_args, call) => calls.push(call), { effect: 'idempotent-write', deferred: true }),
    );
    await desk.chat.sendMessage({ text: 'Go.' });
    await desk.orchestrator.cancel(calls[0].runId, { user });
    return { ...desk, calls, settle: () => desk.orchestrator.settle(calls[0].token, { result: 'R-1' }) };
  }

  it('sends it again with its key, and the one webhook reaches the new run', async () => {
    const { chat, calls, settle, orchestrator } = await cancelled([callsTool('charge'), 'Paid.']);
    await chat.regenerate();
    await settle();
    await until(async () => (await orchestrator.get(calls[1].runId, { user })).text === 'Paid.');
    expect(calls[1].idempotencyKey).toBe(calls[0].idempotencyKey);
  });

  it('shows the model its result, if that has come since', async () => {
    const { chat, settle, model } = await cancelled(['Paid.']);
    await settle();
    await chat.regenerate();
    expect(answersOf(model.requests[1])).toEqual(['R-1']);
  });
});

it('answers one in onToolCall', async () => {
  const onToolCall = ({ toolCall }) =>
    void desk.chat.addToolOutput({
      tool: 'ask',
      toolCallId: toolCall.toolCallId,
      state: 'output-error',
      errorText: 'No camera.',
    });
  const desk = await bootChat([callsTool('ask', QUESTION.args), 'A pity.'], undefined, onToolCall);
  await desk.chat.sendMessage({ text: 'Go.' });
  await desk.after(2);
  expect(desk.model.requests[1]!.messages.at(-1)!.content).toContain('No camera.');
});

it('approves a batch in one request, beside calls that wait for a supervisor and a bank', async () => {
  const batch = runsPlan([{ tool: 'send', forEach: [1, 2, 3], args: { n: '${item}' } }]);
  const { chat, parts, after, approveAll, done, states } = await bootChat([
    [callsTool('refund'), callsTool('pay'), batch],
  ]);
  await chat.sendMessage({ text: 'Go.' });
  expect(
    parts()
      .filter(({ type }) => type === 'data-preview')
      .map(({ data }) => data.to),
  ).toEqual([1, 2, 3]);
  await approveAll((n) => n !== 2);
  await after(2);
  expect([done, states().toSorted()]).toEqual([
    ['pay', 1, 3],
    [
      'pay input-available',
      'refund input-available',
      'send output-available',
      'send output-available',
      'send output-denied',
    ],
  ]);
});

it('does not send an approval again that must wait for its turn', async () => {
  const { chat, after, approveAll, orchestrator, done } = await bootChat([
    runsPlan([{ tool: 'refund' }, { tool: 'send' }]),
    'Done.',
  ]);
  await chat.sendMessage({ text: 'Go.' });
  await approveAll();
  await after(2);
  const [{ runId, callId }] = (await orchestrator.listApprovals({ user: boss })) as any;
  await orchestrator.resume(runId, { user: boss, decisions: [{ callId, approve: true }] });
  expect(done).toEqual(['refund', 'send']);
});

it('answers a question first, and then an approval of the same step', async () => {
  const { chat, after, answer, approveAll, done } = await bootChat([
    [runsPlan([QUESTION, { tool: 'pay' }]), callsTool('send')],
  ]);
  await chat.sendMessage({ text: 'Go.' });
  await answer('This.');
  await after(2);
  await approveAll();
  await after(3);
  expect(done).toEqual(['pay', 'send']);
});

it.each([{ conversationId: 'c' }, {}])(
  "sends a message while a supervisor's approval is pending, with %j",
  async (body) => {
    const { chat, model, orchestrator, done } = await bootChat(
      [callsTool('refund'), 'It is with a supervisor.', 'Refunded.'],
      body,
    );
    await chat.sendMessage({ text: 'Refund me.' });
    await chat.sendMessage({ text: 'Any news?' });
    expect([chat.error, JSON.stringify(model.requests[1]!.messages)]).toEqual([
      undefined,
      expect.stringMatching(/waiting.*again/i),
    ]);
    const [{ runId, callId }] = (await orchestrator.listApprovals({ user: boss })) as any;
    expect([
      (await orchestrator.resume(runId, { user: boss, decisions: [{ callId, approve: true }] })).text,
      done,
    ]).toEqual(['Refunded.', ['refund']]);
  },
);
