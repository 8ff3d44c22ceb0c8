import { AsyncResource } from 'node:async_hooks';
import { compileReply, type ReplyCall, type ReplyGraph } from '../../plan/compile/reply-graph.js';
import type { Author } from '../../plan/parse/references.js';
import { planToJson } from '../../plan/parse/syntax.js';
import type { Step } from '../../plan/step.js';
import { referencesSeenIn } from '../../prompt/seen-references.js';
import { isWaiting, topCalls } from '../../types/call-record.js';
import { PlanError } from '../../types/errors.js';
import type { Message } from '../../types/messages.js';
import { pauseIfDue } from '../../util/pace.js';
import type { Seat } from '../../util/slots.js';
import type { ActiveRun } from '../active-run.js';
import { closeOpenCalls, TOOLS_CHANGED } from './close-calls.js';
import { matchesRecord, recordSteps } from './record-steps.js';
import { schedule } from './scheduler.js';

/** The run's model, with what it has been shown so far. */
export function modelAsAuthor(run: ActiveRun): Author {
  const { state, earlierMessages } = run;
  if (state.started!.author === 'program') return { is: 'program' };
  let seen: Set<string> | undefined;
  const shown = (): Message[] => [...earlierMessages, ...state.messages];
  return {
    is: 'model',
    isPrivate: run.ask('privacyTest'),
    hasSeen: (reference) => (seen ??= referencesSeenIn(shown())).has(reference),
  };
}

/** The graph of a turn. A resumed run compiles its turn again, and gets the same steps. */
export function compileTurn(run: ActiveRun, turn: number, calls: readonly ReplyCall[], author: Author): ReplyGraph {
  const { limits, toolset } = run.settings;
  let callsLeft = limits.maxCalls;
  for (const call of run.calls.values()) if (call.turn < turn && !call.items) callsLeft--;
  const context = { turn, toolset, history: run.calls, author, callsLeft };
  return compileReply(calls, context, (step) => run.ask('hasStarted', step) ?? run.calls.has(step.id));
}

/** Runs a turn's graph as far as it goes. False if calls are left open: parked, or for the next process. */
export async function runGraph(run: ActiveRun, number: number, graph: ReplyGraph): Promise<boolean> {
  const { calls } = run;
  run.turn = { number, graph };
  const preparing = run.tell('beforeSteps');
  if (preparing && (await preparing) === false) return false;

  const planned = topCalls(calls).filter((call) => call.turn === number && !call.undoes);
  const isAsPlanned = matchesRecord(graph.steps, planned);
  const held = isAsPlanned ? await runSteps(run, graph.steps) : [];
  const open = [...calls.values()].filter(({ outcome }) => !outcome);
  if (open.length > 0) {
    const isParking = open.some(isWaiting);
    const parks = (): boolean => isAsPlanned && isParking && !run.stop.reason;
    if (parks()) await run.tell('beforePark', held);
    if (parks()) await prepareToStop(run);
    if ((isAsPlanned && run.isSuspending) || parks()) return false;
    await closeOpenCalls(run, run.stop.reason ?? TOOLS_CHANGED);
    if (!topCalls(calls).every(({ outcome, undoes }) => outcome ?? undoes)) return false;
  }
  for (const part of isAsPlanned ? [] : graph.parts) {
    part.requests = part.requests.filter(({ id }) => calls.has(id));
    part.faults = 'plan' in part.call ? [calls.get(part.call.id)?.outcome?.error?.message ?? []].flat() : [];
  }
  return (await run.tell('afterSteps')) !== false;
}

/** It gives `false` if the run was suspended first. */
export function prepareToStop(run: ActiveRun): Promise<unknown> | undefined {
  if (run.mailbox) run.mailbox.isClosed = true;
  return run.tell('beforeStop');
}

async function runSteps(run: ActiveRun, steps: readonly Step[]): Promise<Step[]> {
  const turn = run.turn!;
  recordSteps(run, turn.number, steps);
  const arranged = run.ask('arrange', steps);
  // A step is started by whichever call finished last. It must see the caller's async context, not that call's.
  const callerContext = new AsyncResource('orchestrator-turn');
  const expectsMail = (): boolean => [...run.calls.values()].some((call) => isWaiting(call) && call.token);
  const start = (step: Step, seat?: Seat): Promise<Step[] | void> =>
    Promise.resolve()
      .then(pauseIfDue)
      .then(() => run.runStep(step, seat));
  return schedule(arranged ? await arranged : steps, {
    onStart: (given) => (turn.wake = given),
    // Mail may have come, on another replica, while the method or the other branches were running.
    lastLook: () => (run.mailbox && expectsMail() ? run.mailbox.read() : undefined),
    onEnd: () => {
      turn.wake = undefined;
      if (run.mailbox) run.mailbox.isClosed = expectsMail();
    },
    maxParallel: run.settings.limits.maxParallel,
    isSettled: (id) => run.calls.get(id)?.outcome !== undefined,
    run: (step, seat) => callerContext.runInAsyncScope(start, undefined, step, seat),
  });
}

/** A plan that comes from outside the run. */
export interface GivenPlan {
  plan?: unknown;
  /** Default: a program. */
  author?: Author['is'];
  /** It comes from the application's own code. An undo has rights that a client must not borrow. */
  mayBeAtomic?: boolean;
}

/** The graph of a plan that a program gave. For a run that has not started, an unsound one throws a `PlanError`. */
export function compileGivenPlan(run: ActiveRun, { plan, author: is = 'program', mayBeAtomic }: GivenPlan): ReplyGraph {
  const json = planToJson(plan, run.settings.limits.maxValueBytes);
  if ('fault' in json) throw new PlanError([json.fault]);
  const graph = compileTurn(
    run,
    1,
    [{ id: 'c1', plan: json.value, mayBeAtomic }],
    is === 'model' ? { is, hasSeen: () => false } : { is },
  );
  const { faults } = graph.parts[0]!;
  if (faults.length > 0 && run.state.factCount === 0) throw new PlanError(faults);
  return graph;
}
