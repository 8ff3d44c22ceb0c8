import { Injectable } from '@nestjs/common';
import { StoredRuns } from '../../host/stored-runs.js';
import { Owners } from '../../run/settings/owners.js';
import { readOutline } from '../../store/outline.js';
import { StoreAccess } from '../../store/store-access.js';
import type { UserStore } from '../../store/store-queue.js';
import { allRuns, LAST_POSITION, type RunHeader } from '../../store/store.js';
import { InputError, RefusalError } from '../../types/errors.js';
import type { ConversationSummary, Page } from '../../types/lists.js';
import type { Owner } from '../../types/owner.js';
import type { AnyUser } from '../../types/run.js';
import { aCount } from '../../util/check-options.js';
import { currentRunId } from '../../util/run-context.js';
import { cut, quote, STORABLE_NAME } from '../../util/text.js';
import { runsBefore } from './memory.js';
const MOST_TITLE_CHARS = 200;
const FIRST_TITLE_CHARS = 60;
/** A page's `next`. Unlike a conversation's id, it stays where it is if that conversation goes on or is deleted. */
const PLACE = /^~(\d{1,15})$/;

export const titleFrom = (question: string): string =>
  cut(question.slice(0, 1_000).replace(/\s+/g, ' ').trim(), FIRST_TITLE_CHARS) || '…';

export const noConversation = (id: unknown): RefusalError =>
  new RefusalError('not_found', `Conversation not found: ${quote(String(id))}.`);

/** A user's conversations, as a chat's sidebar needs them. */
@Injectable()
export class ConversationList {
  constructor(
    private readonly access: StoreAccess,
    private readonly owners: Owners,
    private readonly stored: StoredRuns,
  ) {}

  async page(
    user: AnyUser,
    { limit = 50, before }: { limit?: number; before?: string },
  ): Promise<Page<ConversationSummary>> {
    aCount(limit, 'limit');
    const owner = this.owners.of(user);
    const store = await this.access.storeFor(owner);
    if (owner.userId === undefined) return { entries: [] };
    const place = PLACE.exec(before ?? '')?.[1];
    const from =
      before === undefined
        ? LAST_POSITION
        : ((await latestRunOf(store, owner, before))?.position ?? (place ? Number(place) : undefined));
    if (from === undefined)
      throw new InputError('"before" must be the "next" of a page, or the id of a conversation that is still stored.');
    const runs = await store.conversations(owner, from, limit + 1);
    const entries: ConversationSummary[] = [];
    for (const run of runs.slice(0, limit)) {
      const id = run.conversationId!;
      const title = run.title || (await giveFirstTitle(store, owner, id));
      entries.push({ id, title, assistant: run.assistant, updatedAt: (await readOutline(store, run))?.startedAt ?? 0 });
    }
    return { entries, next: runs.length > limit ? `~${runs[limit - 1]!.position}` : undefined };
  }

  async rename(id: string, title: unknown, user: AnyUser): Promise<void> {
    if (typeof title !== 'string' || !title.trim() || title.length > MOST_TITLE_CHARS)
      throw new InputError(`"title" must be text of 1 to ${MOST_TITLE_CHARS} characters.`);
    const [store, owner] = await this.find(id, user);
    if (!(await store.setTitle(owner, id, title.trim()))) throw noConversation(id);
  }

  async delete(id: string, user: AnyUser): Promise<void> {
    const [store, owner] = await this.find(id, user);
    const filter = { userId: owner.userId, inReachOf: { ...owner, crossesTenants: false }, only: 'open' } as const;
    // A tool may delete its own conversation, and a cancel would wait for that tool to end.
    for await (const run of allRuns(store, filter))
      if (run.conversationId === id && run.id !== currentRunId()) await this.stored.cancelRun(run);
    await store.deleteConversation(owner, id);
  }

  private async find(id: string, user: AnyUser): Promise<[UserStore, Owner]> {
    const owner = this.owners.of(user);
    const store = await this.access.storeFor(owner);
    if (!(await latestRunOf(store, owner, id))) throw noConversation(id);
    return [store, owner];
  }
}

export async function latestRunOf(store: UserStore, owner: Owner, id: unknown): Promise<RunHeader | undefined> {
  const mayExist = owner.userId !== undefined && typeof id === 'string' && STORABLE_NAME.test(id);
  return mayExist ? (await store.conversation(owner, id, LAST_POSITION, 1))[0] : undefined;
}

/** For a conversation that an earlier release stored. */
async function giveFirstTitle(store: UserStore, owner: Owner, id: string): Promise<string> {
  let first: RunHeader | undefined;
  for await (const run of runsBefore(store, { ...owner, conversationId: id, position: LAST_POSITION })) first = run;
  const title = titleFrom((first && (await readOutline(store, first))?.question) ?? '');
  await store.setTitle(owner, id, title);
  return title;
}
