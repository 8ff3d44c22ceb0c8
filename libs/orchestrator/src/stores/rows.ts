import type { WaitingCall } from '../call/waiting.js';
import type { RunStatus } from '../core/run.js';
import { upgradeMemory, upgradeWaiting } from '../durable/format.js';
import type { DueRun, RunHeader, RunIndex, RunMemory } from '../durable/store.js';

/** The columns that the SQL stores share. */
export const HEADER_COLUMNS = 'position, id, user_id, conversation_id, assistant, status, epoch';

export interface HeaderRow {
  position: number | string;
  id: string;
  user_id: string | null;
  conversation_id: string | null;
  assistant: string | null;
  status: RunStatus;
  epoch: number;
  waiting?: string;
  fact?: string;
  memory?: string | null;
  is_answered?: number | boolean;
}

export function toHeader({ position, id, user_id, conversation_id, assistant, status, epoch }: HeaderRow): RunHeader {
  return {
    position: Number(position),
    id,
    userId: user_id ?? undefined,
    conversationId: conversation_id ?? undefined,
    assistant: assistant ?? undefined,
    status,
    epoch,
  };
}

export const toDueRun = ({ id, epoch, user_id }: HeaderRow): DueRun => ({ id, epoch, userId: user_id ?? undefined });
export const isAnswered = (row: HeaderRow): boolean => Boolean(row.is_answered);
export const waitingOf = (row: HeaderRow): WaitingCall[] => upgradeWaiting(JSON.parse(row.waiting!));
export const memoryOf = ({ memory }: HeaderRow): RunMemory | undefined =>
  memory ? upgradeMemory(JSON.parse(memory)) : undefined;

const INDEX_COLUMNS = ['status', 'ended_at', 'waiting', 'for_others', 'holds_conversation', 'has_doubt', 'memory'];

/**
 * The assignments that write an index, with `parameter(n)` for the nth of `indexValues`. A settlement makes a parked run
 * expire at once, here if it came while the run was running, and in `ADD_SETTLEMENT` otherwise.
 */
export function setIndex(parameter: (n: number) => string): string {
  const { length } = INDEX_COLUMNS;
  const expiry = `expires_at = CASE WHEN settlement_count > CAST(${parameter(length)} AS integer) THEN 0 ELSE CAST(${parameter(length + 1)} AS bigint) END`;
  return [...INDEX_COLUMNS.map((column, n) => `${column} = ${parameter(n)}`), expiry].join();
}

export const ADD_SETTLEMENT = `settlement_count = settlement_count + 1,
  expires_at = CASE WHEN status <> 'running' AND ended_at IS NULL THEN 0 END`;

export function indexValues(index: RunIndex): (string | number | null)[] {
  const { status, endedAt, waiting, expiresAt, settlementsSeen = 0, holdsConversation, memory } = index;
  return [
    status,
    endedAt ?? null,
    waiting.length > 0 ? JSON.stringify(waiting) : null,
    Number(waiting.some(({ needsOther }) => needsOther)),
    Number(holdsConversation),
    Number(index.hasDoubt ?? false),
    memory ? JSON.stringify(memory) : null,
    endedAt === undefined ? settlementsSeen : null,
    expiresAt ?? null,
  ];
}
