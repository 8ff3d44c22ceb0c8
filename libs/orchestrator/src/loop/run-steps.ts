import { AsyncResource } from 'node:async_hooks';
import { from, lastValueFrom } from 'rxjs';
import type { TurnContext } from '../graph/compile.js';
import type { Step } from '../graph/step.js';
import { schedule } from '../scheduler/schedule.js';
import type { ActiveRun } from './active-run.js';
import { CallRunner } from './call-runner.js';
import type { EarlyStarts } from './early-starts.js';
import { recordSteps } from './record-steps.js';

export function turnContext({ settings, state }: ActiveRun, turn: number): TurnContext {
  const callsLeft = settings.limits.maxCalls - state.callCount;
  return { turn, catalog: settings.catalog, history: state.calls, callsLeft };
}

/** Runs the graph of one turn, until every step has an outcome. */
export async function runSteps(
  run: ActiveRun,
  turn: number,
  steps: readonly Step[],
  early?: EarlyStarts,
): Promise<void> {
  recordSteps(run, turn, steps);
  const running = early?.adopt();
  const isSettled = (id: string): boolean => run.state.calls.get(id)?.outcome !== undefined;
  const open = steps.filter(({ id }) => !isSettled(id));
  // Early starts that are still running take their slots first.
  if (running?.size) open.sort((a, b) => Number(running.has(b.id)) - Number(running.has(a.id)));

  const runner = new CallRunner(run, turn);
  // A step is started by whichever call finished last. It must see the caller's async context, not that call's.
  const callerContext = new AsyncResource('orchestrator-turn');
  const settled$ = schedule(from(open), {
    maxParallel: run.settings.limits.maxParallel,
    isSettled,
    run: (step) =>
      running?.get(step.id) ?? callerContext.runInAsyncScope(() => Promise.resolve().then(() => runner.settle(step))),
  });
  await lastValueFrom(settled$, { defaultValue: undefined });
}
