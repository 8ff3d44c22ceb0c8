import { outcomeFact } from '../../call/record.js';
import type { RunFeature } from '../../run/feature.js';
import { allCallsOf, stepsOfWorkflow } from '../../types/call-record.js';
import { isOpen } from '../../types/run.js';
import { lateUndosIn } from './late-undo.js';
import { outcomeOfWorkflow, stepsOfAtomicPlan } from './outcome.js';
import { undoIfFailed, undoLate } from './undo.js';

export const workflows: RunFeature = {
  beforeSteps: undoLate,
  afterSteps(run) {
    if (run.state.started!.plan === undefined) return undoLate(run);
    return (async () => (await undoLate(run)) !== false && undoIfFailed(run, stepsOfAtomicPlan(run.calls)))();
  },
  beforeStop: undoLate,
  async sumUp(run, call, usedFallback) {
    if (call.isAtomic && !(await undoIfFailed(run, stepsOfWorkflow(call), call))) return;
    run.record(outcomeFact(call, outcomeOfWorkflow(call, usedFallback)));
  },
  isDue: (state) => !isOpen(state) && lateUndosIn(state.calls, state.id).length > 0,
  callsWhenCancelled: (state) =>
    allCallsOf(state).some((call) => call.inAtomicPlan ?? (call.isAtomic && !call.outcome)),
};
