import { jsonpath } from 'json-p3';
import { CallFailure } from '../../types/errors.js';
import { isObject, isSameJson, type Json } from '../../util/json.js';
import type { Pausable } from '../../util/pace.js';
import { bytesOf } from '../../util/sizes.js';

// json-p3 parses a path, and this file evaluates it: its own evaluator cannot be paused, and keeps the place of each match.

const { selectors, expressions } = jsonpath;
export type Selector = jsonpath.JSONPathSelector;
export type Expression = jsonpath.expressions.FilterExpression;

/** One step of a path, such as `[0,1]` or `..id`. */
export interface Segment {
  selectors: readonly Selector[];
  descends?: boolean;
}

const MOST_MATCHES = 2_000_000;
const STEPS_BETWEEN_PAUSES = 2_000;

export const pathFailure = (message: string): CallFailure => new CallFailure('invalid_reference', message);

export const childrenOf = (value: Json): Json[] =>
  Array.isArray(value) ? value : isObject(value) ? Object.values(value) : [];

/** What one segment finds in each of `values`. */
export function* select(values: readonly Json[], { selectors: all, descends }: Segment): Pausable<Json[]> {
  const search = new Search();
  const found: Json[] = [];
  for (const value of descends ? withDescendants(values) : values) {
    for (const selector of all) {
      if (selector instanceof selectors.FilterSelector) {
        for (const child of childrenOf(value)) {
          if (search.anew().holds(selector.expression, child)) found.push(child);
          if (search.isDueToPause()) yield;
        }
      } else search.anew(Infinity).pick(value, selector, found);
      if (found.length > MOST_MATCHES) throw pathFailure(`it matches over ${MOST_MATCHES} values`);
      if (search.isDueToPause()) yield;
    }
  }
  return found;
}

export const nodesAt = (query: jsonpath.expressions.RelativeQuery, element: Json): Json[] =>
  new Search().anew().nodesOf(query, element);

function* withDescendants(values: readonly Json[]): Generator<Json> {
  for (const pending = values.toReversed(); pending.length > 0;) {
    const value = pending.pop()!;
    yield value;
    const children = childrenOf(value);
    for (let at = children.length - 1; at >= 0; at--) if (typeof children[at] === 'object') pending.push(children[at]!);
  }
}

/** RFC 9535's rules. It counts its steps, since the filter of one element cannot be paused, and must be refused if it is long. */
class Search {
  private steps = 0;
  private mostSteps = 0;
  private pausedAt = 0;

  anew(allowance = MOST_MATCHES): this {
    this.mostSteps = ++this.steps + allowance;
    return this;
  }

  isDueToPause(): boolean {
    if (this.steps - this.pausedAt < STEPS_BETWEEN_PAUSES) return false;
    this.pausedAt = this.steps;
    return true;
  }

  pick(value: Json, selector: Selector, found: Json[]): void {
    if (selector instanceof selectors.NameSelector) {
      if (isObject(value) && Object.hasOwn(value, selector.name)) found.push(value[selector.name]!);
    } else if (selector instanceof selectors.IndexSelector) {
      if (Array.isArray(value) && value.at(selector.index) !== undefined) found.push(value.at(selector.index)!);
    } else {
      const isSlice = selector instanceof selectors.SliceSelector;
      const children = isSlice ? sliceOf(value, selector) : childrenOf(value);
      this.spend(children.length);
      const filter = selector instanceof selectors.FilterSelector ? selector.expression : undefined;
      for (const child of children) if (!filter || this.holds(filter, child)) found.push(child);
    }
  }

  holds(expression: Expression, element: Json): boolean {
    this.spend(1);
    if (expression instanceof expressions.InfixExpression) {
      const { left, operator, right } = expression;
      if (operator === '&&') return this.holds(left, element) && this.holds(right, element);
      if (operator === '||') return this.holds(left, element) || this.holds(right, element);
      return this.compare(this.valueOf(left, element), operator, this.valueOf(right, element));
    }
    if (expression instanceof expressions.LogicalExpression) return this.holds(expression.expression, element);
    if (expression instanceof expressions.PrefixExpression) return !this.holds(expression.right, element);
    return expression instanceof expressions.RelativeQuery
      ? this.nodesOf(expression, element).length > 0
      : !!this.valueOf(expression, element);
  }

  /** `undefined` is the RFC's Nothing. */
  private valueOf(operand: Expression, element: Json): Json | undefined {
    if (operand instanceof expressions.RelativeQuery) {
      const nodes = this.nodesOf(operand, element);
      return nodes.length === 1 ? nodes[0] : undefined;
    }
    if (operand instanceof expressions.FilterExpressionLiteral)
      return 'value' in operand ? (operand.value as Json) : null;
    if (!((operand as Expression) instanceof expressions.FunctionExtension)) return this.holds(operand, element);

    const { name, args } = operand as jsonpath.expressions.FunctionExtension;
    if (name === 'count') return this.nodesOf(args[0] as jsonpath.expressions.RelativeQuery, element).length;
    const value = this.valueOf(args[0]!, element);
    if (name === 'value') return value;
    if (typeof value === 'string' || Array.isArray(value)) return value.length;
    return isObject(value) ? this.spend(Object.keys(value).length) : undefined;
  }

  nodesOf({ path }: jsonpath.expressions.RelativeQuery, element: Json): Json[] {
    let nodes = [element];
    for (const segment of path.segments) {
      const found: Json[] = [];
      this.spend(nodes.length);
      for (const node of nodes) for (const selector of segment.selectors) this.pick(node, selector, found);
      nodes = found;
    }
    return nodes;
  }

  private compare(left: Json | undefined, operator: string, right: Json | undefined): boolean {
    if (operator === '==' || operator === '!=') return this.equals(left, right) === (operator === '==');
    const [low, high] = operator.startsWith('<') ? [left, right] : [right, left];
    const isLess = typeof low === typeof high && (typeof low === 'number' || typeof low === 'string') && low < high!;
    return isLess || (operator.endsWith('=') && this.equals(left, right));
  }

  private equals(left: Json | undefined, right: Json | undefined): boolean {
    if (typeof left !== 'object' || typeof right !== 'object') return left === right;
    this.spend(bytesOf(left) / 4);
    return isSameJson(left, right);
  }

  private spend(steps: number): number {
    if ((this.steps += steps) > this.mostSteps)
      throw pathFailure(`its filter looks at over ${MOST_MATCHES} values of one element`);
    return steps;
  }
}

function sliceOf(list: Json, { start, stop, step = 1 }: jsonpath.selectors.SliceSelector): Json[] {
  if (!Array.isArray(list) || step === 0) return [];
  // Going backwards, the bounds are one further on.
  const after = (index: number | undefined): number | undefined =>
    index === undefined ? index : index === -1 ? Infinity : index + 1;
  const range = step > 0 ? list.slice(start, stop) : list.slice(after(stop), after(start)).reverse();
  return Math.abs(step) === 1 ? range : range.filter((_item, index) => index % step === 0);
}
