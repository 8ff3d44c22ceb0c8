import { AsyncResource } from 'node:async_hooks';
import { settleStep } from '../../call/groups.js';
import { askAhead } from '../../features/approval/ask-ahead.js';
import type { EarlyStarts } from '../../features/early-start/early-starts.js';
import { undoBeforeStopping, undoLate } from '../../features/workflow/undo.js';
import { TurnLedger } from '../../features/writes/ledger/turn-ledger.js';
import { compileReply, type ReplyCall, type ReplyGraph } from '../../plan/compile/reply-graph.js';
import type { Author } from '../../plan/parse/references.js';
import { planToJson } from '../../plan/parse/syntax.js';
import type { Step } from '../../plan/step.js';
import { referencesSeenIn } from '../../prompt/seen-references.js';
import { isWaiting, topCalls } from '../../types/call-record.js';
import { PlanError } from '../../types/errors.js';
import type { Message } from '../../types/messages.js';
import type { ActiveRun } from '../active-run.js';
import { closeOpenCalls, TOOLS_CHANGED } from './close-calls.js';
import { matchesRecord, recordSteps } from './record-steps.js';
import { schedule } from './scheduler.js';

/** The run's model, with what it has been shown so far. */
export function modelAsAuthor({ state, memory }: ActiveRun): Author {
  // Format 1 gave models a program's syntax, and a stored reply must compile to the same steps again.
  if (state.started!.version === 1) return { is: 'program' };
  let seen: Set<string> | undefined;
  const shown = (): Message[] => [...(memory?.messages ?? []), ...state.messages];
  return { is: 'model', hasSeen: (reference) => (seen ??= referencesSeenIn(shown())).has(reference) };
}

/** The graph of a turn. A resumed run compiles its turn again, and gets the same steps. */
export function compileTurn(
  { settings, state }: ActiveRun,
  turn: number,
  calls: readonly ReplyCall[],
  author: Author,
  early?: EarlyStarts,
): ReplyGraph {
  let callsLeft = settings.limits.maxCalls;
  for (const call of state.calls.values()) if (call.turn < turn && !call.items) callsLeft--;
  const context = { turn, toolset: settings.toolset, history: state.calls, author, callsLeft };
  return compileReply(calls, context, (step) => (early ? early.claim(step) : state.calls.has(step.id)));
}

/** Runs a turn's graph as far as it goes. False if calls are left open: for approval, or for the next process. */
export async function runGraph(run: ActiveRun, turn: number, graph: ReplyGraph, early?: EarlyStarts): Promise<boolean> {
  const { calls } = run.state;
  const close = async (): Promise<boolean> => {
    await closeOpenCalls(run, run.stop.reason ?? TOOLS_CHANGED);
    return topCalls(calls).every(({ outcome, undoes }) => outcome ?? undoes);
  };
  run.ledger = new TurnLedger(run, turn, graph);
  const undoing = undoLate(run);
  if (undoing && !(await undoing)) return false;
  if (
    !early &&
    !matchesRecord(
      graph.steps,
      topCalls(calls).filter((call) => call.turn === turn && !call.undoes),
    )
  ) {
    if (!(await close())) return false;
    for (const part of graph.parts) {
      part.requests = part.requests.filter(({ id }) => calls.has(id));
      part.faults = 'plan' in part.call ? [calls.get(part.call.id)?.outcome?.error?.message ?? []].flat() : [];
    }
    return true;
  }

  const held = await runSteps(run, turn, graph.steps, early);
  const open = [...calls.values()].filter(({ outcome }) => !outcome);
  if (open.length === 0) return undoLate(run) ?? true;
  const parks = open.some(isWaiting);
  if (parks && !run.stop.reason) {
    await askAhead(run, held);
    await undoBeforeStopping(run);
  }
  if (run.isSuspending || (parks && !run.stop.reason)) return false;
  return close();
}

async function runSteps(run: ActiveRun, turn: number, steps: readonly Step[], early?: EarlyStarts): Promise<Step[]> {
  recordSteps(run, turn, steps);
  early?.dropUnclaimed();
  // Early reads that still run must count against `maxParallel` first. They can only once their dependencies are recorded.
  for (const step of early?.ended(steps) ?? []) await settleStep(run, step, early);
  const ordered = early?.runningFirst(steps) ?? steps;

  // A step is started by whichever call finished last. It must see the caller's async context, not that call's.
  const callerContext = new AsyncResource('orchestrator-turn');
  const waitsForSettle = (): boolean => [...run.calls.values()].some((call) => isWaiting(call) && call.token);
  return schedule(ordered, {
    onStart: (given) => (run.wake = given),
    // A settlement may have come, on another replica, while the method or the other branches were running.
    lastLook: () => (run.inbox && waitsForSettle() ? run.inbox.read() : undefined),
    onEnd: () => {
      run.wake = undefined;
      if (run.inbox) run.inbox.isClosed = waitsForSettle();
    },
    maxParallel: run.settings.limits.maxParallel,
    isSettled: (id) => run.state.calls.get(id)?.outcome !== undefined,
    run: (step, seat) =>
      callerContext.runInAsyncScope(() => Promise.resolve().then(() => settleStep(run, step, early, seat))),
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
