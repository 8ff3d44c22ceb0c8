import { NUMBER_TEXT } from '../../schema/arguments/convert-scalar.js';
import { ComposedText, WrittenNumber } from '../../schema/arguments/parse-arguments.js';
import { jsonTypeOf } from '../../schema/inspect.js';
import { CallFailure } from '../../types/errors.js';
import { canonicalJson } from '../../util/canonical-json.js';
import { isObject, mapValues } from '../../util/json.js';
import { cut } from '../../util/text.js';
import type { Template } from '../parse/template.js';

export const OPERATORS = ['==', '!=', '<', '<=', '>', '>=', 'in', 'contains', 'empty', 'not_empty'] as const;
export type Operator = (typeof OPERATORS)[number];

export interface Condition {
  op: Operator;
  /** Its arguments are `left` and `right`. */
  operands: Template;
}

/** Its message leaves the values out, since they may be ones that the model is not to see. */
export class FalseCondition extends CallFailure {
  constructor(
    readonly op: Operator,
    readonly left: unknown,
    readonly right: unknown,
  ) {
    super('condition_false', 'Not run, because its "when" is false.');
  }
}

/** Throws if the operands have no single way to be compared, since a guess could start a write. */
export function holds(op: Operator, leftOperand: unknown, rightOperand: unknown, hidesValues = false): boolean {
  const [left, right] = [leftOperand, rightOperand].map(withoutComposedText);
  const verdict = judge(op, left, right);
  if (verdict !== undefined) return verdict;
  const show = (value: unknown): string =>
    hidesValues
      ? `<${jsonTypeOf(value)}>`
      : cut(value instanceof WrittenNumber ? value.digits : JSON.stringify(value), 80);
  const problem = op.endsWith('empty')
    ? `${show(left)} is neither empty nor full. Compare it with ==`
    : `${show(left)} ${op} ${show(right)} mixes types that cannot be compared that way`;
  throw new CallFailure('invalid_condition', `Cannot evaluate "when": ${problem}.`);
}

export const testsOnlyEquality = (op: Operator, left: unknown, right: unknown): boolean =>
  op === 'in' || op === 'contains' ? Array.isArray(op === 'in' ? right : left) : !/[<>]/.test(op);

export const withoutComposedText = (value: unknown): unknown => (value instanceof ComposedText ? value.text : value);

function judge(op: Operator, left: unknown, right: unknown): boolean | undefined {
  const not = (verdict: boolean | undefined): boolean | undefined => (verdict === undefined ? undefined : !verdict);
  if (op === 'empty') return isEmpty(left);
  if (op === 'not_empty') return not(isEmpty(left));
  if (op === '==') return equals(left, right);
  if (op === '!=') return not(equals(left, right));
  if (op === 'in') return contains(right, left);
  if (op === 'contains') return contains(left, right);
  const order = compare(left, right);
  return order === undefined ? undefined : { '<': order < 0, '<=': order <= 0, '>': order > 0, '>=': order >= 0 }[op];
}

function isEmpty(value: unknown): boolean | undefined {
  if (value === false || value === 0) return undefined;
  return value === null || value === '' || (typeof value === 'object' && Object.keys(value).length === 0);
}

function equals(left: unknown, right: unknown): boolean | undefined {
  if (left === null || right === null) return left === right;
  // As numbers, version "1.10" would be "1.1", and the code "12e3" would be "12000".
  if (typeof left === typeof right && typeof left !== 'object') return left === right;
  const order = compare(left, right);
  if (order !== undefined) return order === 0;
  const isNumber = left instanceof WrittenNumber || right instanceof WrittenNumber;
  if (isNumber || jsonTypeOf(left) !== jsonTypeOf(right)) return undefined;
  return exactJson(left) === exactJson(right);
}

/** Inside a list or an object, `1.50` as written equals the `1.5` of a result. */
function exactJson(value: unknown): string {
  const plain = (item: unknown): unknown => {
    if (item instanceof WrittenNumber) return compare(item, Number(item.digits)) === 0 ? Number(item.digits) : item;
    if (Array.isArray(item)) return item.map(plain);
    if (!isObject(item) || item instanceof ComposedText) return item;
    return mapValues(item, plain);
  };
  return canonicalJson(plain(value));
}

function contains(whole: unknown, part: unknown): boolean | undefined {
  if (typeof whole === 'string') return typeof part === 'string' ? whole.includes(part) : undefined;
  if (!Array.isArray(whole)) return undefined;
  if (whole.includes(part)) return true;
  const verdicts = whole.map((item) => equals(withoutComposedText(item), part));
  return verdicts.includes(true) || (verdicts.includes(undefined) ? undefined : false);
}

/** Numbers with numbers, dates with dates, and other text with other text. */
function compare(left: unknown, right: unknown): number | undefined {
  const [a, b] = [decimalOf(left), decimalOf(right)];
  if (a && b) return a.sign - b.sign || a.sign * (a.magnitude - b.magnitude || compareText(a.digits, b.digits));
  if (a || b || typeof left !== 'string' || typeof right !== 'string') return undefined;
  const [from, to] = [instantOf(left), instantOf(right)];
  if (Number.isNaN(from) !== Number.isNaN(to)) return undefined;
  return Number.isNaN(from) ? compareText(left, right) : from - to;
}

const compareText = (a: string, b: string): number => Number(a > b) - Number(a < b);

/** Digit by digit, since two 20-digit ids can round to the same number. */
function decimalOf(value: unknown): { sign: number; magnitude: number; digits: string } | undefined {
  const written = value instanceof WrittenNumber ? value.digits : value;
  const text = typeof written === 'number' || typeof written === 'string' ? String(written).trim() : '';
  if (text.length > 400 || !NUMBER_TEXT.test(text)) return undefined;
  const [, minus, whole = '', fraction = '', exponent = 0] = /^(-?)(\d+)\.?(\d*)(?:e(.+))?$/i.exec(text)!;
  const digits = (whole + fraction).replace(/^0+/, '');
  const magnitude = digits.length - fraction.length + Number(exponent);
  return { sign: digits ? (minus ? -1 : 1) : 0, magnitude, digits: digits.replace(/0+$/, '') };
}

const ISO_DATE = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?)(Z|[+-]\d\d:?\d\d)?)?$/;

/** A date without a zone is UTC, so that the answer does not depend on the server. */
function instantOf(text: string): number {
  const [, date, time = '00:00', zone = 'Z'] = ISO_DATE.exec(text) ?? [];
  return date ? Date.parse(`${date}T${time}${zone}`) : NaN;
}
