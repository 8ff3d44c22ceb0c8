import type { StepStage } from '../../call/call-in-flight.js';
import { findBlocker } from '../../plan/evaluate/inputs.js';
import type { RunFeature } from '../../run/feature.js';
import { callOf, hasExpired, isWaiting } from '../../types/call-record.js';
import { outcomeToReconcile } from '../writes/late-results.js';
import { WAITING_KINDS } from './kinds.js';
import { settleLate } from './late-settlements.js';
import { Settlements } from './settlements.js';
import { waitingCalls } from './waiting-calls.js';

export const waiting: RunFeature = {
  onResume(run) {
    for (const { callId, on } of waitingCalls(run.calls).filter(hasExpired)) {
      const call = callOf(run.calls, callId);
      if (!outcomeToReconcile(call, run.settings.toolset.findAny(call.tool)))
        run.record(WAITING_KINDS[on].giveUp(call));
    }
  },
  onMail: (run, mail) => (run.settlements ??= new Settlements(run)).add(mail),
  afterCall(run, { record }) {
    if (!record.outcome || record.outcome.status === 'unknown') run.root.settlements?.deliver();
  },
  outcomeIfClosed: (_run, call, { error }) =>
    call.waiting && WAITING_KINDS[call.waiting.on].outcomeIfStopped?.(call, error!),
  index({ calls }) {
    const first = waitingCalls(calls).reduce((time, { expiresAt = Infinity }) => Math.min(time, expiresAt), Infinity);
    return first === Infinity ? undefined : { expiresAt: first };
  },
  isDue: ({ calls }) => waitingCalls(calls).some(hasExpired),
  readLate: settleLate,
};

/** An approval that was asked for ahead of its turn is of no use once the steps before it have failed. */
export const holdWhileWaiting: StepStage = (next) => (call) => {
  const { record, step, run } = call;
  const waits =
    isWaiting(record) &&
    !record.child &&
    !outcomeToReconcile(record, step.tool) &&
    !(record.wasAskedAhead && findBlocker(step, run.calls));
  return waits ? Promise.resolve() : next(call);
};
