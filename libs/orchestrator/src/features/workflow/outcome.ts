import { outcomeOfForEach } from '../../call/outcome.js';
import { HiddenValues } from '../../plan/evaluate/hidden-values.js';
import { didItsJob, isDegraded } from '../../plan/evaluate/inputs.js';
import { pickFields } from '../../plan/evaluate/show.js';
import {
  ancestorsOf,
  callOf,
  type CallRecord,
  type CallRecords,
  elementsOf,
  gaveResult,
  isConditionFalse,
  isUndone,
  leavesOf,
  stepsOfWorkflow,
  topCalls,
  withChildren,
} from '../../types/call-record.js';
import { EFFECTS } from '../../types/effects.js';
import type { CallError, Outcome, Unresolved } from '../../types/run.js';
import { type JsonObject, setOwn } from '../../util/json.js';
import { cut, listOf } from '../../util/text.js';

export const hasFailed = (step: CallRecord): boolean => !didItsJob(step) && !isConditionFalse(step);
const isUnknown = ({ outcome }: CallRecord): boolean => outcome?.status === 'unknown';
const nameOf = ({ step, tool }: CallRecord): string => step ?? tool;

/** The writes that these steps made, or took over from an earlier try of their workflow. */
export const writesMadeBy = (steps: readonly CallRecord[]): CallRecord[] =>
  leavesOf(steps)
    .filter(({ effect, outcome, undoes }) => EFFECTS[effect].isWrite && !undoes && outcome)
    .flatMap((call) => (call.source ? writesMadeBy([call.source]) : call));

/** The steps of an atomic plan that a program gave. */
export const stepsOfAtomicPlan = (calls: CallRecords): CallRecord[] =>
  topCalls(calls).filter(({ inAtomicPlan, added }) => inAtomicPlan && !added);

/** A step has failed, or a write has been taken back since an outcome said that one had. */
const isUnfinished = (steps: readonly CallRecord[]): boolean =>
  steps.some(hasFailed) || writesMadeBy(steps).some(({ undo }) => undo);

/** The writes that an atomic plan must take back, last first. None while one is `unknown`, since the plan may have succeeded. */
export function writesToUndo(steps: readonly CallRecord[]): CallRecord[] {
  const writes = isUnfinished(steps) ? writesMadeBy(steps) : [];
  // One that is left with `repeatOf` is an earlier run's, whose `unknown` step may still need it.
  return writes.some(isUnknown)
    ? []
    : writes.filter(({ outcome, undo }) => outcome!.status === 'ok' && !outcome!.repeatOf && !undo?.outcome).reverse();
}

function reasonOf({ outcome, undo }: CallRecord): Unresolved['reason'] | undefined {
  if (outcome!.status !== 'ok') return outcome!.status === 'unknown' ? 'unknown' : outcome!.mayBePartial && 'partial';
  if (!undo?.outcome) return 'not_undone';
  return undo.outcome.status === 'ok' ? undefined : isUnknown(undo) ? 'undo_unknown' : 'undo_failed';
}

/** What these steps have left behind, if they have all ended and not all succeeded. */
export function leftBy(steps: readonly CallRecord[]): Unresolved[] {
  if (!steps.every(({ outcome }) => outcome) || !isUnfinished(steps)) return [];
  return writesMadeBy(steps).flatMap((call) => {
    const reason = reasonOf(call);
    return reason ? { callId: call.id, tool: call.tool, reason } : [];
  });
}

/** What a run's atomic plans have left, without what a later try has made use of. */
export function unresolvedIn(calls: CallRecords): Unresolved[] {
  const all = [...calls.values()];
  if (!all.some(({ isAtomic, inAtomicPlan }) => isAtomic ?? inAtomicPlan)) return [];
  const plans = [
    stepsOfAtomicPlan(calls),
    ...all.filter(({ isAtomic, outcome }) => isAtomic && outcome).map(stepsOfWorkflow),
  ];
  const left = new Map(plans.flatMap(leftBy).map((one) => [one.callId, one]));
  const keysDone = new Set(all.filter(didItsJob).map(({ key }) => key));
  for (const { callId, reason } of left.values())
    if (reason === 'unknown' && keysDone.has(callOf(calls, callId).key ?? '')) left.delete(callId);
  for (const call of all.filter(({ source, workflow }) => source && workflow)) {
    const isUsed = ancestorsOf(call, calls).every((around) => !around.isAtomic || didItsJob(around));
    if (isUsed) for (const { id } of leavesOf([call.source!])) left.delete(id);
  }
  return [...left.values()];
}

/** Maps the ids of a workflow's steps to what they show. */
export function shownBy(workflow: CallRecord): JsonObject {
  const shown: JsonObject = {};
  for (const call of stepsOfWorkflow(workflow)) {
    const { step, show, outcome } = call;
    if (step === undefined || outcome?.result === undefined || show?.length === 0 || leavesOf([call]).some(isUndone))
      continue;
    setOwn(shown, step, show ? pickFields(outcome.result, show).shown : outcome.result);
  }
  return shown;
}

const LEFT: Record<Unresolved['reason'], string> = {
  unknown: 'May have been done',
  partial: 'May have been partly done',
  not_undone: 'Done, and still in effect',
  undo_failed: 'Still in effect, since its undo failed',
  undo_unknown: 'Done, and it is not known whether its undo took effect',
};

/** The call that failed first, also within a `forEach` of workflows or a workflow among the steps. */
function causeAmong(steps: readonly CallRecord[]): CallRecord | undefined {
  const failures = steps.filter(hasFailed);
  if (failures.length === 0) return undefined;
  const cause = failures.find(({ outcome }) => outcome?.error?.code !== 'dependency_failed') ?? failures[0];
  const inner = cause?.hasSteps ? stepsOfWorkflow(cause) : (cause?.children ?? []).filter(({ hasSteps }) => hasSteps);
  return causeAmong(inner) ?? cause;
}

const SUCCEEDED_TOO_LATE: CallError = {
  code: 'timeout',
  message: 'It succeeded only after it had been settled as failed.',
};

const hidesItsResult = (call: CallRecord): boolean =>
  gaveResult(call) && (call.step === undefined || call.show !== undefined);

/** The outcome of a workflow's call whose steps have all settled. */
export function outcomeOfWorkflow(workflow: CallRecord, usedFallback: boolean): Outcome {
  const steps = stepsOfWorkflow(workflow);
  const cause = causeAmong(steps) ?? leavesOf(steps).find(({ startsUndo }) => startsUndo && isUnfinished(steps));
  if (!cause) {
    const taint = (usedFallback || steps.some(isDegraded)) && ({ fromFallback: true } as const);
    return { status: 'ok', result: shownBy(workflow), attempts: 0, ...taint };
  }

  const [writes, left] = [writesMadeBy(steps), leftBy(steps)];
  const sentence = (words: string, calls: readonly { tool: string }[]): string => {
    const names = Array.from(
      Map.groupBy(calls, ({ tool }) => tool),
      ([tool, { length }]) => (length > 1 ? `${tool} (${length} calls)` : tool),
    );
    return calls.length > 0 ? ` ${words}: ${listOf(names)}.` : '';
  };
  const state = [
    sentence('Undone', writes.filter(isUndone)),
    ...Array.from(
      Map.groupBy(left, ({ reason }) => reason),
      ([reason, calls]) => sentence(LEFT[reason], calls),
    ),
  ];
  const { code, message } = cause.outcome?.error ?? SUCCEEDED_TOO_LATE;
  // These errors quote the values that they are about.
  const mayReveal = code.startsWith('invalid_') && withChildren(steps).some(hidesItsResult);
  const hidden = new HiddenValues(
    withChildren(steps).map((one) => (one.step === undefined ? { ...one, show: [] } : one)),
  );
  const why = mayReveal
    ? 'It cannot run with the values that it was given.'
    : cut(hidden.takeOutOf(message, { ...cause.args, ...cause.lent }), 2_000).replace(/[^.!?。！？]$/u, '$&.');
  const isDenied = cause.outcome?.status === 'denied' && left.length === 0;
  return {
    status: writes.some(isUnknown) ? 'unknown' : isDenied ? 'denied' : 'failed',
    error: { code, message: `Step ${nameOf(cause)}: ${why}${state.join('')}` },
    attempts: 0,
  };
}

/** A `forEach`'s outcome, with its calls' results. */
export function withResults(step: CallRecord, outcome: Outcome): Outcome {
  const results = elementsOf(step).flatMap((call) => (call.outcome?.result === undefined ? [] : [call.outcome.result]));
  const isWhole = results.length === elementsOf(step).filter((call) => !isConditionFalse(call)).length;
  return gaveResult({ outcome }) && isWhole ? { ...outcome, result: results } : outcome;
}

/** After a call has got a second, late outcome. */
export function sumUpAgain(call: CallRecord, calls: CallRecords): void {
  for (const group of ancestorsOf(call, calls)) {
    const usedFallback = !!group.outcome?.fromFallback;
    if (group.outcome && (group.items ?? group.hasSteps))
      group.outcome = group.items
        ? withResults(group, outcomeOfForEach(group, usedFallback))
        : outcomeOfWorkflow(group, usedFallback);
  }
}
