import type { Settlement } from '../../features/waiting/answer.js';
import { isInReach, isOwnedBy, type Owner, type Staff } from '../../types/owner.js';
import { isOpen, isParked } from '../../types/run.js';
import { pick } from '../../util/json.js';
import { LocalLeases } from '../local-leases.js';
import {
  asDueRun,
  type Commit,
  type DueRun,
  type Lease,
  type LeaseState,
  type NewRun,
  type RunFilter,
  type RunHeader,
  type RunIndex,
  type RunStore,
  type StoredFact,
  type TwinClaim,
} from '../store.js';

interface Entry extends NewRun, RunHeader, RunIndex {
  facts: StoredFact[];
  settlements?: Settlement[];
  isAnswered?: boolean;
  deciders?: Owner[];
  /** Its claims on twins, by their digest. */
  claims?: Map<string, TwinClaim>;
}

const copy = <T>(value: T): T => (value === undefined ? value : JSON.parse(JSON.stringify(value)));
const headerOf = (entry: Entry): RunHeader =>
  pick(entry, ['id', 'userId', 'tenant', 'conversationId', 'assistant', 'position', 'status', 'epoch', 'endedAt']);
const hasNews = (run: Entry): boolean =>
  (isParked(run.status) || !!run.hasDoubt) && (run.settlements?.length ?? 0) > (run.settlementsSeen ?? 0);

/** A store for tests. It keeps its runs when the application closes, so a second one on it plays a restart. */
export function memoryStore(): RunStore {
  return new MemoryStore();
}

class MemoryStore implements RunStore {
  private readonly runs = new Map<string, Entry>();
  private readonly leases = new LocalLeases();
  private lastPosition = 0;

  async open(): Promise<void> {}

  async close(): Promise<void> {}

  async create(run: NewRun, facts: readonly StoredFact[]): ReturnType<RunStore['create']> {
    const own = this.where(({ userId, tenant }) => userId === run.userId && tenant === run.tenant);
    const first = own.find(({ idempotencyKey }) => run.idempotencyKey && idempotencyKey === run.idempotencyKey);
    if (first) return { conflict: 'key', run: headerOf(first) };
    const open = own.find(
      (other) => run.conversationId && other.conversationId === run.conversationId && other.holdsConversation,
    );
    if (open) return { conflict: 'conversation', run: headerOf(open) };

    const entry: Entry = {
      ...run,
      position: ++this.lastPosition,
      status: 'running',
      epoch: 1,
      waiting: [],
      holdsConversation: true,
      facts: copy([...facts]),
    };
    this.runs.set(run.id, entry);
    this.leases.grant(entry);
    return { run: headerOf(entry) };
  }

  async find(id: string): Promise<RunHeader | undefined> {
    const entry = this.runs.get(id);
    return entry && headerOf(entry);
  }

  async latestOf({ tenant }: Owner, request: string): ReturnType<RunStore['latestOf']> {
    const entry = this.where((run) => run.request === request && run.tenant === tenant).at(-1);
    return entry && { ...headerOf(entry), isAnswered: entry.isAnswered ?? false };
  }

  async markAnswered(id: string): Promise<void> {
    const entry = this.runs.get(id);
    if (entry) entry.isAnswered = true;
  }

  async twinClaim(digest: string): Promise<TwinClaim | undefined> {
    return copy(this.where((run) => !!run.claims?.has(digest))[0]?.claims!.get(digest));
  }

  async swapTwinClaim(digest: string, claim: TwinClaim, holder?: string): Promise<boolean> {
    const [[old], entry] = [this.where((run) => !!run.claims?.has(digest)), this.runs.get(claim.runId)];
    if (!entry || old?.id !== holder) return false;
    old?.claims!.delete(digest);
    (entry.claims ??= new Map()).set(digest, copy(claim));
    return true;
  }

  async facts(id: string, from: number): Promise<StoredFact[]> {
    return copy(this.runs.get(id)?.facts.slice(from) ?? []);
  }

  async append({ id, epoch, from, facts, index }: Commit): Promise<boolean> {
    const entry = this.runs.get(id);
    if (entry?.epoch !== epoch) return false;
    for (const [offset, fact] of facts.entries()) entry.facts[from + offset] ??= copy(fact);
    if (index) Object.assign(entry, { expiresAt: undefined, settlementsSeen: undefined, hasDoubt: false }, copy(index));
    if (index) this.leases.release(entry);
    if (index?.endedAt !== undefined) this.leases.forget(id);
    return true;
  }

  async claim({ id, epoch, status }: RunHeader): Promise<LeaseState | undefined> {
    const entry = this.runs.get(id);
    if (entry?.epoch !== epoch || entry.status !== status || this.leases.isLive(id)) return undefined;
    if (!isOpen(entry) && !hasNews(entry)) return undefined;
    return this.leases.grant(
      Object.assign(entry, { epoch: epoch + 1, status: 'running', waiting: [], endedAt: undefined }),
    );
  }

  async renew(leases: readonly Lease[]): Promise<LeaseState[]> {
    return leases
      .filter(({ id, epoch }) => this.runs.get(id)?.epoch === epoch)
      .map((lease) => this.leases.renew(lease));
  }

  async release(lease: Lease): Promise<void> {
    this.leases.release(lease);
  }

  async requestCancel(id: string): Promise<void> {
    this.leases.requestCancel(id);
  }

  async addSettlement(id: string, settlement: Settlement): Promise<boolean> {
    const entry = this.runs.get(id);
    if (entry) (entry.settlements ??= []).push(copy(settlement));
    return entry !== undefined;
  }

  async settlements(id: string, from: number): Promise<Settlement[]> {
    return copy(this.runs.get(id)?.settlements?.slice(from) ?? []);
  }

  async due(now: number): Promise<DueRun[]> {
    const isDue = (run: Entry): boolean =>
      run.status === 'running' ? !this.leases.isLive(run.id) : (run.expiresAt ?? Infinity) <= now || hasNews(run);
    return this.where(isDue).map(asDueRun);
  }

  async parked(approver: Staff, after: number, limit: number): ReturnType<RunStore['parked']> {
    const concerns = (run: Entry): boolean =>
      run.waiting.some(({ needsOther }) => (needsOther ? isInReach(run, approver) : isOwnedBy(run, approver)));
    return this.where((run) => run.position > after && concerns(run))
      .slice(0, limit)
      .map((run) => ({ ...headerOf(run), waiting: copy(run.waiting) }));
  }

  async list({ userId, inReachOf, only }: RunFilter, after: number, limit: number): Promise<RunHeader[]> {
    const matches = (run: Entry): boolean =>
      (userId === undefined || run.userId === userId) &&
      (!inReachOf || isInReach(run, inReachOf)) &&
      (!only || { open: isOpen(run), 'in doubt': !!run.hasDoubt, unlabelled: false }[only]);
    return this.where((run) => run.position > after && matches(run))
      .slice(0, limit)
      .map(headerOf);
  }

  async conversation(owner: Owner, id: string, before: number, limit: number): ReturnType<RunStore['conversation']> {
    return this.where((run) => isOwnedBy(run, owner) && run.conversationId === id && run.position < before)
      .reverse()
      .slice(0, limit)
      .map((run) => ({ ...headerOf(run), memory: copy(run.memory) }));
  }

  async recent(owner: Owner, before: number, limit: number): ReturnType<RunStore['recent']> {
    const runs = this.where((run) => isOwnedBy(run, owner) && run.position < before).reverse();
    return runs.slice(0, limit).map((run) => ({ ...headerOf(run), outline: copy(run.outline) }));
  }

  async addDecider(id: string, { userId, tenant }: Owner): Promise<void> {
    const entry = this.runs.get(id);
    if (entry) (entry.deciders ??= []).push({ userId, tenant });
  }

  async decidedBy(approver: Staff, before: number, limit: number): Promise<RunHeader[]> {
    const hasDecided = (run: Entry): boolean => !!run.deciders?.some((one) => isOwnedBy(one, approver));
    const runs = this.where((run) => hasDecided(run) && isInReach(run, approver) && run.position < before).reverse();
    return runs.slice(0, limit).map(headerOf);
  }

  /** No earlier release has stored anything here. */
  async label(): Promise<number> {
    return 0;
  }

  async deleteOf(owner: Owner): Promise<number> {
    return this.where((run) => isOwnedBy(run, owner) && this.runs.delete(run.id)).length;
  }

  async deleteEndedBefore(time: number): Promise<number> {
    return this.where((run) => (run.endedAt ?? Infinity) < time && !run.hasDoubt && this.runs.delete(run.id)).length;
  }

  private where(matches: (run: Entry) => boolean): Entry[] {
    return [...this.runs.values()].filter(matches);
  }
}
