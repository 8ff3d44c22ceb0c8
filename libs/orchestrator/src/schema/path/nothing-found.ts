import { jsonpath } from 'json-p3';
import { isObject, type Json } from '../../util/json.js';
import { listOf, quote } from '../../util/text.js';
import { jsonTypeOf } from '../inspect.js';
import { pathFailure, type Selector } from './select.js';

const { selectors } = jsonpath;

/** An empty list may be empty, and a filter may match nothing. Anything else that finds nothing is a mistake. */
export function checkNothingFound(values: Json[], selector: Selector, descends = false): void {
  if (selector instanceof selectors.NameSelector) {
    if (descends && values.every((value) => Array.isArray(value) && value.length === 0)) return;
    if (selector.name === 'length' && !values.some(isObject))
      throw pathFailure(
        '.length is not supported. A condition has "empty" and "not_empty", and a filter has length(@.list)',
      );
    if (/^\w+\(/.test(selector.name))
      throw pathFailure(
        `functions such as .${selector.name.split('(')[0]}() are not supported. Look at the values, and choose`,
      );
    throw pathFailure(`there is no key ${quote(selector.name)}. ${describeFound(values)}`);
  }
  if (selector instanceof selectors.IndexSelector) {
    throw pathFailure(`there is no element [${selector.index}]. ${describeFound(values)}`);
  }
  const takesObjects = !(selector instanceof selectors.SliceSelector);
  if (!values.some((value) => Array.isArray(value) || (takesObjects && isObject(value))))
    throw pathFailure(`it is not a list. ${describeFound(values)}`);
}

function describeFound(values: Json[]): string {
  const keys = new Set<string>();
  for (const value of values.slice(0, 1_000))
    if (isObject(value) && keys.size <= 40) for (const key in value) keys.add(key);
  const [first] = values;
  if (values.some(isObject)) return `The keys are: ${listOf(keys)}`;
  if (!Array.isArray(first)) return `The value there is ${first === null ? 'null' : `a ${jsonTypeOf(first)}`}`;
  return first.length ? `That is a list of ${first.length}: use [0] or [*]` : 'That list is empty';
}
