import type { CallError, CallErrorCode, Run, Usage } from './run.js';

export type ModelErrorCode =
  | 'model_not_configured'
  | 'model_unreachable'
  | 'model_unauthorized'
  | 'model_not_found'
  | 'model_rate_limited'
  | 'model_rejected'
  | 'model_unavailable'
  | 'model_timeout'
  | 'model_bad_reply'
  | 'model_failed';
export type StoreErrorCode = 'store_unavailable' | 'store_locked' | 'store_full' | 'store_corrupt' | 'store_version';
export type RunErrorCode =
  | ModelErrorCode
  | StoreErrorCode
  | 'cancelled'
  | 'shutting_down'
  | 'taken_over'
  | 'no_worker'
  | 'invalid_output'
  | 'stopped_by_hook'
  | 'already_ran'
  | 'internal';
export type RefusalErrorCode =
  | 'not_found'
  | 'not_allowed'
  | 'already_decided'
  | 'approval_expired'
  | 'run_ended'
  | 'run_busy'
  | 'conversation_busy'
  | 'key_reused'
  | 'already_ran'
  | 'overloaded';
export type ErrorCode = RunErrorCode | RefusalErrorCode | 'invalid_configuration' | 'invalid_input' | 'invalid_plan';

/** The base of every error that this library throws. Codes are stable; messages are not. */
export class OrchestratorError<Code extends ErrorCode = ErrorCode> extends Error {
  constructor(
    readonly code: Code,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
    this.name = new.target.name;
  }
}

/** A developer's mistake in the wiring or the options. The message names the place and the fix. */
export class ConfigurationError extends OrchestratorError<'invalid_configuration'> {
  constructor(message: string, options?: ErrorOptions) {
    super('invalid_configuration', message, options);
  }
}

/** The input of a run cannot be sent to a model. Nothing ran. */
export class InputError extends OrchestratorError<'invalid_input'> {
  constructor(message: string) {
    super('invalid_input', message);
  }
}

/** `runPlan()` was given an unsound plan. Nothing ran. */
export class PlanError extends OrchestratorError<'invalid_plan'> {
  constructor(readonly faults: string[]) {
    super('invalid_plan', `The plan did not run:\n- ${faults.join('\n- ')}`);
  }
}

/** A `ChatModel` could not give a reply. The run rejects with a `RunError` of the same code. */
export class ModelError extends OrchestratorError<ModelErrorCode> {
  /** Asking again may help. Default: by the code. */
  readonly isRetryable: boolean;
  /** The wait that the provider asked for. */
  readonly retryAfterMs?: number;
  /** What the engine can do something about: a prompt that is too long, an empty reply, or a limit for each minute. */
  readonly problem?: 'too_long' | 'empty' | 'per_minute';
  /** Of replies that were paid for, and could not be used. */
  usage?: Usage;

  constructor(
    code: ModelErrorCode,
    message: string,
    options: ErrorOptions & Partial<Pick<ModelError, 'isRetryable' | 'retryAfterMs' | 'problem' | 'usage'>> = {},
  ) {
    super(code, message, options);
    this.isRetryable =
      options.isRetryable ?? /^model_(?:unreachable|rate_limited|unavailable|timeout|bad_reply)$/.test(code);
    this.retryAfterMs = options.retryAfterMs;
    this.problem = options.problem;
    this.usage = options.usage;
  }
}

/** The store cannot be read or written. */
export class StoreError extends OrchestratorError<StoreErrorCode> {}

/** What was asked is not for this user, or not possible now. Nothing changed. */
export class RefusalError extends OrchestratorError<RefusalErrorCode> {
  /** For `overloaded`: when to try again. */
  declare readonly retryAfterMs?: number;
  /** For `already_ran`: the run that made the writes. */
  declare readonly runId?: string;

  constructor(code: RefusalErrorCode, message: string, more: { retryAfterMs?: number; runId?: string } = {}) {
    super(code, message);
    Object.assign(this, more);
  }
}

/** A run that failed or was cancelled. */
export class RunError extends OrchestratorError<RunErrorCode> {
  /** All that was done. It is not enumerable, so logging the error does not log the users' data. */
  declare readonly run: Run;

  constructor(code: RunErrorCode, message: string, run: Run, options?: ErrorOptions) {
    super(code, message, options);
    Object.defineProperty(this, 'run', { value: run });
  }
}

/** An expected business failure. Its message goes to the model, and the call is not retried. */
export class ToolError extends Error {
  override readonly name: string = 'ToolError';
}

/** Why the engine ended or refused one call. Its message is written for the model. */
export class CallFailure extends Error {
  constructor(
    readonly code: CallErrorCode,
    message: string,
  ) {
    super(message);
    this.name = code === 'timeout' ? 'TimeoutError' : 'CallFailure';
  }

  toJSON(): CallError {
    return { code: this.code, message: this.message };
  }
}
