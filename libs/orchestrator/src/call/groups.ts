// The stages of a step that stands for several calls, or perhaps for none.
import { FalseCondition } from '../plan/evaluate/conditions.js';
import { expand } from '../plan/evaluate/expand.js';
import { usesFallback } from '../plan/evaluate/inputs.js';
import type { Step } from '../plan/step.js';
import type { ActiveRun } from '../run/active-run.js';
import { closeCalls, sumUp } from '../run/steps/close-calls.js';
import { recordExpansion } from '../run/steps/record-steps.js';
import type { Outcome } from '../types/run.js';
import { inSlices, type Pausable } from '../util/pace.js';
import type { CallInFlight, StepStage } from './call-in-flight.js';
import { outcomeOfError, skipped } from './outcome.js';
import { isLeftToNextProcess, obstacleTo } from './record.js';

export const sumUpGroup: StepStage = (next) => (call) => {
  const { step, run, record } = call;
  if (step.joins) return sumUp(run, record, usesFallback(step, run.calls));
  // It may have got its outcome from outside while it stood in the queue.
  return record.outcome ? Promise.resolve() : next(call);
};

export const expandControl: StepStage = (next) => (call) => (call.step.control ? workOut(call) : next(call));

async function workOut(call: CallInFlight): Promise<Step[] | void> {
  const { step, run, record } = call;
  let result: Step[] | Outcome;
  try {
    result = obstacleTo(call) ?? (await expandInTurn(step, run));
  } catch (error) {
    result = outcomeOfError(call, error);
  }
  if (Array.isArray(result)) return result;
  // It may have been expanded before, ahead of its turn or by another process.
  if (!isLeftToNextProcess(run, result)) await closeCalls(run, [record], result, step);
}

/** One at a time, since steps share the prerequisites that they add, and the room under `maxCalls`. */
export function expandInTurn(step: Step, run: ActiveRun): Step[] | Outcome | Promise<Step[] | Outcome> {
  const turn = run.turn!;
  const start = (): Step[] | Outcome | Promise<Step[] | Outcome> => inSlices(expandStep(step, run), run.stop);
  const result = turn.expanding?.then(start) ?? start();
  if ('then' in result) turn.expanding = result.catch(() => undefined);
  return result;
}

function* expandStep(step: Step, run: ActiveRun): Pausable<Step[] | Outcome> {
  const expansion = yield* expand(step, step.control!, run, run.settings.limits);
  if (expansion instanceof FalseCondition) return skipped((step.skip = expansion));
  recordExpansion(run, expansion);
  void run.tell('onExpansion', expansion);
  return [...expansion.calls, expansion.rest];
}
