import type { CallInFlight, RecoveryPipeline, RecoveryStage, Result } from '../../call/call-in-flight.js';
import { EFFECTS } from '../../types/effects.js';
import { withoutToken } from '../../types/settle-token.js';
import { outcomeOfAnswer } from './answer.js';
import { FOR_RESULT, waitForResult } from './for-result.js';
import type { WaitingKind } from './kinds.js';
import { hasSettlement, inheritedSettlement } from './settlements.js';

/** A deferred tool waits for `settle()`, as soon as its method has started the work. */
export const waitingForSettle: WaitingKind = {
  ...FOR_RESULT,
  isForOwner: () => false,
  stage: ({ deferred }, next) => {
    if (!deferred) return next;
    return async (call) => {
      // The try that it is to repeat may have been settled while the model was thinking.
      const earlier = call.record.token ? undefined : call.earlierTry?.doubt;
      const known = earlier && (await inheritedSettlement(call.run, earlier.token));
      if (known?.result !== undefined) return outcomeOfAnswer(call.record, known);
      if (known) call.earlierTry = undefined;
      const token = call.takeToken();
      const result = await next(call);
      const hasStarted = 'status' in result && result.status === 'ok' && call.hasSucceeded;
      return hasStarted ? waitForResult(call, 'settle', deferred) : withoutToken(result, token);
    };
  },
};

export const awaitSettlement: RecoveryStage = (next) => (call) =>
  call.record.deferred ? withSettlement(call, next) : next(call);

async function withSettlement(call: CallInFlight, next: RecoveryPipeline): Promise<Result | undefined> {
  const { run, record, tool } = call;
  // A method that a crash cut off may have handed its token on. It is not run again if that is unsafe, or has been answered.
  const mayRunAgain = EFFECTS[record.effect].isIdempotent && !run.root.settlements?.has(record.token);
  if (record.token && !call.unknownOutcome && !mayRunAgain) {
    [call.ownKey, call.attempts] = [record.key!, 1];
    return waitForResult(call, 'settle', tool?.deferred);
  }
  const result = await next(call);
  // Its result may have come already, and then counts for more than what became of the method.
  const isSettled = result && 'status' in result && call.token && (await hasSettlement(run, call.token));
  return isSettled ? waitForResult(call, 'settle') : result;
}
