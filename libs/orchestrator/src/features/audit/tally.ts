import type { RunFeature } from '../../run/feature.js';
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
  for (const { tool, outcome, items } of allCallsOf(state)) {
    if (items) continue;
    if (!byTool.has(tool)) byTool.set(tool, [tool, 0, 0, 0]);
    const counts = byTool.get(tool)!;
    counts[1]++;
    if (outcome?.status === 'failed') counts[2]++;
    if (outcome?.status === 'unknown') counts[3]++;
  }
  return { cost: (state.usage.cost ?? 0) - state.nestedCost, tools: [...byTool.values()] };
}

export const audit: RunFeature = { index: (state) => ({ tally: tallyOf(state) }) };
