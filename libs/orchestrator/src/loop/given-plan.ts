import { PlanError } from '../core/errors.js';
import { planToJson } from '../graph/plan-syntax.js';
import { compileReply } from '../graph/reply-graph.js';
import type { Step } from '../graph/step.js';
import type { ActiveRun } from './active-run.js';
import { turnContext } from './run-steps.js';

/** The steps of a plan that a program gave. Throws a `PlanError` with every fault if it is unsound. */
export function compileGivenPlan(run: ActiveRun, plan: unknown): Step[] {
  const json = planToJson(plan, run.settings.limits.maxValueBytes);
  if ('fault' in json) throw new PlanError([json.fault]);
  const { parts, steps } = compileReply([{ id: 'c1', plan: json.value }], turnContext(run, 1), () => false);
  const { faults } = parts[0]!;
  if (faults.length > 0) throw new PlanError(faults);
  return steps;
}
