import { CallFailure } from '../types/errors.js';
import { deepCopy } from '../util/json.js';
import type { PolicyStage } from './attempt.js';
import { isOutage } from './classify-error.js';
import type { FallbackFunction } from './options.js';
import { timed } from './timeout.js';

/** Stands in for a tool that is unavailable. It hides no refusal, and no write that may have happened. */
export const withFallback: PolicyStage = ({ policy: { fallback, timeoutMs } }, next) => {
  if (fallback === undefined) return next;
  const produce = (typeof fallback === 'function' ? fallback : () => deepCopy(fallback)) as FallbackFunction;
  return (call) =>
    next(call).catch(async (error: unknown) => {
      if (!isUnavailable(error) || call.mayHaveWritten || call.stop.reason) throw error;
      try {
        const value = await timed(call, timeoutMs, call.stop, (context) => produce(call.args, context, error));
        call.fellBackFrom = { error };
        return value;
      } catch (fallbackError) {
        call.logUnexpected(fallbackError);
        throw error;
      }
    });
};

const isUnavailable = (error: unknown): boolean =>
  isOutage(error) || (error instanceof CallFailure && (error.code === 'circuit_open' || error.code === 'wait_timeout'));
