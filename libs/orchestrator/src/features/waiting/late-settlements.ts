import type { Fact, Stamped } from '../../run/state/facts.js';
import { apply, type RunState } from '../../run/state/state.js';
import type { StoreAccess } from '../../store/store-access.js';
import type { StoredFact } from '../../store/store.js';
import { allCallsOf } from '../../types/call-record.js';
import type { Owner } from '../../types/owner.js';
import { runIdOfToken } from '../../types/settle-token.js';
import { undosByFirstRun } from '../workflow/late-undo.js';
import { countedOf, type Settlement } from './answer.js';
import { answerFact, mayChange, settlementOf } from './settlements.js';

/** For a run that has ended, whose own facts can hold no more. */
export function lateFacts({ id, calls, lastFactAt }: RunState, settlements: readonly Settlement[]): Stamped<Fact>[] {
  const counted = countedOf(settlements);
  return allCallsOf({ calls }).flatMap((call) => {
    const settlement = settlementOf(call, counted);
    return settlement
      ? { ...answerFact(call, settlement, 'settle'), endedAt: call.endedAt, runId: id, at: lastFactAt }
      : [];
  });
}

/** Applies the settlements that are in none of a stored run's facts, and gives the facts that stand for them. */
export async function settleLate(access: StoreAccess, state: RunState, asker: Owner): Promise<StoredFact[]> {
  // A retry's run has taken over calls whose tokens name the first run.
  const runIds = new Set(
    allCallsOf(state)
      .filter(mayChange)
      .map(({ token }) => runIdOfToken(token)!),
  );
  const store = await access.storeFor(asker);
  const facts = lateFacts(state, (await Promise.all([...runIds].map((id) => store.settlements(id, 0)))).flat());
  const { factCount } = state;
  for (const fact of facts) apply(state, fact);
  const undos = await undosByFirstRun(access, state, asker);
  for (const fact of undos) apply(state, fact);
  // They are not stored, and so have no number.
  state.factCount = factCount;
  return [...facts, ...undos];
}
