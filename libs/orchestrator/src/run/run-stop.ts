import { CallFailure, OrchestratorError, type RunErrorCode } from '../types/errors.js';
import { StopSignal } from '../util/stop-signal.js';

export const STOP_MESSAGES = {
  cancelled: 'The run was cancelled.',
  deadline: 'The run ran out of time.',
  shutting_down: 'The application is shutting down.',
  taken_over: 'The run was deleted, or another process has taken it over.',
  failure: 'The run could not go on.',
};
export type StopCause = keyof typeof STOP_MESSAGES;

/** Made once, since every stream that ends also stops its run. */
const REASONS = new Map(
  Object.entries(STOP_MESSAGES).map(([cause, message]) => [cause, new CallFailure('cancelled', message)]),
);

export const reasonFor = (cause: StopCause): CallFailure => REASONS.get(cause)!;

/** Stops one run: it starts nothing new and aborts its reads. A write that has started may finish. */
export class RunStop extends StopSignal {
  cause?: StopCause;
  /** The cause of a stop for `failure`. */
  failure?: OrchestratorError<RunErrorCode>;

  interrupt(cause: StopCause): void {
    this.cause ??= cause;
    this.stop(reasonFor(cause));
  }

  /** For a caller who gets no run. */
  asError(): OrchestratorError {
    return this.failure ?? new OrchestratorError(this.cause as RunErrorCode, this.reason!.message);
  }

  fail(failure: OrchestratorError<RunErrorCode>): void {
    this.failure ??= failure;
    this.interrupt('failure');
  }
}
