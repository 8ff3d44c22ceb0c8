import { findBlocker, usesFallback } from '../plan/evaluate/inputs.js';
import type { Step } from '../plan/step.js';
import type { ActiveRun } from '../run/active-run.js';
import type { Fact } from '../run/state/facts.js';
import type { CallRecord, ResolvedCall } from '../types/call-record.js';
import { CallFailure } from '../types/errors.js';
import type { Waiting } from '../types/planned-call.js';
import type { Outcome } from '../types/run.js';
import { withoutUndefined } from '../util/json.js';
import { recordedArguments } from './arguments.js';
import type { CallInFlight, RecoveryPipeline, RecoveryStage, Result, StepPipeline } from './call-in-flight.js';
import { outcomeOfError, PASSED, refused, skipped } from './outcome.js';
import { traceOf } from './trace.js';

/** Records a call's outcome, or that it has parked. */
export const recordResult =
  (next: RecoveryPipeline): StepPipeline =>
  (call) =>
    next(call).then((result) => {
      // It may have got its outcome from outside meanwhile.
      if (!result || call.record.outcome) return;
      if ('on' in result) park(call, result);
      else recordOutcome(call, result);
      void call.run.tell('afterCall', call);
    });

const argumentsOfCall = ({ resolved, record, step }: CallInFlight): ResolvedCall =>
  resolved ?? recordedArguments(record, step);

export function park(call: CallInFlight, waiting: Waiting): void {
  const { id, tool } = call.record;
  const fields = { ...argumentsOfCall(call), ...call.kept };
  call.run.record({ type: 'call_parked', id, tool, ...fields, waiting: withoutUndefined(waiting) });
}

/** The fact that ends a call whose stages are not running. `step` is the call as it was written, if it never got further. */
export function outcomeFact(call: CallRecord, outcome: Outcome, step?: Step): Extract<Fact, { type: 'call_settled' }> {
  return { type: 'call_settled', id: call.id, tool: call.tool, ...recordedArguments(call, step), outcome };
}

export function recordOutcome(call: CallInFlight, outcome: Outcome): void {
  const { run, step } = call;
  run.record({
    type: 'call_settled',
    id: step.id,
    tool: step.toolName,
    outcome,
    token: outcome.status === 'unknown' ? call.takeToken() : undefined,
    endedAt: call.endedAt,
    bytes: call.bytes || undefined,
    trace: run.settings.keepsTraces ? traceOf(step, outcome, call) : undefined,
    ...argumentsOfCall(call),
  });
}

export const endTry: RecoveryStage = (next) => async (call) => {
  let result: Result;
  try {
    result = (await next(call))!;
  } catch (error) {
    result = outcomeOfError(call, error);
  }
  if ('on' in result) return result;
  call.hasPassed = result === PASSED;
  if (call.hasPassed || isLeftToNextProcess(call.run, result)) return undefined;
  return result.status === 'ok' && usesFallback(call.step, call.run.calls) ? { ...result, fromFallback: true } : result;
};

export const isLeftToNextProcess = (run: ActiveRun, { status, error }: Outcome): boolean =>
  run.isSuspending && error?.code === 'cancelled' && status !== 'ok';

export const refuseIfBlocked: RecoveryStage = (next) => (call) => {
  const obstacle = obstacleTo(call);
  if (!obstacle) return next(call);
  // It reaches no tool's stages, and a trace should still show that it was asked for.
  const refuse = (): Promise<Outcome> => Promise.resolve(obstacle);
  return (obstacle.status === 'failed' && call.run.settings.tracer?.traceCall(call, refuse)) || refuse();
};

/** The outcome of a step that cannot run. */
export function obstacleTo({ step, run, record, scope }: CallInFlight): Outcome | undefined {
  const { tool, toolName, faults } = step;
  if (!tool || faults.length > 0) {
    const messages = new Set(faults.slice(0, 20).map(({ message }) => message));
    return refused(new CallFailure(faults[0]!.code, [...messages].join(' ')));
  }
  const blocker = scope.stop.reason ?? findBlocker(step, run.calls);
  if (blocker) return skipped(blocker);
  if (run.settings.toolset.toolOf(record)?.spec === tool.spec) return undefined;
  return refused(new CallFailure('unknown_tool', `${toolName} was removed before this call could start.`));
}
