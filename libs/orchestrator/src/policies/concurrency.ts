import { laneOf, type PolicyStage, withPermit } from './attempt.js';

/** A slot is held until the method really ends, also after its timeout. */
export const withConcurrency: PolicyStage = ({ policy: { concurrency, maxWaitMs } }, next) => {
  if (!concurrency) return next;
  return withPermit(next, async (call) => {
    const release = await concurrency.pool.acquire(laneOf(call, concurrency.key), call.stop, maxWaitMs);
    return { use: (methodEnded) => void methodEnded.then(release, release), unused: release };
  });
};
