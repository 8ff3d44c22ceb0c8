import { PlanError } from '../core/errors.js';
import type { ReplyGraph } from '../plan/reply-graph.js';
import { planToJson } from '../plan/syntax.js';
import type { ActiveRun } from './active-run.js';
import { compileTurn } from './run-steps.js';

/** The graph of a plan that a program gave. For a run that has not started, an unsound one throws a `PlanError`. */
export function compileGivenPlan(run: ActiveRun, plan: unknown): ReplyGraph {
  const json = planToJson(plan, run.settings.limits.maxValueBytes);
  if ('fault' in json) throw new PlanError([json.fault]);
  const graph = compileTurn(run, 1, [{ id: 'c1', plan: json.value }]);
  const { faults } = graph.parts[0]!;
  if (faults.length > 0 && run.state.factCount === 0) throw new PlanError(faults);
  return graph;
}
