import type { JsonObject } from '../util/json.js';
import type { Approval, CallStatus, Run, Verdict } from './run.js';

// The entries of the lists that a store can give.

export interface RunSummary extends Pick<Run, 'id' | 'status'> {
  conversationId?: string;
  /** Epoch milliseconds. */
  startedAt: number;
  /** The start of its last input message. Empty for a plan. */
  question: string;
  /** Of a plan: the tools that its steps name. */
  tools?: string[];
}

export interface PendingApproval extends Approval {
  /** The later calls that a denial would stop too, if there are any. */
  stops?: Stops;
  runId: string;
  ownerId: string;
  /** The owner's. */
  tenant?: string;
}

export interface PastDecision extends Pick<Verdict, 'approve' | 'reason'> {
  runId: string;
  callId: string;
  ownerId: string;
  /** The owner's. */
  tenant?: string;
  tool: string;
  /** With the approver's changes. */
  args: JsonObject;
  /** The names of the arguments that the approver changed. */
  edited?: string[];
  /** Epoch milliseconds. */
  at: number;
  /** What became of the call, once it has ended. */
  status?: CallStatus;
  undone?: true;
}

export interface Page<Entry> {
  entries: Entry[];
  /** The `before` for the next page, if there may be one. */
  next?: string;
}

export interface ConversationSummary {
  id: string;
  /** The beginning of its first message, until it is renamed. */
  title: string;
  assistant?: string;
  /** Epoch milliseconds, when its latest message came. */
  updatedAt: number;
}

/** `failed` and `unknown` count calls, as they stand now. */
export interface RunCounts {
  calls: number;
  failed: number;
  unknown: number;
  cost: number;
}

export interface FoundRun extends RunSummary, RunCounts {
  userId?: string;
  tenant?: string;
  assistant?: string;
}

/** For a tool, `runs` and `cost` are those of the runs that called it. The `key` of no tenant is `null`. */
export interface StatsRow extends RunCounts {
  key: string | null;
  runs: number;
}

/** The other calls that are skipped if a call is denied. */
export interface Stops {
  calls: number;
  tools: string[];
}
