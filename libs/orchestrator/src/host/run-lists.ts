import { Injectable } from '@nestjs/common';
import { readOutline, type RunOutline } from '../store/outline.js';
import { StoreAccess } from '../store/store-access.js';
import { LAST_POSITION, type RunHeader } from '../store/store.js';
import { InputError } from '../types/errors.js';
import type { Page, RunSummary } from '../types/lists.js';
import { isInReach, type Owner, type Staff } from '../types/owner.js';
import { aCount } from '../util/check-options.js';
import { cut } from '../util/text.js';

/** One search reads no more runs than this. Its `next` goes on from there. */
const MOST_SEARCHED = 1_000;
const SEARCH_BATCH = 200;

export interface RunQuery {
  /** Default: 50. */
  limit?: number;
  /** The id of a run. Only older ones are listed. */
  before?: string;
  status?: string;
  /** Words from the first 2,000 characters of its question or of its plan, or its id. */
  search?: string;
}

/** A user's runs, newest first. */
@Injectable()
export class RunLists {
  constructor(private readonly access: StoreAccess) {}

  async runsOf(owner: Owner, { limit = 50, before, status, search = '' }: RunQuery): Promise<Page<RunSummary>> {
    aCount(limit, 'limit');
    if (owner.userId === undefined) return { entries: [] };
    const store = await this.access.storeFor(owner);
    const words = search.toLowerCase().split(/\s+/).filter(Boolean);
    const batch = status || words.length > 0 ? SEARCH_BATCH : limit + 1;
    const entries: RunSummary[] = [];
    let position = await this.positionOf(before, { ...owner, crossesTenants: false });
    for (let searched = batch; ; searched += batch) {
      const runs = await store.recent(owner, position, batch);
      for (const run of runs) {
        const outline = status && run.status !== status ? undefined : await readOutline(store, run);
        if (!outline || !hasWords(run, outline, words)) continue;
        if (entries.length === limit) return { entries, next: entries.at(-1)!.id };
        entries.push(summaryOf(run, outline));
      }
      const last = runs[batch - 1];
      if (!last || searched >= MOST_SEARCHED) return { entries, next: last?.id };
      position = last.position;
    }
  }

  async positionOf(before: string | undefined, asker: Staff): Promise<number> {
    if (before === undefined) return LAST_POSITION;
    const run = await this.access.find(before, asker);
    if (!run || !isInReach(run, asker)) throw new InputError('"before" must be the id of a run that is still stored.');
    return run.position;
  }
}

function hasWords({ id }: RunHeader, { question, plan = '' }: RunOutline, words: string[]): boolean {
  const text = `${question} ${plan}`.toLowerCase();
  return words.every((word) => text.includes(word) || word === id);
}

export function summaryOf(
  { id, status, conversationId }: RunHeader,
  { startedAt, question, tools }: RunOutline,
): RunSummary {
  return { id, status, conversationId, startedAt, question: cut(question, 200), ...(tools && { tools }) };
}
