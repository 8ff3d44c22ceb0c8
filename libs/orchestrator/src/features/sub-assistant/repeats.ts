import type { Stage } from '../../call/call-in-flight.js';
import { refused } from '../../call/outcome.js';
import { allCallsOf, type CallRecord, type Fingerprints, threadOf } from '../../types/call-record.js';
import { EFFECTS } from '../../types/effects.js';
import { CallFailure } from '../../types/errors.js';
import { fingerprintsOf, WriteIndex } from '../writes/ledger/sameness.js';
import { isInDoubt, isJudgedWrite, mayHaveTakenEffect } from '../writes/ledger/unknown-writes.js';
declare module '../../run/active-run.js' {
  interface ActiveRun {
    /** Of a root: the writes of its whole tree that have been let run. */
    writesOfTree?: WriteIndex<Fingerprints & { call: CallRecord }>;
  }
}

const WAS_DONE = new CallFailure(
  'ambiguous_repeat',
  'Not run: another assistant has already made the same call for this request. Go on without it.',
);
const MAY_BE_DONE = new CallFailure(
  'repeat_refused',
  'Not run: another assistant is making the same call for this request, or may have made it. Tell the user.',
);

/** Each run's ledger knows only its own calls. No run of a tree may repeat a write of another. */
export const refuseRepeatInTree: Stage = ({ spec, repeatable }, next) => {
  if (!EFFECTS[spec.effect].isWrite || repeatable) return next;
  return (call) => {
    const { run, record, resolved, step } = call;
    if (!run.settings.toolset.registry.hasSubAssistants || record.undoes || call.skipsLedger) return next(call);
    const writes = (run.root.writesOfTree ??= new WriteIndex(
      allCallsOf(run.root)
        .filter(isJudgedWrite)
        .map((one) => ({ ...fingerprintsOf(one), call: one })),
    ));
    // One that has begun or asked has passed here before.
    for (const { call: other } of (record.key ?? record.approval) ? [] : writes.sameAs(resolved)) {
      const { outcome } = other;
      if (threadOf(other.id) === threadOf(record.id)) continue;
      if (outcome?.status === 'denied') return Promise.resolve(outcome);
      if (!outcome || isInDoubt(other) || outcome.mayBePartial) return Promise.resolve(refused(MAY_BE_DONE));
      if (mayHaveTakenEffect(other) && !step.again) return Promise.resolve(refused(WAS_DONE));
    }
    writes.add({ ...fingerprintsOf(resolved), call: record });
    return next(call);
  };
};
