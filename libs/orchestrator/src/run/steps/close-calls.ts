import { recordedArguments } from '../../call/arguments.js';
import { finalOutcome, outcomeOfForEach, outcomeWithoutAnswer, skipped, wasInterrupted } from '../../call/outcome.js';
import { traceOf } from '../../call/trace.js';
import { outcomeOfWorkflow } from '../../features/workflow/outcome.js';
import { undoIfFailed } from '../../features/workflow/undo.js';
import type { Step } from '../../plan/step.js';
import { type CallRecord, stepsOfWorkflow, topCalls, withChildren } from '../../types/call-record.js';
import { CallFailure } from '../../types/errors.js';
import type { Outcome } from '../../types/run.js';
import type { ActiveRun } from '../active-run.js';

export const TOOLS_CHANGED = new CallFailure(
  'interrupted',
  'Not run, because the tools that this run may use changed while it waited.',
);

const isAwaited = ({ waiting }: CallRecord): boolean => waiting !== undefined && waiting.on !== 'approval';

/** Gives an outcome to every call that has none, when the turn cannot go on. */
export const closeOpenCalls = (run: ActiveRun, reason: CallFailure): Promise<void> =>
  closeCalls(run, topCalls(run.calls), skipped(reason));

/** The same for these calls, and all that they gave rise to. `step` is one of them as it was written. */
export async function closeCalls(
  run: ActiveRun,
  calls: readonly CallRecord[],
  outcome: Outcome,
  step?: Step,
): Promise<void> {
  // An undo goes on whatever has stopped the run.
  const open = withChildren(calls).filter((call) => !call.outcome && !call.undoes);
  const isGroup = ({ items, hasSteps }: CallRecord): boolean => !!(items ?? hasSteps);
  for (const call of open.filter((one) => !isGroup(one))) {
    const { id, tool } = call;
    run.record({
      type: 'call_settled',
      id,
      tool,
      ...recordedArguments(call, id === step?.id ? step : undefined),
      outcome: isAwaited(call)
        ? outcomeWithoutAnswer(call, outcome.error!)
        : finalOutcome(call, outcome, wasInterrupted(call)),
      trace: id === step?.id && run.settings.keepsTraces ? traceOf(step, outcome) : undefined,
    });
  }
  for (const call of open.filter(isGroup)) await sumUp(run, call, false);
}

/** Ends a `forEach` or a workflow whose calls have all ended. A run that is suspended in the middle of an undo leaves it open. */
export async function sumUp(run: ActiveRun, call: CallRecord, usedFallback: boolean): Promise<void> {
  const { id, tool, children = [] } = call;
  if (children.some((child) => child.hasSteps && !child.outcome)) return;
  if (!call.hasSteps) return run.record({ type: 'joined', id, outcome: outcomeOfForEach(call, usedFallback) });
  if (call.isAtomic && !(await undoIfFailed(run, stepsOfWorkflow(call), call))) return;
  run.record({
    type: 'call_settled',
    id,
    tool,
    ...recordedArguments(call),
    outcome: outcomeOfWorkflow(call, usedFallback),
  });
}
