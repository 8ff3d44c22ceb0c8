import type { JsonSchema } from '../schema/validator.js';
import { namesField } from '../tools/depends-on.js';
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
    if (sources().every((now, index) => keeps(now, judged[index], call.parameters))) return;
    throw new Error(
      `An interceptor has changed the arguments of ${call.view.tool} after its approval had judged them, so it was not run. ` +
        'Make that change in middleware, a guard or a pipe.',
    );
  };
}

/** An added field that is no parameter, such as the user's id, is the application's own. */
const keeps = (now: unknown, judged: unknown, parameters: JsonSchema): boolean =>
  isObject(now) && isObject(judged)
    ? Object.keys({ ...judged, ...now }).every((name) =>
        judged[name] === undefined
          ? now[name] === undefined || !namesField(parameters, name)
          : keeps(now[name], judged[name], parameters),
      )
    : isSameJson(now, judged);
