import type { RecoveryStage } from '../../call/call-in-flight.js';
import type { CallRecord } from '../../types/call-record.js';
import { CallFailure } from '../../types/errors.js';
import type { Outcome, Verdict } from '../../types/run.js';
import { NEW_MESSAGE_INSTEAD } from '../waiting/for-result.js';
import type { WaitingKind } from '../waiting/kinds.js';

export const waitingForApproval: WaitingKind = {
  status: 'awaiting_approval',
  isForOwner: ({ needsOther }) => !needsOther,
  giveUp({ id }, by) {
    const reason = by === undefined ? 'Nobody approved this call in time.' : NEW_MESSAGE_INSTEAD;
    return { type: 'decided', id, approve: false, by, reason };
  },
};

export function denialOf({ by, reason }: Verdict): CallFailure {
  const words = by === undefined ? reason! : `A person denied this call${reason ? `: ${reason}` : '.'}`;
  return new CallFailure('denied', words);
}

export const outcomeIfDenied = ({ decision }: CallRecord): Outcome | undefined =>
  decision?.approve === false ? { status: 'denied', error: denialOf(decision).toJSON(), attempts: 0 } : undefined;

export const endIfDenied: RecoveryStage = (next) => (call) => {
  const outcome = outcomeIfDenied(call.record);
  return outcome ? Promise.resolve(outcome) : next(call);
};
