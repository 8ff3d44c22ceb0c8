import type { CallRecord, CallRecords, Fingerprints } from '../../core/call-record.js';
import { EFFECTS } from '../../core/effects.js';
import { fingerprintsOf, WriteIndex } from './sameness.js';

/** A write that ended as `unknown`, and has had no result since. */
export interface UnknownWrite extends Fingerprints {
  /** Its idempotency key, if that is known. */
  key?: string;
  /** Of a deferred call, which `settle()` can still resolve. Only a conversation keeps it. */
  deferred?: { tool: string; token: string };
}

/** A call that the rules on repeats apply to. */
export const isJudgedWrite = ({ effect, fingerprint, claimsToRead }: CallRecord): boolean =>
  EFFECTS[effect].isWrite && fingerprint !== undefined && !claimsToRead;

export const mayHaveTakenEffect = (call: CallRecord): boolean =>
  isJudgedWrite(call) && (call.outcome?.status === 'ok' || call.outcome?.status === 'unknown');

/** The writes that are still `unknown` after one more run. */
export function unknownWritesAfter(calls: CallRecords, earlier: readonly UnknownWrite[]): UnknownWrite[] {
  const writes = new WriteIndex(earlier);
  for (const call of calls.values()) {
    const { key, outcome, approval, tool, token } = call;
    if (!mayHaveTakenEffect(call) || key === undefined) continue;
    // An equal call settles a write if it was sent to repeat it: with its key, or with a person's approval.
    // Any other equal call was a second write.
    for (const write of writes.sameAs(call))
      if (write.key === key || (approval?.mayRepeat && earlier.includes(write))) writes.delete(write);
    if (outcome!.status === 'unknown')
      writes.add({ ...fingerprintsOf(call), key, ...(token && { deferred: { tool, token } }) });
  }
  return writes.all();
}
