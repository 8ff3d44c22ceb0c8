import { jsonpath, JSONPathEnvironment, type JSONValue } from 'json-p3';
import { CallFailure } from '../core/errors.js';
import { isObject, type Json } from '../core/json.js';
import { cut, listOf, messageOf, quote } from '../core/text.js';
import { jsonTypeOf } from './inspect.js';

const { selectors, expressions } = jsonpath;
type Selector = jsonpath.JSONPathSelector;
type Expression = jsonpath.expressions.FilterExpression;

const environment = new JSONPathEnvironment();
// A model's regular expression could stall the process.
environment.functionRegister.delete('match');
environment.functionRegister.delete('search');

const MOST_MATCHES = 2_000_000;

/** A parsed path. Each segment is applied by itself, so that an error can say which one found nothing. */
export type ValuePath = readonly jsonpath.JSONPathQuery[];

const QUOTED = /'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"/g;
const fail = (message: string): CallFailure => new CallFailure('invalid_reference', message);

/** Parses `.user.id`, `[0]`, `[*].id` or `[?@.status=='late']`. Dotted keys may hold anything but dots and brackets. */
export function parsePath(text: string): ValuePath {
  const segments = splitSegments(text.trim());
  if (segments.filter((segment) => segment.startsWith('..')).length > 1) throw fail('".." may be used only once');
  return segments.map((segment) => {
    const unquoted = segment.replace(QUOTED, '');
    if (/\$|.\.\./.test(unquoted)) throw fail("a filter may look only at its own element, as in [?@.status=='late']");
    if (/@.*\[[^\]]*,/.test(unquoted)) throw fail('inside a filter, each bracket may hold one key or index');
    try {
      return environment.compile(`$${segment}`);
    } catch (error) {
      throw fail(`${quote(segment)} is not JSONPath (${cut(messageOf(error), 120)})`);
    }
  });
}

function splitSegments(text: string): string[] {
  const segments: string[] = [];
  for (let at = 0; at < text.length;) {
    const [start = '', dots = '', key = ''] = /^(\.{0,2})([^.[\]]*)/.exec(text.slice(at)) ?? [];
    const descend = dots === '..' ? dots : '';
    const name = key.trim();
    at += start.length;
    if (dots && name) {
      segments.push(`${descend}[${name === '*' ? name : JSON.stringify(name)}]`);
    } else if (text[at] === '[' && !name) {
      const end = closingBracket(text, at);
      if (end < 0) throw fail('a "[" is never closed');
      // Models often write JavaScript's === and !==.
      segments.push(
        descend +
          text
            .slice(at, end + 1)
            .replace(new RegExp(`${QUOTED.source}|([=!]=)=`, 'g'), (all, operator) => operator ?? all),
      );
      at = end + 1;
    } else {
      throw fail(`${quote(text)} is not a path such as .user.id or [0].id`);
    }
  }
  return segments;
}

/** The index of the `]` that closes the `[` at `open`, or -1. Brackets inside quotes do not count. */
export function closingBracket(text: string, open: number): number {
  let depth = 0;
  let quoteMark: string | undefined;
  for (let at = open; at < text.length; at++) {
    const char = text[at];
    if (quoteMark) {
      if (char === '\\') at++;
      else if (char === quoteMark) quoteMark = undefined;
    } else if (char === '"' || char === "'") quoteMark = char;
    else if (char === '[') depth++;
    else if (char === ']' && --depth === 0) return at;
  }
  return -1;
}

/** One value for a path of keys and indexes; a list for one with a wildcard, slice or filter. */
export function readPath(root: Json, path: ValuePath): Json {
  let values = [root];
  let isList = false;
  let afterFilter = false;
  for (const query of path) {
    const parts = query.segments[0]!.selectors;
    const [first] = parts;
    if (afterFilter && (query.singularQuery() ? first instanceof selectors.IndexSelector : isSlice(parts))) {
      values = [values];
      isList = false;
    }
    for (const part of parts) {
      if (part instanceof selectors.FilterSelector && !isDescendant(query))
        checkFilter(part.expression, values.flatMap(childrenOf));
    }
    const found = select(values, query);
    if (found.length === 0 && values.length > 0) checkNothingFound(values, first!, isDescendant(query));
    values = found;
    isList ||= !query.singularQuery();
    afterFilter = first instanceof selectors.FilterSelector;
  }
  return isList ? values : values[0]!;
}

const isSlice = (parts: Selector[]): boolean => parts[0] instanceof selectors.SliceSelector;
const isDescendant = (query: jsonpath.JSONPathQuery): boolean => query.toString().startsWith('$..');
const childrenOf = (value: Json): Json[] => (typeof value === 'object' && value ? Object.values(value) : []);

function select(values: Json[], query: jsonpath.JSONPathQuery): Json[] {
  const found: Json[] = [];
  for (const value of values) {
    for (const node of query.lazyQuery(value as JSONValue)) {
      if (found.push(node.value as Json) > MOST_MATCHES) throw fail(`it matches over ${MOST_MATCHES} values`);
    }
  }
  return found;
}

/** An empty list may be empty, and a filter may match nothing. Anything else that finds nothing is a mistake. */
function checkNothingFound(values: Json[], selector: Selector, descends: boolean): void {
  if (selector instanceof selectors.NameSelector) {
    if (descends && values.every((value) => Array.isArray(value) && value.length === 0)) return;
    throw fail(`there is no key ${quote(selector.name)}. ${describeFound(values)}`);
  }
  if (selector instanceof selectors.IndexSelector) {
    throw fail(`there is no element [${selector.index}]. ${describeFound(values)}`);
  }
  if (!values.some(Array.isArray)) throw fail(`it is not a list. ${describeFound(values)}`);
}

function describeFound(values: Json[]): string {
  const keys = new Set<string>();
  for (const value of values) if (isObject(value)) for (const key in value) keys.add(key);
  const [first] = values;
  if (values.some(isObject)) return `The keys are: ${listOf(keys)}`;
  if (!Array.isArray(first)) return `The value there is ${first === null ? 'null' : `a ${jsonTypeOf(first)}`}`;
  return first.length ? `That is a list of ${first.length}: use [0] or [*]` : 'That list is empty';
}

/** JSONPath lets a misspelt key or a value of the wrong type match nothing, or everything, in silence. */
function checkFilter(expression: Expression, elements: Json[]): void {
  if (elements.length === 0) return;
  if (expression instanceof expressions.LogicalExpression) return checkFilter(expression.expression, elements);
  if (expression instanceof expressions.PrefixExpression) return checkFilter(expression.right, elements);
  if (expression instanceof expressions.RelativeQuery) {
    if (operandValues(expression, elements).some((value) => value === false || value === null)) {
      const field = expression.toString();
      throw fail(`${field} alone tests only that the key exists. Compare it: ${field}==true, or ${field}!=null`);
    }
  } else if (expression instanceof expressions.InfixExpression) {
    const sides = [expression.left, expression.right];
    if (expression.logical) return sides.forEach((side) => checkFilter(side, elements));
    const [left = [], right = []] = sides.map((side) => [
      ...new Set(
        operandValues(side, elements)
          .map(jsonTypeOf)
          .filter((type) => type !== 'null'),
      ),
    ]);
    if (left.length && right.length && !left.some((type) => right.includes(type))) {
      throw fail(`${expression.toString()} compares a ${left[0]} with a ${right[0]}, which never match`);
    }
  }
}

function operandValues(operand: Expression, elements: Json[]): Json[] {
  if (operand instanceof expressions.FunctionExtension) operand.args.forEach((arg) => operandValues(arg, elements));
  if (!(operand instanceof expressions.RelativeQuery)) return 'value' in operand ? [operand.value as Json] : [];
  let values = elements;
  for (const segment of operand.path.segments) {
    const found = select(values, new jsonpath.JSONPathQuery(environment, [segment]));
    const [first] = segment.selectors;
    if (first instanceof selectors.FilterSelector) checkFilter(first.expression, values.flatMap(childrenOf));
    if (first instanceof selectors.NameSelector && !found.length && values.length)
      checkNothingFound(values, first, false);
    values = found;
  }
  return values;
}
