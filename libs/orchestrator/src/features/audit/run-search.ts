import { Injectable } from '@nestjs/common';
import { hasLateWork } from '../../host/late-mail.js';
import { RunLists, summaryOf } from '../../host/run-lists.js';
import { DEFAULT_ASSISTANT } from '../../run/settings/assistants.js';
import { type Tenant, tenantAsText } from '../../run/settings/owners.js';
import { readOutline, type RunOutline } from '../../store/outline.js';
import { StoreAccess } from '../../store/store-access.js';
import type { RunHeader } from '../../store/store.js';
import { InputError } from '../../types/errors.js';
import type { FoundRun, RunCounts, StatsRow } from '../../types/lists.js';
import { idOf, isOpen, type RunStatus, type RunUser } from '../../types/run.js';
import { aCount, anything, aString, oneOf, rule, shape } from '../../util/check-options.js';
import { pick } from '../../util/json.js';
import { type Tally, tallyOf } from './tally.js';
export interface FindOptions {
  /** `null` or `undefined` is none, so that a user without a tenant finds no other's runs. Without the key, any. */
  tenant?: Tenant | null;
  userId?: RunUser['id'];
  tool?: string;
  status?: RunStatus;
  /** Epoch milliseconds. Only the runs that started then or later count. */
  since?: number;
  /** Default: 50. */
  limit?: number;
  /** The id of a run. Only older ones are listed. */
  before?: string;
}

export interface StatsOptions extends Pick<FindOptions, 'tenant' | 'since'> {
  by: 'tool' | 'assistant' | 'tenant';
}

const SHARED_RULES = { tenant: anything, since: rule('epoch milliseconds', Number.isFinite) };
const checkFind = shape({
  ...SHARED_RULES,
  userId: rule("a user's id", (id) => idOf({ id }) !== undefined),
  tool: aString,
  status: oneOf('running', 'awaiting_approval', 'waiting', 'completed', 'limit_reached', 'failed', 'cancelled'),
  limit: aCount,
  before: aString,
});
const checkStats = shape({ ...SHARED_RULES, by: oneOf('tool', 'assistant', 'tenant') }, ['by']);
const PAGE = 500;

type Tallied = RunHeader & { outline: RunOutline; tally: Tally };

/** Finds and counts the runs of all users, for the server's own code and for auditors. It checks no user. */
@Injectable()
export class RunSearch {
  constructor(
    private readonly access: StoreAccess,
    private readonly lists: RunLists,
  ) {}

  /** Latest first. */
  async find(options: FindOptions): Promise<FoundRun[]> {
    checkFind(options, 'findRuns(): options');
    if ('userId' in options && options.userId === undefined)
      throw new InputError('findRuns(): options.userId is undefined. To find the runs of all users, leave it out.');
    const { tool, limit = 50 } = options;
    const found: FoundRun[] = [];
    for await (const run of this.runs(options, tool === undefined ? Math.min(limit, PAGE) : PAGE)) {
      if (tool !== undefined && !run.tally.tools.some(([name]) => name === tool)) continue;
      const summary = { ...summaryOf(run, run.outline), ...pick(run, ['userId', 'tenant', 'assistant']) };
      if (found.push({ ...summary, ...countsOf(run.tally) }) === limit) break;
    }
    return found;
  }

  /** Most runs first. */
  async stats(options: StatsOptions): Promise<StatsRow[]> {
    checkStats(options, 'stats(): options');
    const rows = new Map<string | null, StatsRow>();
    const count = (key: string | null, counts: RunCounts): void => {
      if (!rows.has(key)) rows.set(key, { key, runs: 0, calls: 0, failed: 0, unknown: 0, cost: 0 });
      const row = rows.get(key)!;
      row.runs++;
      for (const name of ['calls', 'failed', 'unknown', 'cost'] as const) row[name] += counts[name];
    };
    for await (const { tally, tenant = null, assistant = DEFAULT_ASSISTANT } of this.runs(options, PAGE)) {
      if (options.by !== 'tool') count(options.by === 'tenant' ? tenant : assistant, countsOf(tally));
      else
        for (const [name, calls, failed, unknown] of tally.tools)
          count(name, { calls, failed, unknown, cost: tally.cost });
    }
    return [...rows.values()].sort((a, b) => b.runs - a.runs);
  }

  private async *runs(options: FindOptions, size: number): AsyncGenerator<Tallied> {
    const { tenant, userId, status, since = 0, before } = options;
    const store = await this.access.storeFor({});
    const filter = {
      tenant: 'tenant' in options ? (tenantAsText(tenant, 'the one given') ?? null) : undefined,
      userId: userId?.toString(),
      status,
    };
    const reach = { tenant: filter.tenant ?? undefined, crossesTenants: filter.tenant === undefined };
    for (let from: number | undefined = await this.lists.positionOf(before, reach); from !== undefined;) {
      const page = await store.search(filter, from, size);
      for (const run of page) {
        const outline = run.outline ?? (await readOutline(store, run));
        // Runs are saved in the order that they start, give or take a moment.
        if (outline && outline.startedAt < since - CLOCK_SKEW_MS) return;
        const tally =
          outline &&
          outline.startedAt >= since &&
          (run.status === 'running' || !run.tally ? await this.tallyNow(run) : run.tally);
        if (tally) yield { ...run, outline, tally };
      }
      from = page[size - 1]?.position;
    }
  }

  /** For a run that is going, or that an earlier release stored. One that has ended is given its tally for next time. */
  private async tallyNow(run: RunHeader): Promise<Tally | undefined> {
    if (!isOpen(run)) await hasLateWork(this.access, run);
    const stored = await this.access.load(run.id, run);
    return stored && tallyOf(stored.state);
  }
}

const CLOCK_SKEW_MS = 60_000;

function countsOf({ cost, tools }: Tally): RunCounts {
  const sum = (at: 1 | 2 | 3): number => tools.reduce((all, counts) => all + counts[at], 0);
  return { calls: sum(1), failed: sum(2), unknown: sum(3), cost };
}
