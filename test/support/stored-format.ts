import { readFileSync } from 'node:fs';
import { jest } from '@jest/globals';
import { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { lastValueFrom } from 'rxjs';
import { boot, fields, idempotent, read, rejectionOf, statusesOf, write } from './boot.js';
import { freezeTime, until } from './time.js';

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

  // That run was stored with a deadline of 1.5 s.
  freezeTime(Date.now());
  const resumed = await approve(saved.parked).finally(() => jest.useRealTimers());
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

/** Each of these fixtures was left by a killed process of 0.2.0, whose user and approver were in the tenant A. */
export async function finishFormat5(store, runsFile) {
  const { runs, killed, token } = JSON.parse(readFileSync(runsFile, 'utf8'));
  const entered: string[] = [];
  const enter = (name) => (_args, call) => entered.push(`${name} ${call.tenant}`);
  const steps = ['flight', 'pay'].map((tool) => ({ tool, args: { to: '${args.to}' } }));
  const reply = ({ messages }) => (messages.at(-1).content === 'Again.' ? callsTool('trip', { to: 'X' }) : 'Done.');
  const model = scriptedModel(Array(20).fill(reply));
  const { orchestrator } = await boot({
    store,
    model,
    loadUser: (id) => ({ id, tenantId: 'A' }),
    tools: [
      read('look'),
      write('refund', enter('refund'), { approval: { by: ({ id }) => id === 'boss' } }),
      write('tip', enter('tip'), { approval: true }),
      write('wire', enter('wire'), { deferred: true }),
      { name: 'ask', client: true, parameters: { type: 'object' } },
      write('flight', enter('flight'), { undo: { tool: 'cancel_flight' } }),
      ...['cancel_flight', 'pay', 'hang'].map((name) => write(name, enter(name))),
    ],
    workflows: [{ name: 'trip', parameters: fields({ to: 'string' }), plan: { atomic: true, steps } }],
  });
  const [owner, stranger] = ['A', 'B'].map((tenantId) => ({ user: { id: 'u1', tenantId } }));
  const [boss, otherBoss] = ['A', 'B'].map((tenantId) => ({ user: { id: 'boss', tenantId } }));
  const approving = ({ approvals }) => approvals.map(({ callId }) => ({ callId, approve: true }));
  const ended = (id) => until(() => orchestrator.get(id, owner).then((run) => run.status === 'completed' && run));

  for (const run of Object.values<any>(runs))
    for (const asker of [owner, stranger]) expect(await orchestrator.get(run.id, asker)).toEqual(run);
  expect(statusesOf(await ended(killed))).toEqual(['unknown']);
  expect(await orchestrator.listApprovals(otherBoss)).toHaveLength(1);
  expect(await store.decidedBy({ userId: 'boss', tenant: 'A', crossesTenants: false }, 99, 9)).toMatchObject([
    { id: runs.decided.id },
  ]);
  const withKey = { conversationId: 'orders', idempotencyKey: 'k' };
  expect((await orchestrator.run('我的订单？', { ...owner, ...withKey })).id).toBe(runs.finished.id);

  // Unlabelled runs go on.
  await orchestrator.resume(runs.twice.id, { ...owner, decisions: approving(runs.twice) });
  await orchestrator.settle(token, { result: 'sent' });
  await ended(runs.deferred.id);
  const again = await orchestrator.run('Again.', { ...owner, conversationId: 'x' });
  await orchestrator.resume(again.id, { ...owner, decisions: approving(again) });
  const unknown = (await orchestrator.listUnknown()).find(({ runId }) => runId === runs.tripY.id)!;
  await orchestrator.settle(unknown.token, { error: 'Declined.' });
  expect((await orchestrator.get(runs.tripY.id, owner)).unresolved).toMatchObject([{ reason: 'not_undone' }]);
  expect(entered.splice(0)).toEqual(['tip A', 'tip A', 'pay A']);

  expect(await orchestrator.assignTenants(() => undefined)).toBe(0);
  expect(await orchestrator.assignTenants(async (id) => ({ u1: 'A' })[id])).toBe(10);
  expect([await orchestrator.listRuns(stranger), await orchestrator.listApprovals(otherBoss)]).toEqual([[], []]);
  expect((await rejectionOf(orchestrator.get(runs.finished.id, stranger))).code).toBe('not_found');
  expect(await orchestrator.get(runs.finished.id, owner)).toEqual({ ...runs.finished, tenant: 'A' });
  expect((await orchestrator.run('我的订单？', { ...owner, ...withKey })).id).toBe(runs.finished.id);
  expect((await orchestrator.run('我的订单？', { ...stranger, ...withKey })).id).not.toBe(runs.finished.id);

  const resumed = await orchestrator.resume(runs.forBoss.id, { ...boss, decisions: approving(runs.forBoss) });
  const answered = await orchestrator.resume(runs.client.id, { ...owner, results: [{ callId: 'c1_1', result: 1 }] });
  expect([resumed.tenant, answered.status, entered]).toEqual(['A', 'completed', ['refund A']]);
  await until(async () => (await store.list({ only: 'in doubt' }, 0, 9)).length === 2);
  await orchestrator.deleteOldRuns({ olderThanMs: 0 });
  return (await orchestrator.listRuns(owner)).map(({ question }) => question);
}

/** Those whose write is still `unknown`. */
export const KEPT = ['Hang.', 'Trip X.'];
