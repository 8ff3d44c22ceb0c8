import { eventFor, type Listener } from '../../run/state/events.js';
import { threadOfFact } from '../../run/state/facts.js';
import { apply, type RunState } from '../../run/state/state.js';
import type { StoredFact } from '../../store/store.js';
import { callOf, type CallRecord, topCalls, withChildren } from '../../types/call-record.js';
import { pick } from '../../util/json.js';

const decidedIn = (facts: readonly StoredFact[]): Set<string> =>
  new Set(facts.flatMap((fact) => (fact.type === 'decided' ? fact.id : [])));

const wasCutOff = ({ outcome }: CallRecord): boolean =>
  outcome?.error?.code === 'cancelled' && (outcome.status === 'skipped' || outcome.status === 'failed');

/**
 * The facts that another run can go on from: every call that has an outcome of its own, and no final answer.
 * The calls that were cut off are open again. Tokens stay with the run that paid for them.
 */
export function progressOf(facts: readonly StoredFact[], state: RunState, runId: string): StoredFact[] {
  const { calls } = state;
  // An atomic plan that has begun to undo its writes cannot go on from them.
  const planIsUndone = topCalls(calls).some(({ undoes }) => undoes);
  const undone = new Set(
    [...calls.values()].flatMap(({ undoes, parent }) =>
      undoes && parent ? withChildren([callOf(calls, parent)]) : [],
    ),
  );
  const isFinal = (call: CallRecord): boolean => planIsUndone || undone.has(call);
  const isOpen = (call: CallRecord): boolean =>
    !isFinal(call) && (wasCutOff(call) || (!!call.hasSteps && withChildren(call.children!).some(isOpen)));
  const isOpenAgain = (id: string): boolean => isOpen(callOf(calls, id));
  const firstCut = facts.findIndex(
    (fact) => fact.type === 'call_settled' && !threadOfFact(fact) && isOpenAgain(fact.id),
  );
  const decided = decidedIn(facts);
  // The model is to get the last reply's answers anew, if one of them said `unknown` and is now known.
  const lastTurn = facts
    .flatMap((fact) => (fact.type === 'replied' && !threadOfFact(fact) && fact.message.tool_calls ? fact.turn : []))
    .at(-1);
  const isOutdated = (turn: number): boolean =>
    turn === lastTurn && [...calls.values()].some((call) => call.turn === turn && call.wasUnknown);
  const isKept = (fact: StoredFact, index: number): boolean => {
    // A child run is never run again. If it was cut off, its call says what it has done.
    if (threadOfFact(fact)) return fact.type !== 'usage_added';
    switch (fact.type) {
      case 'replied':
        return fact.message.tool_calls !== undefined;
      case 'call_planned':
      case 'expanded':
      case 'workflow_started':
      case 'decided':
      case 'message_added':
        return true;
      case 'call_parked':
        return fact.waiting.on === 'approval' && decided.has(fact.id);
      case 'call_started':
        return isFinal(callOf(calls, fact.id)) || !wasCutOff(callOf(calls, fact.id));
      case 'call_settled':
        return (
          firstCut < 0 ||
          index < firstCut ||
          isFinal(callOf(calls, fact.id)) ||
          !(isOpenAgain(fact.id) || fact.outcome.status === 'skipped')
        );
      case 'joined':
        return firstCut < 0 || index < firstCut || isFinal(callOf(calls, fact.id));
      case 'answered':
        return (firstCut < 0 || index < firstCut) && !isOutdated(fact.turn);
      default:
        return false;
    }
  };
  return facts.filter(isKept).map((fact) => ({
    ...fact,
    runId,
    ...('usage' in fact && { usage: undefined as never }),
    ...(fact.type === 'call_started' && pick(callOf(state.calls, fact.id), ['token'])),
  }));
}

/** Applies facts that a caller has missed, and tells them of each, apart from the waits that are over. */
export function retell(state: RunState, facts: readonly StoredFact[], listener: Listener | undefined): RunState {
  const decided = decidedIn(facts);
  const settled = new Set(facts.flatMap((fact) => (fact.type === 'call_settled' ? fact.id : [])));
  for (const fact of facts) {
    apply(state, fact);
    const isOver =
      fact.type === 'resumed' ||
      fact.type === 'decided' ||
      ((fact.type === 'paused' || fact.type === 'ended') && fact !== facts.at(-1)) ||
      (fact.type === 'call_parked' &&
        (settled.has(fact.id) || (fact.waiting.on === 'approval' && decided.has(fact.id))));
    if (!isOver) listener?.(eventFor(fact, state));
  }
  return state;
}
