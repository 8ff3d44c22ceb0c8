import { outcomeSoFar } from '../features/waiting/waiting-calls.js';
import {
  allCallsOf,
  callOf,
  type CallRecord,
  type CallRecords,
  elementsOf,
  inWrittenOrder,
  isUndone,
} from '../types/call-record.js';
import { EFFECTS } from '../types/effects.js';
import type { Call } from '../types/run.js';
import { pick } from '../util/json.js';

const MARKS = ['step', 'element', 'workflow', 'undoes', 'added', 'decision', 'bound', 'lent', 'content'] as const;

const hasWritten = ({ effect, key, outcome }: CallRecord): boolean =>
  EFFECTS[effect].isWrite && key !== undefined && (outcome?.status === 'ok' || outcome?.status === 'unknown');

/** In the order they were written, with each `forEach` replaced by its calls. */
export function listCalls(records: CallRecords): Call[] {
  return inWrittenOrder(records).filter(outcomeSoFar).map(callMaker(records));
}

/** Gives the function that makes the public form of a call, which has an outcome or waits. */
export function callMaker(records: CallRecords): (call: CallRecord) => Call {
  // The calls of one `forEach` share their list, which can hold all the calls of another.
  const flattened = new Map<string, string[]>();
  const callIds = (ids: string[]): string[] => {
    if (!ids.some((id) => records.get(id)?.items)) return ids;
    const key = ids.join();
    const idsOf = (call: CallRecord): string[] => (call.items ? elementsOf(call).map(({ id }) => id) : [call.id]);
    if (!flattened.has(key))
      flattened.set(
        key,
        ids.flatMap((id) => idsOf(callOf(records, id))),
      );
    return flattened.get(key)!;
  };

  return (call) => {
    const { id, tool, args = {}, layer, endedAt = 0, startedAt = endedAt } = call;
    const shown = { id, tool, args, dependsOn: callIds(call.dependsOn), layer, startedAt, endedAt };
    const made: Call = Object.assign(shown, outcomeSoFar(call)!, pick(call, MARKS));
    if (call.child) made.child = call.child.id;
    if (call.child && made.status === 'failed' && allCallsOf(call.child).some(hasWritten)) made.mayBePartial = true;
    if (call.child?.privateValues?.length) made.privateValues = call.child.privateValues;
    if (call.approval?.because) made.because = call.approval.because;
    if (isUndone(call)) made.undone = true;
    if (EFFECTS[call.effect].isWrite && call.key !== undefined) made.idempotencyKey = call.key;
    return made;
  };
}
