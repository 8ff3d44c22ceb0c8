import type { HistorySummary } from '../features/conversation/history-summary.js';
import type { Settlement } from '../features/waiting/answer.js';
import type { UnknownWrite } from '../features/writes/ledger/unknown-writes.js';
import type { CallRecords, Fingerprints } from '../types/call-record.js';
import type { Message } from '../types/messages.js';
import type { Listener, RunEvent } from './state/events.js';
import type { Fact, Stamped } from './state/facts.js';

export interface PastRun {
  position: number;
  messages: Message[];
}

/** What the earlier runs of a conversation leave to the next one. */
export interface ConversationMemory {
  messages: Message[];
  /** The same without all that a provider may refuse, if there is any such thing. */
  saferMessages?: Message[];
  /** `messages` were refused, and are now the safer ones. */
  needsCaution?: true;
  unknownWrites: UnknownWrite[];
  /** The keys of the writes that were `unknown`, and have been settled with a result since the last run. */
  sinceDone?: string[];
  /** The earlier runs that a new message went past, and whose ending has not joined the conversation yet. */
  passedRuns?: number[];
  /** The writes that those are still to make. */
  pendingWrites?: Fingerprints[];
  /** What has become known since the last run, with which `messages` end. */
  news?: { messages: Message[]; ofRuns: number[] };
  /** For a run that was passed itself: what it left to the conversation then, which only the store's side reads. */
  left?: object;
  /** With which `messages` begin. */
  summary?: HistorySummary;
  /** If the runs since do not all fit: the oldest of them, in order, which are to go into the summary. */
  toSummarise?: PastRun[];
}

/** Tells whether the process that lost a run has ended, or may only be frozen. Without it, a lapsed lease is taken for the end. */
export interface ProcessWatch {
  /** This one's name. */
  readonly process?: string;
  haveEnded?(processes: readonly string[]): Promise<boolean>;
}

/** Where a run's facts go. It passes each event on once all that came before it is safe. */
export interface Journal {
  /** A run that stops here can go on from this journal, in another process. */
  readonly isDurable: boolean;
  readonly coordinator?: ProcessWatch;
  add(fact: Stamped<Fact> | undefined, event: RunEvent | undefined): void;
  /** Resolves once every fact so far is durable. `undefined` if there is nothing to wait for. */
  commit(): Promise<void> | undefined;
  /** Adds it to those of the run that its token names. */
  settle(settlement: Settlement): Promise<void>;
  /** The run's settlements, or an earlier run's, in order and without the first `from`. */
  settlements(from: number, runId?: string): Promise<Settlement[]>;
  /** For other work on the store. A run that nobody waits for tries it again while the store is away. */
  patiently<T>(work: () => Promise<T>): Promise<T>;
  /** The calls of an earlier run of its conversation, as they stand now. `undefined` if that has been deleted. */
  callsOf(runId: string): Promise<CallRecords | undefined>;
  /** `undefined` for a run that is no part of a conversation. */
  loadMemory(maxChars: number): Promise<ConversationMemory> | undefined;
}

/** For a run without a store, which ends with its process. */
export class UnsavedJournal implements Journal {
  readonly isDurable = false;
  private settled?: Settlement[];

  constructor(
    private readonly emit: Listener,
    /** Gets the facts, if a retry may need them. */
    private readonly kept?: Stamped<Fact>[],
  ) {}

  add(fact: Stamped<Fact> | undefined, event: RunEvent | undefined): void {
    if (fact) this.kept?.push(fact);
    if (event) this.emit(event);
  }

  commit(): undefined {}

  async settle(settlement: Settlement): Promise<void> {
    (this.settled ??= []).push(settlement);
  }

  async settlements(from: number): Promise<Settlement[]> {
    return this.settled?.slice(from) ?? [];
  }

  patiently<T>(work: () => Promise<T>): Promise<T> {
    return work();
  }

  async callsOf(): Promise<undefined> {}

  loadMemory(): undefined {}
}
