// Random graphs of tools with uneven times, against the least time that their dependencies allow.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { boot } from '../support/library.js';
import { measure, median } from '../support/measure.js';

const aStep = fc.record({
  ms: fc.constantFrom(20, 50, 50, 100, 100, 200, 600),
  picks: fc.array(fc.nat(), { maxLength: 3 }),
});
const aGraph = fc
  .array(aStep, { minLength: 30, maxLength: 30 })
  .map((steps) =>
    steps.map(({ ms, picks }, index) => ({ ms, after: index ? [...new Set(picks.map((pick) => pick % index))] : [] })),
  );

/** The end of the last step, when each starts as its dependencies end; and when each level waits for the one before. */
function idealTimes(graph) {
  const [ends, levels, slowest] = [[], [], []];
  for (const { ms, after } of graph) {
    const level = Math.max(0, ...after.map((index) => levels[index] + 1));
    ends.push(ms + Math.max(0, ...after.map((index) => ends[index])));
    levels.push(level);
    slowest[level] = Math.max(slowest[level] ?? 0, ms);
  }
  return { critical: Math.max(...ends), byLevel: slowest.reduce((sum, ms) => sum + ms) };
}

export async function criticalPath() {
  const wait = { name: 'wait', effect: 'read', parameters: { type: 'object' }, handler: ({ ms }) => sleep(ms) };
  const { orchestrator, close } = await boot({}, [wait]);
  const ratios = [];
  for (const graph of fc.sample(aGraph, { seed: 1, numRuns: 16, unbiased: true })) {
    const steps = graph.map(({ ms, after }, index) => ({
      id: `s${index}`,
      tool: 'wait',
      args: { ms },
      after: after.map((other) => `s${other}`),
    }));
    const { ms } = await measure(async () => {
      const { calls } = await orchestrator.runPlan({ steps });
      assert.equal(calls.filter(({ status }) => status === 'ok').length, steps.length);
    });
    const { critical, byLevel } = idealTimes(graph);
    ratios.push({ ours: ms / critical, byLevel: byLevel / critical });
  }
  await close();

  const of = (field) => ratios.slice(1).map((ratio) => ratio[field]);
  console.log(
    `15 random graphs of 30 steps take ${median(of('ours')).toFixed(3)} times their critical path, and at worst ` +
      `${Math.max(...of('ours')).toFixed(3)}. Level by level, they would take ${median(of('byLevel')).toFixed(2)}.`,
  );
}
