import type { Settlement } from '../../call/answer.js';
import { isParked } from '../../call/waiting.js';
import { pick } from '../../core/json.js';
import {
  type Commit,
  type DueRun,
  isOpen,
  type Lease,
  type LeaseState,
  type NewRun,
  type RunHeader,
  type RunIndex,
  type RunStore,
  type StoredFact,
} from '../../durable/store.js';
import { LocalLeases } from '../local-leases.js';

interface Entry extends NewRun, RunHeader, RunIndex {
  facts: StoredFact[];
  settlements?: Settlement[];
  isAnswered?: boolean;
  deciders?: Set<string>;
}

const copy = <T>(value: T): T => (value === undefined ? value : JSON.parse(JSON.stringify(value)));
const headerOf = (entry: Entry): RunHeader =>
  pick(entry, ['id', 'userId', 'conversationId', 'assistant', 'position', 'status', 'epoch']);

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
    const own = this.where(({ userId }) => userId === run.userId);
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

  async latestOf(request: string): ReturnType<RunStore['latestOf']> {
    const entry = this.where((run) => run.request === request).at(-1);
    return entry && { ...headerOf(entry), isAnswered: entry.isAnswered ?? false };
  }

  async markAnswered(id: string): Promise<void> {
    const entry = this.runs.get(id);
    if (entry) entry.isAnswered = true;
  }

  async facts(id: string, from: number): Promise<StoredFact[]> {
    return copy(this.runs.get(id)?.facts.slice(from) ?? []);
  }

  async append({ id, epoch, from, facts, index }: Commit): Promise<boolean> {
    const entry = this.runs.get(id);
    if (entry?.epoch !== epoch) return false;
    for (const [offset, fact] of facts.entries()) entry.facts[from + offset] ??= copy(fact);
    if (index) Object.assign(entry, { expiresAt: undefined }, copy(index));
    if (index) this.leases.release(entry);
    if (index?.endedAt !== undefined) this.leases.forget(id);
    return true;
  }

  async claim({ id, epoch, status }: RunHeader): Promise<LeaseState | undefined> {
    const entry = this.runs.get(id);
    if (entry?.epoch !== epoch || entry.status !== status || !isOpen(entry) || this.leases.isLive(id)) return undefined;
    return this.leases.grant(Object.assign(entry, { epoch: epoch + 1, status: 'running', waiting: [] }));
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
    const isDue = ({ id, status, expiresAt = Infinity, settlements = [], settlementsSeen = 0 }: Entry): boolean =>
      isParked(status)
        ? expiresAt <= now || settlements.length > settlementsSeen
        : status === 'running' && !this.leases.isLive(id);
    return this.where(isDue).map((run) => pick(run, ['id', 'epoch', 'userId']));
  }

  async parked(userId: string, after: number, limit: number): ReturnType<RunStore['parked']> {
    return this.where(
      (run) => run.position > after && run.waiting.some(({ needsOther }) => needsOther || run.userId === userId),
    )
      .slice(0, limit)
      .map((run) => ({ ...headerOf(run), waiting: copy(run.waiting) }));
  }

  async inDoubt(after: number, limit: number): Promise<RunHeader[]> {
    return this.where((run) => run.position > after && !!run.hasDoubt)
      .slice(0, limit)
      .map(headerOf);
  }

  async clearDoubt(id: string): Promise<void> {
    delete this.runs.get(id)?.hasDoubt;
  }

  async conversation(userId: string, id: string, before: number, limit: number): ReturnType<RunStore['conversation']> {
    return this.where((run) => run.userId === userId && run.conversationId === id && run.position < before)
      .reverse()
      .slice(0, limit)
      .map((run) => ({ ...headerOf(run), memory: copy(run.memory) }));
  }

  async recent(userId: string, before: number, limit: number): ReturnType<RunStore['recent']> {
    const runs = this.where((run) => run.userId === userId && run.position < before).reverse();
    return runs.slice(0, limit).map((run) => ({ ...headerOf(run), started: copy(run.facts[0]!) }));
  }

  async addDecider(id: string, userId: string): Promise<void> {
    const entry = this.runs.get(id);
    if (entry) (entry.deciders ??= new Set()).add(userId);
  }

  async decidedBy(userId: string, before: number, limit: number): Promise<RunHeader[]> {
    const runs = this.where((run) => !!run.deciders?.has(userId) && run.position < before).reverse();
    return runs.slice(0, limit).map(headerOf);
  }

  async deleteOfUser(userId: string): Promise<number> {
    return this.where((run) => run.userId === userId && this.runs.delete(run.id)).length;
  }

  async deleteEndedBefore(time: number): Promise<number> {
    return this.where((run) => (run.endedAt ?? Infinity) < time && this.runs.delete(run.id)).length;
  }

  private where(matches: (run: Entry) => boolean): Entry[] {
    return [...this.runs.values()].filter(matches);
  }
}
