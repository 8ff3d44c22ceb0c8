import {
  callOf,
  type CallRecord,
  type CallRecords,
  elementsOf,
  inWrittenOrder,
  isUndone,
} from '../core/call-record.js';
import { EFFECTS } from '../core/effects.js';
import { withoutUndefined } from '../core/json.js';
import type { Call } from '../core/run.js';
import { outcomeSoFar } from './waiting.js';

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
    const { id, step, element, tool, args = {}, added, decision, layer, endedAt = 0, startedAt = endedAt } = call;
    const idempotencyKey = EFFECTS[call.effect].isWrite ? call.key : undefined;
    const { workflow, undoes, bound, lent } = call;
    const undone = isUndone(call) || undefined;
    const marks = withoutUndefined({
      step,
      element,
      workflow,
      undoes,
      undone,
      added,
      decision,
      bound,
      lent,
      idempotencyKey,
    });
    return {
      id,
      ...marks,
      tool,
      args,
      ...outcomeSoFar(call)!,
      dependsOn: callIds(call.dependsOn),
      layer,
      startedAt,
      endedAt,
    };
  };
}
