// A sub-assistant whose payment needs an approval on the root run.
import { of } from 'rxjs';

export const cases = ['write', 'idempotent-write'];
export const stops = cases.flatMap((tool) => [`after call_started ${tool}`, `before call_settled ${tool}`]);

function stream({ messages }) {
  const { role, content } = messages.at(-1);
  const [name, args] = messages[0].role === 'system' ? [content, {}] : ['clerk', { task: content }];
  return of({
    type: 'reply',
    text: role === 'user' ? '' : 'Done.',
    calls: role === 'user' ? [{ name, arguments: JSON.stringify(args) }] : [],
  });
}

export const options = {
  model: { stream },
  assistants: { clerk: { system: 'You pay.' } },
  subAssistants: [{ name: 'clerk', assistant: 'clerk' }],
};

export const tools = (world) =>
  cases.map((effect) => ({
    name: effect,
    effect,
    approval: true,
    handler: (_args, { runId, idempotencyKey }) => world.note({ runId: runId.split('~')[0], idempotencyKey }),
  }));

const approve = ({ orchestrator }, { id, approvals }, user) =>
  orchestrator.resume(id, { user, decisions: [{ callId: approvals[0].callId, approve: true }] });

export async function play(effect, user, world) {
  await approve(world, await world.orchestrator.run(effect, { user }), user);
}

export async function finish(_effect, user, world, atRest) {
  const found = await atRest();
  const run = found.approvals.length > 0 ? await approve(world, found, user) : found;
  return { ...run, child: await world.orchestrator.get(run.calls[0].child, { user }) };
}
