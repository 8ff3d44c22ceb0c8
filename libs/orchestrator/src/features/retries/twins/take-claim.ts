import type { Stage } from '../../../call/call-in-flight.js';
import { skipped } from '../../../call/outcome.js';
import { EFFECTS } from '../../../types/effects.js';

/** Of several equal requests, only the one with the claim may start or park a write. Any other is stopped here. */
export const takeTwinClaim: Stage = ({ spec, repeatable, workflow, approval }, next) => {
  if (!EFFECTS[spec.effect].isWrite || repeatable) return next;
  return (call) => {
    // A workflow may turn out only to read, so unless it has to ask, its first write takes the claim.
    const isExempt = call.record.undoes ?? (workflow && !approval && !call.mayRepeat);
    const claiming = isExempt ? undefined : call.scope.takeTwinClaim?.();
    if (!claiming) return next(call);
    return claiming.then(() => (call.scope.stop.reason && !call.doubt ? skipped(call.scope.stop.reason) : next(call)));
  };
};
