import { recordedArguments } from '../call/arguments.js';
import { CallInFlight, type Result } from '../call/call-in-flight.js';
import {
  denialOf,
  finalOutcome,
  outcomeOfError,
  outcomeOfForEach,
  outcomeWithoutAnswer,
  refused,
  skipped,
  wasInterrupted,
} from '../call/outcome.js';
import { runCall } from '../call/stages.js';
import { waitFor } from '../call/wait-for-result.js';
import { callOf, type CallRecord, isWaiting, type ResolvedCall, type Waiting } from '../core/call-record.js';
import { EFFECTS } from '../core/effects.js';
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
  // It was settled from outside while it stood in the queue.
  if (record.outcome) return;
  // An approval that was asked for ahead of its turn is of no use once the steps before it have failed.
  if (isWaiting(record) && !(record.wasAskedAhead && findBlocker(step, run.calls))) return;
  if (isStartedElsewhere(record, run))
    return park(run, record, recordedArguments(record), waitFor({ ...step.tool?.waits, on: 'settle' }), {
      attempts: 1,
    });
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
  if ('on' in result) {
    const started =
      result.on === 'approval'
        ? { repeats: call!.repeats }
        : {
            key: call!.idempotencyKey,
            attempts: call!.attempts,
            fromFallback: usesFallback(step, run.calls) || undefined,
          };
    return park(run, record, resolved, result, started);
  }
  if (run.isSuspending && result.error?.code === 'cancelled' && result.status !== 'ok') return;
  if (step.control && (record.children ?? record.items)) return skipExpanded(run, record, result);
  // Its result may have come already, and then counts for more than what became of the method.
  if (call?.token && (await run.inbox?.read(), run.inbox?.has(call.token)))
    return park(run, record, resolved, { on: 'settle' }, { attempts: call.attempts });
  if (result.status === 'ok' && usesFallback(step, run.calls)) result = { ...result, fromFallback: true };
  const outcome = finalOutcome(record, result, hadBeenInterrupted);
  run.record({ type: 'call_settled', id, tool, ...resolved, outcome, endedAt: read?.endedAt, bytes: call?.bytes });
}

function park(
  run: ActiveRun,
  { id, tool }: CallRecord,
  resolved: ResolvedCall,
  waiting: Waiting,
  started: Pick<CallRecord, 'key' | 'attempts' | 'fromFallback' | 'repeats'>,
): void {
  run.record({ type: 'call_parked', id, tool, ...resolved, ...started, waiting: withoutUndefined(waiting) });
  run.inbox?.deliver();
}

/** A deferred method that a crash cut off may have handed its token on. It is not run again if that is unsafe, or has been answered. */
function isStartedElsewhere({ token, effect }: CallRecord, { inbox }: ActiveRun): boolean {
  return token !== undefined && (!EFFECTS[effect].isRepeatable || inbox!.has(token));
}

/** For a step that was expanded ahead of its turn, and then does not get to run. */
function skipExpanded(run: ActiveRun, step: CallRecord, outcome: Outcome): void {
  for (const call of [...(step.children ?? []), ...(step.items ? [] : [step])].filter((one) => !one.outcome)) {
    const { id, tool } = call;
    run.record({
      type: 'call_settled',
      id,
      tool,
      ...recordedArguments(call),
      outcome: finalOutcome(call, outcome, wasInterrupted(call)),
    });
  }
  if (step.items) run.record({ type: 'joined', id: step.id, outcome: outcomeOfForEach(step, false) });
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
export function expandInTurn(step: Step, run: ActiveRun): Step[] | Outcome | Promise<Step[] | Outcome> {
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

const isAwaited = ({ waiting }: CallRecord): boolean => waiting !== undefined && waiting.on !== 'approval';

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
      outcome: isAwaited(call)
        ? outcomeWithoutAnswer(call, reason)
        : finalOutcome(call, skipped(reason), wasInterrupted(call)),
    });
  }
  for (const call of open)
    if (call.items) run.record({ type: 'joined', id: call.id, outcome: outcomeOfForEach(call, false) });
}
