import { jsonpath } from 'json-p3';
import type { Json } from '../../util/json.js';
import type { Pausable } from '../../util/pace.js';
import { checkNothingFound } from './nothing-found.js';
import type { ValuePath } from './parse.js';
import { type IsPrivate, refuseProbes } from './probes.js';
import { Rows } from './rows.js';
import { type Segment, select } from './select.js';

const { selectors } = jsonpath;

/** What a path's filters came to, for a caller who must not take that for granted. */
export interface Filtered {
  /** Set if a filter matched nothing: the places that it looked at, each with its different values. */
  columns?: [string, Json[]][];
  /** Set if some of a filter's matches were picked by their position: all of them. */
  candidates?: Json[];
}

/** One value for a path of keys and indexes; a list for one with a wildcard, slice or filter. */
export function* readPath(root: Json, path: ValuePath, filtered: Filtered = {}, isPrivate?: IsPrivate): Pausable<Json> {
  let values = [root];
  let isList = false;
  let afterFilter = false;
  for (const segment of path) {
    const [first] = segment.selectors;
    const picksByPosition = first instanceof (segment.isSingular ? selectors.IndexSelector : selectors.SliceSelector);
    const matches = afterFilter && picksByPosition ? values : undefined;
    if (matches) [values, isList] = [[matches], false];

    if (isPrivate) yield* refuseProbes(values, segment, isPrivate);
    const found = yield* segment.descends ? select(values, segment) : selectChecked(values, segment);
    if (matches && found.length > 0 && found.length < matches.length) filtered.candidates ??= matches;
    if (found.length === 0 && values.length > 0 && first instanceof selectors.FilterSelector)
      filtered.columns = yield* (yield* Rows.of(values)).valuesIn(first.expression);
    if (found.length === 0 && values.length > 0) checkNothingFound(values, first!, segment.descends);
    values = found;
    isList ||= !segment.isSingular;
    afterFilter = first instanceof selectors.FilterSelector;
  }
  return isList ? values : values[0]!;
}

function* selectChecked(values: Json[], segment: Segment): Pausable<Json[]> {
  for (const selector of segment.selectors) {
    if (!(selector instanceof selectors.FilterSelector)) continue;
    const rows = yield* Rows.of(values);
    yield* rows.check(selector.expression);
    const matches = segment.selectors.length === 1 && (yield* rows.lookUp(selector.expression));
    if (matches) return matches;
  }
  return yield* select(values, segment);
}
