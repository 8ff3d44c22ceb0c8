import { type CallRecord, type CallRecords, inWrittenOrder, isWaiting, type Waiting } from '../../types/call-record.js';
import type { Approval, AwaitedCall, CallStatus, Outcome, RunStatus } from '../../types/run.js';
import type { JsonObject } from '../../util/json.js';

/** The status that each kind of waiting gives a call. A parked run has that of the first kind that any of its calls has. */
const STATUSES = { approval: 'awaiting_approval', settle: 'waiting', client: 'waiting' } as const satisfies Record<
  Waiting['on'],
  CallStatus & RunStatus
>;

/** A call that waits, as a store lists it. */
export type WaitingCall = Waiting & { callId: string; tool: string; args: JsonObject };

export const isParked = (status: RunStatus | CallStatus): boolean =>
  status === 'awaiting_approval' || status === 'waiting';

export const hasExpired = ({ expiresAt = Infinity }: Pick<Waiting, 'expiresAt'>): boolean => expiresAt <= Date.now();

export const isForOwner = ({ on, needsOther }: Pick<Waiting, 'on' | 'needsOther'>): boolean =>
  on !== 'settle' && !needsOther;

export function parkedStatus(calls: CallRecords): RunStatus {
  const kinds = new Set<string>(waitingCalls(calls).map(({ on }) => on));
  return Object.entries(STATUSES).find(([kind]) => kinds.has(kind))![1];
}

export function waitingCalls(calls: CallRecords): WaitingCall[] {
  return [...calls.values()].some(isWaiting)
    ? inWrittenOrder(calls)
        .filter(isWaiting)
        .map((call) => asWaitingCall(call))
    : [];
}

export function asWaitingCall({ id, tool, args, validated, waiting }: CallRecord, wait = waiting!): WaitingCall {
  return { callId: id, tool, args: validated ?? args!, ...wait };
}

export function approvalsAmong(waiting: readonly WaitingCall[]): Approval[] {
  return waiting.flatMap(({ on, ...approval }) => (on === 'approval' ? approval : []));
}

export const awaitedAmong = (waiting: readonly WaitingCall[]): AwaitedCall[] =>
  waiting.flatMap((call) => (call.on === 'approval' ? [] : call));

export const outcomeWhile = ({ on }: Waiting, attempts = 0): Outcome => ({ status: STATUSES[on], attempts });

export function outcomeSoFar(call: CallRecord): Outcome | undefined {
  return isWaiting(call) ? outcomeWhile(call.waiting!, call.attempts) : call.outcome;
}
