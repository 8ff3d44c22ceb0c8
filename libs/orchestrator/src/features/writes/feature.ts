import type { RecoveryStage } from '../../call/call-in-flight.js';
import { outcomeAfterCrash, wasInterrupted } from '../../call/outcome.js';
import { describeCalls } from '../../prompt/summary.js';
import type { ActiveRun } from '../../run/active-run.js';
import type { RunFeature } from '../../run/feature.js';
import { callOf, type CallRecord, isGroup } from '../../types/call-record.js';
import { textOf } from '../../types/messages.js';
import { newToken } from '../../types/settle-token.js';
import { followUp, outcomeToReconcile, passOn } from './late-results.js';
import { ledgerOf } from './ledger/turn-ledger.js';
import { callsInDoubt, mayHaveTakenEffect } from './ledger/unknown-writes.js';
import { unknownWritesIn } from './unknown-in-messages.js';

/** Keeps a write from being made twice, and gives one that is `unknown` a way to be settled. */
export const writes: RunFeature = {
  onCreate(run, started, task) {
    if ('input' in task) started.unknownWrites = unknownWritesIn(task.input, run.settings.toolset);
  },
  answerIfSilent,
  onExpansion: (run, expansion) => ledgerOf(run).noteExpansion(expansion),
  beforeRecord(run, fact) {
    if (fact.type === 'paused' && run.memory) fact.heldWrites = ledgerOf(run).heldWrites();
    if (fact.type !== 'call_settled' || fact.outcome.status !== 'unknown') return;
    const call = callOf(run.calls, fact.id);
    if (isGroup(call)) return;
    fact.token ??= call.token ?? newToken(run.runId);
    run.openMailbox();
  },
  afterCall: followUp,
  outcomeIfClosed: (_run, call, outcome) =>
    !call.waiting && wasInterrupted(call) ? outcomeAfterCrash(outcome) : undefined,
  onLost: passOn,
  index: (state) => ({ hasDoubt: callsInDoubt(state).length > 0 }),
};

export const recoverWrite: RecoveryStage = (next) => (call) => {
  if (!wasInterrupted(call.record)) return next(call);
  const known = (call.unknownOutcome = outcomeToReconcile(call.record, call.tool));
  return next(call).then((result) => {
    if (!result || 'on' in result) return result;
    return known && !result.reconciled ? known : outcomeAfterCrash(result);
  });
};

/** Some models have nothing more to say after a write. Failing the run then would tell its user that nothing was done. */
function answerIfSilent({ state: { calls, messages, turns } }: ActiveRun): string | undefined {
  const all = [...calls.values()].filter(({ items }) => !items);
  const isOk = ({ outcome }: CallRecord): boolean => outcome?.status === 'ok';
  if (!all.some((call) => isOk(call) && (call.repeatable ? !call.claimsToRead : mayHaveTakenEffect(call))))
    return undefined;
  // Words that came with the last calls hold only if those all went well.
  const said = all.every((call) => call.turn < turns || isOk(call))
    ? textOf(messages.findLast(({ role }) => role === 'assistant')?.content)
    : '';
  return said.trim() || `The model gave no answer. ${describeCalls(calls)}`;
}
