import type { StepStage } from '../../call/call-in-flight.js';
import { refused, skipped } from '../../call/outcome.js';
import { type Compiled, stepsOf } from '../../plan/compile/compile.js';
import { type Step, waitsFor } from '../../plan/step.js';
import type { ActiveRun } from '../../run/active-run.js';
import { closeCalls, TOOLS_CHANGED } from '../../run/steps/close-calls.js';
import { layersOf, matchesRecord, plannedFact } from '../../run/steps/record-steps.js';
import { withSchemaDefaults } from '../../schema/arguments/validated.js';
import { callOf, type CallRecord, type ResolvedCall } from '../../types/call-record.js';
import { CallFailure } from '../../types/errors.js';
import type { JsonObject } from '../../util/json.js';
import { ledgerOf } from '../writes/ledger/turn-ledger.js';
import { compileWorkflow } from './compile.js';

export const runWorkflow: StepStage = (next) => (call) => {
  const { run, step, record } = call;
  if (record.hasSteps) return reopenWorkflow(run, step);
  if (!step.tool?.workflow || step.control) return next(call);
  return next(call).then(() =>
    call.hasPassed && !record.outcome ? startWorkflow(run, step, call.resolved) : undefined,
  );
};

/** The steps that replace a workflow's call, once its arguments have passed. Nothing if it has been refused instead. */
function startWorkflow(run: ActiveRun, step: Step, resolved: ResolvedCall): Step[] | void {
  const { workflow, spec } = step.tool!;
  const compiled = compileWorkflow(workflow!, step, run.settings.toolset.findAny);
  const steps = stepsOf(compiled);
  const room = Math.max(0, run.settings.limits.maxCalls - run.callCount);
  const tooMany =
    steps.length > room &&
    new CallFailure('too_many_calls', `It has ${steps.length} steps, but the run has room for ${room}. None ran.`);
  const fault = steps.flatMap(({ faults }) => faults)[0] ?? tooMany;
  if (fault)
    return run.record({ type: 'call_settled', id: step.id, tool: step.toolName, ...resolved, outcome: refused(fault) });

  // A JSON Schema's defaults are left to a tool's method, and a workflow has none.
  const validated = withSchemaDefaults(
    resolved.validated ?? resolved.args,
    spec.parameters,
    spec.parameters,
  ) as JsonObject;
  const fields = {
    ...resolved,
    ...(validated !== resolved.args && { validated }),
    isAtomic: workflow!.isAtomic || undefined,
  };
  recordWorkflow(run, callOf(run.calls, step.id), compiled, fields);
  return inPlaceOf(run, step, steps);
}

/** The same in a resumed run. If a deploy has changed the workflow's steps, it ends, and an atomic one is undone. */
async function reopenWorkflow(run: ActiveRun, step: Step): Promise<Step[] | void> {
  const call = callOf(run.calls, step.id);
  const planned = call.children!.filter(({ workflow, undoes }) => workflow === call.id && !undoes);
  const { workflow } = step.tool ?? {};
  const steps = workflow ? stepsOf(compileWorkflow(workflow, step, run.settings.toolset.findAny)) : [];
  if (steps.length === planned.length && matchesRecord(steps, planned)) return inPlaceOf(run, step, steps);
  await closeCalls(run, [call], skipped(run.stop.reason ?? TOOLS_CHANGED));
}

function inPlaceOf(run: ActiveRun, step: Step, steps: Step[]): Step[] {
  ledgerOf(run).noteWorkflow(steps);
  return [...steps, { ...step, control: undefined, joins: true, gates: [], after: steps.map(({ id }) => id) }];
}

/** The steps of a workflow's call, and then that call with the arguments that they read. */
function recordWorkflow(
  run: ActiveRun,
  call: CallRecord,
  compiled: readonly Compiled[],
  fields: ResolvedCall & Pick<CallRecord, 'isAtomic'>,
): void {
  const steps = stepsOf(compiled);
  const layers = layersOf(steps);
  const shows = new Map(compiled.map(({ request }) => [request.id, request.show]));
  const { id, turn, layer, dependsOn } = call;
  let last = layer;
  for (const step of steps.filter((one) => !run.calls.has(one.id))) {
    const fact = plannedFact(step, turn, layer + layers.get(step.id)!);
    if (fact.dependsOn.length === 0) fact.dependsOn = dependsOn;
    last = Math.max(last, fact.layer);
    run.record({ ...fact, parent: id, workflow: id, show: shows.get(step.id) });
  }
  const awaited = new Set(steps.flatMap(waitsFor));
  const ends = steps.flatMap((step) => (awaited.has(step.id) ? [] : step.id));
  run.record({ type: 'workflow_started', id, ...fields, dependsOn: [...dependsOn, ...ends], layer: last + 1 });
}
