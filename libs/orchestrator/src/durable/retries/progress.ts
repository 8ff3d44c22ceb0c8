import { eventFor, type Listener } from '../../run/events.js';
import { apply, type RunState } from '../../run/state.js';
import type { StoredFact } from '../store.js';

const wasCutOff = (fact: StoredFact): fact is StoredFact & { id: string } =>
  fact.type === 'call_settled' &&
  fact.outcome.error?.code === 'cancelled' &&
  (fact.outcome.status === 'skipped' || fact.outcome.status === 'failed');

const idsOf = (facts: readonly StoredFact[], type: 'decided' | 'call_settled'): Set<string> =>
  new Set(facts.flatMap((fact) => (fact.type === type ? fact.id : [])));

/**
 * The facts that another run can go on from: every call that has an outcome of its own, and no final answer.
 * The calls that were cut off are open again. Tokens stay with the run that paid for them.
 */
export function progressOf(facts: readonly StoredFact[], runId: string): StoredFact[] {
  const firstCut = facts.findIndex(wasCutOff);
  const cutOff = idsOf(facts.filter(wasCutOff), 'call_settled');
  const decided = idsOf(facts, 'decided');
  const isKept = (fact: StoredFact, index: number): boolean => {
    switch (fact.type) {
      case 'replied':
        return fact.message.tool_calls !== undefined;
      case 'call_planned':
      case 'expanded':
      case 'decided':
        return true;
      case 'call_parked':
        return decided.has(fact.id);
      case 'call_started':
      case 'call_settled':
        return !cutOff.has(fact.id);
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
  const decided = idsOf(facts, 'decided');
  for (const fact of facts) {
    apply(state, fact);
    const isOver =
      fact.type === 'resumed' ||
      fact.type === 'decided' ||
      (fact.type === 'paused' && fact !== facts.at(-1)) ||
      (fact.type === 'call_parked' && decided.has(fact.id));
    if (!isOver) listener?.(eventFor(fact, state));
  }
  return state;
}
