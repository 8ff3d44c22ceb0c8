import { outcomeOfForEach, skipped } from '../../call/outcome.js';
import { outcomeFact } from '../../call/record.js';
import { traceOf } from '../../call/trace.js';
import type { Step } from '../../plan/step.js';
import { type CallRecord, isGroup, topCalls, withChildren } from '../../types/call-record.js';
import { CallFailure } from '../../types/errors.js';
import type { Outcome } from '../../types/run.js';
import type { ActiveRun } from '../active-run.js';

export const TOOLS_CHANGED = new CallFailure(
  'interrupted',
  'Not run, because the tools that this run may use changed while it waited.',
);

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
  for (const call of open.filter((one) => !isGroup(one))) {
    const written = call.id === step?.id ? step : undefined;
    const fact = outcomeFact(call, run.ask('outcomeIfClosed', call, outcome) ?? outcome, written);
    run.record({ ...fact, trace: written && run.settings.keepsTraces ? traceOf(written, outcome) : undefined });
  }
  for (const call of open.filter(isGroup)) await sumUp(run, call, false);
}

/** Ends a group whose calls have all ended. A run that is suspended may have left a group inside it open. */
export async function sumUp(run: ActiveRun, group: CallRecord, usedFallback: boolean): Promise<void> {
  if (group.children?.some((child) => isGroup(child) && !child.outcome)) return;
  if (!group.items) return run.ask('sumUp', group, usedFallback);
  run.record({ type: 'joined', id: group.id, outcome: outcomeOfForEach(group, usedFallback) });
}
