import { PlanError } from '../core/errors.js';
import { compile, stepsOf } from '../graph/compile.js';
import { faultsOfPlan, orderWrites } from '../graph/plan-check.js';
import { parsePlan, planToJson } from '../graph/plan-syntax.js';
import type { Step } from '../graph/step.js';
import type { ActiveRun } from './active-run.js';
import { turnContext } from './run-steps.js';

/** The steps of a plan that a program gave. Throws a `PlanError` with every fault if it is unsound. */
export function compileGivenPlan(run: ActiveRun, plan: unknown): Step[] {
  const { maxCalls, maxValueBytes } = run.settings.limits;
  const json = planToJson(plan, maxValueBytes);
  if ('fault' in json) throw new PlanError([json.fault]);

  const { requests, faults } = parsePlan(json.value, 'c1', maxCalls);
  const compiled = compile(requests, turnContext(run, 1));
  const steps = stepsOf(compiled);
  const all = faults.concat(faultsOfPlan(compiled));
  if (steps.length > maxCalls)
    all.push(`With its prerequisites the plan makes ${steps.length} calls, but a run may make ${maxCalls}.`);
  if (all.length > 0) throw new PlanError(all);
  orderWrites(steps);
  return steps;
}
