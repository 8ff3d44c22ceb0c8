import { fieldNamesOf, fieldTestOf } from '../tools/depends-on.js';
import type { HandledCall } from '../tools/tool.js';
import { deepCopy, isObject, isSameJson } from '../util/json.js';

/**
 * Interceptors run after a call has been judged for approval, so one that rewrites an argument would run what nobody has seen.
 * Call this before them with a function that gives the request's arguments, and call its result after them.
 */
export function watchArguments(call: HandledCall, sources: () => unknown[]): (() => void) | undefined {
  if (!call.mustKeepArguments) return undefined;
  const judged = deepCopy(sources());
  const { parameters, sent } = call;
  // It may copy a value that was judged, as from the path into the body.
  const fillsIn: FillsIn = (name, value, isNested) =>
    isNested
      ? fieldTestOf(parameters)(name)
      : fieldNamesOf(parameters).includes(name) &&
        !isSameJson(value, sent[name]) &&
        value !== `${sent[name] as string}`;
  return () => {
    if (sources().every((now, index) => keeps(now, judged[index], fillsIn))) return;
    throw new Error(
      `An interceptor has changed the arguments of ${call.view.tool} after its approval had judged them, so it was not run. ` +
        'Make that change in middleware, a guard or a pipe.',
    );
  };
}

type FillsIn = (name: string, value: unknown, isNested: boolean) => boolean;

/** An added field that is no parameter, such as the user's id, is the application's own. */
const keeps = (now: unknown, judged: unknown, fillsIn: FillsIn, isNested = false): boolean =>
  isObject(now) && isObject(judged)
    ? Object.keys({ ...judged, ...now }).every((name) =>
        judged[name] === undefined
          ? now[name] === undefined || !fillsIn(name, now[name], isNested)
          : keeps(now[name], judged[name], fillsIn, true),
      )
    : isSameJson(now, judged);
