import type { RunState } from '../../run/state/state.js';
import type { StoreAccess } from '../../store/store-access.js';
import type { StoredFact } from '../../store/store.js';
import {
  allCallsOf,
  ancestorsOf,
  type CallRecord,
  type CallRecords,
  findCall,
  stepsOfWorkflow,
} from '../../types/call-record.js';
import type { Owner } from '../../types/owner.js';
import { runIdOfToken } from '../../types/settle-token.js';
import { WriteIndex } from '../writes/ledger/sameness.js';
import { stepsOfAtomicPlan, writesToUndo } from './outcome.js';

/** The steps of an atomic plan, and its call if it is a workflow. */
export interface AtomicPlan {
  steps: CallRecord[];
  workflow?: CallRecord;
}

/**
 * The atomic plans that a late outcome has left unfinished, and whose writes are still to be taken back, outermost first.
 * With `runId`, only those that this run must see to: a retry's run has copies of its first run's calls.
 */
export function lateUndosIn(calls: CallRecords, runId?: string): AtomicPlan[] {
  const all = allCallsOf({ calls });
  const late = all.filter(({ startsUndo, token }) => startsUndo && (!runId || runIdOfToken(token) === runId));
  const isTriedAgain = (first: CallRecord): boolean =>
    all.some((one) => one.hasSteps && one.turn > first.turn && new WriteIndex([one]).sameAs(first).length > 0);

  return late
    .flatMap((call): AtomicPlan[] => {
      const around = ancestorsOf(call, calls).reverse();
      if (around.some((one) => one.hasSteps && isTriedAgain(one))) return [];
      const workflows = around.filter(({ isAtomic, outcome }) => isAtomic && outcome);
      return [
        { steps: stepsOfAtomicPlan(calls) },
        ...workflows.map((workflow) => ({ steps: stepsOfWorkflow(workflow), workflow })),
      ];
    })
    .filter(({ steps }) => steps.every(({ outcome }) => outcome) && writesToUndo(steps).length > 0);
}

/** A retry's run has copies of its first run's calls. A late outcome of one of those has that run undo their workflow. */
export async function undosByFirstRun(
  access: StoreAccess,
  { id, calls, lastFactAt }: RunState,
  asker: Owner,
): Promise<StoredFact[]> {
  const firstRuns = new Set(
    allCallsOf({ calls }).flatMap(({ startsUndo, token }) => (startsUndo ? runIdOfToken(token)! : [])),
  );
  const facts: StoredFact[] = [];
  for (const firstRun of firstRuns) {
    const first = firstRun === id ? undefined : await access.load(firstRun, asker);
    for (const fact of first?.log.facts ?? []) {
      const undo = 'id' in fact && !findCall(calls, fact.id) ? findCall(first!.state.calls, fact.id) : undefined;
      if (undo?.outcome && findCall(calls, undo.undoes ?? '')) facts.push({ ...fact, runId: id, at: lastFactAt });
    }
  }
  return facts;
}
