import type { CallInFlight } from '../../call/call-in-flight.js';
import { outcomeFact } from '../../call/record.js';
import { usesFallback } from '../../plan/evaluate/inputs.js';
import type { WaitOptions } from '../../tools/options.js';
import type { CallRecord } from '../../types/call-record.js';
import { EFFECTS } from '../../types/effects.js';
import { CallFailure } from '../../types/errors.js';
import type { Waiting } from '../../types/planned-call.js';
import type { AwaitedCall, CallError, Outcome } from '../../types/run.js';
import type { WaitingKind } from './kinds.js';

/** Why a call no longer waits for its run's owner. */
export const NEW_MESSAGE_INSTEAD = 'The user sent a new message instead.';

export const EXPIRED = new CallFailure('expired', 'No result came in time.');

/** For a call whose result did not come. Whoever was asked for a write may have made it all the same. */
export function outcomeWithoutAnswer({ effect, attempts = 0 }: CallRecord, { code, message }: CallError): Outcome {
  return { status: EFFECTS[effect].isWrite ? 'unknown' : 'failed', error: { code, message }, attempts };
}

/** What the kinds share whose result comes from outside. */
export const FOR_RESULT: Omit<WaitingKind, 'isForOwner'> = {
  status: 'waiting',
  outcomeIfStopped: outcomeWithoutAnswer,
  giveUp: (call, by) =>
    outcomeFact(
      call,
      outcomeWithoutAnswer(call, by === undefined ? EXPIRED : { code: 'cancelled', message: NEW_MESSAGE_INSTEAD }),
    ),
};

/** What a stage gives to park such a call. `option` is its tool's. */
export function waitForResult(call: CallInFlight, on: AwaitedCall['on'], option?: boolean | WaitOptions): Waiting {
  const fromFallback = usesFallback(call.step, call.run.calls) || undefined;
  const { expiresMs } = typeof option === 'object' ? option : {};
  call.kept = { key: call.idempotencyKey, attempts: call.attempts, fromFallback };
  return { on, expiresAt: expiresMs && Date.now() + expiresMs };
}
