import { type Effect, EFFECTS } from '../types/effects.js';
import { ConfigurationError } from '../types/errors.js';
import { overlay, shape } from '../util/check-options.js';
import { Breaker, type SharedBreakers } from './breaker.js';
import { isBusinessError } from './classify-error.js';
import {
  type BreakerOptions,
  type BreakerSettings,
  CONCURRENCY,
  type ConcurrencyOptions,
  RATE_LIMIT,
  type RateLimitOptions,
  type ResilienceOptions,
  type RetryOptions,
} from './options.js';
import type { Pool } from './pool.js';
import type { SharedRates } from './rate-limit.js';
import type { SharedPools } from './shared-pools.js';

export const DEFAULT_MAX_WAIT_MS = 60_000;

/** The longest wait for a function of the application's that belongs to no tool. */
export const maxWaitOf = ({ resilience }: { resilience?: ResilienceOptions }): number =>
  resilience?.maxWaitMs ?? DEFAULT_MAX_WAIT_MS;

/** A tool's options after merging, with every default filled in and the state that its calls share. */
export interface Policy {
  tool: string;
  effect: Effect;
  timeoutMs: number;
  maxWaitMs: number;
  retry?: Required<RetryOptions>;
  breaker?: Breaker;
  mapError?: (error: unknown) => Promise<unknown>;
  fallback?: ResilienceOptions['fallback'];
  rateLimit?: RateLimitOptions & { pool: Pool; shared?: SharedRates };
  concurrency?: ConcurrencyOptions & { pool: Pool };
}

export interface ResilienceLayers {
  module?: ResilienceOptions;
  class?: ResilienceOptions;
  method?: ResilienceOptions;
}

/** What tools share: in this process, and with other instances. */
export interface SharedLimits {
  pools: SharedPools;
  rates?: SharedRates;
  breakers?: SharedBreakers;
}

export function createPolicy(
  { name, origin, effect: declared }: { name: string; origin: string; effect?: Effect },
  layers: ResilienceLayers,
  { pools, rates, breakers }: SharedLimits,
): Policy {
  if (!declared && (layers.method?.retry || layers.method?.fallback !== undefined)) {
    throw new ConfigurationError(
      `${origin} sets retry or fallback but declares no effect, so it counts as a write. ` +
        `Add effect: 'read', 'idempotent-write' or 'write'.`,
    );
  }
  const all = [layers.module, layers.class, layers.method];
  const { timeoutMs = 10_000, maxWaitMs = DEFAULT_MAX_WAIT_MS, fallback } = overlay<ResilienceOptions>({}, ...all);
  const rate = mergeSection(all.map((layer) => layer?.rateLimit)) as RateLimitOptions | undefined;
  const concurrency = mergeSection(all.map((layer) => layer?.concurrency)) as ConcurrencyOptions | undefined;
  if (rate) shape(RATE_LIMIT, ['calls', 'perMs'])(rate, `${origin}: rateLimit`);
  if (concurrency) shape(CONCURRENCY, ['limit'])(concurrency, `${origin}: concurrency`);
  const breaker = resolveBreaker(origin, all);
  const user = { name, origin };
  return {
    tool: name,
    effect: declared ?? 'write',
    timeoutMs,
    maxWaitMs,
    retry: declared && resolveRetry(declared, layers),
    breaker: breaker && new Breaker(breaker, name, breakers),
    fallback: declared && fallback,
    mapError: mergeMappers(all.flatMap((layer) => layer?.mapError ?? []).reverse()),
    rateLimit: rate && {
      ...rate,
      pool: pools.join(user, 'rate limit', rate.name, rate.calls, rate.perMs),
      shared: rates,
    },
    concurrency: concurrency && {
      ...concurrency,
      pool: pools.join(user, 'concurrency pool', concurrency.name, concurrency.limit),
    },
  };
}

/** A method's own `mapError` does not hide the module's: each is asked, until one knows the error. */
function mergeMappers(mappers: NonNullable<ResilienceOptions['mapError']>[]): Policy['mapError'] {
  if (mappers.length === 0) return undefined;
  return async (error) => {
    for (const mapper of mappers) {
      const mapped = await mapper(error);
      if (isBusinessError(mapped)) return mapped;
    }
    return undefined;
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
  const { isIdempotent } = EFFECTS[effect];
  const moduleRetry = layers.module?.retry;
  const inherited = !isIdempotent && moduleRetry ? { ...moduleRetry, when: undefined } : moduleRetry;
  const retry = mergeSection<RetryOptions>([{}, inherited, layers.class?.retry, layers.method?.retry]);
  if (!retry || (!isIdempotent && !retry.when)) return undefined;
  return overlay<Required<RetryOptions>>({ maxAttempts: 3, delayMs: 100, when: () => true }, retry);
}

function resolveBreaker(origin: string, layers: (ResilienceOptions | undefined)[]): BreakerSettings | undefined {
  const breaker = mergeSection<BreakerOptions>([{}, ...layers.map((layer) => layer?.breaker)]);
  if (!breaker) return undefined;
  const { window = Math.max(20, breaker.minCalls ?? 0), minCalls = Math.min(10, window) } = breaker;
  if (minCalls > window) {
    throw new ConfigurationError(`${origin}: breaker.minCalls is larger than breaker.window, so it would never open.`);
  }
  return overlay<BreakerSettings>({ failureRate: 0.5, openMs: 30_000, window, minCalls }, breaker);
}
