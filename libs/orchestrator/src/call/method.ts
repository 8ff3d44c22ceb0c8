import { CallFailure } from '../core/errors.js';
import type { ToolContext } from '../core/tool-context.js';
import type { Attempt, OnEntry } from '../policies/attempt.js';
import { timed } from '../policies/timeout.js';
import { requireData } from '../schema/no-data.js';
import type { Handler, Method, Tool } from '../tools/tool.js';
import type { AttemptStage, CallInFlight } from './call-in-flight.js';
import { hasReadSignal } from './context.js';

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
    [call.hasSucceeded, call.late] = [true, undefined];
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
    if (call.isWrite) return enterWrite(call, method, onEntry);
    return timed(call, policy.timeoutMs, call.stop, (context) => method(call.args, context), onEntry);
  };
  // What a deferred method returns is not its result, and may well be no data.
  return waits ? (call, onEntry) => enter(call, onEntry).then(() => null) : enter;
}

async function enterWrite(call: CallInFlight, method: Method, onEntry: OnEntry | undefined): Promise<unknown> {
  const running = (call.running ??= new Set());
  let [context, result] = [] as [ToolContext?, Promise<unknown>?];
  const noteRunning: OnEntry = (ended) => {
    const forget = (): boolean => running.delete(ended);
    running.add((result = ended));
    ended.then(forget, forget);
    onEntry?.(ended);
  };
  try {
    const run = (given: ToolContext): unknown => method(call.args, (context = given));
    return await timed(call, call.tool.policy.timeoutMs, undefined, run, noteRunning);
  } catch (error) {
    if (running.has(result!) && !call.tool.waits) {
      const late = result!.then((value) => lateValue(value, context!));
      (call.late = call.late ? Promise.any([call.late, late]) : late).catch(() => undefined);
    }
    throw error;
  }
}

function lateValue(value: unknown, context: ToolContext): unknown {
  // As in `if (call.signal.aborted) return;`.
  if ((value === undefined || value === null) && hasReadSignal(context)) throw new Error('It may have given up.');
  requireData(value);
  return value;
}
