import { jsonpath } from 'json-p3';
import type { Json } from '../../core/json.js';
import type { Pausable } from '../../core/pace.js';
import { checkNothingFound } from './nothing-found.js';
import type { ValuePath } from './parse.js';
import { Rows } from './rows.js';
import { type Segment, select } from './select.js';

const { selectors } = jsonpath;

/** One value for a path of keys and indexes; a list for one with a wildcard, slice or filter. */
export function* readPath(root: Json, path: ValuePath): Pausable<Json> {
  let values = [root];
  let isList = false;
  let afterFilter = false;
  for (const segment of path) {
    const [first] = segment.selectors;
    const picksByPosition = first instanceof (segment.isSingular ? selectors.IndexSelector : selectors.SliceSelector);
    if (afterFilter && picksByPosition) [values, isList] = [[values], false];

    const found = yield* segment.descends ? select(values, segment) : selectChecked(values, segment);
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
    const matches = segment.selectors.length === 1 ? yield* rows.lookUp(selector.expression) : undefined;
    if (matches) return matches;
  }
  return yield* select(values, segment);
}
