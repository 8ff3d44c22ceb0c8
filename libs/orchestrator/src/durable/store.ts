import type { UnknownWrite } from '../call/ledger.js';
import type { Message } from '../core/messages.js';
import type { Approval, RunStatus } from '../core/run.js';
import type { Fact, Stamped } from '../run/facts.js';
import type { Cluster } from './coordinator.js';

export type StoredFact = Stamped<Fact>;

export interface NewRun {
  id: string;
  userId?: string;
  conversationId?: string;
  idempotencyKey?: string;
}

export interface RunHeader extends Omit<NewRun, 'idempotencyKey'> {
  /** Grows with each new run. */
  position: number;
  status: RunStatus;
  /** From 1. Only the holder of the current epoch can add facts. */
  epoch: number;
}

/** What a run that has ended leaves to the next one of its conversation. */
export interface Legacy {
  messages: Message[];
  /** Those of the whole conversation so far. Absent if this run could not read them. */
  doubts?: UnknownWrite[];
}

/** How a run stands when it stops running. It repeats what the facts say, so that a store can index it. */
export interface RunIndex {
  status: RunStatus;
  approvals: Approval[];
  legacy?: Legacy;
}

export interface Commit {
  id: string;
  epoch: number;
  /** How many facts the run has before these. */
  from: number;
  facts: readonly StoredFact[];
  standing?: RunIndex;
}

/** Where runs are kept. Each method is atomic, is durable once it resolves, and rejects with a `StoreError`. */
export interface RunStore {
  /** Present if several instances can share the store. */
  readonly cluster?: Cluster;
  open(): Promise<void>;
  close(): Promise<void>;
  /** Adds a running run at epoch 1, unless its user has one with that key, or an open one in that conversation. */
  create(run: NewRun, started: StoredFact): Promise<{ conflict?: 'key' | 'conversation'; run: RunHeader }>;
  find(id: string): Promise<RunHeader | undefined>;
  facts(id: string, from: number): Promise<StoredFact[]>;
  /** False if the epoch is stale, or the run is gone. Sending a commit again changes nothing. */
  append(commit: Commit): Promise<boolean>;
  /** Makes the run running at the next epoch, if it still has this epoch and status. */
  claim(run: RunHeader): Promise<boolean>;
  /** The ids of the runs that are running. */
  running(): Promise<string[]>;
  /** The ids of parked runs with an approval that expired by `now`. */
  expired(now: number, limit: number): Promise<string[]>;
  /** Parked runs of this user, or with an approval for someone other than their owner. Oldest first. */
  parked(userId: string, afterPosition: number, limit: number): Promise<(RunHeader & { approvals: Approval[] })[]>;
  /** Newest first. */
  conversation(
    userId: string,
    id: string,
    beforePosition: number,
    limit: number,
  ): Promise<(RunHeader & { legacy?: Legacy })[]>;
  /** The user's latest runs, newest first, each with its first fact. */
  recent(userId: string, limit: number): Promise<(RunHeader & { started: StoredFact })[]>;
  /** Returns how many runs were deleted. */
  deleteOfUser(userId: string): Promise<number>;
  deleteEndedBefore(time: number): Promise<number>;
}

export const LAST_POSITION = Number.MAX_SAFE_INTEGER;

export const isOpen = ({ status }: { status: RunStatus }): boolean =>
  status === 'running' || status === 'awaiting_approval';

export function firstExpiry(approvals: readonly Approval[]): number | null {
  const time = approvals.reduce((first, { expiresAt = Infinity }) => Math.min(first, expiresAt), Infinity);
  return time === Infinity ? null : time;
}
