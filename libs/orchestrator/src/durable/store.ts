import type { Settlement } from '../call/answer.js';
import type { UnknownWrite } from '../call/ledger/unknown-writes.js';
import { isParked, type WaitingCall } from '../call/waiting.js';
import type { Fingerprints, Waiting } from '../core/call-record.js';
import { aFunction, type Rule, rule } from '../core/check-options.js';
import type { Message } from '../core/messages.js';
import type { RunStatus } from '../core/run.js';
import type { HistorySummary } from '../prompt/history-summary.js';
import type { ChatPlace, Fact, Stamped } from '../run/facts.js';
import type { ConversationMemory } from '../run/journal.js';
import type { Coordinator } from './coordinator.js';

/** How long a lease lasts if it is not renewed. */
export const LEASE_MS = 5_000;

/** About how much of a run is written, or read, at a time. */
export const PAGE_BYTES = 4_000_000;

/** JSON that a store keeps exactly, and need not understand. */
export type StoredFact = Stamped<Fact>;

export interface NewRun {
  id: string;
  userId?: string;
  conversationId?: string;
  idempotencyKey?: string;
  assistant?: string;
  /** A digest that a request shares with its retries, and with no other user's. */
  request?: string;
}

/** A run, at the epoch at which one process has it. Only the holder of the current epoch can add facts. */
export interface Lease {
  id: string;
  /** From 1. */
  epoch: number;
}

/** A run that needs a process. */
export interface DueRun extends Lease {
  userId?: string;
}

export interface LeaseState extends Lease {
  /** `requestCancel()` was called for the run. */
  isCancelled: boolean;
}

export interface RunHeader extends Lease, Omit<NewRun, 'idempotencyKey' | 'request'> {
  /** Grows with each new run. */
  position: number;
  status: RunStatus;
}

/** What a run leaves to its conversation. */
export interface RunMemory {
  messages: Message[];
  /** Those of all the conversation's runs so far, if this one could read them. */
  unknownWrites?: UnknownWrite[];
  /** Otherwise, this run's. */
  ownUnknownWrites?: UnknownWrite[];
  /** Of the conversation's oldest runs, if this run made one. */
  summary?: HistorySummary;
  /** What became known between the last run and this one, and the positions of the runs whose endings that holds. */
  news?: ConversationMemory['news'];
  /** The positions of the earlier runs that were passed, and whose endings are still to come. */
  passedRuns?: number[];
  /** Set if a new message went past this run while it waited. Its `messages` stay as they were then. */
  passed?: { pendingWrites: Fingerprints[]; ending?: { messages: Message[]; unknownWrites: UnknownWrite[] } };
  chat?: ChatPlace;
  /** The run whose place this one has taken. */
  retryOf?: string;
  /** The provider refused a request, which had these messages in it for the first time. */
  refusedFrom?: number;
  /** The provider took the earlier runs only without their images, and without what it had never answered. */
  needsCaution?: true;
}

/** How a run stands when it parks or ends. It repeats what the facts say, so that a store can search by it. */
export interface RunIndex {
  status: RunStatus;
  /** Epoch milliseconds, if the run has ended. */
  endedAt?: number;
  /** The calls that wait for approval. */
  waiting: WaitingCall[];
  /** Epoch milliseconds, when the first of its waits expires. */
  expiresAt?: number;
  /** For a parked run. If it has more settlements than this, it is due. */
  settlementsSeen?: number;
  /** It has a write that is `unknown`. */
  hasDoubt?: boolean;
  /** No other run of its conversation can be created. A new run holds it. */
  holdsConversation: boolean;
  memory?: RunMemory;
}

export interface Commit extends Lease {
  /** How many facts the run has before these. */
  from: number;
  facts: readonly StoredFact[];
  /** Given when the run stops running, which also ends its lease. */
  index?: RunIndex;
}

/**
 * Where runs are kept. Each method is atomic, is durable once it resolves, and rejects with a `StoreError`.
 * Leases keep processes that share a store from taking each other's live runs. It is the epoch that keeps a run safe.
 */
export interface RunStore {
  /** Optional: without it, each process finds work by polling, and keeps its limits and live text to itself. */
  readonly coordinator?: Coordinator;
  /** How many of its methods should run at once, such as the size of its pool. Default: 32. */
  readonly concurrency?: number;
  open(): Promise<void>;
  close(): Promise<void>;
  /** Adds a running, leased run at epoch 1, with its first facts. If its user has one with that key (runs without a user count as one user's), or one that holds that conversation, it gives that one. */
  create(run: NewRun, facts: readonly StoredFact[]): Promise<{ conflict?: 'key' | 'conversation'; run: RunHeader }>;
  find(id: string): Promise<RunHeader | undefined>;
  /** The newest run that was created with this `request`. */
  latestOf(request: string): Promise<(RunHeader & { isAnswered: boolean }) | undefined>;
  /** Notes that a caller has been given the run's answer. */
  markAnswered(id: string): Promise<void>;
  /** In order, without the first `from`. It should stop once it has `PAGE_BYTES`, and is then asked for the rest. */
  facts(id: string, from: number): Promise<StoredFact[]>;
  /** False if the epoch is stale, or the run is gone. Sending a commit again changes nothing. */
  append(commit: Commit): Promise<boolean>;

  /** Makes the run running and leased at the next epoch, if it still has this epoch and status, has not ended and has no live lease. */
  claim(run: RunHeader): Promise<LeaseState | undefined>;
  /** Gives the runs that are still at these epochs. A lease that has not been ended lasts `LEASE_MS` from now. */
  renew(leases: readonly Lease[]): Promise<LeaseState[]>;
  /** Ends the lease, if the run is still at this epoch. */
  release(lease: Lease): Promise<void>;
  requestCancel(id: string): Promise<void>;
  /** Adds JSON to the end of the run's settlements, whatever its status and whoever has it. False if the run is gone. */
  addSettlement(id: string, settlement: Settlement): Promise<boolean>;
  /** In order, without the first `from`. */
  settlements(id: string, from: number): Promise<Settlement[]>;
  /**
   * The runs that need a process, oldest first: running without a live lease, or parked with a wait that expired by `now` or a settlement that they have not seen.
   * It may leave out those that its coordinator has queued, and a user's new runs that have `perUser` others ahead of them.
   */
  due(now: number, perUser: number): Promise<DueRun[]>;

  /** The runs with a waiting call that are this user's, or that `needsOther`. Oldest first. */
  parked(userId: string, afterPosition: number, limit: number): Promise<(RunHeader & { waiting: WaitingCall[] })[]>;
  /** The runs whose index has `hasDoubt`, until `clearDoubt()`. Oldest first. */
  inDoubt(afterPosition: number, limit: number): Promise<RunHeader[]>;
  clearDoubt(id: string): Promise<void>;
  /** Newest first. */
  conversation(
    userId: string,
    id: string,
    beforePosition: number,
    limit: number,
  ): Promise<(RunHeader & { memory?: RunMemory })[]>;
  /** The user's runs, newest first, each with its first fact. */
  recent(userId: string, beforePosition: number, limit: number): Promise<(RunHeader & { started: StoredFact })[]>;
  /** Notes that this user decides on a call of the run. Doing so again, or for a run that is gone, changes nothing. */
  addDecider(id: string, userId: string): Promise<void>;
  /** The runs that have this user as a decider, newest first. */
  decidedBy(userId: string, beforePosition: number, limit: number): Promise<RunHeader[]>;
  /** Each returns how many runs were deleted. */
  deleteOfUser(userId: string): Promise<number>;
  deleteEndedBefore(time: number): Promise<number>;
}

const METHODS =
  'open close create find latestOf markAnswered facts append claim renew release requestCancel addSettlement settlements due parked inDoubt clearDoubt conversation recent addDecider decidedBy deleteOfUser deleteEndedBefore';

export const aStore: Rule = (store, place) => {
  rule("a store such as sqliteStore('runs.sqlite')", (value) => typeof value?.append === 'function')(store, place);
  for (const method of METHODS.split(' ')) aFunction((store as Record<string, unknown>)[method], `${place}.${method}`);
};

export const LAST_POSITION = Number.MAX_SAFE_INTEGER;

export const isOpen = ({ status }: { status: RunStatus }): boolean => status === 'running' || isParked(status);

export function firstExpiry(waiting: readonly Waiting[]): number | undefined {
  const time = waiting.reduce((first, { expiresAt = Infinity }) => Math.min(first, expiresAt), Infinity);
  return time === Infinity ? undefined : time;
}
