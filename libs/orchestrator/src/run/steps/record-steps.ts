import type { Expansion } from '../../plan/evaluate/expand.js';
import { type Step, waitsFor } from '../../plan/step.js';
import { callOf, type CallRecord } from '../../types/call-record.js';
import { cut } from '../../util/text.js';
import type { ActiveRun } from '../active-run.js';
import type { Fact } from '../state/facts.js';

export function plannedFact(step: Step, turn: number, layer: number): Extract<Fact, { type: 'call_planned' }> {
  const { id, label, providerCallId, added, element } = step;
  return {
    type: 'call_planned',
    id,
    turn,
    tool: cut(step.toolName, 200),
    // A child run's writes are calls of their own, so its call can go on after a crash as a read does.
    effect: !step.tool || step.tool.childRun ? 'read' : step.tool.spec.effect,
    step: label,
    plan: step.plan,
    show: step.show,
    claimsToRead: step.tool?.claimsToRead,
    repeatable: step.tool?.repeatable,
    deferred: step.tool?.onlyStarts,
    providerCallId,
    added,
    forEach: step.control?.forEach && true,
    element,
    inAtomicPlan: step.inAtomicPlan,
    bound: step.tool?.boundNames.size ? [...step.tool.boundNames] : undefined,
    content: step.tool?.content,
    dependsOn: waitsFor(step),
    layer,
  };
}

export function recordSteps(run: ActiveRun, turn: number, steps: readonly Step[]): void {
  const layers = layersOf(steps);
  for (const step of steps) if (!run.calls.has(step.id)) run.record(plannedFact(step, turn, layers.get(step.id) ?? 0));
}

/** False if the tools have changed since these steps were first planned, so that they now mean something else. */
export function matchesRecord(steps: readonly Step[], planned: readonly CallRecord[]): boolean {
  return planned.every((call, index) => {
    const step = steps[index] && plannedFact(steps[index], call.turn, 0);
    if (step?.id !== call.id || step.tool !== call.tool || step.step !== call.step) return false;
    return (
      call.outcome !== undefined ||
      (step.effect === call.effect && step.dependsOn.every((id) => call.dependsOn.includes(id)))
    );
  });
}

export function recordExpansion(run: ActiveRun, { calls, rest, items }: Expansion): void {
  const parent = callOf(run.calls, rest.id);
  const { turn } = parent;
  if (parent.items || (!items && calls.length === 0)) return;
  const layerOf = (step: Step): number =>
    waitsFor(step).reduce((most, id) => {
      const other = callOf(run.calls, id);
      return other.turn === turn ? Math.max(most, other.layer + 1) : most;
    }, parent.layer);

  for (const step of calls.filter(({ id }) => !run.calls.has(id))) {
    const fact = plannedFact(step, turn, layerOf(step));
    // The first call shows what the step as a whole waited for.
    if (step.element?.index === 0) fact.dependsOn = [...new Set([...parent.dependsOn, ...fact.dependsOn])];
    run.record({ ...fact, parent: parent.id, workflow: parent.workflow });
  }
  const place = items ? parent : { dependsOn: waitsFor(rest), layer: layerOf(rest) };
  run.record({ type: 'expanded', id: parent.id, items, dependsOn: place.dependsOn, layer: place.layer });
}

/** A native call may refer to a later one, so the steps are not in dependency order. */
export function layersOf(steps: readonly Step[]): Map<string, number> {
  const edges = new Map(steps.map((step) => [step.id, waitsFor(step)]));
  const layers = new Map<string, number>();
  const pending = [...edges.keys()].reverse();
  for (let id = pending.at(-1); id !== undefined; id = pending.at(-1)) {
    const before = layers.has(id) ? [] : edges.get(id)!.filter((other) => edges.has(other));
    const unknown = before.filter((other) => !layers.has(other));
    for (const other of unknown) pending.push(other);
    if (unknown.length > 0) continue;
    pending.pop();
    const layer = before.reduce((most, other) => Math.max(most, layers.get(other)! + 1), 0);
    if (!layers.has(id)) layers.set(id, layer);
  }
  return layers;
}
