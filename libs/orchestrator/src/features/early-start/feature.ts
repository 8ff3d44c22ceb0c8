import type { RecoveryStage } from '../../call/call-in-flight.js';
import { hasLimit } from '../../plan/step.js';
import type { RunFeature } from '../../run/feature.js';
import { pick } from '../../util/json.js';
import { EarlyStarts } from './early-starts.js';

declare module '../../run/active-run.js' {
  interface ActiveRun {
    earlyStarts?: EarlyStarts;
  }
}

export const earlyStarts: RunFeature = {
  aroundAsk(run, question, next) {
    if (question.tools.length === 0) return next(question);
    const early = (run.earlyStarts = new EarlyStarts(run, run.state.turns + 1));
    return next({
      ...question,
      onCalls: (event) => (event.type === 'call_delta' ? early.add(event) : early.dropAll()),
    });
  },
  hasStarted: (run, step) => run.earlyStarts?.claim(step),
  arrange: (run, steps) => run.earlyStarts?.arrange(steps),
  afterTurn(run) {
    run.earlyStarts?.dropAll();
    run.earlyStarts = undefined;
  },
};

/** What is recorded of a call beside its outcome. */
const OF_THE_TRY = ['resolved', 'bytes', 'retries', 'lastFailure', 'fellBackFrom', 'endedAt'] as const;

export const takeEarlyRead: RecoveryStage = (next) => (call) => {
  const read = call.run.earlyStarts?.take(call.step);
  if (!read) return next(call);
  // It has its own place among the early reads, and may be waiting for a limit there.
  if (hasLimit(call.step)) call.seat?.leave();
  return read.result.then((result) => (Object.assign(call, pick(read.call, OF_THE_TRY)), result));
};
