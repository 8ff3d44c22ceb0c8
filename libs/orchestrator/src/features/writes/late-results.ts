import type { CallInFlight } from '../../call/call-in-flight.js';
import { INTERRUPTED, outcomeAfterCrash, refused, wasInterrupted } from '../../call/outcome.js';
import type { ActiveRun } from '../../run/active-run.js';
import type { Fact } from '../../run/state/facts.js';
import { toJson } from '../../schema/results/to-json.js';
import type { Tool } from '../../tools/tool.js';
import { callOf, type CallRecord, hasExpired, isWaiting } from '../../types/call-record.js';
import { EFFECTS } from '../../types/effects.js';
import type { Outcome } from '../../types/run.js';
import { runIdOfToken } from '../../types/settle-token.js';
import type { CheckedAnswer } from '../waiting/answer.js';
import { EXPIRED, outcomeWithoutAnswer } from '../waiting/for-result.js';
import { settleOwn } from '../waiting/settlements.js';

/** Once a write's outcome is recorded: settles an earlier try of it, or waits for what its method may still give. */
export function followUp(run: ActiveRun, call: CallInFlight): void {
  const { outcome, token = call.earlierTry?.doubt?.token } = call.record;
  if (!outcome || !call.isWrite || token === undefined) return;
  // An earlier run's try of the same write need not stay on an operator's list.
  if (outcome.status === 'ok' && runIdOfToken(token) !== run.runId)
    settleOwn(run, { token, result: outcome.result ?? null });
  if (outcome.status === 'unknown' && (call.late ?? call.askAgain))
    void lateAnswerOf(call).then((answer) => answer && settleOwn(run, { token, ...answer }));
}

/** The process that has taken the run over cannot know how a write ended here. An error of one that it may retry says nothing. */
export function passOn(run: ActiveRun, fact: Fact): void {
  if (fact.type !== 'call_settled' || fact.answeredBy) return;
  const { token, effect, deferred } = callOf(run.calls, fact.id);
  const { status, result = null, error, mayBePartial } = fact.outcome;
  if (token === undefined || deferred) return;
  if (status === 'ok') settleOwn(run, { token, result });
  else if (status === 'failed' && !mayBePartial && !EFFECTS[effect].isIdempotent)
    settleOwn(run, { token, error: error!.message });
}

async function lateAnswerOf({ late, askAgain, run }: CallInFlight): Promise<CheckedAnswer | undefined> {
  try {
    if (late) return { result: toJson(await late, run.maxValueBytes) };
  } catch {
    // Its call has been reported as `unknown`, which still holds.
  }
  return askAgain?.();
}

/** The outcome that a call has unless its tool's `reconcile` knows better, if its method must not be entered again. */
export function outcomeToReconcile(record: CallRecord, tool: Tool | undefined): Outcome | undefined {
  if (!tool?.reconcile || !wasInterrupted(record)) return undefined;
  if (isWaiting(record)) return hasExpired(record.waiting!) ? outcomeWithoutAnswer(record, EXPIRED) : undefined;
  const goesOn = EFFECTS[record.effect].isIdempotent || record.deferred;
  return goesOn ? undefined : outcomeAfterCrash(refused(INTERRUPTED));
}
