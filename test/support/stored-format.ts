import { readFileSync } from 'node:fs';
import { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { lastValueFrom } from 'rxjs';
import { boot, idempotent, read, statusesOf, write } from './boot.js';

const user = { id: 'u1' };

/** Each fixture holds a plan and a conversation, whose second run waits for its last refund to be approved. */
export async function finishFixture(store, runsFile) {
  const saved = JSON.parse(readFileSync(runsFile, 'utf8'));
  const model = scriptedModel(['Refunded.']);
  const tools = [read('orders'), write('refund', ({ id }) => `receipt ${id}`, { approval: true })];
  const { orchestrator } = await boot({ store, model, tools });
  for (const run of saved) expect(await orchestrator.get(run.id, { user })).toMatchObject(run);

  const [{ runId, callId }] = await orchestrator.listApprovals({ user });
  const run = await orchestrator.resume(runId, { user, decisions: [{ callId, approve: true }] });
  return [model.requests[0].messages[0]!.content, run.calls.at(-1)!.result, run.text];
}

/** The conversation's first message, the last refund's result and the answer. */
export const FINISHED = ['我的订单？', 'receipt 2', 'Refunded.'];

/**
 * Each of these fixtures was left by a killed process of format 1. It holds a finished run, a conversation with two
 * `unknown` writes, a run that parked after eight early reads, one with a model of its own, and one in mid-turn.
 */
export async function recoverKilledFixture(store, runsFile) {
  const saved = JSON.parse(readFileSync(runsFile, 'utf8'));
  const entered: any[] = [];
  const enter = (name) => (_args, call) => entered.push([name, call.idempotencyKey]);
  const tools = [
    read('look', enter('look')),
    read('secret', enter('secret')),
    write('pay', enter('pay')),
    idempotent('book', enter('book')),
    write('refund', enter('refund'), { approval: { by: ({ id }) => id === 'boss' } }),
  ];
  const reply = ({ messages }) => {
    const { role, content, tool_call_id: id } = messages.at(-1);
    if (content === 'Again.') return [callsTool('book', { fail: 1 }), callsTool('pay', { fail: 1 })];
    return role === 'tool' && id === 'call_8' ? callsTool('secret') : 'Done.';
  };
  const assistants = { support: {} };
  const { orchestrator } = await boot({ store, model: scriptedModel(Array(9).fill(reply)), tools, assistants });
  const boss = { id: 'boss' };
  const approve = ({ id, approvals }, more = {}) =>
    orchestrator.resume(id, { user: boss, decisions: [{ callId: approvals[0].callId, approve: true }], ...more });

  for (const name of ['finished', 'unknown', 'parked', 'ownModel']) {
    const { calls, ...run } = await orchestrator.get(saved[name].id, { user });
    const asReleased = calls.map(({ idempotencyKey: _key, lent: _lent, ...call }) => call);
    expect({ ...run, calls: asReleased }).toEqual({ ...saved[name], waiting: [], unresolved: [] });
  }
  const { conversationId } = (await orchestrator.listRuns({ user })).find(({ id }) => id === saved.finished.id)!;
  const withKey = { user, idempotencyKey: 'k', conversationId };
  expect((await orchestrator.run(saved.finished.messages[0].content, withKey)).id).toBe(saved.finished.id);
  await expect(orchestrator.run('Other.', withKey)).rejects.toMatchObject({ code: 'key_reused' });
  expect((await orchestrator.listApprovals({ user: boss })).map(({ args }) => args)).toEqual([{ n: 1 }, { n: 2 }]);

  const { run: recovered } = await lastValueFrom<any>(orchestrator.watch(saved.killed.id, { user }));
  expect([recovered.status, ...statusesOf(recovered)]).toEqual(['completed', 'ok', 'ok', 'unknown']);
  expect(entered.splice(0)).toEqual([
    ['look', `${recovered.id}:c1_1`],
    ['book', `${recovered.id}:c1_2`],
  ]);

  const resumed = await approve(saved.parked);
  expect([resumed.status, resumed.calls[8]!.status, resumed.calls[9]!.error?.code]).toEqual([
    'completed',
    'ok',
    'unknown_tool',
  ]);

  const fetch = async () => Response.json({ choices: [{ message: { content: 'Mine.' }, finish_reason: 'stop' }] });
  const modelAt = (host) => ({ model: { name: 'm', baseURL: `https://${host}/v1`, apiKey: 'key-a', fetch } });
  await expect(approve(saved.ownModel, modelAt('b.example'))).rejects.toMatchObject({ code: 'not_allowed' });
  expect((await approve(saved.ownModel, modelAt('a.example'))).text).toBe('Mine.');

  entered.length = 0;
  const again = await orchestrator.run('Again.', { user, conversationId: 'unsure', assistant: 'support' });
  expect([entered, again.approvals]).toMatchObject([
    [['book', `${saved.unknown.id}:c1_2`]],
    [{ tool: 'pay', mayRepeat: true }],
  ]);
}
