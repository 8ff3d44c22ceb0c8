import { setTimeout as sleep } from 'node:timers/promises';
import { defer, firstValueFrom, type Observable, retry, throwError, timer } from 'rxjs';
import { loadMemory, memoryAfter } from '../features/conversation/memory.js';
import { memoryOfPassed } from '../features/conversation/passed-runs.js';
import type { Settlement } from '../features/waiting/answer.js';
import { isParked, waitingCalls } from '../features/waiting/kinds.js';
import { callsInDoubt } from '../features/writes/ledger/unknown-writes.js';
import type { ActiveRun } from '../run/active-run.js';
import type { ConversationMemory, Journal } from '../run/journal.js';
import { STOP_MESSAGES } from '../run/run-stop.js';
import type { RunEvent } from '../run/state/events.js';
import type { RunState } from '../run/state/state.js';
import { callOf, type CallRecords } from '../types/call-record.js';
import { EFFECTS } from '../types/effects.js';
import { OrchestratorError, type RunErrorCode, StoreError } from '../types/errors.js';
import { runIdOfToken } from '../types/settle-token.js';
import { logFailure } from '../util/log.js';
import { bytesOf } from '../util/sizes.js';
import { failOnStop } from '../util/stop-signal.js';
import { messageOf } from '../util/text.js';
import type { Coordinator } from './coordinator.js';
import type { PackedFact, SharedValues } from './shared-values.js';
import type { StoredRun } from './store-access.js';
import type { UserStore } from './store-queue.js';
import { firstExpiry, PAGE_BYTES, type RunHeader, type RunIndex, type StoredFact } from './store.js';

export interface JournalOptions {
  store: UserStore;
  /** Those that the run's saved facts hold. */
  values: SharedValues;
  /** At the epoch that this process holds. */
  header: RunHeader;
  /** Nobody waits for this run, so it sits out a store that is away. Otherwise it fails at once. */
  waitsForStore: boolean;
  /** Aborts when the store closes. */
  closed: AbortSignal;
  coordinator: Coordinator;
  /** Reads another run. */
  load(id: string): Promise<StoredRun | undefined>;
}

const LONGEST_PAUSE_MS = 2_000;

/**
 * Writes a run's facts in batches, one at a time. Events wait for their batch, so nobody sees what a crash could undo.
 * A failed batch is tried again even after the run has failed: a run left `running` would go on at the next boot.
 */
export class StoredJournal implements Journal {
  readonly isDurable = true;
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
    this.savedCount = run.state.factCount;
    run.stop.onStop(() => this.trouble && this.giveUp(this.trouble));
  }

  /** Set while a batch is being written or tried again. */
  get stillWriting(): Promise<void> | undefined {
    return this.writing;
  }

  add(fact: StoredFact | undefined, event: RunEvent | undefined): void {
    if (fact && this.failure?.code === 'taken_over') this.passOn(fact);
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

  get coordinator(): Coordinator {
    return this.options.coordinator;
  }

  async settle(settlement: Settlement): Promise<void> {
    const id = runIdOfToken(settlement.token)!;
    await this.options.store.addSettlement(id, settlement);
    this.coordinator.send({ type: 'settle', id });
  }

  settlements(from: number, runId = this.options.header.id): Promise<Settlement[]> {
    return this.options.store.settlements(runId, from);
  }

  loadMemory(maxChars: number): Promise<ConversationMemory> | undefined {
    const { store, header } = this.options;
    if (header.conversationId === undefined) return undefined;
    return this.patiently(() => loadMemory(store, header, this.run.state, maxChars));
  }

  async callsOf(runId: string): Promise<CallRecords | undefined> {
    return (await this.patiently(() => this.options.load(runId)))?.state.calls;
  }

  patiently<T>(work: () => Promise<T>): Promise<T> {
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
    const { store, header, closed } = this.options;
    // Calls that start together share one batch.
    await Promise.resolve();
    for (let pauseMs = 50; this.unsaved.length > 0;) {
      const facts = this.nextBatch();
      try {
        const isOurs = await store.append({
          id: header.id,
          epoch: header.epoch,
          from: this.savedCount,
          facts,
          index: facts.length === this.unsaved.length ? indexOf(this.run) : undefined,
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

  /** The process that has taken the run over cannot know how a write ended here. An error of one that it may retry says nothing. */
  private passOn(fact: StoredFact): void {
    if (fact.type !== 'call_settled' || fact.answeredBy) return;
    const { token, effect, deferred } = callOf(this.run.calls, fact.id);
    const { status, result = null, error, mayBePartial } = fact.outcome;
    if (token === undefined || deferred) return;
    if (status === 'ok') this.run.settle({ token, result });
    else if (status === 'failed' && !mayBePartial && !EFFECTS[effect].isIdempotent)
      this.run.settle({ token, error: error!.message });
  }

  private onFenced(): void {
    for (const fact of this.unsaved) this.passOn(fact);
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

function indexOf({ state, memory, inbox }: ActiveRun): RunIndex | undefined {
  const { status, calls, started, passedAt, settlementsSeen } = state;
  if (status === 'running') return undefined;
  // A run that has been taken up only to undo its writes keeps what it left to its conversation.
  const hasMemory =
    started!.options.conversationId !== undefined && state.endings < 2 && (passedAt !== undefined || !isParked(status));
  const kept = hasMemory && {
    memory: passedAt === undefined ? memoryAfter(state, memory) : memoryOfPassed(state, memory),
  };
  if (!isParked(status)) return { ...indexOfEnded(state, inbox?.seen), ...kept };
  const all = waitingCalls(calls);
  const waiting = all.filter(({ on }) => on === 'approval');
  return {
    status,
    waiting,
    expiresAt: firstExpiry(all),
    settlementsSeen,
    holdsConversation: passedAt === undefined,
    hasDoubt: callsInDoubt(state).length > 0,
    ...kept,
  };
}

export function indexOfEnded(state: RunState, settlementsSeen: number | undefined): RunIndex {
  const { status, lastFactAt: endedAt } = state;
  const hasDoubt = callsInDoubt(state).length > 0;
  return { status, endedAt, waiting: [], holdsConversation: false, hasDoubt, settlementsSeen };
}
