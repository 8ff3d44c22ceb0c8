import { Injectable } from '@nestjs/common';
import { Conflict, type Start } from '../../host/start.js';
import { UnsavedJournal } from '../../run/journal.js';
import { emptyState } from '../../run/state/state.js';
import { type PackedFact, SharedValues } from '../../store/shared-values.js';
import type { NewRun, RunHeader, StoredFact } from '../../store/store.js';
import type { Run } from '../../types/run.js';
import { bytesOf } from '../../util/sizes.js';
import { untilStopped } from '../../util/stop-signal.js';
import type { EarlierRun, RequestLog } from './client-request.js';
import { retell } from './progress.js';
import { hasWrites, mustGoOn } from './verdict.js';

const MOST_CHARS = 64 * 1024 * 1024;

const MOST_REQUESTS = 200_000;

interface Kept {
  id: string;
  isAnswered: boolean;
  hasWrites: boolean;
  /** Its facts. The oldest runs lose theirs first. */
  text?: string;
}

/** Without a store: the named requests that are running in this process, and the latest of those that have ended. */
@Injectable()
export class RecentRequests implements RequestLog {
  private readonly running = new Map<string, EarlierRun>();
  /** Both are in the order that the runs ended. */
  private readonly kept = new Map<string, Kept>();
  private readonly withText = new Set<Kept>();
  private chars = 0;

  async latest(run: NewRun): Promise<EarlierRun | undefined> {
    return this.latestOf(nameOf(run));
  }

  inTheWay(run: NewRun): Promise<EarlierRun | undefined> {
    return this.latest(run);
  }

  private latestOf(name: string): EarlierRun | undefined {
    const kept = this.kept.get(name);
    if (!kept || this.running.has(name)) return this.running.get(name);
    const { id, isAnswered, text } = kept;
    const load = async (): Promise<StoredFact[] | undefined> =>
      text === undefined ? (kept.hasWrites ? undefined : []) : factsOfText(text);
    return { id, isAnswered, load, join: () => Promise.resolve() };
  }

  async track(start: Start, earlier: EarlierRun | undefined, execute: () => Promise<Run>): Promise<Run> {
    const { run, row, options, started, inherited } = start;
    const [{ id }, name, facts] = [row, nameOf(row), [started, ...(inherited?.facts ?? [])]];
    if (this.latestOf(name)?.id !== earlier?.id) throw new Conflict('key', row as RunHeader);
    const ended = Promise.withResolvers<void>();
    const entry: EarlierRun = {
      id,
      isAnswered: false,
      load: async () => facts,
      join: (stop, listener) => untilStopped(ended.promise, stop).then(() => retell(emptyState(id), facts, listener)),
    };
    run.journal = new UnsavedJournal(run.audience.emit, facts);
    this.running.set(name, entry);
    try {
      return await execute();
    } finally {
      if (this.running.get(name) === entry) this.running.delete(name);
      this.forget(name);
      const kept = { id, isAnswered: false, hasWrites: hasWrites(run.state) };
      // A chat's message that wrote nothing is just answered anew.
      if (mustGoOn(run.state) || options.idempotencyKey !== undefined)
        this.keep(name, { ...kept, text: textOfFacts(facts) });
      ended.resolve();
    }
  }

  async markAnswered(run: NewRun, id: string): Promise<void> {
    const kept = this.kept.get(nameOf(run));
    if (kept?.id === id) kept.isAnswered = true;
  }

  private keep(request: string, kept: Kept): void {
    this.kept.set(request, kept);

    this.withText.add(kept);
    this.chars += kept.text?.length ?? 0;
    this.prune();
  }

  /** In batches, since a map is slow to find its first entry when many before it have been deleted. */
  private prune(): void {
    if (this.kept.size <= MOST_REQUESTS && this.chars <= MOST_CHARS) return;
    for (const request of this.kept.keys()) {
      if (this.kept.size <= 0.9 * MOST_REQUESTS) break;
      this.forget(request);
    }
    for (const kept of this.withText) {
      if (this.chars <= 0.9 * MOST_CHARS) break;
      this.dropText(kept);
    }
  }

  private forget(request: string): void {
    const kept = this.kept.get(request);
    if (!kept) return;
    this.dropText(kept);
    this.kept.delete(request);
  }

  private dropText(kept: Kept): void {
    this.chars -= kept.text?.length ?? 0;
    kept.text = undefined;
    this.withText.delete(kept);
  }
}

const nameOf = ({ tenant = '', request }: NewRun): string => `${request} ${tenant}`;

/** With each large value once, as in a store. */
function textOfFacts(facts: readonly StoredFact[]): string | undefined {
  const values = new SharedValues();
  const packed = facts.map((fact) => values.pack(fact));
  return bytesOf(packed, MOST_CHARS / 4) > MOST_CHARS / 4 ? undefined : JSON.stringify(packed);
}

function factsOfText(text: string): StoredFact[] {
  const values = new SharedValues();
  return (JSON.parse(text) as PackedFact[]).map((fact) => values.unpack(fact));
}
