import { jsonpath } from 'json-p3';
import type { Json } from '../../util/json.js';
import type { Pausable } from '../../util/pace.js';
import { parsePath } from './parse.js';
import { type Expression, pathFailure, type Segment, select } from './select.js';
const { selectors, expressions } = jsonpath;

/** Whether a value is, or holds, one that the model must not learn. */
export type IsPrivate = (value: Json) => boolean;

export const ONLY_EQUALITY = 'a private value can only be tested for equality or emptiness';

/** A few filters such as `@.phone > '135'` would give a private value away, digit by digit. */
export function* refuseProbes(values: Json[], segment: Segment, isPrivate: IsPrivate): Pausable<void> {
  for (const selector of segment.selectors) {
    if (!(selector instanceof selectors.FilterSelector)) continue;
    const rows = yield* select(values, { ...segment, selectors: parsePath('[*]')[0]!.selectors });
    yield* refuseIn(selector.expression, false, rows, isPrivate);
  }
}

function* refuseIn(expression: Expression, isMeasured: boolean, rows: Json[], isPrivate: IsPrivate): Pausable<void> {
  if (expression instanceof expressions.RelativeQuery) {
    for (const segment of expression.path.segments) {
      yield* refuseProbes(rows, segment, isPrivate);
      rows = yield* select(rows, segment);
    }
    if (isMeasured && isPrivate(rows.filter((value) => typeof value !== 'object'))) throw pathFailure(ONLY_EQUALITY);
    return;
  }
  const measures =
    expression instanceof expressions.FunctionExtension ||
    (expression instanceof expressions.InfixExpression && /[<>]/.test(expression.operator));
  for (const operand of Object.values(expression).flat())
    if (operand instanceof expressions.FilterExpression)
      yield* refuseIn(operand, isMeasured || measures, rows, isPrivate);
}
