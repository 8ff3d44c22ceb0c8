// A payment that a bank confirms, and a shipment that needs its receipt.
import { setTimeout as sleep } from 'node:timers/promises';

export const cases = ['write', 'idempotent-write'].flatMap((effect) =>
  ['in the method', 'once parked', 'after the kill'].map((confirmed) => ({ effect, confirmed })),
);

/** A commit's number differs from run to run, so the two that the test must see are also named. */
export const stops = ['after call_started ship', 'before call_settled ship'];

const confirm = ({ orchestrator }, token) => orchestrator.settle(token, { result: 'R-1' });
const tokenOf = (world, id) => world.entries.find(({ runId, token }) => runId === id && token)?.token;

export const tools = (world) => [
  ...['write', 'idempotent-write'].map((effect) => ({
    name: effect,
    effect,
    deferred: true,
    parameters: { type: 'object' },
    async handler({ confirmed }, { runId, token }) {
      world.note({ runId, token });
      if (confirmed === 'in the method') await confirm(world, token);
    },
  })),
  {
    name: 'ship',
    parameters: { type: 'object' },
    handler: ({ receipt }, { runId }) => world.note({ runId, receipt }),
  },
];

export async function play({ effect, confirmed }, user, world) {
  const steps = [
    { id: 'pay', tool: effect, args: { confirmed } },
    { tool: 'ship', args: { receipt: '${pay.result}' } },
  ];
  const { id } = await world.orchestrator.runPlan({ steps }, { user });
  if (confirmed !== 'once parked') return;
  await confirm(world, tokenOf(world, id));
  while ((await world.orchestrator.get(id, { user })).status !== 'completed') await sleep(50);
}

/** A bank that has had its answer does not call again, so a result that was lost would show. */
export async function finish({ confirmed }, _user, world, atRest) {
  let run = await atRest();
  const token = tokenOf(world, run.id);
  if (!token) return run;
  if (confirmed !== 'in the method') await Promise.all([confirm(world, token), confirm(world, token)]);
  while (run.status === 'waiting') run = await sleep(100).then(atRest);
  return run;
}
