import { Logger } from '@nestjs/common';
import { CallFailure } from '../core/errors.js';
import type { Json } from '../core/json.js';
import { StopSignal } from '../core/stop-signal.js';
import type { SharedRates } from '../durable/coordinator.js';
import type { CallScope, ToolContext } from '../tools/tool.js';
import { attemptContext } from './attempt-context.js';
import type { Breaker } from './breaker.js';
import { publicMessageOf } from './classify-error.js';
import type { Policy } from './options.js';
import type { ToolPools } from './shared-pools.js';

/** A tool's policy, with the state that its calls share. */
export interface Protection {
  tool: string;
  policy: Policy;
  breaker?: Breaker;
  pools: ToolPools;
  clusterRates?: SharedRates;
}

const logger = new Logger('Orchestrator');

/**
 * One call on its way through guards, interceptors and policies. It keeps what really happened to the method,
 * because an interceptor further out may hide or replace the answer.
 */
export class Invocation {
  /** The validated arguments. */
  args: unknown;
  attempts = 0;
  /** A write may have taken effect without saying so. */
  mayHaveWritten: boolean;
  succeeded = false;
  awaitsApproval = false;
  /** What the latest attempt failed with. */
  lastError: unknown;
  /** Set once the fallback has stood in for this error. */
  fellBackFrom?: { error: unknown };
  readonly stop = new StopSignal();

  private guarded?: Promise<unknown>;
  private insidePolicies = false;
  /** Set until the call has ended. */
  private watchdog?: NodeJS.Timeout;
  private lastLogged: unknown = this;

  constructor(
    readonly protection: Protection,
    readonly scope: CallScope,
    private readonly toJson: (data: unknown) => Json,
  ) {
    this.mayHaveWritten = scope.mayHaveWritten;
  }

  get policy(): Policy {
    return this.protection.policy;
  }

  /**
   * Runs the whole pipeline. Validators, guards and interceptors have no timeout of their own, so they are given up
   * on after `maxWaitMs`, or when the run stops. It never settles while the method may still answer.
   */
  async supervise<T>(pipeline: () => Promise<T>): Promise<T> {
    const ended = Promise.withResolvers<T>();
    const ignoreStop = this.scope.stop.onStop((reason) => {
      this.stop.stop(reason);
      const writeHasStarted = this.policy.effect !== 'read' && this.attempts > 0;
      if (!writeHasStarted && !this.succeeded) ended.reject(reason);
    });
    const { maxWaitMs } = this.policy;
    this.watchdog = setTimeout(() => {
      const message = `A validator, guard or interceptor took over ${maxWaitMs} ms.`;
      if (!this.insidePolicies) ended.reject(new CallFailure('wait_timeout', message));
    }, maxWaitMs);
    try {
      pipeline().then(ended.resolve, ended.reject);
      return await ended.promise;
    } finally {
      clearTimeout(this.watchdog);
      this.watchdog = undefined;
      ignoreStop();
      // A guard that answers late must not start the method.
      this.stop.stop(ALREADY_ENDED);
      if (this.insidePolicies) await this.guarded?.catch(() => undefined);
    }
  }

  /** Rejects if the call must wait for a person. */
  async checkApproval(): Promise<void> {
    this.awaitsApproval ||= !!(await this.scope.needsApproval?.(this.args, this.context()));
    if (this.awaitsApproval) throw new CallFailure('cancelled', 'The call waits for approval.');
  }

  /** An outer interceptor that retries gets a write's first answer again, so that it cannot repeat the write. */
  enterPolicies(run: () => Promise<unknown>): Promise<unknown> {
    const mustNotRepeat = this.insidePolicies || (this.policy.effect !== 'read' && this.attempts > 0);
    if (this.guarded && mustNotRepeat) return this.guarded;
    this.insidePolicies = true;
    this.fellBackFrom = undefined;
    const leave = (): void => {
      this.insidePolicies = false;
      this.watchdog?.refresh();
    };
    this.guarded = run();
    this.guarded.then(leave, leave);
    return this.guarded;
  }

  context(controller = new AbortController()): ToolContext {
    const { scope, protection } = this;
    return attemptContext(scope, controller, Math.max(1, this.attempts), (data) => {
      if (!this.watchdog && !this.insidePolicies) return;
      scope.notify({ type: 'progress', id: scope.callId, tool: protection.tool, data: this.toJson(data) });
    });
  }

  /** The log is the only place where an unexpected error's own words go. */
  logUnexpected(error: unknown): void {
    if (error === this.lastLogged || publicMessageOf(error) !== undefined) return;
    this.lastLogged = error;
    const { message, stack } = Object(error) as Partial<Error>;
    const place = `${this.protection.tool} failed (run ${this.scope.runId}, call ${this.scope.callId})`;
    logger.error(`${place}: ${message ?? (typeof error === 'string' ? error : typeof error)}`, stack);
  }
}

const ALREADY_ENDED = new CallFailure('cancelled', 'The call has already ended.');
