import { callsInDoubt } from '../call/ledger/unknown-writes.js';
import type { CallRecord } from '../core/call-record.js';
import { aCount } from '../core/check-options.js';
import type { UnknownCall } from '../core/run.js';
import type { StoreAccess } from './store-access.js';
import { isOpen, type RunHeader } from './store.js';

const PAGE = 100;

interface InDoubt {
  call: UnknownCall;
  ownerId?: string;
  record: CallRecord;
}

/** The writes of all users that are still `unknown`, oldest run first. */
export async function callsInDoubtOfAll(access: StoreAccess, limit = 100): Promise<InDoubt[]> {
  aCount(limit, 'limit');
  const store = await access.store();
  const found: InDoubt[] = [];
  for (let after: number | undefined = 0; after !== undefined;) {
    const page: RunHeader[] = await store.inDoubt(after, PAGE);
    for (const header of page) {
      const { state } = (await access.read(header, await access.logOf(header))) ?? {};
      if (!state) continue;
      if (isOpen(state)) await access.settleLate(state, header.userId);
      const calls = callsInDoubt(state);
      // A run that has ended writes no index again, so `settle()` leaves its mark standing.
      if (calls.length === 0 && !isOpen(state)) await store.clearDoubt(header.id);
      for (const record of calls) {
        const { id: callId, tool, args, validated, key, token } = record;
        const call = { runId: header.id, callId, tool, args: validated ?? args!, idempotencyKey: key!, token: token! };
        found.push({ call, ownerId: header.userId, record });
      }
      if (found.length >= limit) return found.slice(0, limit);
    }
    after = page[PAGE - 1]?.position;
  }
  return found;
}
