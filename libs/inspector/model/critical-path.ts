import type { CallModel } from './items.js';
import type { RunModel } from './run-model.js';

/** The calls and `forEach`es that came before a call. A workflow's own call stands for its end, after its steps and undos. */
export function predecessorsIn(run: RunModel): (call: CallModel) => string[] {
  const steps = Map.groupBy(run.calls, ({ workflow }) => workflow);
  const inherited = ({ element, workflow }: CallModel): string[] => {
    const parent = run.callOf(element?.of ?? workflow);
    return parent
      ? [...parent.dependsOn.filter((id) => run.callOf(id)?.workflow !== parent.id), ...inherited(parent)]
      : [];
  };
  return (call) => {
    const failures = call.undoes
      ? steps.get(call.workflow)!.filter(({ status, undoes }) => status === 'failed' && !undoes)
      : [];
    return [...call.dependsOn, ...inherited(call), ...[...(steps.get(call.id) ?? []), ...failures].map(({ id }) => id)];
  };
}

/** The chain of model turns and calls that decided how long the run took. */
export function criticalPath(run: RunModel): Set<string> {
  const path = new Set(run.turns.map(({ id }) => id));
  const { calls } = run;
  const predecessorsOf = predecessorsIn(run);
  const members = Map.groupBy(calls, ({ id, element }) => element?.of ?? id);
  const latestOf = (all: CallModel[]): CallModel | undefined =>
    all.reduce<CallModel | undefined>(
      (latest, call) => (call.end !== undefined && call.end >= (latest?.end ?? 0) ? call : latest),
      undefined,
    );

  for (const [turn, ofTurn] of Map.groupBy(calls, (call) => call.turn)) {
    for (let call = latestOf(ofTurn); call && !path.has(call.id);) {
      path.add(call.id);
      const before = predecessorsOf(call).flatMap((id) => members.get(id) ?? run.callOf(id) ?? []);
      call = latestOf(before.filter((other) => other.turn === turn));
    }
  }
  return path;
}
