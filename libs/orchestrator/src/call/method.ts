import { CallFailure } from '../core/errors.js';
import type { Attempt } from '../policies/attempt.js';
import { timed } from '../policies/timeout.js';
import { requireData } from '../schema/no-data.js';
import type { Handler, Tool } from '../tools/tool.js';
import type { AttemptStage, CallInFlight } from './call-in-flight.js';

export const journalAttempt: AttemptStage = (_tool, next) => async (call, onEntry) => {
  if (call.stop.reason) throw call.stop.reason;
  if (++call.attempts === 1) {
    call.scope.recordStart(call);
    // A write that the store does not know of could run again after a crash, and a token could not be settled.
    const saved = call.isWrite || call.token ? call.scope.commit() : undefined;
    if (saved) await saved.catch(() => refuseUnsaved(call));
  }
  try {
    const value = await next(call, onEntry);
    // Before an interceptor can make `{}` of it.
    requireData(value);
    call.hasSucceeded = true;
    return value;
  } catch (error) {
    call.failures.push(error);
    call.logUnexpected(error);
    throw error;
  }
};

function refuseUnsaved(call: CallInFlight): never {
  call.attempts = 0;
  throw new CallFailure('cancelled', 'Not run, because its start could not be saved.');
}

/** A read is aborted when its run stops. A write is left to finish, so that its outcome is known. */
export function enterMethod({ policy, waits }: Tool, handler: Handler): Attempt<CallInFlight> {
  const enter: Attempt<CallInFlight> = (call, onEntry) => {
    const method = handler.method ?? call.method!;
    return timed(
      call,
      policy.timeoutMs,
      call.isWrite ? undefined : call.stop,
      (context) => method(call.args, context),
      call.isWrite ? (result) => [noteRunning(call, result), onEntry?.(result)] : onEntry,
    );
  };
  // What a deferred method returns is not its result, and may well be no data.
  return waits ? (call, onEntry) => enter(call, onEntry).then(() => null) : enter;
}

function noteRunning(call: CallInFlight, result: Promise<unknown>): void {
  const forget = (): boolean => call.running!.delete(result);
  (call.running ??= new Set()).add(result);
  result.then(forget, forget);
}
