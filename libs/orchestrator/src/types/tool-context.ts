import type { Effect } from './effects.js';
import type { AnyUser, Call } from './run.js';

/** What `@Ctx()` gives a tool. */
export interface ToolContext<User = any> {
  /** Aborts when this attempt times out and, for a read, when the run stops. */
  readonly signal: AbortSignal;
  /** From 1. */
  readonly attempt: number;
  /** The same for every attempt, and for a call that is sent again after `unknown`. */
  readonly idempotencyKey: string;
  /** For a `deferred` tool: what `settle()` takes. It is the same for every attempt, and empty for any other tool. */
  readonly token: string;
  readonly runId: string;
  readonly callId: string;
  readonly user: User;
  /** The tenant of the run's owner, if they have one. */
  readonly tenant?: string;
  /** The run's calls that have finished so far. */
  readonly calls: readonly Readonly<Call>[];
  /** Emits a `progress` event. */
  readonly progress: (data: unknown) => void;
}

/** What a guard, an interceptor, a hook or a parameter decorator can know about the call. */
export interface ToolCall<Args = any, User = any> {
  readonly tool: string;
  readonly effect: Effect;
  /** Validated, with references and bindings resolved. */
  readonly args: Args;
  readonly user: User;
  readonly tenant?: string;
  readonly runId: string;
  readonly callId: string;
}

/** Who a run acts for. One object a run, so that request-scoped providers can be keyed on it. */
export interface Caller {
  user?: AnyUser;
  tenant?: string;
  request?: object;
  /** A run that goes on without its caller knows only the owner's id (`unverified`), or finds the owner `gone` from its tenant. */
  identity?: 'unverified' | 'gone';
}
