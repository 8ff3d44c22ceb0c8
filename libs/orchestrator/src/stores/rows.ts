import type { WaitingCall } from '../call/waiting.js';
import type { RunStatus } from '../core/run.js';
import { upgradeMemory, upgradeWaiting } from '../durable/format.js';
import { type DueRun, firstExpiry, type RunHeader, type RunIndex, type RunMemory } from '../durable/store.js';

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

export const INDEX_COLUMNS = [
  'status',
  'ended_at',
  'waiting',
  'for_others',
  'expires_at',
  'holds_conversation',
  'memory',
];

export function indexValues({
  status,
  endedAt,
  waiting,
  holdsConversation,
  memory,
}: RunIndex): (string | number | null)[] {
  return [
    status,
    endedAt ?? null,
    waiting.length > 0 ? JSON.stringify(waiting) : null,
    Number(waiting.some(({ needsOther }) => needsOther)),
    firstExpiry(waiting),
    Number(holdsConversation),
    memory ? JSON.stringify(memory) : null,
  ];
}
