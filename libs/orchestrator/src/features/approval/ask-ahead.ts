import { CallInFlight, type Result } from '../../call/call-in-flight.js';
import { expandInTurn } from '../../call/groups.js';
import { outcomeOfError, skipped } from '../../call/outcome.js';
import { outcomeFact, park, recordOutcome } from '../../call/record.js';
import { findBlocker } from '../../plan/evaluate/inputs.js';
import type { Step } from '../../plan/step.js';
import type { ActiveRun } from '../../run/active-run.js';
import { callOf, type CallRecords, isTurnedDown, isWaiting, topCalls, withChildren } from '../../types/call-record.js';
import { CallFailure } from '../../types/errors.js';
import { Slots } from '../../util/slots.js';
import { whatEachStops } from './denial-stops.js';

/**
 * Before a run parks: asks for the approval of each held call whose arguments and conditions are known, so that a person
 * sees the whole change at once. Nothing runs here, and each call still waits for its turn.
 */
export async function askAhead(run: ActiveRun, held: readonly Step[]): Promise<void> {
  if (held.length > 0) run.turn!.held = held;
  if (!held.some((step) => mayAsk(run, step))) return;
  const steps = await withExpansions(run, inOrderOfRunning(held, run.calls));
  skipThoseDenialStops(run, steps);
  const slots = new Slots(run.settings.limits.maxParallel);
  const look = async (step: Step): Promise<Looked | undefined> => {
    if (step.control || step.joins || !mayAsk(run, step) || !isWorthAsking(step, run.calls)) return undefined;
    await slots.take();
    return probeCall(run, step, 'ahead').finally(() => slots.release());
  };
  const looked = await Promise.all(steps.map(look));
  if (run.stop.reason) return;
  run.turn!.held = steps;

  // Nobody is asked about a call that will be skipped, since one before it will not succeed.
  const doomed = new Set<string>();
  for (const [index, step] of steps.entries()) {
    const { id } = step;
    const { call, result } = looked[index] ?? {};
    if (isDoomed(step, doomed, run.calls)) doomed.add(id);
    else if (!call || !result) continue;
    else if ('on' in result) park(call, result);
    else if (step.element && result.refusedByPreview) recordOutcome(call, result);
    // The steps before it may yet change what refused it, so it is judged again in its turn.
    else if (result.status !== 'ok' && !(step.element && result.status === 'denied')) doomed.add(id);
  }
}

const mayAsk = (run: ActiveRun, { tool }: Step): boolean => !!tool && !!(tool.approval ?? run.ask('mayHold', tool));

interface Looked {
  call: CallInFlight;
  result: Result;
}

/** Takes a call as far as its approval. It gives `PASSED` if that finds nothing to ask. */
export async function probeCall(run: ActiveRun, step: Step, probe: CallInFlight['probe']): Promise<Looked> {
  const call = Object.assign(new CallInFlight(step, run), { probe, skipsLedger: probe !== 'ahead' });
  return { call, result: await run.runCall(call).catch((error: unknown) => outcomeOfError(call, error)) };
}

/** The calls of each `forEach` or workflow at its place, and then the step that sums them up. */
function inOrderOfRunning(steps: readonly Step[], calls: CallRecords): Step[] {
  const places = new Map(withChildren(topCalls(calls)).map(({ id }, place) => [id, place]));
  return steps.toSorted((a, b) => places.get(a.id)! - places.get(b.id)!);
}

/** A prerequisite is a read that must follow the earlier writes, so a step that has any is not expanded yet. */
async function withExpansions(run: ActiveRun, steps: Step[]): Promise<Step[]> {
  const all: Step[][] = [];
  for (const step of steps) {
    const mayExpand =
      step.control &&
      mayAsk(run, step) &&
      step.tool!.links.length === 0 &&
      hasItsValues(step, run.calls) &&
      !isDoomed(step, new Set(), run.calls);
    const expanded = mayExpand && (await (async () => expandInTurn(step, run))().catch(() => undefined));
    all.push(
      Array.isArray(expanded) ? expanded.map((part) => ({ ...part, gates: [...step.gates, ...part.gates] })) : [step],
    );
  }
  return all.flat();
}

const hasItsValues = (step: Step, calls: CallRecords): boolean =>
  step.needs.every(({ id }) => callOf(calls, id).outcome) && !findBlocker({ ...step, gates: [] }, calls);

function isWorthAsking(step: Step, calls: CallRecords): boolean {
  const { approval, outcome } = callOf(calls, step.id);
  return !approval && !outcome && step.faults.length === 0 && hasItsValues(step, calls);
}

/** A denied step gets its outcome only in its turn. Until then, nobody should be asked about those that will be skipped for it. */
function skipThoseDenialStops(run: ActiveRun, steps: readonly Step[]): void {
  const reason = new CallFailure('dependency_failed', 'Not run, because a step before it was denied.');
  const stoppedBy = whatEachStops(steps, run.calls);
  const denied = steps.filter(({ id }) => callOf(run.calls, id).decision?.approve === false);
  for (const { id } of stoppedBy(denied.map((step) => step.id))) {
    const call = callOf(run.calls, id);
    if (isWaiting(call)) run.record(outcomeFact(call, skipped(reason)));
  }
}

function isDoomed(step: Step, doomed: ReadonlySet<string>, calls: CallRecords): boolean {
  const willFail = (id: string): boolean => doomed.has(id) || isTurnedDown(callOf(calls, id));
  if (step.joins) return step.after.some(willFail) || step.gates.some(willFail);
  const isSibling = (id: string): boolean =>
    step.element !== undefined && callOf(calls, id).element?.of === step.element.of;
  const settled = step.gates.filter((id) => callOf(calls, id).outcome);
  const blocker = findBlocker({ ...step, gates: settled, needs: [], skip: undefined }, calls);
  return (
    step.faults.length > 0 || !!blocker || step.gates.some((id) => (isSibling(id) ? doomed.has(id) : willFail(id)))
  );
}
