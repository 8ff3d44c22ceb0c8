import { type CallRecord, type CallRecords, inWrittenOrder, isWaiting } from '../../types/call-record.js';
import type { Waiting } from '../../types/planned-call.js';
import type { Approval, AwaitedCall, Outcome, RunStatus } from '../../types/run.js';
import type { JsonObject } from '../../util/json.js';
import { WAITING_KINDS } from './kinds.js';

/** A call that waits, as a store lists it. */
export type WaitingCall = Waiting & { callId: string; tool: string; args: JsonObject };

export const isForOwner = (waiting: Pick<Waiting, 'on' | 'needsOther'>): boolean =>
  WAITING_KINDS[waiting.on].isForOwner(waiting);

export function parkedStatus(calls: CallRecords): RunStatus {
  const kinds = new Set<string>(waitingCalls(calls).map(({ on }) => on));
  return Object.entries(WAITING_KINDS).find(([kind]) => kinds.has(kind))![1].status;
}

export function waitingCalls(calls: CallRecords): WaitingCall[] {
  const inOrder = [...calls.values()].some(isWaiting) ? inWrittenOrder(calls) : [];
  return inOrder
    .filter(isWaiting)
    .flatMap((call) => (call.child ? waitingCalls(call.child.calls) : asWaitingCall(call)));
}

export function asWaitingCall({ id, tool, args, validated, waiting }: CallRecord, wait = waiting!): WaitingCall {
  return { callId: id, tool, args: validated ?? args!, ...wait };
}

export const approvalsAmong = (waiting: readonly WaitingCall[]): Approval[] =>
  waiting.flatMap(({ on, ...approval }) => (on === 'approval' ? approval : []));

export const awaitedAmong = (waiting: readonly WaitingCall[]): AwaitedCall[] =>
  waiting.flatMap((call) => (call.on === 'approval' ? [] : (call as AwaitedCall)));

export const outcomeWhile = ({ on }: Waiting, attempts = 0): Outcome => ({
  status: WAITING_KINDS[on].status,
  attempts,
});

export const outcomeSoFar = (call: CallRecord): Outcome | undefined =>
  isWaiting(call) ? outcomeWhile(call.waiting!, call.attempts) : call.outcome;
