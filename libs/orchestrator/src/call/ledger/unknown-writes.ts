import {
  ancestorsOf,
  type CallRecord,
  type CallRecords,
  type Fingerprints,
  isUndone,
  leavesOf,
} from '../../core/call-record.js';
import { EFFECTS } from '../../core/effects.js';
import { runIdOfToken } from '../../core/settle-token.js';
import { fingerprintsOf, WriteIndex } from './sameness.js';

/** A write that ended as `unknown`, and has had no result since. */
export interface UnknownWrite extends Fingerprints {
  /** Its idempotency key, if that is known. */
  key?: string;
  /** The validated fingerprint of the workflow's call that it was a step of. */
  workflow?: string;
  /** What `settle()` resolves it by. Only a conversation keeps it. */
  doubt?: { tool: string; token: string };
}

/** A call that the rules on repeats apply to. */
export const isJudgedWrite = ({ effect, fingerprint, claimsToRead }: CallRecord): boolean =>
  EFFECTS[effect].isWrite && fingerprint !== undefined && !claimsToRead;

/** A workflow counts as one write only if it has finished, and made any. Otherwise its steps speak for themselves. */
export function mayHaveTakenEffect(call: CallRecord): boolean {
  const status = isJudgedWrite(call) && call.outcome?.status;
  if (call.hasSteps)
    return status === 'ok' && leavesOf([call]).some((step) => !step.undoes && mayHaveTakenEffect(step));
  return (status === 'ok' || status === 'unknown') && !isUndone(call);
}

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
    if (outcome!.status !== 'unknown') continue;
    const workflow = ancestorsOf(call, calls).findLast(({ hasSteps }) => hasSteps)?.validatedFingerprint;
    writes.add({
      ...fingerprintsOf(call),
      key,
      ...(workflow && { workflow }),
      ...(token && { doubt: { tool, token } }),
    });
  }
  return writes.all();
}

/** The run's own calls that an operator could still settle. Of several tries of one write, the last. */
export function callsInDoubt({ id, calls }: { id: string; calls: CallRecords }): CallRecord[] {
  const lastTries = new Map<string | undefined, CallRecord>();
  for (const call of calls.values()) if (call.key && mayHaveTakenEffect(call)) lastTries.set(call.key, call);
  return [...lastTries.values()].filter(
    ({ outcome, token }) => outcome!.status === 'unknown' && runIdOfToken(token) === id,
  );
}
