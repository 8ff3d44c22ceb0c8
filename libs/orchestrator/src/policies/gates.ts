import type { OnEntry } from './attempt.js';
import { isOutage } from './classify-error.js';
import { waitForTurn } from './cluster-rate.js';
import type { Invocation } from './invocation.js';
import type { KeyFunction } from './options.js';

export type Attempt = (onEntry?: OnEntry) => Promise<unknown>;

/** What an attempt must have before it starts. */
interface Permit {
  use: OnEntry;
  unused?(): void;
}

/** Puts the limits and the breaker before each attempt, innermost first. */
export function withGates(invocation: Invocation, attempt: Attempt): Attempt {
  const rateKey = keyOf(invocation, invocation.policy.rateLimit?.key);
  // The shared turn comes last: if it had to wait for anything else, it would no longer be in its period.
  let gated = withClusterRate(invocation, attempt, rateKey);
  gated = withConcurrency(invocation, gated);
  gated = withRateLimit(invocation, gated, rateKey);
  return withBreaker(invocation, gated);
}

/** Worked out once a call, before the method can change the arguments. */
function keyOf(invocation: Invocation, key: KeyFunction | undefined): string {
  return key ? String(key(invocation.args, invocation.context())) : '';
}

function withPermit(attempt: Attempt, obtain: () => Promise<Permit>): Attempt {
  return async (onEntry) => {
    const permit = await obtain();
    let isUsed = false;
    try {
      return await attempt((methodEnded) => {
        isUsed = true;
        permit.use(methodEnded);
        onEntry?.(methodEnded);
      });
    } finally {
      if (!isUsed) permit.unused?.();
    }
  };
}

function withClusterRate(invocation: Invocation, attempt: Attempt, key: string): Attempt {
  const { clusterRates, policy } = invocation.protection;
  if (!clusterRates || !policy.rateLimit) return attempt;
  return withPermit(attempt, async () => {
    const ticket = await waitForTurn(invocation, clusterRates, key);
    return { use: () => ticket.start() };
  });
}

function withConcurrency(invocation: Invocation, attempt: Attempt): Attempt {
  const { concurrency: pool } = invocation.protection.pools;
  if (!pool) return attempt;
  const { stop, policy } = invocation;
  const key = keyOf(invocation, policy.concurrency?.key);
  return withPermit(attempt, async () => {
    const release = await pool.acquire(key, stop, policy.maxWaitMs);
    return { use: (methodEnded) => void methodEnded.then(release, release), unused: release };
  });
}

function withRateLimit(invocation: Invocation, attempt: Attempt, key: string): Attempt {
  const { rate: pool } = invocation.protection.pools;
  if (!pool) return attempt;
  const { stop, policy } = invocation;
  return withPermit(attempt, async () => {
    const release = await pool.acquire(key, stop, policy.maxWaitMs);
    return { use: () => setTimeout(release, policy.rateLimit!.perMs).unref(), unused: release };
  });
}

function withBreaker(invocation: Invocation, attempt: Attempt): Attempt {
  const { breaker } = invocation.protection;
  if (!breaker) return attempt;
  const key = keyOf(invocation, breaker.settings.key);
  return async () => {
    const report = breaker.admit(key);
    try {
      const value = await attempt();
      report('success');
      return value;
    } catch (error) {
      report(isOutage(error) ? 'failure' : 'ignored');
      throw error;
    }
  };
}
