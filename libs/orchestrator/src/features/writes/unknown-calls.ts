import type { StoreAccess } from '../../store/store-access.js';
import { allRuns } from '../../store/store.js';
import type { CallRecord } from '../../types/call-record.js';
import type { Staff } from '../../types/owner.js';
import { isOpen, type UnknownCall } from '../../types/run.js';
import { aCount } from '../../util/check-options.js';
import { pick } from '../../util/json.js';
import { settleLate } from '../waiting/late-settlements.js';
import { callsInDoubt } from './ledger/unknown-writes.js';

interface InDoubt {
  call: UnknownCall;
  ownerId?: string;
  record: CallRecord;
}

/** The writes of all users that are still `unknown`, oldest run first. */
export async function callsInDoubtOfAll(access: StoreAccess, limit = 100, inReachOf?: Staff): Promise<InDoubt[]> {
  aCount(limit, 'limit');
  const found: InDoubt[] = [];
  for await (const header of allRuns(await access.store(), { only: 'in doubt', inReachOf })) {
    const { state } = (await access.read(header, await access.logOf(header))) ?? {};
    if (!state) continue;
    if (isOpen(state)) await settleLate(access, state, header);
    for (const record of callsInDoubt(state)) {
      const { id: callId, tool, args, validated, key, token } = record;
      const place = { runId: header.id, ...pick(header, ['tenant']), callId };
      const call = { ...place, tool, args: validated ?? args!, idempotencyKey: key!, token: token! };
      found.push({ call, ownerId: header.userId, record });
    }
    if (found.length >= limit) break;
  }
  return found.slice(0, limit);
}
