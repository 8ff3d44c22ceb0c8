import { EFFECTS } from '../../core/effects.js';
import type { Outcome } from '../../core/run.js';
import type { Tool } from '../../tools/tool.js';
import type { CallInFlight, Stage } from '../call-in-flight.js';
import { refused } from '../outcome.js';
import { fingerprintOf } from './sameness.js';

export const isInLedger = ({ spec, approval, workflow }: Tool): boolean =>
  EFFECTS[spec.effect].isWrite || (approval ?? workflow) !== undefined;

export const consultLedger: Stage = (tool, next) => {
  if (!isInLedger(tool)) return next;
  return (call) => {
    const outcome = !call.doubt && outcomeFromLedger(call);
    return outcome ? Promise.resolve(outcome) : next(call);
  };
};

/** The outcome of a call that must not run. For any other, it notes what the ledger knows of earlier tries. */
export function outcomeFromLedger(call: CallInFlight): Outcome | undefined {
  const ruling = call.scope.judge(call);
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
