import { setTimeout as sleep } from 'node:timers/promises';
import { CallFailure } from '../types/errors.js';
import { StopSignal, tookTooLong } from '../util/stop-signal.js';
import type { CallInFlight } from './call-in-flight.js';
import { triedAgain } from './intercepted.js';

const ALREADY_ENDED = new CallFailure('cancelled', 'The call has already ended.');

/**
 * Runs `wrapper`, the user's hook, around `rest`. Whatever the wrapper does:
 * - it cannot repeat a write: once the method was entered, `proceed` gives the first answer again;
 * - it cannot hang the run: it has `maxWaitMs` before `rest` and as much after, and cannot proceed any later;
 * - it hears of a write that timed out only when the method has ended, and how, so that it commits or rolls back all of it;
 * - this does not settle while the method may still answer.
 */
export async function supervise<T>(
  call: CallInFlight,
  who: string,
  rest: () => Promise<T>,
  wrapper: (proceed: () => Promise<T>) => Promise<unknown>,
): Promise<unknown> {
  const { maxWaitMs } = call.tool.policy;
  const [outerStop, stop] = [call.stop, new StopSignal()];
  const hasWritten = (): boolean => call.isWrite && call.attempts > 0;
  const ended = Promise.withResolvers();
  let answer: Promise<T> | undefined;
  let told: Promise<T> | undefined;
  let isInside = false;

  call.stop = stop;
  const watchdog = setTimeout(() => isInside || ended.reject(tookTooLong(who, maxWaitMs)), maxWaitMs);
  const ignoreStop = outerStop.onStop((reason) => {
    stop.stop(reason);
    // The wrapper may still have to finish what the method did, as by a commit.
    if (!hasWritten() && !call.hasSucceeded) ended.reject(reason);
  });
  const leave = (): void => {
    isInside = false;
    if (call.stop === stop) watchdog.refresh();
  };
  const proceed = (): Promise<T> => {
    if (told && !isInside && call.isWrite && call.hasSucceeded) ended.reject(triedAgain(who));
    if (told && (isInside || hasWritten())) return told;
    isInside = true;
    call.fellBackFrom = undefined;
    answer = stop.reason ? Promise.reject(stop.reason) : rest();
    answer.then(leave, leave);
    told = call.isWrite ? answer.catch(onceMethodHasEnded) : answer;
    // The wrapper may never look at it.
    told.catch(() => undefined);
    return told;
  };
  const onceMethodHasEnded = (error: unknown): Promise<T> => {
    const { late, running } = call;
    if (!late && !running?.size) throw error;
    ended.reject(error);
    const fail = (): Promise<never> => Promise.reject(error);
    const end = (late ?? fail()).catch(() => Promise.allSettled(running!).then(fail));
    const heard = Promise.race([end, sleep(maxWaitMs, undefined, { ref: false }).then(fail)]);
    if (late)
      (call.late = Promise.allSettled([heard, wrapped])
        .then(() => heard)
        .then(() => wrapped)).catch(() => undefined);
    return heard as Promise<T>;
  };

  let wrapped: Promise<unknown>;
  try {
    (wrapped = wrapper(proceed)).then(ended.resolve, ended.reject);
    return await ended.promise;
  } finally {
    ignoreStop();
    stop.stop(ALREADY_ENDED);
    if (isInside) await answer?.catch(() => undefined);
    clearTimeout(watchdog);
    call.stop = outerStop;
  }
}
