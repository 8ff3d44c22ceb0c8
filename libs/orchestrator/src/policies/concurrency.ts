import { EFFECTS } from '../types/effects.js';
import { laneOf, type PolicyStage, withPermit } from './attempt.js';

/** A read that has not ended after this many of its timeouts is given up for lost. */
const TIMEOUTS_UNTIL_LOST = 10;

/** A slot is held until the method really ends, also after its timeout. */
export const withConcurrency: PolicyStage = ({ policy: { concurrency, maxWaitMs, timeoutMs, effect } }, next) => {
  if (!concurrency) return next;
  return withPermit(next, async (call) => {
    const slot = await concurrency.pool.acquire(await laneOf(call, concurrency.key, maxWaitMs), call, maxWaitMs);
    let lostAt: number | undefined;
    let timer: NodeJS.Timeout | undefined;
    const release = (): void => {
      clearTimeout(timer);
      lostAt = undefined;
      slot.release(true);
    };
    return {
      use: (methodEnded) => {
        lostAt = Date.now() + TIMEOUTS_UNTIL_LOST * timeoutMs;
        methodEnded.then(release, release);
      },
      ended: (isUsed) => {
        if (!isUsed) return release();
        if (lostAt === undefined) return;
        slot.markHung();
        // A write may still take effect, and its pool may be what keeps two of them apart.
        if (!EFFECTS[effect].isWrite) timer = setTimeout(release, Math.min(lostAt - Date.now(), 2 ** 31 - 1)).unref();
      },
    };
  });
};
