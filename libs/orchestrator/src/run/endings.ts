import { describeProgress } from '../prompt/summary.js';
import {
  ModelError,
  type OrchestratorError,
  type RefusalError,
  RunError,
  type RunErrorCode,
  StoreError,
} from '../types/errors.js';
import type { LimitName, Run } from '../types/run.js';
import { pick } from '../util/json.js';
import { logFailure } from '../util/log.js';
import type { ActiveRun } from './active-run.js';
import { HookError } from './hooks/user-hooks.js';
import { STOP_MESSAGES } from './run-stop.js';
import type { Ending } from './state/facts.js';
import { toRun } from './state/view.js';

export function limitReached({ calls }: ActiveRun, limit: LimitName): Ending {
  return { status: 'limit_reached', limit, text: describeProgress(calls, limit) };
}

/** `undefined` if the run will go on elsewhere. */
export function stopped(run: ActiveRun): Ending | undefined {
  const { cause = 'cancelled', failure } = run.stop;
  if (run.isSuspending) return undefined;
  if (cause === 'deadline') return limitReached(run, 'deadlineMs');
  if (cause === 'failure')
    return {
      status: 'failed',
      text: '',
      error: { code: failure!.code, message: failure!.message, ...pick(failure as RefusalError, ['runId']) },
    };
  return { status: 'cancelled', text: '', error: { code: cause, message: STOP_MESSAGES[cause] } };
}

export function failed({ runId }: ActiveRun, error: unknown): Ending {
  const isExplained = error instanceof ModelError || error instanceof StoreError || error instanceof HookError;
  if (!isExplained) logFailure(`Run ${runId} failed`, error);
  const { code, message } = isExplained
    ? error
    : { code: 'internal' as const, message: 'The run failed unexpectedly. See the log.' };
  return {
    status: 'failed',
    text: '',
    error: { code, message },
  };
}

/** For the caller of a run that was suspended, or whose end could not be saved. */
export function unfinished({ state, stop }: ActiveRun, unsaved: OrchestratorError<RunErrorCode> | undefined): RunError {
  if (!unsaved) {
    return new RunError(
      stop.cause as RunErrorCode,
      `${stop.reason?.message} The run is saved, and will go on by itself.`,
      toRun(state),
    );
  }
  const advice = ' Its end is not saved, so the run may still go on: retry only with the same idempotencyKey.';
  return new RunError(unsaved.code, unsaved.message + (unsaved instanceof StoreError ? advice : ''), toRun(state), {
    cause: unsaved,
  });
}

/** Throws for a run that failed or was cancelled. */
export function resultOf(run: Run, cause?: unknown): Run {
  const original = cause instanceof HookError ? cause.cause : cause;
  if (run.error) throw new RunError(run.error.code, run.error.message, run, original ? { cause: original } : undefined);
  return run;
}
