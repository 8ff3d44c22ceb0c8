import type { Started } from '../../run/state/facts.js';
import { readOutline } from '../../store/outline.js';
import type { StoreAccess } from '../../store/store-access.js';
import { LAST_POSITION, type RunHeader } from '../../store/store.js';
import { urlOf } from '../../types/attachments.js';
import { type Message, textOf } from '../../types/messages.js';
import type { Owner } from '../../types/owner.js';
import { isSameJson } from '../../util/json.js';
import { STORABLE_NAME } from '../../util/text.js';
import { runsBefore } from './memory.js';

const LATEST_RUNS = 20;

/** For the message of a run that no chat has named. */
export const questionIdOf = (runId: string): string => `${runId}-question`;

/** The same for a message as it was first sent, and as a chat has it after a reload. */
function questionIn(input: readonly Message[]): unknown[] {
  const { content } = input.findLast(({ role }) => role === 'user') ?? {};
  const files = Array.isArray(content) ? content.flatMap((part) => urlOf(part) ?? []) : [];
  return [textOf(content), ...files];
}

/** The conversation's latest run for a chat's message. `isAskedAgain` unless the message has been changed since. */
export async function runOfMessage(
  access: StoreAccess,
  owner: Owner,
  conversationId: unknown,
  messageId: string | undefined,
  input: readonly Message[],
): Promise<{ header: RunHeader; isAskedAgain: boolean } | undefined> {
  if (
    !access.isConfigured ||
    !owner.userId ||
    !messageId ||
    typeof conversationId !== 'string' ||
    !STORABLE_NAME.test(conversationId)
  )
    return undefined;
  for await (const header of runsBefore(await access.storeFor(owner), {
    ...owner,
    conversationId,
    position: LAST_POSITION,
  })) {
    const { id, memory, isRewound } = header;
    const hasOtherId = ({ chat }: Pick<Started, 'chat'> = {}): boolean =>
      (chat?.messageId ?? questionIdOf(id)) !== messageId;
    if (isRewound || (memory && hasOtherId(memory))) continue;
    const started = (await access.load(id, owner))?.state.started;
    if (!memory && hasOtherId(started)) continue;
    return { header, isAskedAgain: isSameJson(questionIn(started?.input ?? []), questionIn(input)) };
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
