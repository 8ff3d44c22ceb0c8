import type { HandledCall } from '../tools/tool.js';
import { deepCopy, isObject, isSameJson } from '../util/json.js';

/**
 * Interceptors run after a call has been judged for approval, so one that rewrites an argument would run what nobody has seen.
 * Call this before them with a function that gives the request's arguments, and call its result after them.
 */
export function watchArguments(call: HandledCall, sources: () => unknown[]): (() => void) | undefined {
  if (!call.mustKeepArguments) return undefined;
  const judged = deepCopy(sources());
  return () => {
    if (sources().every((now, index) => keeps(now, judged[index]))) return;
    throw new Error(
      `An interceptor has changed the arguments of ${call.view.tool} after its approval had judged them, so it was not run. ` +
        'Make that change in middleware, a guard or a pipe.',
    );
  };
}

/** A field that is only added, such as the user's id, is the application's own. */
const keeps = (now: unknown, judged: unknown): boolean =>
  isObject(now) && isObject(judged)
    ? Object.keys(judged).every((name) => keeps(now[name], judged[name]))
    : isSameJson(now, judged);
