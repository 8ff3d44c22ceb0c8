import { CallFailure } from '../../types/errors.js';
import { isObject, type JsonObject, rawJSON } from '../../util/json.js';
import { cut, messageOf } from '../../util/text.js';

export const MAX_DEPTH = 64;

/** A number that JavaScript would not write back as it was sent: `1.50`, or a 20-digit id. */
export class WrittenNumber {
  constructor(readonly digits: string) {}

  toJSON(): string {
    return this.digits;
  }
}

// Over 15 digits, an exponent, a zero at the end of a fraction, or under a millionth. Any other number is written back as
// it came, and the reviver is slow.
const MAY_LOSE_DIGITS = /[\d.]{16}|\d[eE]|\.\d*0(?!\d)|\.0{6}/;

const NUMBERS = /-?\d[\d.eE+-]*/g;

const survives = (written: string, value = Number(written)): boolean =>
  String(value) === written && Math.abs(value) <= Number.MAX_SAFE_INTEGER;

function keepDigits(_key: string, value: unknown, context?: { source?: string }): unknown {
  if (typeof value !== 'number' || context?.source === undefined) return value;
  return survives(context.source, value) ? value : new WrittenNumber(context.source);
}

/** Parses JSON without rounding a number. The value may hold `WrittenNumber`s until it is repaired. */
export function parseJson(text: string): unknown {
  const value: unknown = JSON.parse(text);
  if (isTooDeep(value)) throw new Error(`it is nested more than ${MAX_DEPTH} levels deep`);
  const losesDigits = MAY_LOSE_DIGITS.test(text) && text.match(NUMBERS)?.some((written) => !survives(written));
  return losesDigits ? JSON.parse(text, keepDigits) : value;
}

/** The reverse of `parseJson`. */
export function writeJson(value: unknown): string {
  return JSON.stringify(value, function (this: Record<string, unknown>, key, shown: unknown) {
    return this[key] instanceof WrittenNumber ? rawJSON(this[key].digits) : shown;
  });
}

export function isTooDeep(value: unknown, levelsLeft = MAX_DEPTH): boolean {
  if (typeof value !== 'object' || value === null) return false;
  if (levelsLeft === 0) return true;
  for (const child of Array.isArray(value) ? value : Object.values(value))
    if (isTooDeep(child, levelsLeft - 1)) return true;
  return false;
}

/** A JSON object, as opposed to a list or one of the classes that stand for a scalar. */
export function isJsonObject(value: unknown): value is JsonObject {
  return isObject(value) && !(value instanceof WrittenNumber) && !(value instanceof ComposedText);
}

/** Text with a result written into it. It is never decoded as JSON, so that the result cannot add structure. */
export class ComposedText {
  constructor(readonly text: string) {}

  toJSON(): string {
    return this.text;
  }
}

/** Reads the arguments of a call. Nothing is guessed: text that is not one JSON object is refused. */
export function parseArguments(text: string, mayBeCutOff: boolean): JsonObject | CallFailure {
  const refuse = (reason: string): CallFailure =>
    new CallFailure(
      'invalid_arguments',
      mayBeCutOff
        ? 'The arguments were cut off, as by the token limit, so the call did not run. Send it again, complete.'
        : `The arguments must be one complete JSON object, but ${reason}. Send the call again.`,
    );
  if (text.trim() === '') return mayBeCutOff ? refuse('they are empty') : {};
  try {
    const value = parseJson(text) ?? {};
    return isJsonObject(value) ? value : refuse('they are another kind of value');
  } catch (error) {
    return refuse(`they cannot be read (${cut(messageOf(error), 200)})`);
  }
}
