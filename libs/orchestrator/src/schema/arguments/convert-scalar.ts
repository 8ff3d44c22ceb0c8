import { ComposedText, WrittenNumber } from './parse-arguments.js';

/** Why a value that looks convertible is not. */
export class Lossy {
  constructor(readonly reason: string) {}
}

export const NUMBER_TEXT = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?$/;
const TOO_LARGE = new Lossy('is too large to hold exactly as a number (past 2^53)');

function significantDigits(text: string): string {
  const digits = text.replace(/[eE].*|[-.]/g, '');
  let end = digits.length;
  while (digits[end - 1] === '0') end--;
  return digits.slice(0, end).replace(/^0+/, '');
}

function toNumber(digits: string, wholeOnly: boolean): number | Lossy | undefined {
  const value = Number(digits);
  const isExact = significantDigits(digits) === significantDigits(String(value));
  if (!Number.isFinite(value)) return TOO_LARGE;
  // Written as a whole number, it is a count or an id. Written as 6.02e23, it is a measurement and may be rounded.
  if (Math.abs(value) > Number.MAX_SAFE_INTEGER && (wholeOnly || !/[.eE]/.test(digits))) return TOO_LARGE;
  return wholeOnly && !(Number.isInteger(value) && isExact) ? undefined : value;
}

/**
 * Gives the scalar as one of `types`: unchanged if it is one already, else by the one conversion that loses
 * nothing. `undefined` means that there is none.
 */
export function convertScalar(value: unknown, types: readonly string[] | undefined): unknown {
  const allows = (type: string): boolean => !types || types.includes(type);
  const takesNumbers = allows('number') || allows('integer');

  if (value instanceof ComposedText) return convertScalar(value.text, types);
  if (value instanceof WrittenNumber) {
    const number = takesNumbers ? toNumber(value.digits, !allows('number')) : undefined;
    return typeof number !== 'number' && types?.includes('string') ? value.digits : number;
  }
  if (typeof value === 'number') {
    if (allows('number')) return value;
    // This one came from a result or a program, so its digits may be lost already.
    if (Math.abs(value) > Number.MAX_SAFE_INTEGER) return TOO_LARGE;
    if (allows('integer') && Number.isInteger(value)) return value;
    return allows('string') ? String(value) : undefined;
  }
  if (typeof value === 'boolean') {
    if (allows('boolean')) return value;
    return allows('string') ? String(value) : undefined;
  }
  if (typeof value !== 'string') return allows('null') ? null : undefined;
  if (allows('string')) return value;

  const text = value.trim();
  if (takesNumbers && NUMBER_TEXT.test(text)) return toNumber(text, !allows('number'));
  return allows('boolean') && /^(?:true|false)$/i.test(text) ? text.toLowerCase() === 'true' : undefined;
}
