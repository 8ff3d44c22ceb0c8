import { readFileSync } from 'node:fs';
import { scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { boot, read, write } from './boot.js';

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
