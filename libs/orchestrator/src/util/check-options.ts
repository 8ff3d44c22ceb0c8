import { ConfigurationError } from '../types/errors.js';
import { isObject, ownValue } from './json.js';
import { cut, listOf, messageOf, quote } from './text.js';

/** Throws a `ConfigurationError` that names `place` if the value is wrong. */
export type Rule = (value: unknown, place: string) => void;

// Node fires a longer timer at once.
const MAX_TIMER_MS = 2 ** 31 - 1;

export function rule(expected: string, holds: (value: any) => boolean): Rule {
  return (value, place) => {
    if (!holds(value)) throw new ConfigurationError(`${place} must be ${expected}, but is ${describe(value, place)}.`);
  };
}

const SECRET_PLACE = /(?:key|token|secret|password|headers|env)\b/i;
/** A key in the wrong place, or an address that holds one. */
const SECRET_TEXT = /^sk-|[A-Za-z\d]{20}|:.*@|\?.*=/;

function describe(value: unknown, place: string): string {
  if (value === '') return 'empty';
  if (typeof value === 'string')
    return SECRET_PLACE.test(place) || SECRET_TEXT.test(cut(value, 500))
      ? 'text that is not shown, in case it holds a key'
      : quote(value);
  if (typeof value === 'function') return 'a function';
  if (typeof value === 'object' && value !== null) return Array.isArray(value) ? 'a list' : 'an object';
  return String(value);
}

export const anything: Rule = () => undefined;
export const aString = rule('a string', (value) => typeof value === 'string');
export const aName = rule('a non-empty string', (value) => typeof value === 'string' && value.trim() !== '');
export const aBoolean = rule('true or false', (value) => typeof value === 'boolean');
export const aFunction = rule('a function', (value) => typeof value === 'function');
export const anObject = rule('an object', isObject);
export const anHttpUrl = rule(
  'an http or https URL',
  (value) => typeof value === 'string' && /^https?:$/.test(URL.parse(value)?.protocol ?? ''),
);
export const aCount = rule('a whole number from 1', (value) => Number.isSafeInteger(value) && value >= 1);
export const aCountOrInfinity: Rule = (value, place) => value === Infinity || aCount(value, place);
export const aDuration = milliseconds(1);
export const aDelay = milliseconds(0);

function milliseconds(least: number): Rule {
  return rule(
    `a number of milliseconds from ${least} to ${MAX_TIMER_MS}`,
    (value) => typeof value === 'number' && value >= least && value <= MAX_TIMER_MS,
  );
}

export function oneOf(...allowed: string[]): Rule {
  return rule(allowed.map((name) => `'${name}'`).join(' or '), (value) => allowed.includes(value));
}

export function aListOf(item: Rule): Rule {
  return (value, place) => {
    rule('a list', Array.isArray)(value, place);
    (value as unknown[]).forEach((element, index) => item(element, `${place}[${index}]`));
  };
}

export function orFalse(other: Rule): Rule {
  return (value, place) => value === false || other(value, place);
}

export function notAnOption(reason: string): Rule {
  return (_value, place) => {
    throw new ConfigurationError(`${place} ${reason}`);
  };
}

/** An object with only these keys. A key that is `undefined` counts as absent. */
export function shape(rules: Record<string, Rule>, required: string[] = []): Rule {
  return (value, place) => {
    anObject(value, place);
    const options = value as Record<string, unknown>;
    for (const key of new Set([...Object.keys(options), ...required])) {
      if (options[key] === undefined && !required.includes(key)) continue;
      const check = ownValue(rules, key);
      if (!check) {
        throw new ConfigurationError(
          `${place}.${cut(key, 100)} is not an option. The options are: ${listOf(Object.keys(rules))}.`,
        );
      }
      check(options[key], `${place}.${key}`);
    }
  };
}

/** Later layers win, field by field. `undefined` never replaces a value. */
export function overlay<T extends object>(base: T, ...layers: (Partial<T> | undefined)[]): T {
  const merged = { ...base };
  for (const layer of layers) {
    for (const key in layer) if (layer[key] !== undefined) merged[key] = layer[key];
  }
  return merged;
}

/** Turns any failure to read a schema or an option into a `ConfigurationError` that names `what`. */
export function explained<T>(what: string, read: () => T): T {
  try {
    return read();
  } catch (cause) {
    throw new ConfigurationError(`${what} cannot be used: ${messageOf(cause).replace(/\.$/, '')}.`, { cause });
  }
}
