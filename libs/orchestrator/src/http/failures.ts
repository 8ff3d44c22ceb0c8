import { HttpStatus } from '@nestjs/common';
import { clientStatusOf, publicMessageOf } from '../policies/classify-error.js';
import { writesNote } from '../prompt/summary.js';
import { startedWritesOf } from '../run/state/view.js';
import {
  ConfigurationError,
  type ErrorCode,
  InputError,
  ModelError,
  OrchestratorError,
  PlanError,
  RefusalError,
  RunError,
  type RunErrorCode,
} from '../types/errors.js';
import { logFailure } from '../util/log.js';
import { clientMessage, runView } from './client-view.js';

export class UnsupportedBody extends InputError {
  constructor() {
    super('Send Content-Type: application/json.');
  }
}

export interface Failure {
  status: HttpStatus;
  body: { error: { code: ErrorCode; message: string; faults?: string[]; runId?: string } };
  headers?: Record<string, string>;
}

const NO_RETRY = { 'x-should-retry': 'false' };

function retryAfter(error: unknown): Failure['headers'] {
  const ms = error instanceof ModelError || error instanceof RefusalError ? error.retryAfterMs : undefined;
  return ms === undefined ? undefined : { 'retry-after': String(Math.ceil(ms / 1_000)) };
}

function statusOf(code: ErrorCode): HttpStatus {
  if (code === 'not_found') return HttpStatus.NOT_FOUND;
  if (code === 'not_allowed' || code === 'stopped_by_hook') return HttpStatus.FORBIDDEN;
  if (code === 'internal') return HttpStatus.INTERNAL_SERVER_ERROR;
  if (code === 'model_timeout') return HttpStatus.GATEWAY_TIMEOUT;
  if (code === 'invalid_output') return HttpStatus.BAD_GATEWAY;
  if (code.startsWith('invalid_')) return HttpStatus.BAD_REQUEST;
  if (code.startsWith('model_') && code !== 'model_not_configured') return HttpStatus.BAD_GATEWAY;
  return HttpStatus.SERVICE_UNAVAILABLE;
}

/** The 4xx of a Nest exception. That of another system, which the hook has called, is not about this request. */
const hooksStatusIn = (cause: unknown): number | undefined =>
  publicMessageOf(cause) === undefined ? undefined : clientStatusOf(cause);

/** The response to one of the library's own errors. Any other is thrown on, to the application's exception filters. */
export function describeFailure(error: unknown, expose: boolean): Failure {
  if (!(error instanceof OrchestratorError) || error instanceof ConfigurationError) throw error;
  const { code, message } = error as OrchestratorError;
  const status = (code === 'stopped_by_hook' && hooksStatusIn(error.cause)) || statusOf(code);
  if (error instanceof PlanError)
    return { status, body: { error: { code, message: 'The plan did not run.', faults: error.faults } } };
  if (error instanceof UnsupportedBody)
    return { status: HttpStatus.UNSUPPORTED_MEDIA_TYPE, body: { error: { code, message } } };
  if (error instanceof InputError) return { status, body: { error: { code, message } } };
  if (code === 'overloaded')
    return { status: HttpStatus.TOO_MANY_REQUESTS, body: { error: { code, message } }, headers: retryAfter(error) };
  // OpenAI's clients repeat a request that got a 409.
  if (code === 'already_ran' || code === 'key_reused') {
    const { runId } = error instanceof RunError ? error.run.error! : (error as RefusalError);
    return { status: HttpStatus.CONFLICT, body: { error: { code, message, runId } }, headers: NO_RETRY };
  }
  if (error instanceof RefusalError) {
    return {
      status: status === HttpStatus.SERVICE_UNAVAILABLE ? HttpStatus.CONFLICT : status,
      body: { error: { code, message } },
    };
  }

  if (/^(?:model|store)_/.test(code))
    logFailure(error instanceof RunError ? `Run ${error.run.id} failed` : 'A request failed', error);
  const writes = error instanceof RunError ? startedWritesOf(error.run) : [];
  const words = [clientMessage({ code: code as RunErrorCode, message }), writesNote(writes)].filter(Boolean).join(' ');
  const body = { error: { code, message: words } };
  if (!(error instanceof RunError)) return { status, body };
  const failure = { status, body: { ...runView(error.run, expose), ...body } };
  // OpenAI's clients and many proxies repeat a request that got a 5xx, and a saved run may go on by itself.
  const mayGoOn = error.run.status === 'running' || code.startsWith('store_');
  return writes.length > 0 || mayGoOn
    ? { ...failure, status: HttpStatus.FAILED_DEPENDENCY, headers: NO_RETRY }
    : { ...failure, headers: retryAfter(error.cause) };
}
