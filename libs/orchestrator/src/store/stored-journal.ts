import { setTimeout as sleep } from 'node:timers/promises';
import { defer, firstValueFrom, type Observable, retry, throwError, timer } from 'rxjs';
import type { ActiveRun } from '../run/active-run.js';
import { indexOf } from '../run/features.js';
import type { Journal, SavedRun } from '../run/journal.js';
import type { Mail } from '../run/mailbox.js';
import { STOP_MESSAGES } from '../run/run-stop.js';
import type { RunEvent } from '../run/state/events.js';
import { OrchestratorError, type RunErrorCode, StoreError } from '../types/errors.js';
import { logFailure } from '../util/log.js';
import { bytesOf } from '../util/sizes.js';
import { failOnStop } from '../util/stop-signal.js';
import { messageOf } from '../util/text.js';
import type { PackedFact, SharedValues } from './shared-values.js';
import { PAGE_BYTES, type StoredFact } from './store.js';

export interface JournalOptions extends Omit<SavedRun, 'patiently'> {
  /** Those that the run's saved facts hold. */
  values: SharedValues;
  /** Nobody waits for this run, so it sits out a store that is away. Otherwise it fails at once. */
  waitsForStore: boolean;
}

const LONGEST_PAUSE_MS = 2_000;

/**
 * Writes a run's facts in batches, one at a time. Events wait for their batch, so nobody sees what a crash could undo.
 * A failed batch is tried again even after the run has failed: a run left `running` would go on at the next boot.
 */
export class StoredJournal implements Journal {
  readonly saved: SavedRun;
  private unsaved: StoredFact[] = [];
  /** The first of `unsaved`, as they are being written. */
  private batch: PackedFact[] = [];
  private batchBytes = 0;
  private outbox: RunEvent[] = [];
  private waiting: { count: number; settle: (failure?: Error) => void }[] = [];
  private savedCount: number;
  private writing?: Promise<void>;
  private soon?: NodeJS.Immediate;
  /** Why the last batch failed. */
  private trouble?: StoreError;
  private failure?: OrchestratorError<RunErrorCode>;

  constructor(
    private readonly run: ActiveRun,
    private readonly options: JournalOptions,
  ) {
    this.saved = { ...options, patiently: (work) => this.patiently(work) };
    this.savedCount = run.state.factCount;
    run.stop.onStop(() => this.trouble && this.giveUp(this.trouble));
  }

  /** Set while a batch is being written or tried again. */
  get stillWriting(): Promise<void> | undefined {
    return this.writing;
  }

  add(fact: StoredFact | undefined, event: RunEvent | undefined): void {
    if (fact && this.failure?.code === 'taken_over') void this.run.tell('onLost', fact);
    if (fact) {
      this.unsaved.push(fact);
      this.soon ??= setImmediate(() => this.write());
    }
    if (!event || this.failure?.code === 'taken_over') return;
    if (this.failure || (this.unsaved.length === 0 && this.outbox.length === 0)) this.run.audience.emit(event);
    else this.outbox.push(event);
  }

  commit(): Promise<void> {
    this.write();
    if (this.failure) return Promise.reject(this.failure);
    if (this.unsaved.length === 0) return Promise.resolve();
    const count = this.savedCount + this.unsaved.length;
    return new Promise((resolve, reject) =>
      this.waiting.push({ count, settle: (failure) => (failure ? reject(failure) : resolve()) }),
    );
  }

  async sendMail(id: string, mail: Mail): Promise<void> {
    await this.options.store.addSettlement(id, mail);
    this.options.access.coordinator.send({ type: 'settle', id });
  }

  readMail(from: number, runId = this.run.runId): Promise<Mail[]> {
    return this.options.store.settlements(runId, from);
  }

  private patiently<T>(work: () => Promise<T>): Promise<T> {
    const isAway = (error: unknown): boolean => error instanceof StoreError && error.code === 'store_unavailable';
    const delay = (error: unknown): Observable<unknown> =>
      this.options.waitsForStore && isAway(error)
        ? timer(1_000).pipe(failOnStop(this.run.stop))
        : throwError(() => error);
    return firstValueFrom(defer(work).pipe(retry({ delay })));
  }

  private write(): void {
    clearImmediate(this.soon);
    this.soon = undefined;
    if (this.unsaved.length > 0 && this.failure?.code !== 'taken_over') this.writing ??= this.writeAll();
  }

  private async writeAll(): Promise<void> {
    const { run } = this;
    const { store, header } = this.options;
    const { closed } = this.options.access;
    // Calls that start together share one batch.
    await Promise.resolve();
    for (let pauseMs = 50; this.unsaved.length > 0;) {
      const facts = this.nextBatch();
      const stops = facts.length === this.unsaved.length && run.state.status !== 'running';
      try {
        const isOurs = await store.append({
          id: header.id,
          epoch: header.epoch,
          from: this.savedCount,
          facts,
          index: stops ? indexOf(run.state, run.mailbox?.seen, run) : undefined,
        });
        if (isOurs) this.onSaved(facts.length);
        else this.onFenced();
      } catch (error) {
        this.onTrouble(error);
        if (closed.aborted) break;
        await sleep((pauseMs = Math.min(LONGEST_PAUSE_MS, pauseMs * 2)), undefined, { signal: closed }).catch(
          () => undefined,
        );
      }
    }
    this.writing = undefined;
  }

  /** A batch that is tried again is the same one, and perhaps more. */
  private nextBatch(): PackedFact[] {
    const { unsaved, batch } = this;
    while (batch.length < unsaved.length && this.batchBytes < PAGE_BYTES) {
      batch.push(this.options.values.pack(unsaved[batch.length]!));
      if (unsaved.length > 1) this.batchBytes += bytesOf(batch.at(-1), PAGE_BYTES);
    }
    return [...batch];
  }

  private onSaved(count: number): void {
    this.trouble = undefined;
    [this.batch, this.batchBytes] = [[], 0];
    this.savedCount += count;
    this.unsaved = this.unsaved.slice(count);
    this.release(this.savedCount);
  }

  private onFenced(): void {
    for (const fact of this.unsaved) void this.run.tell('onLost', fact);
    this.unsaved = [];
    this.outbox = [];
    this.failure = new OrchestratorError('taken_over', STOP_MESSAGES.taken_over);
    this.release(Infinity);
    this.run.stop.interrupt('taken_over');
  }

  private onTrouble(error: unknown): void {
    if (!this.trouble) logFailure(`Run ${this.run.state.id} cannot be saved`, error);
    this.trouble =
      error instanceof StoreError
        ? error
        : new StoreError('store_unavailable', `The store failed: ${messageOf(error)}`, { cause: error });
    if (!this.options.waitsForStore || this.run.stop.cause) this.giveUp(this.trouble);
  }

  private giveUp(failure: StoreError): void {
    this.failure ??= failure;
    this.run.stop.fail(failure);
    this.release(Infinity);
  }

  private release(count: number): void {
    const firstUnsaved = this.outbox.findIndex(({ seq = 0 }) => seq > count);
    for (const event of this.outbox.splice(0, firstUnsaved < 0 ? Infinity : firstUnsaved))
      this.run.audience.emit(event);
    const due = this.waiting.filter((waiter) => waiter.count <= count);
    this.waiting = this.waiting.slice(due.length);
    for (const { settle } of due) settle(this.failure);
  }
}
