import { jsonpath } from 'json-p3';
import type { Json } from '../../util/json.js';
import type { Pausable } from '../../util/pace.js';
import { jsonTypeOf } from '../inspect.js';
import { checkNothingFound } from './nothing-found.js';
import { parsePath } from './parse.js';
import { type Expression, pathFailure, select } from './select.js';

const { selectors, expressions } = jsonpath;

const MOST_SAMPLES = 21;
const EVERY_CHILD = parsePath('[*]')[0]!;

/** What the rows have at one place, such as `@.status`. */
interface Column {
  /** Without `null`. */
  types: string[];
  hasFalseOrNull: boolean;
  /** The first of its different values. */
  samples: Json[];
}

/** The elements that a filter looks at. What is learnt of a list is kept, since a plan may filter it many times. */
export class Rows {
  private static readonly known = new WeakMap<object, Rows>();
  private readonly columns = new Map<string, Column>();
  /** For each place, the first `count` rows by their value there. Several filters may be adding to it at once. */
  private readonly indexes = new Map<string, { rows: Map<unknown, Json[]>; count: number }>();

  private constructor(private readonly rows: Json[]) {}

  static *of(values: Json[]): Pausable<Rows> {
    const [list] = values;
    if (values.length !== 1 || !Array.isArray(list)) return new Rows(yield* select(values, EVERY_CHILD));
    if (!Rows.known.has(list)) Rows.known.set(list, new Rows(list));
    return Rows.known.get(list)!;
  }

  /** JSONPath lets a misspelt key or a value of the wrong type match nothing, or everything, in silence. */
  *check(expression: Expression): Pausable<void> {
    if (this.rows.length === 0) return;
    if (expression instanceof expressions.LogicalExpression) return yield* this.check(expression.expression);
    if (expression instanceof expressions.PrefixExpression) return yield* this.check(expression.right);
    if (expression instanceof expressions.RelativeQuery && (yield* this.columnAt(expression)).hasFalseOrNull) {
      const field = expression.toString();
      throw pathFailure(`${field} alone tests only that the key exists. Compare it: ${field}==true, or ${field}!=null`);
    }
    if (!(expression instanceof expressions.InfixExpression)) return;
    if (expression.logical) {
      yield* this.check(expression.left);
      return yield* this.check(expression.right);
    }
    const [left, right] = [yield* this.typesOf(expression.left), yield* this.typesOf(expression.right)];
    if (left.length && right.length && !left.some((type) => right.includes(type)))
      throw pathFailure(`${expression.toString()} compares a ${left[0]} with a ${right[0]}, which never match`);
  }

  /** The matches of a filter such as `@.id==7`, from an index, so that a step for each row does not search them all. */
  *lookUp({ expression }: jsonpath.expressions.LogicalExpression): Pausable<Json[] | undefined> {
    if (!(expression instanceof expressions.InfixExpression) || expression.operator !== '==') return undefined;
    const { left, right } = expression;
    if (!(left instanceof expressions.RelativeQuery) || !('value' in right)) return undefined;
    const name = left.toString();
    const index = this.indexes.get(name) ?? { rows: new Map<unknown, Json[]>(), count: 0 };
    this.indexes.set(name, index);
    while (index.count < this.rows.length) {
      const row = this.rows[index.count++]!;
      const value = left.path.match(row)?.value;
      if (!index.rows.get(value)?.push(row)) index.rows.set(value, [row]);
      if (index.count % 1_000 === 0) yield;
    }
    return [...(index.rows.get(right.value) ?? [])];
  }

  /** Some of the different values at each place that a filter looks at. */
  *valuesIn(expression: Expression): Pausable<[string, Json[]][]> {
    if (this.rows.length === 0) return [];
    if (expression instanceof expressions.RelativeQuery)
      return [[expression.toString(), (yield* this.columnAt(expression)).samples]];
    const columns = new Map<string, Json[]>();
    for (const operand of Object.values(expression).flat())
      if (operand instanceof expressions.FilterExpression)
        for (const [name, values] of yield* this.valuesIn(operand)) columns.set(name, values);
    return [...columns].slice(0, 5);
  }

  private *typesOf(operand: Expression): Pausable<string[]> {
    if (operand instanceof expressions.FunctionExtension) for (const arg of operand.args) yield* this.typesOf(arg);
    if (operand instanceof expressions.RelativeQuery) return (yield* this.columnAt(operand)).types;
    return 'value' in operand ? [jsonTypeOf(operand.value)] : [];
  }

  private *columnAt(query: jsonpath.expressions.RelativeQuery): Pausable<Column> {
    const name = query.toString();
    if (this.columns.has(name)) return this.columns.get(name)!;
    let values = this.rows;
    for (const segment of query.path.segments) {
      const found = yield* select(values, segment);
      const [first] = segment.selectors;
      if (first instanceof selectors.FilterSelector) yield* (yield* Rows.of(values)).check(first.expression);
      if (first instanceof selectors.NameSelector && !found.length && values.length) checkNothingFound(values, first);
      values = found;
    }
    const types = new Set<string>();
    const samples = new Set<Json>();
    for (const value of values) {
      types.add(jsonTypeOf(value));
      if (samples.size < MOST_SAMPLES) samples.add(value);
    }
    const hasNull = types.delete('null');
    const column = { types: [...types], hasFalseOrNull: hasNull || values.includes(false), samples: [...samples] };
    this.columns.set(name, column);
    return column;
  }
}
