import type { Owner, StoredOwner } from '../../types/owner.js';
import type { RunStatus } from '../../types/run.js';
import type { RunIndex } from '../store.js';
import type { Attachments } from './attachments.js';

export const HEADER_COLUMNS = 'position, id, user_id, runs.tenant, conversation_id, assistant, status, epoch, ended_at';

/** Postgres gives its large integers as text. */
export interface HeaderRow {
  position: number | string;
  id: string;
  user_id: string | null;
  tenant: string;
  conversation_id: string | null;
  assistant: string | null;
  status: RunStatus;
  epoch: number;
  ended_at: number | string | null;
  title?: string;
  outline?: string;
  /** The one further column that a query may ask for. */
  more?: any;
}

/** A tenant is stored as JSON, so that none is `null`. The column is empty for a run that is unlabelled. */
export const tenantColumn = ({ tenant }: Owner): string => JSON.stringify(tenant ?? null);

export const tenantIn = ({ tenant }: Pick<HeaderRow, 'tenant'>): StoredOwner =>
  tenant === '' ? { isUnlabelled: true } : { tenant: JSON.parse(tenant) ?? undefined };

/** Writes an index, whose `indexValues` are the parameters from `$3` on. A settlement makes a run due by making it expire at once. */
export const SET_INDEX = `status = $3, ended_at = $4, waiting = $5, for_others = $6, holds_conversation = $7, has_doubt = $8,
  memory = coalesce($9, memory), tally = $12,
  expires_at = CASE WHEN settlement_count > CAST($10 AS integer) THEN 0 ELSE CAST($11 AS bigint) END`;

export const ADD_SETTLEMENT = `settlement_count = settlement_count + 1,
  expires_at = CASE WHEN status <> 'running' AND (ended_at IS NULL OR has_doubt = 1) THEN 0 END`;

/** What `claim` changes, and what it asks of the run beside a free lease. */
export const TAKE_UP = `epoch = epoch + 1, status = 'running', waiting = NULL, for_others = 0, expires_at = NULL, ended_at = NULL`;
export const CAN_BE_TAKEN_UP = 'id = $1 AND epoch = $2 AND status = $3 AND (ended_at IS NULL OR expires_at = 0)';

export function indexValues(index: RunIndex, attachments: Attachments): (string | number | null)[] {
  const {
    status,
    endedAt,
    waiting,
    expiresAt,
    settlementsSeen = 0,
    holdsConversation,
    hasDoubt = false,
    memory,
  } = index;
  return [
    status,
    endedAt ?? null,
    waiting.length > 0 ? JSON.stringify(waiting) : null,
    Number(waiting.some(({ needsOther }) => needsOther)),
    holdsConversation ? 1 : 0,
    Number(hasDoubt),
    memory ? attachments.stringify(memory) : null,
    endedAt === undefined || hasDoubt ? settlementsSeen : null,
    expiresAt ?? null,
    index.tally ? JSON.stringify(index.tally) : null,
  ];
}
