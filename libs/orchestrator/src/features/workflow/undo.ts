import type { CallScope } from '../../call/call-in-flight.js';
import { newStep, type Step } from '../../plan/step.js';
import type { ActiveRun } from '../../run/active-run.js';
import { plannedFact } from '../../run/steps/record-steps.js';
import { undoOf } from '../../tools/undo.js';
import type { CallRecord } from '../../types/call-record.js';
import { CallFailure } from '../../types/errors.js';
import { pick } from '../../util/json.js';
import { RunBytes } from '../../util/run-bytes.js';
import { StopSignal } from '../../util/stop-signal.js';
import { orUndefined } from '../../util/text.js';
import { lateUndosIn } from './late-undo.js';
import { writesToUndo } from './outcome.js';

/**
 * Takes back the writes of an atomic plan that has not succeeded, one at a time. `workflow` is its call, if it has one.
 * False if the run was suspended first, and the next process must go on.
 */
export async function undoIfFailed(
  run: ActiveRun,
  steps: readonly CallRecord[],
  workflow?: CallRecord,
): Promise<boolean> {
  // Neither a cancel, the deadline nor a run that is full may keep an undo from running.
  const scope: CallScope = {
    ...pick(run, ['calls', 'settled']),
    stop: new StopSignal(),
    bytes: new RunBytes(0, Infinity),
    notify: (notice) => run.notify(notice),
    recordStart: (call) => run.recordStart(call),
  };
  let before: CallRecord | undefined;
  for (const write of writesToUndo(steps)) {
    const step = undoStepOf(run, write);
    if (!step) continue;
    if (run.isSuspending) return false;
    if (!write.undo) {
      const earlier = before ? [before] : steps;
      const layer = earlier.reduce((most, call) => Math.max(most, call.layer + 1), 0);
      const place = { dependsOn: [write.id, before?.id ?? []].flat(), parent: workflow?.id, workflow: workflow?.id };
      run.record({ ...plannedFact(step, steps[0]!.turn, layer), ...place, undoes: write.id });
    }
    await run.runStep(step, undefined, scope);
    before = write.undo;
    if (!before!.outcome) return false;
  }
  return true;
}

/** Does the undos that late outcomes have made due. It gives what `undoIfFailed` does, or `undefined` if there are none. */
export function undoLate(run: ActiveRun): Promise<boolean> | undefined {
  // Only a run that has had a token can get a late outcome.
  const plans = run.mailbox ? lateUndosIn(run.calls, run.runId) : [];
  if (plans.length === 0) return undefined;
  return plans.reduce(
    async (before, { steps, workflow }) => (await before) && undoIfFailed(run, steps, workflow),
    Promise.resolve(true),
  );
}

/** `undefined` if its tool has no undo. A deploy may have removed that, or the tool that it names. */
function undoStepOf({ settings: { toolset } }: ActiveRun, write: CallRecord): Step | undefined {
  const id = `${write.id}_undo`;
  const done = toolset.findAny(write.tool);
  const toolName = write.undo?.tool ?? done?.undo?.tool;
  if (toolName === undefined) return undefined;
  const { tool, bindings = [] } =
    (done?.undo?.tool === toolName && orUndefined(() => undoOf(done, toolset.findAny))) || {};
  if (!tool)
    return newStep({
      id,
      toolName,
      faults: [new CallFailure('unknown_tool', `${toolName} can no longer undo ${write.tool}.`)],
    });
  const slots = bindings.map(({ parameter, ...binding }) => ({
    path: [parameter],
    parts: [{ ...binding, callId: write.id }],
  }));
  return newStep({ id, toolName, tool, template: { args: {}, slots } });
}
