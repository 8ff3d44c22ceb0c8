import {
  type Commit,
  firstExpiry,
  isOpen,
  type NewRun,
  type RunHeader,
  type RunIndex,
  type RunStore,
  type StoredFact,
} from '../../durable/store.js';

interface Entry extends NewRun, RunHeader, RunIndex {
  facts: StoredFact[];
}

const copy = <T>(value: T): T => (value === undefined ? value : JSON.parse(JSON.stringify(value)));
const headerOf = ({ id, userId, conversationId, position, status, epoch }: Entry): RunHeader => ({
  id,
  userId,
  conversationId,
  position,
  status,
  epoch,
});

/** A store for tests. It keeps its runs when the application closes, so a second one on it plays a restart. */
export function memoryStore(): RunStore {
  return new MemoryStore();
}

class MemoryStore implements RunStore {
  private readonly runs = new Map<string, Entry>();
  private lastPosition = 0;

  async open(): Promise<void> {}

  async close(): Promise<void> {}

  async create(run: NewRun, started: StoredFact): ReturnType<RunStore['create']> {
    const own = this.where(({ userId }) => userId === run.userId);
    const first = own.find(({ idempotencyKey }) => run.idempotencyKey && idempotencyKey === run.idempotencyKey);
    if (first) return { conflict: 'key', run: headerOf(first) };
    const open = own.find(
      (other) => run.conversationId && other.conversationId === run.conversationId && isOpen(other),
    );
    if (open) return { conflict: 'conversation', run: headerOf(open) };

    const entry: Entry = {
      ...run,
      position: ++this.lastPosition,
      status: 'running',
      epoch: 1,
      approvals: [],
      facts: [copy(started)],
    };
    this.runs.set(run.id, entry);
    return { run: headerOf(entry) };
  }

  async find(id: string): Promise<RunHeader | undefined> {
    const entry = this.runs.get(id);
    return entry && headerOf(entry);
  }

  async facts(id: string, from: number): Promise<StoredFact[]> {
    return copy(this.runs.get(id)?.facts.slice(from) ?? []);
  }

  async append({ id, epoch, from, facts, standing }: Commit): Promise<boolean> {
    const entry = this.runs.get(id);
    if (entry?.epoch !== epoch) return false;
    for (const [index, fact] of facts.entries()) entry.facts[from + index] ??= copy(fact);
    Object.assign(entry, copy(standing));
    return true;
  }

  async claim({ id, epoch, status }: RunHeader): Promise<boolean> {
    const entry = this.runs.get(id);
    if (entry?.epoch !== epoch || entry.status !== status || !isOpen(entry)) return false;
    Object.assign(entry, { epoch: epoch + 1, status: 'running', approvals: [] });
    return true;
  }

  async running(): Promise<string[]> {
    return this.where(({ status }) => status === 'running').map(({ id }) => id);
  }

  async expired(now: number, limit: number): Promise<string[]> {
    return this.where(({ approvals }) => (firstExpiry(approvals) ?? Infinity) <= now)
      .slice(0, limit)
      .map(({ id }) => id);
  }

  async parked(userId: string, after: number, limit: number): ReturnType<RunStore['parked']> {
    return this.where(
      (run) => run.position > after && run.approvals.some(({ needsOther }) => needsOther || run.userId === userId),
    )
      .slice(0, limit)
      .map((run) => ({ ...headerOf(run), approvals: copy(run.approvals) }));
  }

  async conversation(userId: string, id: string, before: number, limit: number): ReturnType<RunStore['conversation']> {
    return this.where((run) => run.userId === userId && run.conversationId === id && run.position < before)
      .reverse()
      .slice(0, limit)
      .map((run) => ({ ...headerOf(run), legacy: copy(run.legacy) }));
  }

  async recent(userId: string, limit: number): ReturnType<RunStore['recent']> {
    const runs = this.where((run) => run.userId === userId).reverse();
    return runs.slice(0, limit).map((run) => ({ ...headerOf(run), started: copy(run.facts[0]!) }));
  }

  async deleteOfUser(userId: string): Promise<number> {
    return this.where((run) => run.userId === userId && this.runs.delete(run.id)).length;
  }

  async deleteEndedBefore(time: number): Promise<number> {
    return this.where((run) => !isOpen(run) && run.facts.at(-1)!.at < time && this.runs.delete(run.id)).length;
  }

  private where(matches: (run: Entry) => boolean): Entry[] {
    return [...this.runs.values()].filter(matches);
  }
}
