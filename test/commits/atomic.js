// Random atomic workflows, each step of which fails in each way. Every second workflow's tools can reconcile.
import fc from 'fast-check';
import { ToolError } from '../../dist/esm/index.js';

const step = fc.record({
  effect: fc.constantFrom('write', 'write', 'idempotent-write', 'read'),
  elements: fc.constantFrom(0, 0, 2),
  undoFails: fc.constantFrom(false, false, false, true),
});
export const shapes = fc.sample(fc.noBias(fc.array(step, { minLength: 2, maxLength: 4 })), {
  seed: 1,
  numRuns: Number(process.env.WORKFLOWS ?? 2),
});

export const cases = shapes.flatMap((steps, shape) => [
  { shape, canReconcile: shape % 2 === 1 },
  ...steps.flatMap((_step, at) =>
    ['error', 'timeout', 'denial', 'cancel'].map((fate) => ({ shape, canReconcile: shape % 2 === 1, at, fate })),
  ),
]);

/** A `forEach` fails at its last element. */
const stepsOf = ({ shape, canReconcile, at, fate }) =>
  shapes[shape].map(({ effect, elements, undoFails }, index) => {
    const items = Array.from({ length: elements || 1 }, (_, n) => ({
      item: `${index}.${n}`,
      undoFails,
      fate: (index === at && n >= elements - 1 && fate) || 'ok',
    }));
    const tool = `${effect}_${canReconcile}`;
    const ofItem = { item: '${item.item}', undoFails, fate: '${item.fate}' };
    return elements ? { tool, forEach: items, args: ofItem } : { tool, args: items[0] };
  });

export const options = {
  resilience: { timeoutMs: 100, retry: false, breaker: false },
  workflows: cases.map((one, index) => ({ name: `case_${index}`, plan: { atomic: true, steps: stepsOf(one) } })),
};

export function tools({ note, entries }) {
  const reconcile = ({ item }, { idempotencyKey }) =>
    entries.some(({ key }) => key === idempotencyKey) ? { result: item } : { error: 'Not in the ledger.' };
  const parameters = { type: 'object', properties: { item: {}, undoFails: {}, fate: {} } };
  return [false, true].flatMap((canReconcile) => [
    ...['write', 'idempotent-write', 'read'].map((effect) => ({
      name: `${effect}_${canReconcile}`,
      effect,
      parameters,
      approval: { when: ({ fate }) => fate === 'denial' || fate === 'cancel' },
      ...(effect !== 'read' && {
        undo: { tool: `undo_${canReconcile}`, bindings: { item: 'result', undoFails: 'args.undoFails' } },
        reconcile: canReconcile ? reconcile : undefined,
      }),
      handler({ item, fate }, { runId, idempotencyKey: key }) {
        if (fate === 'error') throw new ToolError('No.');
        const isRepeat = effect === 'idempotent-write' && entries.some((entry) => entry.key === key);
        if (effect !== 'read' && !isRepeat) note({ runId, key, did: item });
        return fate === 'timeout' ? new Promise(() => undefined) : item;
      },
    })),
    {
      name: `undo_${canReconcile}`,
      parameters,
      reconcile: canReconcile ? reconcile : undefined,
      handler({ item, undoFails }, { runId, idempotencyKey: key }) {
        if (undoFails) throw new ToolError('Too late.');
        note({ runId, key, undid: item });
      },
    },
  ]);
}

async function decide({ fate }, user, { orchestrator }, { id, status, approvals }) {
  if (status !== 'awaiting_approval') return;
  if (fate === 'cancel') await orchestrator.cancel(id, { user });
  else await orchestrator.resume(id, { user, decisions: [{ callId: approvals[0].callId, approve: false }] });
}

export async function play(one, user, world) {
  const steps = [{ tool: `case_${cases.indexOf(one)}` }];
  await decide(one, user, world, await world.orchestrator.runPlan({ steps }, { user }));
}

export async function finish(one, user, world, atRest) {
  await decide(one, user, world, await atRest());
  return atRest();
}
