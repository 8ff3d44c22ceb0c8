import type { UnknownWrite } from '../call/ledger/unknown-writes.js';
import type { WaitingCall } from '../call/waiting.js';
import { StoreError } from '../core/errors.js';
import { withoutUndefined } from '../core/json.js';
import type { Approval } from '../core/run.js';
import { FACTS_VERSION, type SavedOptions } from '../run/facts.js';
import { permissionsOf, type ToolPermissions } from '../tools/permissions.js';
import type { RunMemory, StoredFact } from './store.js';

// Stored runs are brought to the current format as they are read, so the engine sees no other.
// A new kind of fact, or a new optional field, needs only a higher FACTS_VERSION. Any other change needs a step here.

/** Format 1's options, where they differ. */
type OldOptions = Omit<SavedOptions, 'model'> & ToolPermissions & { model?: SavedOptions['model'] | 'unsaved' };

/** A run that began in format 1 can have later facts in a newer one, so each is told by its own shape. */
export function upgradeFact(fact: StoredFact): StoredFact {
  if (fact.type === 'call_parked' && !fact.waiting) {
    const { needsOther, mayRepeat, expiresAt, ...rest } = fact as typeof fact & Approval;
    return { ...rest, waiting: withoutUndefined({ on: 'approval', needsOther, mayRepeat, expiresAt }) };
  }
  if (fact.type === 'call_planned' && !fact.plan && !fact.providerCallId && !fact.added)
    return { ...fact, plan: /^c\d+_\d+(?=_\d)/.exec(fact.id)?.[0] };
  if (fact.type !== 'started' || fact.version === FACTS_VERSION) return fact;
  if (fact.version > FACTS_VERSION) {
    throw new StoreError(
      'store_version',
      `Run ${fact.runId} has format ${fact.version}, but this release reads up to ${FACTS_VERSION}. Upgrade the library.`,
    );
  }
  const { tools, groups, model, ...options } = fact.options as OldOptions;
  const permissions = permissionsOf(withoutUndefined({ tools, groups }));
  return { ...fact, options: { ...options, permissions, ...(model === 'unsaved' ? { unsavedModel: {} } : { model }) } };
}

export function upgradeWaiting(stored: (WaitingCall | Approval)[]): WaitingCall[] {
  return stored.map((call) => ({ on: 'approval', ...call }));
}

export function upgradeMemory({ doubts, ...memory }: RunMemory & { doubts?: UnknownWrite[] }): RunMemory {
  return doubts ? { ...memory, unknownWrites: doubts } : memory;
}
