import { firstValueFrom, timer } from 'rxjs';
import { CallFailure } from '../core/errors.js';
import { digestOf } from '../core/portable-names.js';
import { failOnStop, untilStopped } from '../core/stop-signal.js';
import type { SharedRates, Ticket } from '../durable/coordinator.js';
import type { Invocation } from './invocation.js';
import { tooBusy } from './pool.js';

const RETRY_MS = 500;

/** Waits until the rate limit of all instances lets the call start. While that cannot be known, the call does not. */
export async function waitForTurn(invocation: Invocation, rates: SharedRates, key: string): Promise<Ticket> {
  const { stop, policy, protection } = invocation;
  const { calls, perMs, name } = policy.rateLimit!;
  const limit = digestOf(JSON.stringify([name ?? [protection.tool], key]), 32);
  const deadline = Date.now() + policy.maxWaitMs;
  let ticket: Ticket | undefined;
  const ask = async (): Promise<number> => (ticket ??= await rates.ticketFor(limit, calls, perMs)).redeem();
  try {
    for (;;) {
      const waitMs = await untilStopped(
        ask().catch(() => undefined),
        stop,
      );
      if (waitMs === 0) return ticket!;
      if (Date.now() + (waitMs ?? RETRY_MS) > deadline) {
        throw waitMs === undefined
          ? new CallFailure('wait_timeout', "The tool's rate limit cannot be checked at the moment. It was not called.")
          : tooBusy(policy.maxWaitMs);
      }
      await firstValueFrom(timer(waitMs ?? RETRY_MS).pipe(failOnStop(stop)));
    }
  } catch (error) {
    ticket?.giveBack();
    throw error;
  }
}
