import { AttemptController } from '../policies/timeout.js';
import type { ToolContext } from '../types/tool-context.js';
import { callsSoFar, type SettledCalls } from './calls-so-far.js';

const SOURCES = Symbol('sources');

interface WithSources {
  [SOURCES]: { controller: AbortController; run: SettledCalls; hasReadSignal?: true };
}

// These getters are shared, because V8 keeps those of an object literal, and with them the whole run, until a full collection.
const SIGNAL: PropertyDescriptor = {
  enumerable: true,
  get(this: WithSources) {
    this[SOURCES].hasReadSignal = true;
    return this[SOURCES].controller.signal;
  },
};
const CALLS: PropertyDescriptor = {
  enumerable: true,
  get(this: WithSources) {
    return callsSoFar(this[SOURCES].run);
  },
};

/** Adds `signal` and `calls`. Both are costly to make, and most tools ask for neither. */
export function withLazyFields(
  fields: Omit<ToolContext, 'signal' | 'calls'>,
  controller: AbortController,
  run: SettledCalls,
): ToolContext {
  Object.defineProperty(fields, SOURCES, { value: { controller, run } });
  Object.defineProperty(fields, 'signal', SIGNAL);
  return Object.defineProperty(fields, 'calls', CALLS) as ToolContext;
}

/** A method that gives nothing after its timeout, and has looked at its signal, may have done `if (call.signal.aborted) return;`. */
export function refuseIfGivenUp(lateValue: unknown, context: ToolContext): void {
  if ((lateValue ?? null) === null && (context as unknown as WithSources)[SOURCES].hasReadSignal)
    throw new Error('It may have given up.');
}

/** For a remote tool whose server has shown that it is still at work. */
export function extendTimeout(context: ToolContext): void {
  const { controller } = (context as unknown as WithSources)[SOURCES];
  if (controller instanceof AttemptController) controller.extend();
}
