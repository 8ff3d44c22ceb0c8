import { Injectable } from '@nestjs/common';
import type { Run } from '../../core/run.js';
import { bytesOf } from '../../core/sizes.js';
import { untilStopped } from '../../core/stop-signal.js';
import type { ActiveRun } from '../../run/active-run.js';
import { UnsavedJournal } from '../../run/journal.js';
import { type PackedFact, SharedValues } from '../shared-values.js';
import type { StoredFact } from '../store.js';
import { type EarlierRun, type RequestLog, RETRY_WINDOW_MS } from './client-request.js';
import { hasWrites } from './verdict.js';

const MOST_CHARS = 64 * 1024 * 1024;
const PRUNE_MS = 1_000;
const MOST_REQUESTS = 200_000;

interface Kept {
  id: string;
  userKey: string;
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
  /** For each user, the kept run that ended last. */
  private readonly lastOfUser = new Map<string, Kept>();
  private chars = 0;
  private prunedAt = 0;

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
        this.keep(request, {
          id,
          userKey: run.userKey,
          isAnswered: false,
          endedAt: Date.now(),
          text: textOfFacts(facts),
        });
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
    return {
      id,
      isAnswered,
      load: async () => (text === undefined ? undefined : factsOfText(text)),
      join: () => Promise.resolve(),
      isFollowed: async () => this.lastOfUser.get(kept.userKey) !== kept,
    };
  }

  private keep(request: string, kept: Kept): void {
    this.kept.set(request, kept);
    this.lastOfUser.set(kept.userKey, kept);
    this.withText.add(kept);
    this.chars += kept.text?.length ?? 0;
    this.prune();
  }

  /** In batches, since a map is slow to find its first entry when many before it have been deleted. */
  private prune(): void {
    const now = Date.now();
    if (Math.abs(now - this.prunedAt) < PRUNE_MS && this.kept.size <= MOST_REQUESTS && this.chars <= MOST_CHARS) return;
    this.prunedAt = now;
    for (const [request, { endedAt }] of this.kept) {
      if (this.kept.size <= 0.9 * MOST_REQUESTS && endedAt >= now - RETRY_WINDOW_MS) break;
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
    if (this.lastOfUser.get(kept.userKey) === kept) this.lastOfUser.delete(kept.userKey);
  }

  private dropText(kept: Kept): void {
    this.chars -= kept.text?.length ?? 0;
    kept.text = undefined;
    this.withText.delete(kept);
  }
}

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
