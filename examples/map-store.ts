// A whole `RunStore`. It keeps its rows in a Map, where yours would run one transaction for each method.
import type { Commit, Lease, NewRun, RunHeader, RunIndex, RunStore, StoredFact } from 'nestjs-tool-orchestrator';
import type { Owner, RunFilter, Settlement, Staff, TwinClaim } from 'nestjs-tool-orchestrator';
import { isInReach, isOwnedBy, LEASE_MS } from 'nestjs-tool-orchestrator';

type Row = NewRun &
  RunHeader &
  RunIndex & {
    facts: string[];
    settlements: Settlement[];
    leasedUntil?: number;
    isCancelled: boolean;
    isAnswered?: true;
    deciders?: (Owner & { order: number })[];
    claims?: Map<string, TwinClaim>;
  };

type Gives<Method extends keyof RunStore> = ReturnType<Extract<RunStore[Method], (...args: never[]) => unknown>>;

const copy = <T>(value: T): T => value && JSON.parse(JSON.stringify(value));
const isLeased = (row: Row): boolean => (row.leasedUntil ?? 0) > Date.now();
const leaseOf = ({ id, epoch, isCancelled }: Row): Lease & { isCancelled: boolean } => ({ id, epoch, isCancelled });
const headerOf = ({
  id,
  epoch,
  userId,
  tenant,
  isUnlabelled,
  conversationId,
  assistant,
  position,
  status,
  endedAt,
}: Row): RunHeader => ({
  id,
  epoch,
  userId,
  tenant,
  isUnlabelled,
  conversationId,
  assistant,
  position,
  status,
  endedAt,
});
const hasNews = ({ endedAt, hasDoubt, settlements, settlementsSeen = 0 }: Row): boolean =>
  (!endedAt || !!hasDoubt) && settlements.length > settlementsSeen;
const inTenantOf = ({ tenant }: Owner): Staff => ({ tenant, crossesTenants: false });

export class MapStore implements RunStore {
  private readonly rows = new Map<string, Row>();
  private position = 0;
  private where = (matches: (row: Row) => unknown): Row[] => [...this.rows.values()].filter(matches);
  private runsOf = (owner: Owner, id?: string): Row[] =>
    this.where((row) => isOwnedBy(row, owner) && row.conversationId === id);
  private at = ({ id, epoch }: Lease): Row | undefined =>
    this.rows.get(id)?.epoch === epoch ? this.rows.get(id) : undefined;

  async open(): Gives<'open'> {}
  async close(): Gives<'close'> {}

  async create(run: NewRun, facts: readonly StoredFact[]): Gives<'create'> {
    const own = this.where((row) => row.userId === run.userId && isInReach(row, inTenantOf(run)));
    const first = own.find((row) => run.idempotencyKey && row.idempotencyKey === run.idempotencyKey);
    if (first) return { conflict: 'key' as const, run: headerOf(first) };
    const holder = own.find(
      (row) => run.conversationId && row.conversationId === run.conversationId && row.holdsConversation,
    );
    if (holder) return { conflict: 'conversation' as const, run: headerOf(holder) };

    const lease = { epoch: 1, leasedUntil: Date.now() + LEASE_MS, isCancelled: false };
    const index: RunIndex = { status: 'running', waiting: [], holdsConversation: true };
    const row = {
      ...run,
      ...lease,
      ...index,
      title: own.findLast((row) => run.conversationId && row.conversationId === run.conversationId)?.title ?? run.title,
      position: ++this.position,
      settlements: [],
      facts: facts.map((fact) => JSON.stringify(fact)),
    };
    this.rows.set(run.id, row);
    return { run: headerOf(row) };
  }
  async find(id: string): Gives<'find'> {
    return this.rows.has(id) ? headerOf(this.rows.get(id)!) : undefined;
  }
  async latestOf(owner: Owner, request: string): Gives<'latestOf'> {
    const row = this.where((one) => one.request === request && isInReach(one, inTenantOf(owner))).at(-1);
    return row && { ...headerOf(row), isAnswered: row.isAnswered ?? false };
  }
  async markAnswered(id: string): Gives<'markAnswered'> {
    if (this.rows.has(id)) this.rows.get(id)!.isAnswered = true;
  }
  async twinClaim(digest: string): Gives<'twinClaim'> {
    return copy(this.where((row) => row.claims?.has(digest))[0]?.claims!.get(digest));
  }
  async swapTwinClaim(digest: string, claim: TwinClaim, holder?: string): Gives<'swapTwinClaim'> {
    const [[old], row] = [this.where((one) => one.claims?.has(digest)), this.rows.get(claim.runId)];
    if (!row || old?.id !== holder) return false;
    old?.claims!.delete(digest);
    (row.claims ??= new Map()).set(digest, copy(claim));
    return true;
  }
  async facts(id: string, from: number): Gives<'facts'> {
    return (this.rows.get(id)?.facts ?? []).slice(from).map((text) => JSON.parse(text));
  }
  async append(commit: Commit): Gives<'append'> {
    const row = this.at(commit);
    if (!row) return false;
    commit.facts.forEach((fact, offset) => (row.facts[commit.from + offset] ??= JSON.stringify(fact)));
    const cleared = { leasedUntil: undefined, expiresAt: undefined, settlementsSeen: 0, hasDoubt: false };
    if (commit.index) Object.assign(row, cleared, copy(commit.index));
    return true;
  }

  async claim(run: RunHeader): Gives<'claim'> {
    const row = this.at(run);
    if (row?.status !== run.status || (row.endedAt && !hasNews(row)) || isLeased(row)) return undefined;
    Object.assign(row, { epoch: row.epoch + 1, status: 'running', waiting: [], endedAt: undefined });
    row.leasedUntil = Date.now() + LEASE_MS;
    return leaseOf(row);
  }
  async renew(leases: readonly Lease[]): Gives<'renew'> {
    const rows = leases.flatMap((lease) => this.at(lease) ?? []);
    for (const row of rows) row.leasedUntil &&= Date.now() + LEASE_MS;
    return rows.map((row) => ({ ...leaseOf(row), settlements: row.settlements.length }));
  }
  async release(lease: Lease): Gives<'release'> {
    delete this.at(lease)?.leasedUntil;
  }
  async requestCancel(id: string): Gives<'requestCancel'> {
    if (this.rows.has(id)) this.rows.get(id)!.isCancelled = true;
  }
  async addSettlement(id: string, settlement: Settlement): Gives<'addSettlement'> {
    return this.rows.get(id)?.settlements.push(copy(settlement)) !== undefined;
  }
  async settlements(id: string, from: number): Gives<'settlements'> {
    return copy(this.rows.get(id)?.settlements.slice(from) ?? []);
  }
  async due(now: number): Gives<'due'> {
    const rows = this.where((row) =>
      row.status === 'running' ? !isLeased(row) : (row.expiresAt ?? Infinity) <= now || hasNews(row),
    );
    return rows.map(({ id, epoch, userId, tenant }) => ({ id, epoch, userId, tenant }));
  }

  async parked(approver: Staff, after: number, limit: number): Gives<'parked'> {
    const rows = this.where(
      (row) =>
        row.position > after && row.waiting.some((call) => (call.needsOther ? isInReach : isOwnedBy)(row, approver)),
    );
    return rows.slice(0, limit).map((row) => ({ ...headerOf(row), waiting: copy(row.waiting) }));
  }
  async list({ userId, inReachOf, only }: RunFilter, after: number, limit: number): Gives<'list'> {
    const rows = this.where(
      (row) =>
        row.position > after &&
        (!userId || row.userId === userId) &&
        (!inReachOf || isInReach(row, inReachOf)) &&
        (!only || { open: !row.endedAt, 'in doubt': row.hasDoubt, unlabelled: row.userId && row.isUnlabelled }[only]),
    );
    return rows.slice(0, limit).map(headerOf);
  }
  async conversation(owner: Owner, id: string, before: number, limit: number): Gives<'conversation'> {
    const rows = this.where(
      (row) => isOwnedBy(row, owner) && row.conversationId === id && row.position < before,
    ).reverse();
    return rows.slice(0, limit).map((row) => ({ ...headerOf(row), memory: copy(row.memory) }));
  }
  async conversations(owner: Owner, before: number, limit: number): Gives<'conversations'> {
    const isNewest = (row: Row): boolean =>
      !!row.conversationId && this.runsOf(owner, row.conversationId).at(-1) === row;
    const rows = this.where((row) => isNewest(row) && row.position < before).reverse();
    return rows
      .slice(0, limit)
      .map((row) => ({ ...headerOf(row), title: row.title ?? '', outline: copy(row.outline) }));
  }
  async setTitle(owner: Owner, id: string, title: string): Gives<'setTitle'> {
    return this.runsOf(owner, id).map((row) => (row.title = title)).length > 0;
  }
  async deleteConversation(owner: Owner, id: string): Gives<'deleteConversation'> {
    for (const row of this.runsOf(owner, id))
      if (row.endedAt && !row.hasDoubt) this.rows.delete(row.id);
      else Object.assign(row, { conversationId: undefined, memory: undefined });
  }
  async recent(owner: Owner, before: number, limit: number): Gives<'recent'> {
    const rows = this.where((row) => isOwnedBy(row, owner) && row.position < before).reverse();
    return rows.slice(0, limit).map((row) => ({ ...headerOf(row), outline: copy(row.outline) }));
  }
  async search(
    { tenant, userId, status }: { tenant?: string | null; userId?: string; status?: string },
    before: number,
    limit: number,
  ): Gives<'search'> {
    const rows = this.where(
      (row) =>
        row.position < before &&
        (tenant === undefined || (row.tenant ?? null) === tenant) &&
        (!userId || row.userId === userId) &&
        (!status || row.status === status),
    ).reverse();
    return rows
      .slice(0, limit)
      .map((row) => ({ ...headerOf(row), outline: copy(row.outline), tally: copy(row.tally) }));
  }
  async addDecider(id: string, decider: Owner): Gives<'addDecider'> {
    for (const row of this.where((one) => one.id === id))
      (row.deciders ??= []).push({ ...decider, order: ++this.position });
  }
  async decidedBy(approver: Staff, before: number, limit: number): Gives<'decidedBy'> {
    const runs = this.where((row) => isInReach(row, approver)).map((row) => ({
      ...headerOf(row),
      order: row.deciders?.findLast((decider) => isOwnedBy(decider, approver))?.order ?? Infinity,
    }));
    return runs
      .filter(({ order }) => order < before)
      .sort((a, b) => b.order - a.order)
      .slice(0, limit);
  }
  async label({ userId, tenant }: Owner): Gives<'label'> {
    const rows = this.where((row) => row.userId === userId && row.isUnlabelled);
    return rows.map((row) => Object.assign(row, { tenant, isUnlabelled: undefined })).length;
  }
  async deleteOf(owner: Owner): Gives<'deleteOf'> {
    return this.where((row) => isOwnedBy(row, owner) && this.rows.delete(row.id)).length;
  }
  async deleteEndedBefore(time: number): Gives<'deleteEndedBefore'> {
    return this.where((row) => (row.endedAt ?? Infinity) < time && !row.hasDoubt && this.rows.delete(row.id)).length;
  }
}
