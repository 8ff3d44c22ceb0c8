import type { EarlyStarts } from '../features/early-start/early-starts.js';
import { tokenFor, waitFor } from '../features/waiting/stage.js';
import { doubtToReconcile, followUp } from '../features/writes/late-results.js';
import { findBlocker, usesFallback } from '../plan/evaluate/inputs.js';
import { hasLimit, type Step } from '../plan/step.js';
import type { ActiveRun } from '../run/active-run.js';
import { callOf, type CallRecord, type ResolvedCall, type Waiting } from '../types/call-record.js';
import { EFFECTS } from '../types/effects.js';
import { CallFailure } from '../types/errors.js';
import type { Outcome } from '../types/run.js';
import { withoutUndefined } from '../util/json.js';
import { logFailure } from '../util/log.js';
import type { Seat } from '../util/slots.js';
import type { StopSignal } from '../util/stop-signal.js';
import { recordedArguments } from './arguments.js';
import { CallInFlight, type CallScope, type Result } from './call-in-flight.js';
import { denialOf, finalOutcome, outcomeOfError, refused, skipped, wasInterrupted } from './outcome.js';
import { ADMITTED, runCall } from './stages.js';
import { traceOf } from './trace.js';

/** What a step may come with. */
export interface Setting {
  early?: EarlyStarts;
  seat?: Seat;
  /** In the place of the run's own. */
  scope?: CallScope;
}

/**
 * Runs a step as one call, and records what came of it. It records no outcome for a call that waits, or that a suspended run
 * will take up again. For a workflow's call that may go on to its steps, it gives the arguments.
 */
export async function settleCall(
  run: ActiveRun,
  step: Step,
  { early, seat, scope = run }: Setting,
): Promise<ResolvedCall | void> {
  const record = callOf(run.calls, step.id);
  const doubt = doubtToReconcile(record, step.tool);
  if (!doubt && isStartedElsewhere(record, run)) return awaitSettlement(run, step, record);

  const hadBeenInterrupted = wasInterrupted(record);
  const read = early?.take(step);
  let call = read?.call;
  let result: Result;
  try {
    // It has its own place among the early reads, and may be waiting for a limit there.
    if (read && hasLimit(step)) seat?.leave();
    if (read) result = await read.result;
    else
      result =
        obstacleTo(step, run, scope.stop) ?? (await runCall((call = new CallInFlight(step, scope, seat, doubt))));
  } catch (error) {
    result = outcomeOfThrow(run, step, call, error);
  }
  // It was settled from outside meanwhile.
  if (record.outcome) return;
  const resolved = call?.resolved ?? recordedArguments(record, step);
  if (result === ADMITTED) return resolved;
  if ('on' in result) return park(run, record, resolved, result, keptWhileWaiting(call!, result));
  if (isLeftToNextProcess(run, result)) return;
  // Its result may have come already, and then counts for more than what became of the method.
  if (record.deferred && call?.token && (await run.hasSettlement(call.token)))
    return park(run, record, resolved, { on: 'settle' }, { attempts: call.attempts });
  if (result.status === 'ok' && usesFallback(step, run.calls)) result = { ...result, fromFallback: true };
  const outcome = doubt && !result.reconciled ? doubt : finalOutcome(record, result, hadBeenInterrupted);
  recordOutcome(run, step, call, resolved, outcome, read?.endedAt);
}

function outcomeOfThrow({ runId }: ActiveRun, { id }: Step, call: CallInFlight | undefined, error: unknown): Outcome {
  if (!(error instanceof CallFailure)) logFailure(`Call ${id} of run ${runId} failed`, error);
  return call ? outcomeOfError(call, error) : refused(UNEXPECTED);
}

function recordOutcome(
  run: ActiveRun,
  step: Step,
  call: CallInFlight | undefined,
  resolved: ResolvedCall,
  outcome: Outcome,
  endedAt: number | undefined,
): void {
  run.record({
    type: 'call_settled',
    id: step.id,
    tool: step.toolName,
    outcome,
    token: call && outcome.status === 'unknown' ? tokenFor(call) : undefined,
    endedAt,
    bytes: call?.bytes,
    trace: run.settings.keepsTraces ? traceOf(step, outcome, call) : undefined,
    ...resolved,
  });
  if (call?.isWrite) followUp(run, call);
}

export const UNEXPECTED = new CallFailure('internal', 'The call failed unexpectedly.');

export const isLeftToNextProcess = (run: ActiveRun, { status, error }: Outcome): boolean =>
  run.isSuspending && error?.code === 'cancelled' && status !== 'ok';

/** What a call that waits must keep of how far it got. */
type KeptWhileWaiting = Pick<CallRecord, 'key' | 'attempts' | 'fromFallback' | 'repeats'>;

function keptWhileWaiting(call: CallInFlight, { on }: Waiting): KeptWhileWaiting {
  if (on === 'approval') return { repeats: call.repeats };
  const fromFallback = usesFallback(call.step, call.scope.calls) || undefined;
  return { key: call.idempotencyKey, attempts: call.attempts, fromFallback };
}

function awaitSettlement(run: ActiveRun, { tool }: Step, record: CallRecord): void {
  park(run, record, recordedArguments(record), waitFor({ ...tool?.waits, on: 'settle' }), { attempts: 1 });
}

function park(
  run: ActiveRun,
  { id, tool }: CallRecord,
  resolved: ResolvedCall,
  waiting: Waiting,
  kept: KeptWhileWaiting,
): void {
  run.record({ type: 'call_parked', id, tool, ...resolved, ...kept, waiting: withoutUndefined(waiting) });
  run.inbox?.deliver();
}

/** A deferred method that a crash cut off may have handed its token on. It is not run again if that is unsafe, or has been answered. */
function isStartedElsewhere({ token, effect, deferred }: CallRecord, { inbox }: ActiveRun): boolean {
  return !!deferred && token !== undefined && (!EFFECTS[effect].isIdempotent || inbox!.has(token));
}

/** The outcome of a step that cannot run. */
export function obstacleTo(step: Step, { calls, settings }: ActiveRun, stop: StopSignal): Outcome | undefined {
  const { tool, toolName, faults } = step;
  if (!tool || faults.length > 0) {
    const messages = new Set(faults.slice(0, 20).map(({ message }) => message));
    return refused(new CallFailure(faults[0]!.code, [...messages].join(' ')));
  }
  const record = callOf(calls, step.id);
  const { decision } = record;
  if (decision?.approve === false) return refused(denialOf(decision));
  const blocker = stop.reason ?? findBlocker(step, calls);
  if (blocker) return skipped(blocker);
  if (settings.toolset.toolOf(record)?.spec === tool.spec) return undefined;
  return refused(new CallFailure('unknown_tool', `${toolName} was removed before this call could start.`));
}
