import { jsonpath } from 'json-p3';
import { explained, type Rule, rule } from '../../util/check-options.js';
import { type Json, jsonIn } from '../../util/json.js';
import { atOnce } from '../../util/pace.js';
import { isTooDeep } from '../arguments/parse-arguments.js';
import { parsePath, type ValuePath } from './parse.js';
import { select } from './select.js';
/** A path into a call's result, as a tool's options write it: `result[*].id`. */
export const aResultPath: Rule = (path, place) => {
  rule("a path such as 'result[*].id'", (text) => typeof text === 'string' && /^result(?:$|[.[])/.test(text))(
    path,
    place,
  );
  explained(place, () => parsePath((path as string).slice('result'.length)));
};

const parsed = new Map<string, ValuePath>();

/**
 * All that such a path finds. A row that lacks the field is passed over.
 * With `looksFurther`, it enters JSON text, and a key that meets a list is looked up in its elements.
 */
export function valuesAt(result: Json, path: string, looksFurther = false): Json[] {
  if (!parsed.has(path)) parsed.set(path, parsePath(path.slice('result'.length)));
  return parsed.get(path)!.reduce(
    (values, segment) => {
      const isKey = segment.selectors[0] instanceof jsonpath.selectors.NameSelector;
      return atOnce(select(looksFurther ? values.flatMap((value) => opened(value, isKey)) : values, segment));
    },
    [result],
  );
}

function opened(value: Json, entersLists: boolean): Json[] {
  const inner = (typeof value === 'string' && partsOfJsonText(value)) || value;
  return entersLists && Array.isArray(inner) ? inner.flatMap((item) => opened(item, true)) : [inner];
}

/** `undefined` for other text. A number that would be written in another way, such as `12.50`, stays text. */
export function partsOfJsonText(text: string): Json | undefined {
  const value = jsonIn(text);
  if (value === undefined || isTooDeep(value)) return undefined;
  return JSON.parse(text, (_key, part, context?: { source: string }) =>
    typeof part === 'number' && String(part) !== context!.source ? context!.source : part,
  );
}
