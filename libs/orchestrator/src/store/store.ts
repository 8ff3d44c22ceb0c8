import type { Tally } from '../features/audit/tally.js';
import type { HistorySummary } from '../features/conversation/history-summary.js';
import type { ConversationMemory } from '../features/conversation/memory.js';
import type { Settlement } from '../features/waiting/answer.js';
import type { WaitingCall } from '../features/waiting/waiting-calls.js';
import type { UnknownWrite } from '../features/writes/ledger/unknown-writes.js';
import type { ChatPlace, Fact, Stamped } from '../run/state/facts.js';
import type { Fingerprints } from '../types/call-record.js';
import { ConfigurationError } from '../types/errors.js';
import type { Message } from '../types/messages.js';
import type { Owner, Staff, StoredOwner } from '../types/owner.js';
import type { RunStatus } from '../types/run.js';
import { type Rule, rule } from '../util/check-options.js';
import { pick } from '../util/json.js';
import { listOf } from '../util/text.js';
import type { Coordinator } from './coordinator.js';
import type { RunOutline } from './outline.js';

/** How long a lease lasts if it is not renewed. */
export const LEASE_MS = 5_000;

/** About how much of a run is written, or read, at a time. */
export const PAGE_BYTES = 4_000_000;

/** JSON that a store keeps exactly, and need not understand. */
export type StoredFact = Stamped<Fact>;

export interface NewRun extends Owner {
  id: string;
  conversationId?: string;
  idempotencyKey?: string;
  assistant?: string;
  /** A digest of the name that its request shares with its retries. */
  request?: string;
  /** Its conversation's, if that has none yet. */
  title?: string;
  /** JSON that `recent` gives back. */
  outline?: RunOutline;
}

/** A run, at the epoch at which one process has it. Only the holder of the current epoch can add facts. */
export interface Lease {
  id: string;
  /** From 1. */
  epoch: number;
}

/** A run that needs a process. */
export interface DueRun extends Lease, Owner {}

export interface LeaseState extends Lease {
  /** `requestCancel()` was called for the run. */
  isCancelled: boolean;
}

export interface RunHeader extends Lease, StoredOwner, Omit<NewRun, 'idempotencyKey' | 'request' | 'title'> {
  /** Grows with each new run. */
  position: number;
  status: RunStatus;
  /** Epoch milliseconds, if it has ended. */
  endedAt?: number;
}

/** Each field narrows a list of runs. */
export interface RunFilter {
  /** In any tenant. */
  userId?: string;
  inReachOf?: Staff;
  /** `open` runs have not ended. `unlabelled` ones have a user, and were stored without a tenant. */
  only?: 'open' | 'in doubt' | 'unlabelled';
}

/** Which of several equal requests may write. It is JSON, of which a store needs to understand only `runId`. */
export interface TwinClaim {
  runId: string;
  /** The process that its client is connected to. */
  process?: string;
  /** If its client marked the request as a retry: when it came, in epoch milliseconds. */
  retriedAt?: number;
  /** What its client got: nothing, word of a failure or a wait, or an answer that left nothing open. */
  delivery?: 'hung up' | 'told' | 'answered';
}

/** What a run leaves to its conversation. */
export interface RunMemory {
  messages: Message[];
  /** Those of all the conversation's runs so far, if this one could read them. */
  unknownWrites?: UnknownWrite[];
  /** Otherwise, or if that list is long and has only grown, this run's. */
  ownUnknownWrites?: UnknownWrite[];
  /** `passedRuns` is whole, as it always is beside `unknownWrites`. */
  hasAllPassedRuns?: true;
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
  /** A run that is parked or `hasDoubt` is due while it has more settlements than this. */
  settlementsSeen?: number;
  /** It has a write that is `unknown`. */
  hasDoubt?: boolean;
  /** No other run of its conversation can be created. A new run holds it. */
  holdsConversation: boolean;
  /** JSON that `search` gives back. */
  tally?: Tally;
  /** Without it, the run keeps the one that it has. */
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
 * An owner's runs are those that `isOwnedBy` accepts, and those in reach of staff are those that `isInReach` does.
 */
export interface RunStore {
  /** Optional: without it, each process finds work by polling, and keeps its limits and live text to itself. */
  readonly coordinator?: Coordinator;
  /** How many of its methods should run at once, such as the size of its pool. Default: 32. */
  readonly concurrency?: number;
  open(): Promise<void>;
  close(): Promise<void>;
  /** Adds a running, leased run at epoch 1, with its first facts. If its owner has one with that key (runs without a user count as one user's), or one that holds that conversation, it gives that one. */
  create(run: NewRun, facts: readonly StoredFact[]): Promise<{ conflict?: 'key' | 'conversation'; run: RunHeader }>;
  find(id: string): Promise<RunHeader | undefined>;
  /** The owner's newest run that was created with this `request`. */
  latestOf(owner: Owner, request: string): Promise<(RunHeader & { isAnswered: boolean }) | undefined>;
  /** Notes that a caller has been given the run's answer. */
  markAnswered(id: string): Promise<void>;
  /** The claim on requests with this digest. It is deleted with its run. */
  twinClaim(digest: string): Promise<TwinClaim | undefined>;
  /** Replaces the claim of the run `holder` or, without one, adds the first. False if that is not how it stands, or its run is gone. */
  swapTwinClaim(digest: string, claim: TwinClaim, holder?: string): Promise<boolean>;
  /** In order, without the first `from`. It should stop once it has `PAGE_BYTES`, and is then asked for the rest. */
  facts(id: string, from: number): Promise<StoredFact[]>;
  /** False if the epoch is stale, or the run is gone. Sending a commit again changes nothing. */
  append(commit: Commit): Promise<boolean>;

  /** Makes the run running and leased at the next epoch, if it still has this epoch and status, has no live lease, and is open or due. */
  claim(run: RunHeader): Promise<LeaseState | undefined>;
  /** Gives the runs that are still at these epochs. A lease that has not been ended lasts `LEASE_MS` from now. */
  renew(leases: readonly Lease[]): Promise<(LeaseState & { /** How many the run has. */ settlements: number })[]>;
  /** Ends the lease, if the run is still at this epoch. */
  release(lease: Lease): Promise<void>;
  requestCancel(id: string): Promise<void>;
  /** Adds JSON to the end of the run's settlements, whatever its status and whoever has it. False if the run is gone. */
  addSettlement(id: string, settlement: Settlement): Promise<boolean>;
  /** In order, without the first `from`. */
  settlements(id: string, from: number): Promise<Settlement[]>;
  /**
   * The runs that need a process, oldest first: running without a live lease, parked with a wait that expired by `now`, or past their `settlementsSeen`.
   * It may leave out those that its coordinator has queued, and an owner's new runs that have `perUser` others ahead of them.
   */
  due(now: number, perUser: number): Promise<DueRun[]>;

  /** The runs with a waiting call that are the approver's own, or that are in their reach and `needsOther`. Oldest first. */
  parked(approver: Staff, afterPosition: number, limit: number): Promise<(RunHeader & { waiting: WaitingCall[] })[]>;
  /** Oldest first. */
  list(filter: RunFilter, afterPosition: number, limit: number): Promise<RunHeader[]>;
  /** Newest first. */
  conversation(
    owner: Owner,
    id: string,
    beforePosition: number,
    limit: number,
  ): Promise<(RunHeader & { memory?: RunMemory })[]>;
  /** The newest run of each of the owner's conversations, newest first. One from before there were titles has `''`. */
  conversations(owner: Owner, beforePosition: number, limit: number): Promise<(RunHeader & { title: string })[]>;
  /** False if there is no such conversation. */
  setTitle(owner: Owner, id: string, title: string): Promise<boolean>;
  /** Deletes its runs that have ended without `hasDoubt`. The others lose their `conversationId` and their `memory`. */
  deleteConversation(owner: Owner, id: string): Promise<void>;
  /** The owner's runs, newest first. */
  recent(owner: Owner, beforePosition: number, limit: number): Promise<(RunHeader & Pick<NewRun, 'outline'>)[]>;
  /** The runs of any owner that fit, newest first. `null` is no tenant, which an unlabelled run has too. */
  search(
    filter: { tenant?: string | null; userId?: string; status?: RunStatus },
    beforePosition: number,
    limit: number,
  ): Promise<(RunHeader & { tally?: Tally })[]>;
  /** Notes who decides on a call of the run, with an `order` above all their others. For a run that is gone, it changes nothing. */
  addDecider(id: string, decider: Owner): Promise<void>;
  /** The runs in the approver's reach that have them as a decider, highest `order` first. */
  decidedBy(approver: Staff, beforeOrder: number, limit: number): Promise<(RunHeader & { order: number })[]>;

  /** Gives the owner's tenant to the unlabelled runs of their id. These three return how many runs they changed. */
  label(owner: Owner): Promise<number>;
  deleteOf(owner: Owner): Promise<number>;
  /** It keeps the runs that have `hasDoubt`. */
  deleteEndedBefore(time: number): Promise<number>;
}

const METHODS =
  'open close create find latestOf markAnswered twinClaim swapTwinClaim facts append claim renew release requestCancel addSettlement settlements due parked list conversation conversations setTitle deleteConversation recent search addDecider decidedBy label deleteOf deleteEndedBefore';

export const aStore: Rule = (store, place) => {
  rule("a store such as sqliteStore('runs.sqlite')", (value) => typeof value?.append === 'function')(store, place);
  const missing = METHODS.split(' ').filter((name) => typeof (store as Record<string, unknown>)[name] !== 'function');
  if (missing.length === 0) return;
  throw new ConfigurationError(
    `${place} lacks the methods ${listOf(missing)}. docs/extending.md has a whole store, and CHANGELOG.md says what an older one needs.`,
  );
};

export const LAST_POSITION = Number.MAX_SAFE_INTEGER;

const LIST_PAGE = 200;

/** Oldest first. It reads only as far as the caller goes. */
export async function* allRuns(store: Pick<RunStore, 'list'>, filter: RunFilter): AsyncGenerator<RunHeader> {
  for (let after: number | undefined = 0; after !== undefined;) {
    const page: RunHeader[] = await store.list(filter, after, LIST_PAGE);
    yield* page;
    after = page[LIST_PAGE - 1]?.position;
  }
}

export const asDueRun = (run: DueRun): DueRun => pick(run, ['id', 'epoch', 'userId', 'tenant']);
