import { pinRecorded } from '../../../call/arguments.js';
import type { CallInFlight, Result, Stage } from '../../../call/call-in-flight.js';
import { refused } from '../../../call/outcome.js';
import { validatedAsJson } from '../../../schema/arguments/validated.js';
import { EFFECTS } from '../../../types/effects.js';
import { deepCopy, isSameJson } from '../../../util/json.js';
import type { EarlierTry, Ruling } from './ledger.js';
import { fingerprintOf, validatedFingerprintOf } from './sameness.js';
import { ledgerOf } from './turn-ledger.js';

declare module '../../../call/call-in-flight.js' {
  interface CallInFlight {
    /** A try of this write in an earlier run that may have taken effect, if a person must decide whether to risk another. */
    mayRepeat?: EarlierTry;
    /** It is only being tried out, and is judged when it really runs. */
    skipsLedger?: boolean;
  }
}

export const consultLedger: Stage = ({ spec, approval, workflow }, next) => {
  if (!EFFECTS[spec.effect].isWrite && !approval && !workflow) return next;
  return (call) => {
    takeFingerprints(call);
    if (call.unknownOutcome && call.invalid)
      [call.args, call.invalid] = [deepCopy(call.resolved.validated ?? call.resolved.args), undefined];
    if (call.unknownOutcome || call.skipsLedger) return next(call);
    const follow = (ruling: Ruling): Promise<Result> => {
      if (ruling.action === 'replay') return Promise.resolve(ruling.outcome);
      if (ruling.action === 'refuse') return Promise.resolve(refused(ruling.reason));
      if (ruling.action === 'ask') call.mayRepeat = ruling.earlier;
      else call.earlierTry = ruling.earlier;
      return next(call);
    };
    const ruling = ledgerOf(call.run).judge(call);
    return 'then' in ruling ? ruling.then(follow) : follow(ruling);
  };
};

/** A request's validated values are recorded only if it parks, since its pipes run later. */
function takeFingerprints(call: CallInFlight): void {
  const { tool, resolved, record, args } = call;
  resolved.fingerprint ??= fingerprintOf(tool, resolved.args, resolved.lent);
  if (call.invalid) return;
  try {
    if (!record.args) {
      const validated = validatedAsJson(tool.validator.transformed?.(resolved.args) ?? args, resolved.args);
      resolved.validatedFingerprint = validatedFingerprintOf(tool, resolved, validated);
      if (!tool.isRequest && !isSameJson(validated, resolved.args)) resolved.validated = validated;
      // A copy, since a schema may freeze its result.
    } else if (!tool.isRequest && pinRecorded(call, args))
      call.args = Object.assign(deepCopy(args as object), call.pinned);
  } catch (error) {
    call.invalid = { error };
  }
}

/** For a workflow that a person has let go on from what an earlier run left. */
export const takeOverEarlierTry: Stage = (_tool, next) => async (call) => {
  const reason = call.mayRepeat && (await ledgerOf(call.run).takeOver(call));
  return reason ? refused(reason) : next(call);
};
