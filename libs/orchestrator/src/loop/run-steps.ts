import { AsyncResource } from 'node:async_hooks';
import { from, lastValueFrom } from 'rxjs';
import { cut } from '../core/text.js';
import type { TurnContext } from '../graph/compile.js';
import { type Step, waitsFor } from '../graph/step.js';
import { schedule } from '../scheduler/schedule.js';
import type { ActiveRun } from './active-run.js';
import { CallRunner } from './call-runner.js';

export function turnContext({ settings, state }: ActiveRun, turn: number): TurnContext {
  return { turn, catalog: settings.catalog, history: state.calls, maxCalls: settings.limits.maxCalls };
}

/** Runs the graph of one turn, until every step has an outcome. */
export async function runSteps(run: ActiveRun, turn: number, steps: readonly Step[]): Promise<void> {
  const layers = layersOf(steps);
  for (const step of steps) {
    const { id, label, providerCallId, added } = step;
    const tool = cut(step.toolName, 200);
    const effect = step.tool?.spec.effect ?? 'read';
    const place = { dependsOn: waitsFor(step), layer: layers.get(id) ?? 0 };
    run.record({ type: 'call_planned', id, turn, tool, effect, step: label, providerCallId, added, ...place });
  }

  const runner = new CallRunner(run, turn);
  // A step is started by whichever call finished last. It must see the caller's async context, not that call's.
  const callerContext = new AsyncResource('orchestrator-turn');
  const settled$ = schedule(from(steps), {
    maxParallel: run.settings.limits.maxParallel,
    isSettled: (id) => run.state.calls.get(id)?.outcome !== undefined,
    run: (step) => callerContext.runInAsyncScope(() => Promise.resolve().then(() => runner.settle(step))),
  });
  await lastValueFrom(settled$, { defaultValue: undefined });
}

/** A native call may refer to a later one, so the steps are not in dependency order. */
function layersOf(steps: readonly Step[]): Map<string, number> {
  const edges = new Map(steps.map((step) => [step.id, waitsFor(step)]));
  const layers = new Map<string, number>();
  const pending = [...edges.keys()].reverse();
  for (let id = pending.at(-1); id !== undefined; id = pending.at(-1)) {
    const before = layers.has(id) ? [] : edges.get(id)!.filter((other) => edges.has(other));
    const unknown = before.filter((other) => !layers.has(other));
    for (const other of unknown) pending.push(other);
    if (unknown.length > 0) continue;
    pending.pop();
    if (!layers.has(id))
      layers.set(
        id,
        before.reduce((most, other) => Math.max(most, layers.get(other)! + 1), 0),
      );
  }
  return layers;
}
