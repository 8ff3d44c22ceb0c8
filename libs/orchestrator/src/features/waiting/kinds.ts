import type { Stage } from '../../call/call-in-flight.js';
import type { Fact } from '../../run/state/facts.js';
import type { CallRecord } from '../../types/call-record.js';
import type { Waiting } from '../../types/planned-call.js';
import type { CallError, CallStatus, Outcome, RunStatus, RunUser, WaitingOn } from '../../types/run.js';
import { waitingForApproval } from '../approval/denial.js';
import { waitingForClient } from './client.js';
import { waitingForSettle } from './deferred.js';
import { FOR_RESULT } from './for-result.js';

/** All that differs between the kinds of waiting. */
export interface WaitingKind {
  /** Of a call that waits in this way. */
  status: CallStatus & RunStatus;
  /** Only the run's owner can end it, so their new message in its conversation gives it up. */
  isForOwner(waiting: Pick<Waiting, 'needsOther'>): boolean;
  /** The fact that ends a wait which has expired or, with `by`, which that user's new message has given up. */
  giveUp(call: CallRecord, by?: RunUser['id']): Fact;
  /** Its outcome if the run stops while it waits. By default it is skipped. */
  outcomeIfStopped?(call: CallRecord, reason: CallError): Outcome;
  /** Parks the calls of a tool that waits in this way. It runs last before the tool's attempts. */
  stage?: Stage;
}

/** A parked run has the status of the first kind that any of its calls has. */
export const WAITING_KINDS: Record<WaitingOn, WaitingKind> = {
  approval: waitingForApproval,
  settle: waitingForSettle,
  client: waitingForClient,
  // Whatever a child run waits for stands in its call's place.
  child: { ...FOR_RESULT, isForOwner: () => false, outcomeIfStopped: undefined },
};

export const WAITING_STAGES = Object.values(WAITING_KINDS).flatMap(({ stage }) => stage ?? []);
