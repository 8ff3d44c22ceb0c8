import { firstValueFrom, timer } from 'rxjs';
import { CallFailure } from '../types/errors.js';
import { digestOf } from '../util/portable-names.js';
import { failOnStop, untilStopped } from '../util/stop-signal.js';
import { laneOf, type PolicyStage, withPermit } from './attempt.js';
import { tooBusy } from './pool.js';

/** A place in a rate limit that all instances share. */
export interface Ticket {
  /** Resolves with 0 if the call may start now, or else with the time to wait before asking again. */
  redeem(): Promise<number>;
  /** The call has really started, so its period counts from now. */
  start(): void;
  giveBack(): void;
}

export interface SharedRates {
  ticketFor(name: string, calls: number, perMs: number): Promise<Ticket>;
}

const RETRY_MS = 500;

export const withRateLimit: PolicyStage = ({ policy: { rateLimit, maxWaitMs } }, next) => {
  if (!rateLimit) return next;
  return withPermit(next, async (call) => {
    const slot = await rateLimit.pool.acquire(await laneOf(call, rateLimit.key, maxWaitMs), call, maxWaitMs);
    return { use: () => slot.release(true), ended: () => slot.release(false) };
  });
};

/** The same limit, counted over all instances. While that count cannot be known, no call starts. */
export const withSharedRateLimit: PolicyStage = ({ policy: { tool, rateLimit, maxWaitMs } }, next) => {
  if (!rateLimit?.shared) return next;
  const { calls, perMs, name, key, shared } = rateLimit;
  return withPermit(next, async (call) => {
    const limit = digestOf(JSON.stringify([name ?? [tool], await laneOf(call, key, maxWaitMs)]), 32);
    const deadline = Date.now() + maxWaitMs;
    let ticket: Ticket | undefined;
    const ask = async (): Promise<number> => (ticket ??= await shared.ticketFor(limit, calls, perMs)).redeem();
    try {
      for (;;) {
        const waitMs = await untilStopped(
          ask().catch(() => undefined),
          call.stop,
        );
        if (waitMs === 0) return { use: () => ticket!.start() };
        if (Date.now() + (waitMs ?? RETRY_MS) > deadline) {
          throw waitMs === undefined
            ? new CallFailure(
                'wait_timeout',
                "The tool's rate limit cannot be checked at the moment. It was not called.",
              )
            : tooBusy(maxWaitMs);
        }
        await call.whileQueued(firstValueFrom(timer(waitMs ?? RETRY_MS).pipe(failOnStop(call.stop))));
      }
    } catch (error) {
      ticket?.giveBack();
      throw error;
    }
  });
};
