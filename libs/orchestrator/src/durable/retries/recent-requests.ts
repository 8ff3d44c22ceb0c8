import { Injectable } from '@nestjs/common';
import type { Run } from '../../core/run.js';
import { untilStopped } from '../../core/stop-signal.js';
import type { ActiveRun } from '../../run/active-run.js';
import { UnsavedJournal } from '../../run/journal.js';
import type { StoredFact } from '../store.js';
import { type EarlierRun, type RequestLog, RETRY_WINDOW_MS } from './client-request.js';
import { hasWrites } from './verdict.js';

const MOST_CHARS = 64 * 1024 * 1024;
const MOST_REQUESTS = 200_000;

interface Kept {
  id: string;
  isAnswered: boolean;
  endedAt: number;
  /** Its facts. The oldest runs lose theirs first, and are then only known to have written. */
  text?: string;
}

/** Without a store: the requests that are running in this process, and those that wrote in the last minutes. */
@Injectable()
export class RecentRequests implements RequestLog {
  private readonly running = new Map<string, EarlierRun>();
  /** Both are in the order that the runs ended. */
  private readonly kept = new Map<string, Kept>();
  private readonly withText = new Set<Kept>();
  private chars = 0;

  async latest(request: string): Promise<EarlierRun | undefined> {
    return this.find(request);
  }

  /** False if another run has come since `latest` gave `earlierId`. */
  isLatest(request: string, earlierId: string | undefined): boolean {
    return this.find(request)?.id === earlierId;
  }

  /** Makes this the request's latest run. `facts` are those that it has so far. */
  async track(request: string, run: ActiveRun, facts: StoredFact[], execute: () => Promise<Run>): Promise<Run> {
    const { runId: id } = run;
    const ended = Promise.withResolvers<void>();
    const entry: EarlierRun = {
      id,
      isAnswered: false,
      load: async () => facts,
      join: (stop) => untilStopped(ended.promise, stop),
    };
    run.journal = new UnsavedJournal(run.audience.emit, facts);
    this.running.set(request, entry);
    try {
      return await execute();
    } finally {
      if (this.running.get(request) === entry) this.running.delete(request);
      this.forget(request);
      if (hasWrites(run.state))
        this.keep(request, { id, isAnswered: false, endedAt: Date.now(), text: textOfFacts(facts) });
      ended.resolve();
    }
  }

  async markAnswered(request: string, id: string): Promise<void> {
    const kept = this.kept.get(request);
    if (kept?.id === id) kept.isAnswered = true;
  }

  private find(request: string): EarlierRun | undefined {
    this.prune();
    const kept = this.kept.get(request);
    if (!kept || this.running.has(request)) return this.running.get(request);
    const { id, isAnswered, text } = kept;
    return { id, isAnswered, load: async () => text && JSON.parse(text), join: () => Promise.resolve() };
  }

  private keep(request: string, kept: Kept): void {
    this.kept.set(request, kept);
    this.withText.add(kept);
    this.chars += kept.text?.length ?? 0;
    this.prune();
  }

  private prune(): void {
    for (const [request, { endedAt }] of this.kept) {
      if (this.kept.size <= MOST_REQUESTS && endedAt >= Date.now() - RETRY_WINDOW_MS) break;
      this.forget(request);
    }
    while (this.chars > MOST_CHARS) this.dropText(this.withText.values().next().value!);
  }

  private forget(request: string): void {
    const kept = this.kept.get(request);
    if (kept) this.dropText(kept);
    this.kept.delete(request);
  }

  private dropText(kept: Kept): void {
    this.chars -= kept.text?.length ?? 0;
    kept.text = undefined;
    this.withText.delete(kept);
  }
}

/** One fact at a time, since all of a run's may be more than a string can hold. */
function textOfFacts(facts: readonly StoredFact[]): string | undefined {
  const texts: string[] = [];
  let chars = 0;
  for (const fact of facts) {
    const text = JSON.stringify(fact);
    if ((chars += text.length) > MOST_CHARS / 4) return undefined;
    texts.push(text);
  }
  return `[${texts.join()}]`;
}
