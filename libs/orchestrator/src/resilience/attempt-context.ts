import type { Call } from '../core/run.js';
import type { CallScope, ToolContext } from '../core/tool.js';

/**
 * `signal` and `calls` are getters, since most tools never ask and both are costly to make. They are own properties, so
 * that a spread keeps them, but shared functions: V8 keeps a literal's getters, and the run behind them, until a full collection.
 */
export class AttemptContext implements ToolContext {
  static readonly #signal: PropertyDescriptor = {
    enumerable: true,
    get(this: AttemptContext) {
      return this.#controller.signal;
    },
  };
  static readonly #calls: PropertyDescriptor = {
    enumerable: true,
    get(this: AttemptContext) {
      return this.#scope.finishedCalls();
    },
  };

  declare readonly signal: AbortSignal;
  declare readonly calls: Call[];
  readonly idempotencyKey: string;
  readonly runId: string;
  readonly callId: string;
  readonly user: unknown;
  readonly #scope: CallScope;
  readonly #controller: AbortController;

  constructor(
    scope: CallScope,
    controller: AbortController,
    readonly attempt: number,
    readonly progress: ToolContext['progress'],
  ) {
    this.#scope = scope;
    this.#controller = controller;
    this.idempotencyKey = scope.idempotencyKey;
    this.runId = scope.runId;
    this.callId = scope.callId;
    this.user = scope.caller.user;
    Object.defineProperty(this, 'signal', AttemptContext.#signal);
    Object.defineProperty(this, 'calls', AttemptContext.#calls);
  }
}
