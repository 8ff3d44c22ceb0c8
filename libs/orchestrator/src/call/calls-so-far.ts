import { ancestorsOf, type CallRecord } from '../types/call-record.js';
import type { Call } from '../types/run.js';
import { deepCopy } from '../util/json.js';
import { copyOnRead } from '../util/lazy-copy.js';
import type { CallScope } from './call-in-flight.js';
import { callMaker } from './list-calls.js';

export type SettledCalls = Pick<CallScope, 'calls' | 'settled'>;

/** Up to this many, the list is an ordinary one. */
const MOST_MADE_AT_ONCE = 100;

/** For each run, its settled calls in the order written, and how many of `settled` have been sorted in. */
const inOrder = new WeakMap<object, { records: CallRecord[]; count: number; toCall: (record: CallRecord) => Call }>();

/** What a tool gets as `call.calls`. Every call of a long `forEach` may ask, so only what it reads is made. */
export function callsSoFar({ calls, settled }: SettledCalls): Call[] {
  if (!inOrder.has(settled)) inOrder.set(settled, { records: [], count: 0, toCall: callMaker(calls) });
  const sorted = inOrder.get(settled)!;
  const { records, toCall } = sorted;
  const placeOf = (call: CallRecord): number =>
    call.parent ? ancestorsOf(call, calls).at(-1)!.position - 1 / (call.position + 2) : call.position;
  for (const record of settled.slice(sorted.count))
    if (!record.items)
      records.splice(records.findLastIndex((other) => placeOf(other) < placeOf(record)) + 1, 0, record);
  sorted.count = settled.length;

  const own = (record: CallRecord): Call => withOwnValues(toCall(record));
  if (records.length <= MOST_MADE_AT_ONCE) return records.map(own);
  const before = records.slice();
  const made = (list: unknown[], key: string | symbol): unknown[] => {
    const index = typeof key === 'string' ? Number(key) : NaN;
    if (before[index] !== undefined && list[index] === before[index]) list[index] = own(before[index]);
    return list;
  };
  return new Proxy<unknown[]>(before.slice(), {
    get: (list, key) => Reflect.get(made(list, key), key),
    getOwnPropertyDescriptor: (list, key) => Reflect.getOwnPropertyDescriptor(made(list, key), key),
  }) as Call[];
}

/** A tool may change what it is given, and later references must not see that. Only the fields that it reads are copied. */
function withOwnValues(call: Call): Call {
  for (const [key, value] of Object.entries(call))
    if (typeof value === 'object' && value !== null) copyOnRead(call, key, () => deepCopy(value));
  return call;
}
