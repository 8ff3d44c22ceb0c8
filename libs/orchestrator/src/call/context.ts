import type { CallRecords } from '../core/call-record.js';
import { deepCopy } from '../core/json.js';
import type { Call } from '../core/run.js';
import type { ToolContext } from '../core/tool-context.js';
import { listCalls } from './list-calls.js';

const SOURCES = Symbol('sources');

interface WithSources {
  [SOURCES]: { controller: AbortController; calls: CallRecords };
}

// These getters are shared, because V8 keeps those of an object literal, and with them the whole run, until a full collection.
const SIGNAL: PropertyDescriptor = {
  enumerable: true,
  get(this: WithSources) {
    return this[SOURCES].controller.signal;
  },
};
const CALLS: PropertyDescriptor = {
  enumerable: true,
  get(this: WithSources) {
    const { calls } = this[SOURCES];
    return listCalls(calls).flatMap((call) => (calls.get(call.id)!.outcome ? copyOnRead(call) : []));
  },
};

/** Adds `signal` and `calls`. Both are costly to make, and most tools ask for neither. */
export function withLazyFields(
  fields: Omit<ToolContext, 'signal' | 'calls'>,
  controller: AbortController,
  calls: CallRecords,
): ToolContext {
  Object.defineProperty(fields, SOURCES, { value: { controller, calls } });
  Object.defineProperty(fields, 'signal', SIGNAL);
  return Object.defineProperty(fields, 'calls', CALLS) as ToolContext;
}

/** A tool may change what it is given, and later references must not see that. Only the fields that it reads are copied. */
function copyOnRead(call: Call): Call {
  for (const [key, value] of Object.entries(call)) {
    if (typeof value !== 'object' || value === null) continue;
    const keep = (own: unknown): unknown => (Object.defineProperty(call, key, { value: own, writable: true }), own);
    Object.defineProperty(call, key, { get: () => keep(deepCopy(value)), set: keep });
  }
  return call;
}
