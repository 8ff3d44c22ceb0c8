import { Injectable } from '@nestjs/common';
import { type Asker, Owners } from '../run/settings/owners.js';
import { readOutline, type RunOutline } from '../store/outline.js';
import { StoreAccess, type StoredRun } from '../store/store-access.js';
import { LAST_POSITION, type RunHeader } from '../store/store.js';
import { callOf } from '../types/call-record.js';
import { InputError } from '../types/errors.js';
import type { Page, PastDecision, RunSummary } from '../types/lists.js';
import { isInReach, type Owner, type Staff } from '../types/owner.js';
import { aCount } from '../util/check-options.js';
import { pick } from '../util/json.js';
import { cut } from '../util/text.js';

/** One search reads no more runs than this. Its `next` goes on from there. */
const MOST_SEARCHED = 1_000;
const SEARCH_BATCH = 200;
const DECIDED_RUNS_A_PAGE = 20;

export interface RunQuery {
  /** Default: 50. */
  limit?: number;
  /** The id of a run. Only older ones are listed. */
  before?: string;
  status?: string;
  /** Words from the first 2,000 characters of its question or of its plan, or its id. */
  search?: string;
}

/** A user's past: their runs, and their decisions. Both are newest first. */
@Injectable()
export class RunLists {
  constructor(
    private readonly access: StoreAccess,
    private readonly owners: Owners,
  ) {}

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

  async decisionsOf(asker: Asker, before?: string): Promise<Page<PastDecision>> {
    const { userId } = asker;
    if (userId === undefined) return { entries: [] };
    const [store, approver] = [await this.access.storeFor(asker), await this.owners.asStaff(asker)];
    const runs = await store.decidedBy(approver, await this.positionOf(before, approver), DECIDED_RUNS_A_PAGE);
    const entries: PastDecision[] = [];
    for (const { id } of runs) {
      const stored = await this.access.load(id, asker);
      if (stored) entries.push(...decisionsIn(stored, userId));
    }
    return { entries, next: runs[DECIDED_RUNS_A_PAGE - 1]?.id };
  }

  private async positionOf(before: string | undefined, asker: Staff): Promise<number> {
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

function summaryOf({ id, status, conversationId }: RunHeader, { startedAt, question, tools }: RunOutline): RunSummary {
  return { id, status, conversationId, startedAt, question: cut(question, 200), ...(tools && { tools }) };
}

/** The store knows only that the user meant to decide. The facts say whether they did. */
function decisionsIn({ header, state, log }: StoredRun, userId: string): PastDecision[] {
  return log.facts.toReversed().flatMap((fact) => {
    if (fact.type !== 'decided' || fact.by?.toString() !== userId) return [];
    const { id: callId, approve, reason, edit, at } = fact;
    const { tool, args = {}, validated, outcome } = callOf(state.calls, callId);
    const decision = { approve, reason, edited: edit?.changed, at, status: outcome?.status };
    return {
      runId: header.id,
      callId,
      ownerId: header.userId!,
      ...pick(header, ['tenant']),
      tool,
      args: validated ?? args,
      ...decision,
    };
  });
}
