import { CallFailure } from '../core/errors.js';
import type { CallError } from '../core/run.js';
import type { StopSignal } from '../core/stop-signal.js';
import type { ToolContext } from '../core/tool-context.js';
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
  context(controller?: AbortController): ToolContext;
  reportRetry(retry: { attempt: number; delayMs: number; error: CallError }): void;
  logUnexpected(error: unknown): void;
}

/** Told that the method is entered. It gets a promise of the method's real end, which can be long after its timeout. */
export type OnEntry = (methodEnded: Promise<unknown>) => void;

/** Resolves with the method's value, or rejects with its error or a policy's. */
export type Attempt<Call = GuardedCall> = (call: Call, onEntry?: OnEntry) => Promise<unknown>;

/** Wraps a tool's attempts, once for all its calls. It returns `next` itself if the tool does not use the policy. */
export type PolicyStage = <Call extends GuardedCall>(tool: { policy: Policy }, next: Attempt<Call>) => Attempt<Call>;

/** The part of a breaker or a limit that this call belongs to. */
export function laneOf(call: GuardedCall, key: KeyFunction | undefined): string {
  try {
    return key ? String(key(call.args, call.context())) : '';
  } catch (error) {
    // As an ordinary error, it would be retried, and counted against the tool.
    call.logUnexpected(error);
    throw new CallFailure('internal', toCallError(error).message);
  }
}

/** What an attempt must have before it starts. */
export interface Permit {
  use: OnEntry;
  /** The attempt ended without entering the method. */
  unused?(): void;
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
      if (!isUsed) permit.unused?.();
    }
  };
}
