import type { CallInFlight } from '../../call/call-in-flight.js';
import {
  EXPIRED,
  finalOutcome,
  INTERRUPTED,
  outcomeWithoutAnswer,
  refused,
  wasInterrupted,
} from '../../call/outcome.js';
import type { ActiveRun } from '../../run/active-run.js';
import { toJson } from '../../schema/results/to-json.js';
import type { Tool } from '../../tools/tool.js';
import { type CallRecord, isWaiting } from '../../types/call-record.js';
import { EFFECTS } from '../../types/effects.js';
import type { Outcome } from '../../types/run.js';
import { runIdOfToken } from '../../types/settle-token.js';
import type { CheckedAnswer } from '../waiting/answer.js';
import { hasExpired } from '../waiting/kinds.js';

/** Sees to the doubts that a write has left or ended, once its outcome is recorded. */
export function followUp(run: ActiveRun, call: CallInFlight): void {
  const { outcome, token = call.earlierTry?.doubt?.token } = call.record;
  if (token === undefined) return;
  // An earlier run's try of the same write need not stay on an operator's list.
  if (outcome!.status === 'ok' && runIdOfToken(token) !== run.runId)
    run.settle({ token, result: outcome!.result ?? null });
  if (outcome!.status !== 'unknown') return;
  run.inbox!.deliver();
  if (call.late ?? call.askAgain) void lateAnswerOf(call).then((answer) => answer && run.settle({ token, ...answer }));
}

async function lateAnswerOf({ late, askAgain, scope }: CallInFlight): Promise<CheckedAnswer | undefined> {
  try {
    if (late) return { result: toJson(await late, scope.maxValueBytes) };
  } catch {
    // Its call has been reported as `unknown`, which still holds.
  }
  return askAgain?.();
}

/** The outcome that a call has unless its tool's `reconcile` knows better, if its method must not be entered again. */
export function doubtToReconcile(record: CallRecord, tool: Tool | undefined): Outcome | undefined {
  if (!tool?.reconcile || !wasInterrupted(record)) return undefined;
  if (isWaiting(record)) return hasExpired(record.waiting!) ? outcomeWithoutAnswer(record, EXPIRED) : undefined;
  const goesOn = EFFECTS[record.effect].isIdempotent || record.deferred;
  return goesOn ? undefined : finalOutcome(record, refused(INTERRUPTED), true);
}
