import { recordedArguments } from '../call/arguments.js';
import { CallInFlight, type Result } from '../call/call-in-flight.js';
import {
  denialOf,
  finalOutcome,
  outcomeOfError,
  outcomeOfForEach,
  refused,
  skipped,
  wasInterrupted,
} from '../call/outcome.js';
import { runCall } from '../call/stages.js';
import { callOf, isWaiting } from '../core/call-record.js';
import { CallFailure } from '../core/errors.js';
import { withoutUndefined } from '../core/json.js';
import { logFailure } from '../core/log.js';
import { inSlices, type Pausable, pauseIfDue } from '../core/pace.js';
import type { Outcome } from '../core/run.js';
import type { Seat } from '../core/slots.js';
import { CONDITION_FALSE, expand } from '../plan/expand.js';
import { findBlocker, usesFallback } from '../plan/inputs.js';
import { hasLimit, type Step } from '../plan/step.js';
import type { ActiveRun } from './active-run.js';
import type { EarlyStarts } from './early-starts.js';
import { recordExpansion } from './record-steps.js';

/**
 * Takes a step from its dependencies' outcomes to its own, or gives the steps that replace it.
 * It records no outcome for a call that waits, or that a suspended run will take up again.
 */
export async function settleStep(run: ActiveRun, step: Step, early?: EarlyStarts, seat?: Seat): Promise<Step[] | void> {
  const pause = pauseIfDue();
  if (pause) await pause;
  const { id, toolName: tool } = step;
  const record = callOf(run.calls, id);
  if (step.joins)
    return run.record({ type: 'joined', id, outcome: outcomeOfForEach(record, usesFallback(step, run.calls)) });
  if (isWaiting(record)) return;
  const hadBeenInterrupted = wasInterrupted(record);

  const read = early?.take(step);
  let call = read?.call;
  let result: Result | Step[];
  try {
    // It has its own place among the early reads, and may be waiting for a limit there.
    if (read && hasLimit(step)) seat?.leave();
    if (read) result = await read.result;
    else
      result =
        obstacleTo(step, run) ??
        (await (step.control ? expandInTurn(step, run) : runCall((call = new CallInFlight(step, run, seat)))));
  } catch (error) {
    if (!(error instanceof CallFailure)) logFailure(`Call ${id} of run ${run.runId} failed`, error);
    result = call
      ? outcomeOfError(call, error)
      : error === run.stop.reason
        ? skipped(error as CallFailure)
        : refused(error instanceof CallFailure ? error : new CallFailure('internal', 'The call failed unexpectedly.'));
  }
  if (Array.isArray(result)) return result;

  const resolved = call?.resolved ?? recordedArguments(record, step);
  if ('on' in result)
    return run.record({ type: 'call_parked', id, tool, ...resolved, waiting: withoutUndefined(result) });
  if (run.isSuspending && result.error?.code === 'cancelled' && result.status !== 'ok') return;
  if (result.status === 'ok' && usesFallback(step, run.calls)) result = { ...result, fromFallback: true };
  const outcome = finalOutcome(record, result, hadBeenInterrupted);
  run.record({ type: 'call_settled', id, tool, ...resolved, outcome, endedAt: read?.endedAt, bytes: call?.bytes });
}

/** The outcome of a step that cannot run. */
function obstacleTo(step: Step, { stop, calls, settings }: ActiveRun): Outcome | undefined {
  const { tool, toolName, faults } = step;
  if (!tool || faults.length > 0) {
    const messages = new Set(faults.slice(0, 20).map(({ message }) => message));
    return refused(new CallFailure(faults[0]!.code, [...messages].join(' ')));
  }
  const { decision } = callOf(calls, step.id);
  if (decision?.approve === false) return refused(denialOf(decision));
  const blocker = stop.reason ?? findBlocker(step, calls);
  if (blocker) return skipped(blocker);
  if (settings.toolset.find(toolName)?.spec === tool.spec) return undefined;
  return refused(new CallFailure('unknown_tool', `${toolName} was removed before this call could start.`));
}

/** One at a time, since steps share the prerequisites that they add, and the room under `maxCalls`. */
function expandInTurn(step: Step, run: ActiveRun): Step[] | Outcome | Promise<Step[] | Outcome> {
  const start = (): Step[] | Outcome | Promise<Step[] | Outcome> => inSlices(expandStep(step, run), run.stop);
  const result = run.expanding?.then(start) ?? start();
  if ('then' in result) run.expanding = result.catch(() => undefined);
  return result;
}

function* expandStep(step: Step, run: ActiveRun): Pausable<Step[] | Outcome> {
  const expansion = yield* expand(step, step.control!, run, run.settings.limits);
  if (!expansion) return skipped(CONDITION_FALSE);
  recordExpansion(run, expansion);
  run.ledger!.noteExpansion(expansion);
  return [...expansion.calls, expansion.rest];
}

/** Gives an outcome to every call that has none, when the turn cannot go on. */
export function closeOpenCalls(run: ActiveRun, reason: CallFailure): void {
  const open = [...run.calls.values()].filter(({ outcome }) => !outcome);
  for (const call of open.filter(({ items }) => !items)) {
    const { id, tool } = call;
    run.record({
      type: 'call_settled',
      id,
      tool,
      ...recordedArguments(call),
      outcome: finalOutcome(call, skipped(reason), wasInterrupted(call)),
    });
  }
  for (const call of open)
    if (call.items) run.record({ type: 'joined', id: call.id, outcome: outcomeOfForEach(call, false) });
}
