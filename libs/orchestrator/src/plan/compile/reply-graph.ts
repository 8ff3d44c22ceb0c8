import { RUN_PLAN } from '../../tools/options.js';
import { CHILD_MARK } from '../../types/call-record.js';
import { CallFailure } from '../../types/errors.js';
import type { JsonObject } from '../../util/json.js';
import { cut } from '../../util/text.js';
import { type ParsedPlan, parsePlan } from '../parse/syntax.js';
import { newStep, type Step, waitsFor } from '../step.js';
import { faultsOfPlan, missingUndos, orderWrites } from './check.js';
import { type CallRequest, compile, type Compiled, stepsOf, type TurnContext } from './compile.js';

/** One call of a reply: a tool's, or a plan. */
export type ReplyCall = { id: string; providerCallId?: string } & (
  { toolName: string; args: JsonObject | CallFailure } | { plan: unknown; mayBeAtomic?: boolean }
);

/** An early start is claimed by this id, so it must be the same before and after the reply has ended. */
export const replyCallId = (turn: number, index: number, thread?: string): string =>
  `${thread ? thread + CHILD_MARK : ''}c${turn}_${index + 1}`;

/** What one call of the reply became. */
export interface Part {
  call: ReplyCall;
  /** The call itself, or the steps of its plan that will have an outcome. */
  requests: CallRequest[];
  /** Why the plan does not run. */
  faults: string[];
  isAtomic?: boolean;
}

export interface ReplyGraph {
  parts: Part[];
  steps: Step[];
}

/**
 * The steps of one reply. Of an unsound plan only those remain that `hasStarted` names, so that their results are not lost.
 * It is asked about every step, in order.
 */
export function compileReply(
  calls: readonly ReplyCall[],
  context: TurnContext,
  hasStarted: (step: Step) => boolean,
): ReplyGraph {
  const parts = readParts(calls, context);
  const compiled = compile(
    parts.flatMap(({ requests }) => requests),
    context,
  );

  let callsLeft = context.callsLeft;
  let next = 0;
  const steps = parts.flatMap((part) => {
    const own = compiled.slice(next, (next += part.requests.length));
    const admitted =
      'plan' in part.call ? admitPlan(part, own, callsLeft, hasStarted) : admitCall(own[0]!, callsLeft, hasStarted);
    callsLeft -= admitted.length;
    return admitted;
  });
  const known = new Set(steps.map(({ id }) => id));
  return { parts, steps: withoutUnneeded(steps, (id) => known.has(id) || context.history.has(id)) };
}

function readParts(calls: readonly ReplyCall[], context: TurnContext): Part[] {
  let callsLeft = context.callsLeft;
  return calls.map((call, index) => {
    const { requests, faults, isAtomic }: ParsedPlan = !('plan' in call)
      ? { requests: [{ ...call, nth: index + 1 }], faults: [] }
      : call.plan instanceof CallFailure
        ? { requests: [], faults: [call.plan.message] }
        : parsePlan(call.plan, call.id, Math.max(0, callsLeft), call.mayBeAtomic);
    // A plan that is the whole reply has no other calls to number.
    if (calls.length === 1) requests.forEach((request, position) => (request.nth = position + 1));
    callsLeft -= requests.length;
    return { call, requests, faults, isAtomic };
  });
}

function admitCall({ added, step }: Compiled, callsLeft: number, hasStarted: (step: Step) => boolean): Step[] {
  if (added.length >= callsLeft) {
    step.faults.push(new CallFailure('too_many_calls', 'This run has used up its calls. Answer with what you have.'));
    return [step];
  }
  hasStarted(step);
  return [...added, step];
}

function admitPlan(part: Part, compiled: Compiled[], callsLeft: number, hasStarted: (step: Step) => boolean): Step[] {
  const steps = stepsOf(compiled);
  part.faults = part.faults.concat(faultsOfPlan(compiled), part.isAtomic ? missingUndos(compiled) : []);
  const fits = steps.length <= callsLeft || steps.length === 0;
  if (!fits) {
    part.faults.push(
      `With its prerequisites the plan makes ${steps.length} calls, but this run may make ${Math.max(0, callsLeft)} more.`,
    );
  }
  orderWrites(steps, part.isAtomic);
  if (part.isAtomic) for (const step of steps) step.inAtomicPlan = true;
  const started = steps.filter(hasStarted);
  if (part.faults.length === 0) return steps;

  const kept = new Set(started.map(({ id }) => id));
  part.requests = part.requests.filter(({ id }) => kept.has(id));
  const fault = new CallFailure(
    'invalid_plan',
    cut(`The plan did not run. ${part.faults.slice(0, 20).join(' ')}`, 2_000),
  );
  return [...started, newStep({ id: part.call.id, toolName: RUN_PLAN, faults: [fault] })];
}

/** Drops the prerequisites that no sound step needs, and skips the steps that wait for one that was refused. */
function withoutUnneeded(steps: Step[], willSettle: (id: string) => boolean): Step[] {
  const needed = new Set<string>();
  const kept: Step[] = [];
  for (const step of steps.toReversed()) {
    if (step.added && !needed.has(step.id)) continue;
    kept.push(step);
    const waits = waitsFor(step);
    for (const id of waits) needed.add(id);
    if (waits.every(willSettle)) continue;
    step.skip = new CallFailure('dependency_failed', 'Not run, because it needs a step that was refused.');
    step.needs = step.needs.filter(({ id }) => willSettle(id));
    step.after = step.after.filter(willSettle);
  }
  return kept.reverse();
}
