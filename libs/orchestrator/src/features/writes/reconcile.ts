import { AsyncResource } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import type { CallInFlight, Stage } from '../../call/call-in-flight.js';
import { argumentsOf, callToolFunction } from '../../call/tool-functions.js';
import type { ActiveRun } from '../../run/active-run.js';
import { toJson } from '../../schema/results/to-json.js';
import { EFFECTS } from '../../types/effects.js';
import { withoutToken } from '../../types/settle-token.js';
import { deepCopy } from '../../util/json.js';
import { logFailure } from '../../util/log.js';
import { bytesOf } from '../../util/sizes.js';
import { StopSignal, within } from '../../util/stop-signal.js';
import { checkAnswer, type CheckedAnswer, errorAnswer, outcomeOfAnswer } from '../waiting/answer.js';
import { hasSettlement, settleOwn } from '../waiting/settlements.js';

declare module '../../call/call-in-flight.js' {
  interface CallInFlight {
    /** Asks `reconcile` once more, when the method has ended. */
    askAgain?: () => Promise<CheckedAnswer | undefined>;
  }
}

const POLL_MS = 500;
const MOST_GRACE_MS = 10_000;
const NEVER_ENTERED = 'Not run, because its run was taken over first.';

/** Asks the tool what became of a write that would be `unknown`. It is inside the hooks and guards, which set its context. */
export const reconcileWrite: Stage = ({ reconcile, spec, policy }, next, handler) => {
  if (!reconcile) return next;

  const ask = async (call: CallInFlight, sent: unknown): Promise<CheckedAnswer | undefined> => {
    try {
      const args = await argumentsOf(call, handler).catch(() => sent);
      const answer = await callToolFunction(
        reconcile,
        call.tool.isRequest ? { ...(args as object), ...call.pinned } : sent,
        call,
        handler,
      );
      if (answer === undefined || answer === null) return undefined;
      checkAnswer(answer, 'Its answer');
      // As from `{ result: await find() }`, which has found nothing.
      if (answer.error === undefined && (answer.result ?? null) === null) throw new Error('Its result is empty.');
      if (answer.error !== undefined) return errorAnswer(answer.error, call.token);
      return { result: withoutToken(toJson(answer.result, call.run.maxValueBytes), call.token) };
    } catch (error) {
      logFailure(
        `reconcile of ${spec.name} failed, so call ${call.step.id} of run ${call.run.runId} is unknown`,
        error,
      );
      return undefined;
    }
  };

  return async (call) => {
    const { record, run, earlierTry } = call;
    const [processes, isFirstTry] = [
      record.waiting?.on === 'settle' ? [] : [...(record.processes ?? [])],
      record.key === undefined,
    ];
    // A method may change its arguments.
    const sent = deepCopy(call.args);
    const token = call.takeToken();
    const result = call.unknownOutcome ?? (await next(call));
    if ('on' in result) return result;
    if (result.status !== 'unknown') {
      // Its start may have been saved all the same, and another process would then wait for this one.
      if (isFirstTry && record.key && call.attempts === 0 && !EFFECTS[spec.effect].isIdempotent)
        settleOwn(run, { token, error: NEVER_ENTERED });
      return result;
    }

    let isRunning = !!call.late || !!call.running?.size;
    // A late value counts as running too, since a hook may be about to commit it.
    const ended = Promise.allSettled([call.late ?? Promise.resolve(), ...(call.running ?? [])]).then(
      () => (isRunning = false),
    );
    // Nothing is known here of the method of an earlier call with the same key.
    const followsOther = isFirstTry && !!earlierTry && !earlierTry.hasFailed;
    const askNow = async (): Promise<Heard> => {
      // In this order, since a method could take effect and end between the answer and the look.
      const hasEnded = !isRunning && !followsOther && (await haveEnded(run, processes));
      const answer = await ask(call, sent);
      return answer?.error !== undefined && !hasEnded ? 'too early' : answer;
    };
    // A method that heeds its signal ends in a moment. Until it has, its transaction may show what it will roll back.
    if (isRunning)
      await within(ended, new StopSignal(), Math.min(policy.timeoutMs, MOST_GRACE_MS), '').catch(() => undefined);
    if (isRunning) call.askAgain = AsyncResource.bind(() => ended.then(askNow).then(unlessTooEarly));
    const answer = unlessTooEarly(await (call.unknownOutcome ? untilProcessEnds(call, askNow) : askNow()));
    if (!answer) return result;
    call.bytes += call.scope.bytes.take(bytesOf(answer.result));
    return { ...outcomeOfAnswer(record, answer), attempts: call.attempts, reconciled: true };
  };
};

type Heard = CheckedAnswer | 'too early' | undefined;
const unlessTooEarly = (heard: Heard): CheckedAnswer | undefined => (heard === 'too early' ? undefined : heard);

async function haveEnded({ journal }: ActiveRun, processes: readonly string[]): Promise<boolean> {
  const coordinator = journal.saved?.access.coordinator;
  return processes.length === 0 || !coordinator?.haveEnded || coordinator.haveEnded(processes).catch(() => false);
}

/** A process that lost its run while it was frozen may yet make the write. It then settles the call itself. */
async function untilProcessEnds(call: CallInFlight, askNow: () => Promise<Heard>): Promise<Heard> {
  for (const until = Date.now() + call.tool.policy.maxWaitMs; !call.stop.reason; await sleep(POLL_MS)) {
    const heard = await askNow();
    if (heard !== 'too early' || Date.now() > until || (await hasSettlement(call.run, call.token!))) return heard;
  }
  throw call.stop.reason;
}
