import { defer, type Observable, retry, timer } from 'rxjs';
import { ModelError, type ModelErrorCode } from '../types/errors.js';
import type { Usage } from '../types/run.js';
import { addUsage } from '../types/usage.js';
import { isObject } from '../util/json.js';
import { type ChatModel, mapReply, type ModelEvent, type Reply, wrapModel } from './model.js';

const FIRST_DELAY_MS = 400;
/** Retries stop before they would have spent longer than this on waiting and silence. */
const MOST_WAITING_MS = 60_000;
/** A wrong header must not stop every run for a day. */
const LONGEST_PAUSE_MS = 600_000;
const MOST_SPREAD_MS = 250;

/** The provider's last `Retry-After` for one model and key, which all its runs share. */
export interface ModelPause {
  until: number;
  code: ModelErrorCode;
}

const pauses = new WeakMap<object, ModelPause>();

/** It goes by `info`, which a wrapper passes on, and which the built-in model keeps for each server, name and key. */
export function pauseOf(model: ChatModel): ModelPause {
  const key = isObject(model.info) ? model.info : model;
  if (!pauses.has(key)) pauses.set(key, { until: 0, code: 'model_rate_limited' });
  return pauses.get(key)!;
}

/** A limit for each minute takes longer to pass than a hiccup does. */
function backoffMs({ problem }: ModelError, failures: number): number {
  const delayMs = problem === 'per_minute' ? 2_000 * 8 ** (failures - 1) : FIRST_DELAY_MS * 2 ** (failures - 1);
  return delayMs * (1 + Math.random() / 2);
}

/** Asks again after a failure that may pass. No write starts before its reply is complete, so none can be repeated. */
export function withRetries(model: ChatModel, maxRetries: number, timeoutMs: number, pause: ModelPause): ChatModel {
  return wrapModel(model, (request, signal) => {
    let [failures, waitedMs, wasSent] = [0, 0, false];
    let wasted: Usage | undefined;
    const counted = (reply: Reply): Reply => (wasted ? { ...reply, usage: addUsage(wasted, reply.usage) } : reply);
    const attempt = (): Observable<ModelEvent> => {
      const retryAfterMs = pause.until - Date.now();
      wasSent = retryAfterMs <= 0;
      if (wasSent) return model.stream(request, signal);
      const message = `The provider has asked for no requests for another ${Math.ceil(retryAfterMs / 1_000)} s.`;
      throw new ModelError(pause.code, message, { retryAfterMs, isRetryable: true });
    };
    const delay = (error: unknown): Observable<unknown> => {
      if (!(error instanceof ModelError)) throw error;
      if (wasted || error.usage) error.usage = wasted = addUsage(wasted, error.usage);
      if (!error.isRetryable) throw error;
      if (wasSent) notePause(pause, error);
      if (maxRetries === 0 || (wasSent && ++failures > maxRetries)) throw error;
      // Those who waited for another run's `Retry-After` do not all come back at once.
      const spreadMs = wasSent ? 0 : Math.random() * MOST_SPREAD_MS;
      const delayMs = Math.ceil(error.retryAfterMs ?? backoffMs(error, failures));
      waitedMs += delayMs + (error.code === 'model_timeout' ? timeoutMs : 0);
      if (waitedMs > MOST_WAITING_MS) throw error;
      // A timer can fire a moment early.
      return timer(delayMs + spreadMs + 1);
    };
    return defer(attempt).pipe(mapReply(counted), retry({ delay }));
  });
}

function notePause(pause: ModelPause, { code, retryAfterMs = 0 }: ModelError): void {
  const until = Date.now() + Math.min(retryAfterMs, LONGEST_PAUSE_MS);
  if (until > pause.until) Object.assign(pause, { until, code });
}
