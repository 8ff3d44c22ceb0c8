import { jsonpath, JSONPathNode } from 'json-p3';
import { CallFailure } from '../../types/errors.js';
import { isObject, type Json } from '../../util/json.js';
import type { Pausable } from '../../util/pace.js';
import { bytesOf } from '../../util/sizes.js';

const { selectors } = jsonpath;

export type Selector = jsonpath.JSONPathSelector;
export type Expression = jsonpath.expressions.FilterExpression;

/** One step of a path, such as `[0,1]` or `..id`. */
export interface Segment {
  selectors: readonly Selector[];
  descends?: boolean;
}

export const QUOTED = /'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"/g;
const MOST_MATCHES = 2_000_000;
const STEPS_BETWEEN_PAUSES = 200;
/** In a filter: a wildcard, a slice, a filter or a comparison of two of the element's own values, which may go through all of it. */
const SEARCH = /[*:?]|[=<>] @|length\(/g;

export const pathFailure = (message: string): CallFailure => new CallFailure('invalid_reference', message);

const childrenOf = (value: Json): Json[] =>
  Array.isArray(value) ? value : isObject(value) ? Object.values(value) : [];

/** What one segment finds in each of `values`. json-p3 is given one value at a time, since it cannot be paused. */
export function* select(values: readonly Json[], { selectors: all, descends }: Segment): Pausable<Json[]> {
  const found: Json[] = [];
  const searches = new Map(all.map((one) => [one, String(one).slice(1).replace(QUOTED, '').match(SEARCH)?.length]));
  let steps = 0;
  for (const value of descends ? withDescendants(values) : values) {
    for (const selector of all) {
      if (!(selector instanceof selectors.FilterSelector)) for (const one of pick(value, selector)) found.push(one);
      else
        for (const child of childrenOf(value)) {
          const isLong = refuseIfTooLong(child, searches.get(selector));
          const { environment, expression } = selector;
          if (expression.evaluate({ environment, currentValue: child, rootValue: null })) found.push(child);
          if (isLong || ++steps % STEPS_BETWEEN_PAUSES === 0) yield;
        }
      if (found.length > MOST_MATCHES) throw pathFailure(`it matches over ${MOST_MATCHES} values`);
      if (++steps % STEPS_BETWEEN_PAUSES === 0) yield;
    }
  }
  return found;
}

function pick(value: Json, selector: Selector): Json[] {
  if (selector instanceof selectors.WildcardSelector) return childrenOf(value);
  return selector.resolve(new JSONPathNode(value, [], null)).map((node) => node.value as Json);
}

/** The filter of one element cannot be paused. A value takes at least two bytes. Gives whether it will take a while. */
function refuseIfTooLong(element: Json, searches = 0): boolean {
  const values = searches && (searches * bytesOf(element, 2 * MOST_MATCHES)) / 2;
  if (values > MOST_MATCHES) throw pathFailure(`its filter may look at over ${MOST_MATCHES} values of one element`);
  return values > STEPS_BETWEEN_PAUSES;
}

function* withDescendants(values: readonly Json[]): Generator<Json> {
  for (const pending = values.toReversed(); pending.length > 0;) {
    const value = pending.pop()!;
    yield value;
    const children = childrenOf(value);
    for (let at = children.length - 1; at >= 0; at--) if (typeof children[at] === 'object') pending.push(children[at]!);
  }
}
