import {
  aCount,
  aDelay,
  aDuration,
  aFunction,
  aName,
  anything,
  orFalse,
  overlay,
  rule,
  shape,
} from '../core/check-options.js';
import { ConfigurationError } from '../core/errors.js';
import type { Effect, ToolContext } from '../tools/tool.js';

/** Splits a breaker or a limit, by tenant or by record. */
export type KeyFunction = (args: any, call: ToolContext) => string | number;
export type FallbackFunction = (args: any, call: ToolContext, error: any) => unknown;

export interface RetryOptions {
  /** Includes the first. Default: 3. */
  maxAttempts?: number;
  /** The first wait. Each later one doubles, and all get up to 50% of jitter. Default: 100. */
  delayMs?: number;
  /** Narrows what a read or an idempotent write retries. For a `write`, names the errors that are safe to retry. */
  when?: (error: any) => boolean;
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
  /** A value, or a function that gives one. */
  fallback?: FallbackFunction | object | string | number | boolean | null;
  rateLimit?: Partial<RateLimitOptions>;
  concurrency?: Partial<ConcurrencyOptions>;
  /** The longest wait for a queue, a guard or a `Retry-After`. Default: 60,000. */
  maxWaitMs?: number;
}

export type BreakerSettings = Required<Omit<BreakerOptions, 'key'>> & Pick<BreakerOptions, 'key'>;

/** A tool's options after merging, with every default filled in. */
export interface Policy {
  effect: Effect;
  timeoutMs: number;
  maxWaitMs: number;
  retry?: Required<RetryOptions>;
  breaker?: BreakerSettings;
  fallback?: ResilienceOptions['fallback'];
  rateLimit?: RateLimitOptions;
  concurrency?: ConcurrencyOptions;
}

const RATE_LIMIT = { calls: aCount, perMs: aDuration, name: aName, key: aFunction };
const CONCURRENCY = { limit: aCount, name: aName, key: aFunction };
const aShare = rule('a number from 0 to 1', (value) => typeof value === 'number' && value >= 0 && value <= 1);

export const checkResilience = shape({
  timeoutMs: aDuration,
  maxWaitMs: aDuration,
  retry: orFalse(shape({ maxAttempts: aCount, delayMs: aDelay, when: aFunction })),
  breaker: orFalse(shape({ failureRate: aShare, window: aCount, minCalls: aCount, openMs: aDuration, key: aFunction })),
  fallback: anything,
  rateLimit: shape(RATE_LIMIT),
  concurrency: shape(CONCURRENCY),
});

export interface ResilienceLayers {
  module?: ResilienceOptions;
  class?: ResilienceOptions;
  method?: ResilienceOptions;
}

export function resolvePolicy(origin: string, declared: Effect | undefined, layers: ResilienceLayers): Policy {
  if (!declared && (layers.method?.retry || layers.method?.fallback !== undefined)) {
    throw new ConfigurationError(
      `${origin} sets retry or fallback but declares no effect, so it counts as a write. ` +
        `Add effect: 'read', 'idempotent-write' or 'write'.`,
    );
  }
  const effect = declared ?? 'write';
  const all = [layers.module, layers.class, layers.method];
  const { timeoutMs = 10_000, maxWaitMs = 60_000, fallback } = overlay<ResilienceOptions>({}, ...all);
  const rateLimit = mergeSection(all.map((layer) => layer?.rateLimit));
  const concurrency = mergeSection(all.map((layer) => layer?.concurrency));
  if (rateLimit) shape(RATE_LIMIT, ['calls', 'perMs'])(rateLimit, `${origin}: rateLimit`);
  if (concurrency) shape(CONCURRENCY, ['limit'])(concurrency, `${origin}: concurrency`);
  return {
    effect,
    timeoutMs,
    maxWaitMs,
    retry: declared && resolveRetry(declared, layers),
    breaker: resolveBreaker(origin, all),
    fallback: declared && fallback,
    rateLimit: rateLimit as RateLimitOptions | undefined,
    concurrency: concurrency as ConcurrencyOptions | undefined,
  };
}

/** `false` turns a section off, until a later layer sets it again. */
function mergeSection<T extends object>(sections: (T | false | undefined)[]): T | undefined {
  return sections.reduce<T | undefined>((merged, section) => {
    if (section === undefined) return merged;
    return section === false ? undefined : overlay(merged ?? section, section);
  }, undefined);
}

function resolveRetry(effect: Effect, layers: ResilienceLayers): Policy['retry'] {
  // A module-wide `when` is written to narrow the retries of reads. It must not make every write repeatable.
  const moduleRetry = layers.module?.retry;
  const inherited = effect === 'write' && moduleRetry ? { ...moduleRetry, when: undefined } : moduleRetry;
  const retry = mergeSection<RetryOptions>([{}, inherited, layers.class?.retry, layers.method?.retry]);
  if (!retry || (effect === 'write' && !retry.when)) return undefined;
  return overlay<Required<RetryOptions>>({ maxAttempts: 3, delayMs: 100, when: () => true }, retry);
}

function resolveBreaker(origin: string, layers: (ResilienceOptions | undefined)[]): Policy['breaker'] {
  const breaker = mergeSection<BreakerOptions>([{}, ...layers.map((layer) => layer?.breaker)]);
  if (!breaker) return undefined;
  const { window = Math.max(20, breaker.minCalls ?? 0), minCalls = Math.min(10, window) } = breaker;
  if (minCalls > window) {
    throw new ConfigurationError(`${origin}: breaker.minCalls is larger than breaker.window, so it would never open.`);
  }
  return overlay<BreakerSettings>({ failureRate: 0.5, openMs: 30_000, window, minCalls }, breaker);
}
