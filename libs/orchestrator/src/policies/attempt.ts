import { CallFailure } from '../types/errors.js';
import type { CallError } from '../types/run.js';
import type { ToolContext } from '../types/tool-context.js';
import { canonicalJson } from '../util/canonical-json.js';
import { isPlainObject } from '../util/json.js';
import { digestOf } from '../util/portable-names.js';
import { type StopSignal, within } from '../util/stop-signal.js';
import { toCallError } from './classify-error.js';
import type { KeyFunction } from './options.js';
import type { Policy } from './policy.js';

/** What the policies need of a call. */
export interface GuardedCall {
  /** The validated arguments, as the next attempt will get them. */
  args: unknown;
  /** Set once the fallback has stood in for this error. */
  fellBackFrom?: { error: unknown };
  readonly stop: StopSignal;
  readonly mayHaveWritten: boolean;
  readonly userKey: string;
  /** Whose turn it takes at a limit. Runs without a user take theirs together, since one caller can start any number. */
  readonly turnKey: string | undefined;
  /** Lets another call of the run go ahead for as long as this one waits. */
  whileQueued<T>(
    wait: Promise<T>,
    /** Called if the call must then wait for its own run too. */ ifSeatless?: () => void,
  ): Promise<T>;
  context(controller?: AbortController): ToolContext;
  reportRetry(retry: { attempt: number; delayMs: number; error: CallError }, cause: unknown): void;
  logUnexpected(error: unknown): void;
}

/** Told that the method is entered. It gets a promise of the method's real end, which can be long after its timeout. */
export type OnEntry = (methodEnded: Promise<unknown>) => void;

/** Resolves with the method's value, or rejects with its error or a policy's. */
export type Attempt<Call = GuardedCall> = (call: Call, onEntry?: OnEntry) => Promise<unknown>;

/** Wraps a tool's attempts, once for all its calls. It returns `next` itself if the tool does not use the policy. */
export type PolicyStage = <Call extends GuardedCall>(tool: { policy: Policy }, next: Attempt<Call>) => Attempt<Call>;

const MOST_KEY_CHARS = 40;

/** The part of a breaker or a limit that this call belongs to. */
export async function laneOf(call: GuardedCall, key: KeyFunction | undefined, maxWaitMs: number): Promise<string> {
  if (!key) return '';
  try {
    const given = key(call.args, call.context());
    const value: unknown =
      typeof given === 'object' ? await within(given, call.stop, maxWaitMs, 'A key function') : given;
    // As text, every plain object is the same.
    const lane = isPlainObject(value) || Array.isArray(value) ? canonicalJson(value) : String(value);
    // It may come from a model's arguments, and is kept for a whole period.
    return lane.length > MOST_KEY_CHARS ? digestOf(lane, MOST_KEY_CHARS) : lane;
  } catch (error) {
    if (error instanceof CallFailure) throw error;
    // As an ordinary error, it would be retried, and counted against the tool.
    call.logUnexpected(error);
    throw new CallFailure('internal', toCallError(error).message);
  }
}

/** What an attempt must have before it starts. */
export interface Permit {
  use: OnEntry;
  /** The attempt has ended, with or without entering the method. */
  ended?(isUsed: boolean): void;
}

export function withPermit<Call>(next: Attempt<Call>, obtain: (call: Call) => Promise<Permit>): Attempt<Call> {
  return async (call, onEntry) => {
    const permit = await obtain(call);
    let isUsed = false;
    try {
      return await next(call, (methodEnded) => {
        isUsed = true;
        permit.use(methodEnded);
        onEntry?.(methodEnded);
      });
    } finally {
      permit.ended?.(isUsed);
    }
  };
}
