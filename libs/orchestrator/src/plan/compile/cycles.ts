import { CallFailure } from '../../types/errors.js';
import { type Step, waitsFor } from '../step.js';

const MOST_NAMES = 20;

/**
 * Gives a fault, with the cycle's path, to the steps of each cycle found. Faulty steps wait for nothing, so no cycle
 * is left. The walk keeps its own stack, since a chain can be thousands of steps long.
 */
export function breakCycles(steps: readonly Step[], describe: (step: Step) => string): void {
  const byId = new Map(steps.map((step) => [step.id, step]));
  const visited = new Set<Step>();
  const depthOf = new Map<Step, number>();
  const trail: { step: Step; unvisited: string[] }[] = [];
  const enter = (step: Step): void => {
    visited.add(step);
    depthOf.set(step, trail.length);
    trail.push({ step, unvisited: waitsFor(step) });
  };

  for (const root of steps) {
    if (!visited.has(root)) enter(root);
    for (let top = trail.at(-1); top; top = trail.at(-1)) {
      const id = top.unvisited.pop();
      if (id === undefined) {
        depthOf.delete(top.step);
        trail.pop();
        continue;
      }
      const next = byId.get(id);
      const depth = next && depthOf.get(next);
      if (depth !== undefined) {
        const cycle = trail.splice(depth).map(({ step }) => step);
        const fault = cycleFault(cycle, describe);
        for (const step of cycle) {
          depthOf.delete(step);
          step.faults.push(fault);
        }
      } else if (next && !visited.has(next)) {
        enter(next);
      }
    }
  }
}

function cycleFault(cycle: Step[], describe: (step: Step) => string): CallFailure {
  const names = cycle.slice(0, MOST_NAMES).map(describe);
  const path = [...names, ...(cycle.length > MOST_NAMES ? ['…'] : []), names[0]].join(' -> ');
  return new CallFailure('dependency_cycle', `These calls wait for each other: ${path}. Remove one of the references.`);
}
