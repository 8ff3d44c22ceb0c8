import { callOf, type CallRecord } from '../../core/call-record.js';
import { eventFor, type Listener } from '../../run/events.js';
import { apply, type RunState } from '../../run/state.js';
import type { StoredFact } from '../store.js';
import { isToSettle } from './verdict.js';

const decidedIn = (facts: readonly StoredFact[]): Set<string> =>
  new Set(facts.flatMap((fact) => (fact.type === 'decided' ? fact.id : [])));

const wasCutOff = ({ outcome }: CallRecord): boolean =>
  outcome?.error?.code === 'cancelled' && (outcome.status === 'skipped' || outcome.status === 'failed');

/**
 * The facts that another run can go on from: every call that has an outcome of its own, and no final answer.
 * The calls that were cut off are open again. Tokens stay with the run that paid for them.
 */
export function progressOf(facts: readonly StoredFact[], state: RunState, runId: string): StoredFact[] {
  const isOpenAgain = (id: string): boolean =>
    wasCutOff(callOf(state.calls, id)) || isToSettle(state, callOf(state.calls, id));
  const firstCut = facts.findIndex((fact) => fact.type === 'call_settled' && isOpenAgain(fact.id));
  const decided = decidedIn(facts);
  const isKept = (fact: StoredFact, index: number): boolean => {
    switch (fact.type) {
      case 'replied':
        return fact.message.tool_calls !== undefined;
      case 'call_planned':
      case 'expanded':
      case 'decided':
        return true;
      case 'call_parked':
        return fact.waiting.on === 'approval' && decided.has(fact.id);
      case 'call_started':
        return !wasCutOff(callOf(state.calls, fact.id));
      case 'call_settled':
        return firstCut < 0 || index < firstCut || !(isOpenAgain(fact.id) || fact.outcome.status === 'skipped');
      case 'joined':
      case 'answered':
        return firstCut < 0 || index < firstCut;
      default:
        return false;
    }
  };
  return facts.filter(isKept).map((fact) => ({ ...fact, runId, ...(fact.type === 'replied' && { usage: undefined }) }));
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
      (fact.type === 'paused' && fact !== facts.at(-1)) ||
      (fact.type === 'call_parked' &&
        (settled.has(fact.id) || (fact.waiting.on === 'approval' && decided.has(fact.id))));
    if (!isOver) listener?.(eventFor(fact, state));
  }
  return state;
}
