import { HttpStatus } from '@nestjs/common';
import { InputError, ModelError, PlanError, RunError, type RunErrorCode } from '../core/errors.js';
import { logFailure } from '../loop/log.js';
import { clientMessage, runView } from './client-view.js';
import type { Exchange } from './exchange.js';

function statusOf(code: RunErrorCode): HttpStatus {
  if (code === 'internal') return HttpStatus.INTERNAL_SERVER_ERROR;
  if (code === 'model_timeout') return HttpStatus.GATEWAY_TIMEOUT;
  const isOurs = code === 'cancelled' || code === 'shutting_down' || code === 'model_not_configured';
  return isOurs ? HttpStatus.SERVICE_UNAVAILABLE : HttpStatus.BAD_GATEWAY;
}

export function refuse(exchange: Exchange, status: HttpStatus, code: string, message: string): void {
  exchange.json(status, { error: { code, message } });
}

/** Answers the library's own errors. Any other is left to the application's exception filters. */
export function answerFailure(exchange: Exchange, error: unknown, writeHasStarted: boolean, expose: boolean): void {
  if (error instanceof InputError) return refuse(exchange, HttpStatus.BAD_REQUEST, error.code, error.message);
  if (error instanceof PlanError) {
    return exchange.json(HttpStatus.BAD_REQUEST, {
      error: { code: error.code, message: 'The plan did not run.', faults: error.faults },
    });
  }
  if (!(error instanceof RunError) && !(error instanceof ModelError)) throw error;

  if (error.code.startsWith('model_'))
    logFailure('run' in error ? `Run ${error.run.id} failed` : 'A run could not start', error);
  if (exchange.isStreaming) return;
  if (error instanceof ModelError) return refuse(exchange, statusOf(error.code), error.code, clientMessage(error.code));
  const body = runView(error.run, expose);
  // OpenAI's clients and many proxies repeat a request that got a 5xx.
  if (writeHasStarted) exchange.json(HttpStatus.FAILED_DEPENDENCY, body, { 'x-should-retry': 'false' });
  else exchange.json(statusOf(error.code), body);
}
