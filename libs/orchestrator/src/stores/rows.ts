import type { RunStatus } from '../core/run.js';
import { firstExpiry, type RunHeader, type RunIndex } from '../durable/store.js';

/** The columns that the SQL stores share. */
export const HEADER_COLUMNS = 'position, id, user_id, conversation_id, status, epoch';

export interface HeaderRow {
  position: number | string;
  id: string;
  user_id: string | null;
  conversation_id: string | null;
  status: RunStatus;
  epoch: number;
  approvals?: string;
  fact?: string;
  legacy?: string | null;
}

export function toHeader({ position, id, user_id, conversation_id, status, epoch }: HeaderRow): RunHeader {
  return {
    position: Number(position),
    id,
    userId: user_id ?? undefined,
    conversationId: conversation_id ?? undefined,
    status,
    epoch,
  };
}

/** The values of `status, approvals, for_others, expires_at, legacy`. */
export function standingValues({
  status,
  approvals,
  legacy,
}: RunIndex): [string, string, number, number | null, string | null] {
  const forOthers = Number(approvals.some(({ needsOther }) => needsOther));
  return [status, JSON.stringify(approvals), forOthers, firstExpiry(approvals), legacy ? JSON.stringify(legacy) : null];
}
