import type { RunFeature } from '../../run/feature.js';
import type { Stamped, Started } from '../../run/state/facts.js';
import type { RunState } from '../../run/state/state.js';
import { allCallsOf } from '../../types/call-record.js';
/** What a store keeps of a run's calls and cost, so that a search need not read the run. */
export interface Tally {
  cost: number;
  tools: [name: string, calls: number, failed: number, unknown: number][];
}

/** With its child runs. A run that one of its tools has started by hand has a tally of its own. */
export function tallyOf(state: RunState): Tally {
  const byTool = new Map<string, Tally['tools'][number]>();
  const { retryOf, at } = state.started as Stamped<Started>;
  for (const { tool, outcome, items, endedAt = Infinity } of allCallsOf(state)) {
    // A retry shows the calls of the run that it goes on from, but has not made them.
    if (items || (retryOf && endedAt < at)) continue;
    if (!byTool.has(tool)) byTool.set(tool, [tool, 0, 0, 0]);
    const counts = byTool.get(tool)!;
    counts[1]++;
    if (outcome?.status === 'failed') counts[2]++;
    if (outcome?.status === 'unknown') counts[3]++;
  }
  return { cost: (state.usage.cost ?? 0) - state.nestedCost, tools: [...byTool.values()] };
}

export const audit: RunFeature = { index: (state) => ({ tally: tallyOf(state) }) };
