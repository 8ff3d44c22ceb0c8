import { type CallRecord, type CallRecords, isWaiting, type Waiting } from '../core/call-record.js';
import type { JsonObject } from '../core/json.js';
import type { Approval, CallStatus, Outcome, RunStatus } from '../core/run.js';

/** The status that each kind of waiting gives a call. A parked run has that of the first kind that any of its calls has. */
const STATUSES = { approval: 'awaiting_approval' } as const satisfies Record<Waiting['on'], CallStatus & RunStatus>;

/** A call that waits, as a store lists it. */
export type WaitingCall = Waiting & { callId: string; tool: string; args: JsonObject };

export const isParked = (status: RunStatus): boolean => Object.values<string>(STATUSES).includes(status);
export const hasExpired = ({ expiresAt = Infinity }: Pick<Waiting, 'expiresAt'>): boolean => expiresAt <= Date.now();

export function parkedStatus(calls: CallRecords): RunStatus {
  const kinds = new Set<string>(waitingCalls(calls).map(({ on }) => on));
  return Object.entries(STATUSES).find(([kind]) => kinds.has(kind))![1];
}

export function waitingCalls(calls: CallRecords): WaitingCall[] {
  return [...calls.values()].filter(isWaiting).map(asWaitingCall);
}

export function asWaitingCall({ id, tool, args, validated, waiting }: CallRecord): WaitingCall {
  return { callId: id, tool, args: validated ?? args!, ...waiting! };
}

export function approvalsAmong(waiting: readonly WaitingCall[]): Approval[] {
  return waiting.flatMap(({ on, ...approval }) => (on === 'approval' ? approval : []));
}

export const outcomeWhile = ({ on }: Waiting): Outcome => ({ status: STATUSES[on], attempts: 0 });

export function outcomeSoFar(call: CallRecord): Outcome | undefined {
  return isWaiting(call) ? outcomeWhile(call.waiting!) : call.outcome;
}
