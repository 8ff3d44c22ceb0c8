import type { WaitingCall } from '../features/waiting/waiting-calls.js';
import type { UnknownWrite } from '../features/writes/ledger/unknown-writes.js';
import { FACTS_VERSION, type SavedOptions } from '../run/state/facts.js';
import { permissionsOf, type ToolPermissions } from '../tools/permissions.js';
import { StoreError } from '../types/errors.js';
import type { Owner } from '../types/owner.js';
import type { Approval } from '../types/run.js';
import { withoutUndefined } from '../util/json.js';
import type { RunMemory, StoredFact } from './store.js';

// Stored runs are brought to the current format as they are read, so the engine sees no other.
// A new kind of fact, or a new optional field, needs only a higher FACTS_VERSION. Any other change needs a step here.

/** Format 1's options, where they differ. */
type OldOptions = Omit<SavedOptions, 'model'> & ToolPermissions & { model?: SavedOptions['model'] | 'unsaved' };

/** A run that began in format 1 can have later facts in a newer one, so each is told by its own shape. */
export function upgradeFact(fact: StoredFact, { tenant }: Owner): StoredFact {
  if (fact.type === 'call_parked' && !fact.waiting) {
    const { needsOther, mayRepeat, expiresAt, ...rest } = fact as typeof fact & Approval;
    return { ...rest, waiting: withoutUndefined({ on: 'approval', needsOther, mayRepeat, expiresAt }) };
  }
  if (fact.type === 'call_planned' && fact.claimsToRead) fact.repeatable ??= true;
  if (fact.type === 'call_planned' && !fact.plan && !fact.providerCallId && !fact.added)
    return { ...fact, plan: /^c\d+_\d+(?=_\d)/.exec(fact.id)?.[0] };
  if (fact.type !== 'started' || fact.version === FACTS_VERSION) return fact;
  if (fact.version > FACTS_VERSION) {
    throw new StoreError(
      'store_version',
      `Run ${fact.runId} has format ${fact.version}, but this release reads up to ${FACTS_VERSION}. Upgrade the library.`,
    );
  }
  // Before format 3, a run's tenant is only in its header, if it has been labelled, and its route ends in a guess at one.
  const started = { ...fact, tenant, route: fact.route?.split(' ')[0], neverUndoesLate: true as const };
  if (fact.version > 1) return started;
  const { tools, groups, model, ...options } = fact.options as OldOptions;
  const permissions = permissionsOf(withoutUndefined({ tools, groups }));
  return {
    ...started,
    // Format 1 gave models a program's syntax, and a stored reply must compile to the same steps again.
    author: 'program',
    listsNoUnknownWrites: true,
    options: { ...options, permissions, ...(model === 'unsaved' ? { unsavedModel: {} } : { model }) },
  };
}

export function upgradeWaiting(stored: (WaitingCall | Approval)[]): WaitingCall[] {
  return stored.map((call) => ({ on: 'approval', ...call }));
}

/** `id` is the run that left it. */
export function upgradeMemory({ doubts, ...memory }: RunMemory & { doubts?: UnknownWrite[] }, id: string): RunMemory {
  // Format 2 did not say which run had left a workflow half done. It is this one, or one that a step's key names.
  for (const write of memory.unknownWrites ?? [])
    if (write.key?.startsWith('workflow ')) write.runs ??= [...new Set([write.finishedBy?.split(':')[0] ?? id, id])];
  return doubts ? { ...memory, unknownWrites: doubts } : memory;
}
