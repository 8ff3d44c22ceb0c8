import type { Json, JsonObject } from '../util/json.js';
import type { RunErrorCode } from './errors.js';
import type { Message } from './messages.js';

export type RunStatus =
  'running' | 'awaiting_approval' | 'waiting' | 'completed' | 'limit_reached' | 'failed' | 'cancelled';
export type CallStatus =
  'ok' | 'fallback' | 'failed' | 'skipped' | 'unknown' | 'awaiting_approval' | 'waiting' | 'denied';
export const isParked = (status: RunStatus | CallStatus): boolean =>
  status === 'awaiting_approval' || status === 'waiting';

export const isOpen = ({ status }: { status: RunStatus }): boolean => status === 'running' || isParked(status);

export type LimitName = 'maxTurns' | 'deadlineMs' | 'maxTokens' | 'maxCost' | 'replyLength';

export type CallErrorCode =
  | 'unknown_tool'
  | 'invalid_arguments'
  | 'invalid_reference'
  | 'invalid_plan'
  | 'invalid_condition'
  | 'condition_false'
  | 'dependency_cycle'
  | 'dependency_missing'
  | 'dependency_failed'
  | 'fallback_input'
  | 'forbidden'
  | 'denied'
  | 'untrusted_input'
  | 'not_recorded'
  | 'interrupted'
  | 'expired'
  | 'business_error'
  | 'timeout'
  | 'circuit_open'
  | 'unavailable'
  | 'wait_timeout'
  | 'repeat_refused'
  | 'ambiguous_repeat'
  | 'too_many_calls'
  | 'too_large'
  | 'invalid_result'
  | 'cancelled'
  | 'internal';

/** Safe to show to the model: it never holds the message of an unexpected error. */
export interface CallError {
  code: CallErrorCode;
  message: string;
}

export interface Outcome {
  status: CallStatus;
  result?: Json;
  /** Why the call gave no result, or why it fell back. On an `ok` call: why its result, or a part of it, is missing. */
  error?: CallError;
  /** How many times the method was entered. */
  attempts: number;
  /** The call ran on a value that came, directly or not, from a fallback. */
  fromFallback?: true;
  /** On a `failed` write: another system refused one of its requests, and those before it may have taken effect. */
  mayBePartial?: true;
  /** On a `failed` call: its approval's preview refused it, so nothing was tried. */
  refusedByPreview?: true;
  /** It would have been `unknown`, and the tool's `reconcile` gave this outcome. */
  reconciled?: true;
  /** The id of the earlier, identical write whose result this is, or its idempotency key if it is another run's. Nothing ran. */
  repeatOf?: string;
}

export interface Call extends Omit<Outcome, 'result'> {
  id: string;
  /** The id that a plan gave the step. */
  step?: string;
  /** For a call of a `forEach`: an id that its calls share, and this one's place in the list. */
  element?: { of: string; index: number };
  /** The id of the workflow's call that this is a step of. That call comes after its steps. */
  workflow?: string;
  /** Of a sub-assistant's call: the id of its run. */
  child?: string;
  /** Of such a call: the values in its answer that the child's tools call `private`. `toCase()` keeps them masked. */
  privateValues?: string[];
  /** The id of the call that this one undoes. */
  undoes?: string;
  /** It took effect, and its undo has succeeded. */
  undone?: true;
  tool: string;
  /** With references and bindings resolved, unless the call ended before that. */
  args: JsonObject;
  /** JSON, typed loosely so that callers can read it without a cast. */
  result?: any;
  /** The arguments that its tool declares as `content`. */
  content?: readonly string[];
  /** Which of `args` a `@DependsOn` filled in. */
  bound?: string[];
  /** The arguments that went to the calls that those came from. */
  lent?: JsonObject;
  /** Of a write whose method was entered. */
  idempotencyKey?: string;
  /** The engine added this call for a `@DependsOn`. */
  added?: true;
  /** How its approval was decided. */
  decision?: Verdict;
  /** Why the injection guard held it. */
  because?: Suspicion[];
  dependsOn: string[];
  /** The length of the longest chain of calls before this one in its turn. For display only. */
  layer: number;
  /** Epoch milliseconds. Equal to `endedAt` if the method was never entered. */
  startedAt: number;
  endedAt: number;
}

/** The user's messages do not call for the tool, or neither they nor a field that vouches for it hold this argument's value. */
export type Suspicion = { kind: 'not_requested' } | { kind: 'unvouched'; argument: string };

/** A call that waits for a person. */
export interface Approval {
  callId: string;
  tool: string;
  /** After the schema's defaults and transforms. These values run. */
  args: JsonObject;
  /** Only someone whom the tool's `by` accepts can decide. Otherwise the run's owner does. */
  needsOther?: true;
  /** Earlier in the conversation the same write was `unknown`, or was made by a run that failed or was cancelled. */
  mayRepeat?: true;
  /** Why the injection guard holds it. */
  because?: Suspicion[];
  /** What the tool's `approval.preview` gave, as JSON. */
  preview?: any;
  /** Epoch milliseconds. */
  expiresAt?: number;
}

/** Where a result from outside can come from. A new kind of waiting adds its name with `declare module`. */
export interface ResultSources {
  settle: true;
  client: true;
}

export type WaitingOn = 'approval' | 'child' | keyof ResultSources;

/** A call whose result is to come from `settle()`, or from the run's owner. */
export interface AwaitedCall {
  callId: string;
  tool: string;
  args: JsonObject;
  on: keyof ResultSources;
  /** Epoch milliseconds. */
  expiresAt?: number;
}

/** What became of a call, as the outside world says. An `error` means that it did not happen, and goes to the model. */
export type CallAnswer = { result: unknown; error?: undefined } | { error: string; result?: undefined };

/** A write that an atomic plan has left behind. */
export interface Unresolved {
  callId: string;
  tool: string;
  /**
   * `unknown`: it may have happened. `partial`: it failed, but some of it may have happened. `not_undone`: it took effect, and no
   * undo was tried, as when another step is `unknown`. `undo_failed`, `undo_unknown`: it took effect, and its undo ended so.
   */
  reason: 'unknown' | 'partial' | 'not_undone' | 'undo_failed' | 'undo_unknown';
}

/** A write that may or may not have happened, for an operator. */
export interface UnknownCall {
  runId: string;
  tenant?: string;
  callId: string;
  tool: string;
  args: JsonObject;
  idempotencyKey: string;
  /** What `settle()` takes. */
  token: string;
}

/** The owner's answer to a client tool. */
export type ClientResult = CallAnswer & { callId: string };

export interface Decision {
  callId: string;
  approve: boolean;
  /** For a denial, this goes to the model. */
  reason?: string;
  /** For an approval: all of its `args`, with changes. These run instead. */
  args?: JsonObject;
}

export interface Verdict extends Omit<Decision, 'callId'> {
  /** Absent if nobody decided: the approval expired. */
  by?: RunUser['id'];
}

export interface Usage {
  inputTokens: number;
  outputTokens: number;
  totalTokens: number;
  /** The part of `inputTokens` that came from the provider's cache, if it says. */
  cachedTokens?: number;
  /** The part of `outputTokens` spent on reasoning, if it says. */
  reasoningTokens?: number;
  /** The part of `inputTokens` that was written to the provider's cache, if it says. */
  cacheWriteTokens?: number;
  /** In the currency of the model's `price`, if it has one. */
  cost?: number;
}

export interface Run<Output = any> {
  id: string;
  /** The tenant of its owner, if they have one. */
  tenant?: string;
  /** Of a sub-assistant's run: the id of the run that called it. */
  parent?: string;
  /** The name of its assistant, if it has one. */
  assistant?: string;
  status: RunStatus;
  text: string;
  /** The validated answer of a `completed` run that has the option `output`. */
  output?: Output;
  calls: Call[];
  /** The input and all that followed, without the configured system prompt. Always valid as the next input. */
  messages: Message[];
  usage: Usage;
  /** Replies from the model, not counting the summary after `maxTurns`. */
  turns: number;
  approvals: Approval[];
  waiting: AwaitedCall[];
  unresolved: Unresolved[];
  limit?: LimitName;
  /** For `already_ran`, `runId` is the run of the equal request that came first. */
  error?: { code: RunErrorCode; message: string; runId?: string };
}

export interface RunUser {
  id: string | number;
}

/** A user as an application has it. Passport's examples name the id `userId`, and a JWT's payload `sub`. */
export type AnyUser = RunUser | { userId: RunUser['id'] } | { sub: RunUser['id'] };

export interface Limits {
  maxTurns: number;
  maxCalls: number;
  maxParallel: number;
  deadlineMs: number;
  maxTokens: number;
  maxCost: number;
  maxResultChars: number;
  maxValueBytes: number;
  maxRunBytes: number;
  maxHistoryChars: number;
}

export const DEFAULT_LIMITS: Limits = {
  maxTurns: 8,
  maxCalls: 1_000,
  maxParallel: 32,
  deadlineMs: 300_000,
  maxTokens: Infinity,
  maxCost: Infinity,
  maxResultChars: 20_000,
  maxValueBytes: 32 * 1024 * 1024,
  maxRunBytes: 256 * 1024 * 1024,
  maxHistoryChars: 60_000,
};

/** The id that a user's runs belong to. Anything else, such as an object, would make strangers share one. */
export function idOf(user: AnyUser | undefined | null): RunUser['id'] | undefined {
  const given = user as Record<string, unknown> | undefined;
  const id = given?.id ?? given?.userId ?? given?.sub;
  if (typeof id === 'bigint') return String(id);
  // A store keeps text as UTF-8, in which all lone surrogates are one character.
  return (typeof id === 'string' && id.trim() && id.isWellFormed()) || Number.isFinite(id)
    ? (id as RunUser['id'])
    : undefined;
}
