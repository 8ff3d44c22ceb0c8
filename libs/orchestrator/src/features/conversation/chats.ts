import { readOutline } from '../../store/outline.js';
import type { StoreAccess } from '../../store/store-access.js';
import { LAST_POSITION } from '../../store/store.js';
import type { Owner } from '../../types/owner.js';
import { STORABLE_NAME } from '../../util/text.js';
import { runsBefore } from './memory.js';

const LATEST_RUNS = 20;

/** For the message of a run that no chat has named. */
export const questionIdOf = (runId: string): string => `${runId}-question`;

/** The position of the conversation's latest run for a chat's message. */
export async function positionOfMessage(
  access: StoreAccess,
  owner: Owner,
  conversationId: unknown,
  messageId: string | undefined,
): Promise<number | undefined> {
  if (
    !access.isConfigured ||
    !owner.userId ||
    !messageId ||
    typeof conversationId !== 'string' ||
    !STORABLE_NAME.test(conversationId)
  )
    return undefined;
  for await (const { id, position, memory, isRewound } of runsBefore(await access.storeFor(owner), {
    ...owner,
    conversationId,
    position: LAST_POSITION,
  })) {
    const { chat } = memory ?? (await access.load(id, owner))?.state.started ?? {};
    if (!isRewound && (chat?.messageId ?? questionIdOf(id)) === messageId) return position;
  }
  return undefined;
}

/** The id of the owner's run for this chat that is going on now, if there is one. */
export async function runningInChat(access: StoreAccess, owner: Owner, chatId: string): Promise<string | undefined> {
  if (!access.isConfigured || !owner.userId) return undefined;
  const store = await access.store();
  for (const run of await store.recent(owner, LAST_POSITION, LATEST_RUNS))
    if (run.status === 'running' && (await readOutline(store, run))?.chatId === chatId) return run.id;
  return undefined;
}
