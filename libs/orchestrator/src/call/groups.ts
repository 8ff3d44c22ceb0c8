import type { EarlyStarts } from '../features/early-start/early-starts.js';
import { reopenWorkflow, startWorkflow } from '../features/workflow/stage.js';
import { doubtToReconcile } from '../features/writes/late-results.js';
import { FalseCondition } from '../plan/evaluate/conditions.js';
import { expand } from '../plan/evaluate/expand.js';
import { findBlocker, usesFallback } from '../plan/evaluate/inputs.js';
import type { Step } from '../plan/step.js';
import type { ActiveRun } from '../run/active-run.js';
import { closeCalls, sumUp } from '../run/steps/close-calls.js';
import { recordExpansion } from '../run/steps/record-steps.js';
import { callOf, type CallRecord, isWaiting } from '../types/call-record.js';
import { CallFailure } from '../types/errors.js';
import type { Outcome } from '../types/run.js';
import { logFailure } from '../util/log.js';
import { inSlices, type Pausable, pauseIfDue } from '../util/pace.js';
import type { Seat } from '../util/slots.js';
import { refused, skipped } from './outcome.js';
import { isLeftToNextProcess, obstacleTo, settleCall, UNEXPECTED } from './record.js';

/** Takes a step from its dependencies' outcomes to its own, or gives the steps that replace it. */
export async function settleStep(run: ActiveRun, step: Step, early?: EarlyStarts, seat?: Seat): Promise<Step[] | void> {
  const pause = pauseIfDue();
  if (pause) await pause;
  const record = callOf(run.calls, step.id);
  if (step.joins) return sumUp(run, record, usesFallback(step, run.calls));
  // It was settled from outside while it stood in the queue.
  if (record.outcome || isStillWaiting(record, step, run)) return;
  if (record.hasSteps) return reopenWorkflow(run, step);
  if (step.control) return workOut(run, step, record);
  const admitted = await settleCall(run, step, { early, seat });
  return admitted && startWorkflow(run, step, admitted);
}

/** An approval that was asked for ahead of its turn is of no use once the steps before it have failed. */
function isStillWaiting(record: CallRecord, step: Step, { calls }: ActiveRun): boolean {
  return (
    isWaiting(record) && !doubtToReconcile(record, step.tool) && !(record.wasAskedAhead && findBlocker(step, calls))
  );
}

/** For a step with a `when` or a `forEach`. */
async function workOut(run: ActiveRun, step: Step, record: CallRecord): Promise<Step[] | void> {
  let result: Step[] | Outcome;
  try {
    result = obstacleTo(step, run, run.stop) ?? (await expandInTurn(step, run));
  } catch (error) {
    if (!(error instanceof CallFailure)) logFailure(`Call ${step.id} of run ${run.runId} failed`, error);
    result =
      error === run.stop.reason
        ? skipped(error as CallFailure)
        : refused(error instanceof CallFailure ? error : UNEXPECTED);
  }
  if (Array.isArray(result)) return result;
  // It may have been expanded before, ahead of its turn or by another process.
  if (!isLeftToNextProcess(run, result)) await closeCalls(run, [record], result, step);
}

/** One at a time, since steps share the prerequisites that they add, and the room under `maxCalls`. */
export function expandInTurn(step: Step, run: ActiveRun): Step[] | Outcome | Promise<Step[] | Outcome> {
  const start = (): Step[] | Outcome | Promise<Step[] | Outcome> => inSlices(expandStep(step, run), run.stop);
  const result = run.expanding?.then(start) ?? start();
  if ('then' in result) run.expanding = result.catch(() => undefined);
  return result;
}

function* expandStep(step: Step, run: ActiveRun): Pausable<Step[] | Outcome> {
  const expansion = yield* expand(step, step.control!, run, run.settings.limits);
  if (expansion instanceof FalseCondition) return skipped((step.skip = expansion));
  recordExpansion(run, expansion);
  run.ledger!.noteExpansion(expansion);
  return [...expansion.calls, expansion.rest];
}
