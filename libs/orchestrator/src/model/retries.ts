import { defer, type Observable, retry, timer } from 'rxjs';
import { ModelError } from '../core/errors.js';
import { type ChatModel, wrapModel } from './model.js';

const FIRST_DELAY_MS = 400;
/** Retries stop before they would have spent longer than this on waiting and silence. */
const MOST_WAITING_MS = 60_000;

/** Asks again after a failure that may pass. No write starts before its reply is complete, so none can be repeated. */
export function withRetries(model: ChatModel, maxRetries: number, timeoutMs: number): ChatModel {
  return wrapModel(model, (request, signal) => {
    let waitedMs = 0;
    const delay = (error: unknown, failures: number): Observable<unknown> => {
      if (!(error instanceof ModelError) || !error.isRetryable) throw error;
      const delayMs = Math.ceil(error.retryAfterMs ?? FIRST_DELAY_MS * 2 ** (failures - 1) * (1 + Math.random() / 2));
      waitedMs += delayMs + (error.code === 'model_timeout' ? timeoutMs : 0);
      if (waitedMs > MOST_WAITING_MS) throw error;
      // A timer can fire a moment early.
      return timer(delayMs + 1);
    };
    return defer(() => model.stream(request, signal)).pipe(retry({ count: maxRetries, delay }));
  });
}
