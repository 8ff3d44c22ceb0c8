import type { CallScope, ToolContext } from '../tools/tool.js';

const SOURCES = Symbol('sources');

interface WithSources {
  [SOURCES]: { scope: CallScope; controller: AbortController };
}

// Getters, since most tools never ask and both are costly to make. They are shared, because V8 keeps the getters of
// an object literal, and with them the whole run, until a full collection.
const SIGNAL: PropertyDescriptor = {
  enumerable: true,
  get(this: WithSources) {
    return this[SOURCES].controller.signal;
  },
};
const CALLS: PropertyDescriptor = {
  enumerable: true,
  get(this: WithSources) {
    return this[SOURCES].scope.finishedCalls();
  },
};

export function attemptContext(
  scope: CallScope,
  controller: AbortController,
  attempt: number,
  progress: ToolContext['progress'],
): ToolContext {
  const { idempotencyKey, runId, callId, caller } = scope;
  const context = { attempt, idempotencyKey, runId, callId, user: caller.user, progress };
  Object.defineProperty(context, SOURCES, { value: { scope, controller } });
  Object.defineProperty(context, 'signal', SIGNAL);
  Object.defineProperty(context, 'calls', CALLS);
  return context as ToolContext;
}
