import {
  type CallRecord,
  type CallRecords,
  type Fingerprints,
  isUndone,
  leavesOf,
  stepsOfWorkflow,
} from '../../core/call-record.js';
import { EFFECTS } from '../../core/effects.js';
import { runIdOfToken } from '../../core/settle-token.js';
import { hasFailed, leftBy } from '../workflow-outcome.js';
import { fingerprintsOf, WriteIndex } from './sameness.js';

/** A write that ended as `unknown`, or a workflow that was left half done, which has had no result since. */
export interface UnknownWrite extends Fingerprints {
  /** Its idempotency key, if that is known. */
  key?: string;
  /** What `settle()` resolves it by. Only a conversation keeps it. */
  doubt?: { tool: string; token: string };
  /** Of a workflow: the key of its `unknown` step, if that is the only write that it still lacks. */
  finishedBy?: string;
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

/** Another run cannot take a workflow up where it stopped, so its finished steps would run again. */
export const isInDoubt = (call: CallRecord): boolean =>
  call.hasSteps ? !!call.outcome && leftBy(stepsOfWorkflow(call)).length > 0 : call.outcome?.status === 'unknown';

/** The writes that are still `unknown` after one more run. */
export function unknownWritesAfter(calls: CallRecords, earlier: readonly UnknownWrite[]): UnknownWrite[] {
  const writes = new WriteIndex(earlier);
  for (const call of calls.values()) {
    const { approval, tool, token, hasSteps } = call;
    const key = hasSteps ? `workflow ${call.validatedFingerprint}` : call.key;
    // A workflow's new try that left nothing in effect has changed nothing about the first.
    if (key === undefined || !(mayHaveTakenEffect(call) || isInDoubt(call))) continue;
    // An equal call settles a write if it was sent to repeat it: with its key, or with a person's approval.
    // Any other equal call was a second write.
    for (const write of writes.sameAs(call))
      if (write.key === key || (approval?.mayRepeat && earlier.includes(write))) writes.delete(write);
    if (!isInDoubt(call)) continue;
    const finishedBy = hasSteps && onlyOpenWriteOf(call)?.key;
    writes.add({
      ...fingerprintsOf(call),
      key,
      ...(token && { doubt: { tool, token } }),
      ...(finishedBy && { finishedBy }),
    });
  }
  return writes.all();
}

function onlyOpenWriteOf(workflow: CallRecord): CallRecord | undefined {
  const open = leavesOf([workflow]).filter(
    (step) => EFFECTS[step.effect].isWrite && (hasFailed(step) || isUndone(step)),
  );
  return open.length === 1 && isInDoubt(open[0]!) ? open[0] : undefined;
}

/** The run's own calls that an operator could still settle. Of several tries of one write, the last. */
export function callsInDoubt({ id, calls }: { id: string; calls: CallRecords }): CallRecord[] {
  const lastTries = new Map<string | undefined, CallRecord>();
  for (const call of calls.values()) if (call.key && mayHaveTakenEffect(call)) lastTries.set(call.key, call);
  return [...lastTries.values()].filter(
    ({ outcome, token }) => outcome!.status === 'unknown' && runIdOfToken(token) === id,
  );
}
