import type { ToolContext } from '../types/tool-context.js';
import { aCount, aDelay, aDuration, aFunction, aName, anything, orFalse, rule, shape } from '../util/check-options.js';

/** Splits a breaker or a limit, by tenant or by record. */
export type KeyFunction = (args: any, call: ToolContext) => string | number | Promise<string | number>;
export type FallbackFunction = (args: any, call: ToolContext, error: any) => unknown;

export interface RetryOptions {
  /** Includes the first. Default: 3. */
  maxAttempts?: number;
  /** The first wait. Each later one doubles, and all get up to 50% of jitter. Default: 100. */
  delayMs?: number;
  /** Narrows what a read or an idempotent write retries. For a `write`, names the errors that are safe to retry. */
  when?: (error: any) => boolean | Promise<boolean>;
}

export interface BreakerOptions {
  /** The share of failed attempts that opens the breaker, from 0 to 1. Default: 0.5. */
  failureRate?: number;
  /** How many of the latest attempts count. Default: 20. */
  window?: number;
  /** Default: 10, or `window` if that is smaller. */
  minCalls?: number;
  /** Default: 30,000. */
  openMs?: number;
  key?: KeyFunction;
}

interface SharedLimit {
  /** Tools that give the same name share the limit. */
  name?: string;
  key?: KeyFunction;
}
export interface RateLimitOptions extends SharedLimit {
  calls: number;
  perMs: number;
}
export interface ConcurrencyOptions extends SharedLimit {
  limit: number;
}

export interface ResilienceOptions {
  /** For each attempt. Default: 10,000. */
  timeoutMs?: number;
  retry?: RetryOptions | false;
  breaker?: BreakerOptions | false;
  /** A value, or a function that gives one. A tool that declares no `effect` inherits none. */
  fallback?: FallbackFunction | object | string | number | boolean | null;
  rateLimit?: Partial<RateLimitOptions>;
  concurrency?: Partial<ConcurrencyOptions>;
  /** The longest wait for a queue, a guard or a `Retry-After`. Default: 60,000. */
  maxWaitMs?: number;
  /**
   * Returns a `ToolError` for an error that means "no, and nothing happened", such as an ORM's "not found". The
   * method's is asked first, then the class's and the module's. A guard's error is never mapped.
   */
  mapError?: (error: any) => unknown;
}

export type BreakerSettings = Required<Omit<BreakerOptions, 'key'>> & Pick<BreakerOptions, 'key'>;

export const RATE_LIMIT = { calls: aCount, perMs: aDuration, name: aName, key: aFunction };
export const CONCURRENCY = { limit: aCount, name: aName, key: aFunction };
const aShare = rule('a number from 0 to 1', (value) => typeof value === 'number' && value >= 0 && value <= 1);

export const checkResilience = shape({
  timeoutMs: aDuration,
  maxWaitMs: aDuration,
  retry: orFalse(shape({ maxAttempts: aCount, delayMs: aDelay, when: aFunction })),
  breaker: orFalse(shape({ failureRate: aShare, window: aCount, minCalls: aCount, openMs: aDuration, key: aFunction })),
  fallback: anything,
  mapError: aFunction,
  rateLimit: shape(RATE_LIMIT),
  concurrency: shape(CONCURRENCY),
});
