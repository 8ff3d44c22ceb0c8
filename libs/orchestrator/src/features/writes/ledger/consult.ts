import type { CallInFlight, Result, Stage } from '../../../call/call-in-flight.js';
import { refused } from '../../../call/outcome.js';
import type { Tool } from '../../../tools/tool.js';
import { EFFECTS } from '../../../types/effects.js';
import type { Outcome } from '../../../types/run.js';
import type { Ruling } from './ledger.js';
import { fingerprintOf } from './sameness.js';

export const isInLedger = ({ spec, approval, workflow }: Tool): boolean =>
  EFFECTS[spec.effect].isWrite || (approval ?? workflow) !== undefined;

export const consultLedger: Stage = (tool, next) => {
  if (!isInLedger(tool)) return next;
  return (call) => {
    if (call.doubt) return next(call);
    const follow = (ruling: Ruling): Promise<Result> => {
      const outcome = outcomeUnder(ruling, call);
      return outcome ? Promise.resolve(outcome) : next(call);
    };
    const ruling = call.scope.judge(call);
    return 'then' in ruling ? ruling.then(follow) : follow(ruling);
  };
};

/** The outcome of a call that must not run. For any other, it notes what the ledger knows of earlier tries. */
export function outcomeUnder(ruling: Ruling, call: CallInFlight): Outcome | undefined {
  if (ruling.action === 'replay') return ruling.outcome;
  if (ruling.action === 'refuse') return refused(ruling.reason);
  if (ruling.action === 'ask') call.mayRepeat = ruling.earlier;
  else call.earlierTry = ruling.earlier;
  return undefined;
}

export const takeFingerprint: Stage = (tool, next) => {
  if (!isInLedger(tool)) return next;
  return (call) => {
    const { resolved } = call;
    resolved.fingerprint ??= fingerprintOf(tool, resolved.args, resolved.lent);
    return next(call);
  };
};

/** For a workflow that a person has let go on from what an earlier run left. */
export const takeOverEarlierTry: Stage = (_tool, next) => async (call) => {
  const reason = call.mayRepeat && (await call.scope.takeOver(call));
  return reason ? refused(reason) : next(call);
};
