import type { Attempt, OnEntry } from '../policies/attempt.js';
import { timed } from '../policies/timeout.js';
import { requireData } from '../schema/results/no-data.js';
import type { Handler, Tool } from '../tools/tool.js';
import { CallFailure } from '../types/errors.js';
import type { ToolContext } from '../types/tool-context.js';
import type { AttemptStage, CallInFlight } from './call-in-flight.js';
import { refuseIfGivenUp } from './context.js';
import { InterceptedAttempt } from './intercepted.js';

export const journalAttempt: AttemptStage = (_tool, next) => async (call, onEntry) => {
  if (call.stop.reason) throw call.stop.reason;
  call.attempts++;
  if (!call.hasStarted) {
    call.hasStarted = true;
    call.scope.recordStart(call);
    // A write that the store does not know of could run again after a crash, and a token could not be settled.
    const saved = call.isWrite || call.token ? call.run.journal.commit() : undefined;
    if (saved) await saved.catch(() => refuseUnsaved(call));
  }
  try {
    const value = await next(call, onEntry);
    requireData(value);
    [call.hasSucceeded, call.late] = [true, undefined];
    return value;
  } catch (error) {
    if (call.intercepted?.hasEntered !== false) call.failures.push(error);
    call.logUnexpected(error);
    throw error;
  } finally {
    // A cache has answered, or a pipe or an interceptor has stopped it short of the method.
    if (call.intercepted?.hasEntered === false) call.attempts--;
  }
};

function refuseUnsaved(call: CallInFlight): never {
  [call.attempts, call.hasStarted] = [0, false];
  throw new CallFailure('cancelled', 'Not run, because its start could not be saved.');
}

type Run = (context: ToolContext) => unknown;

/** A read is aborted when its run stops. A write is left to finish, so that its outcome is known. */
export function enterMethod({ policy, onlyStarts }: Tool, { method, intercept }: Handler): Attempt<CallInFlight> {
  const underTimeout = (call: CallInFlight, run: Run, onEntry: OnEntry | undefined): Promise<unknown> =>
    call.isWrite ? enterWrite(call, run, onEntry) : timed(call, policy.timeoutMs, call.stop, run, onEntry);
  const enter: Attempt<CallInFlight> = (call, onEntry) => {
    if (method) return underTimeout(call, (context) => method(call.args, context), onEntry);
    const attempt = (call.intercepted = new InterceptedAttempt(call));
    return underTimeout(call, (context) => attempt.run(intercept, context), onEntry).catch((error: unknown) => {
      attempt.abandon();
      throw error;
    });
  };
  // What such a method returns is not its result, and may well be no data.
  return onlyStarts ? (call, onEntry) => enter(call, onEntry).then(() => null) : enter;
}

async function enterWrite(call: CallInFlight, run: Run, onEntry: OnEntry | undefined): Promise<unknown> {
  const running = (call.running ??= new Set());
  let [context, result] = [] as [ToolContext?, Promise<unknown>?];
  const noteRunning: OnEntry = (ended) => {
    const forget = (): boolean => running.delete(ended);
    running.add((result = ended));
    ended.then(forget, forget);
    onEntry?.(ended);
  };
  try {
    return await timed(call, call.tool.policy.timeoutMs, undefined, (given) => run((context = given)), noteRunning);
  } catch (error) {
    if (running.has(result!) && !call.tool.onlyStarts) {
      const late = result!.then((value) => (refuseIfGivenUp(value, context!), requireData(value), value));
      (call.late = call.late ? Promise.any([call.late, late]) : late).catch(() => undefined);
    }
    throw error;
  }
}
