import type { CallRecord } from '../../types/call-record.js';
import { InputError } from '../../types/errors.js';
import type { CallAnswer, Outcome } from '../../types/run.js';
import { withoutToken } from '../../types/settle-token.js';
import { isObject, type Json } from '../../util/json.js';
import { cut } from '../../util/text.js';

const MOST_ERROR_CHARS = 2_000;

/** A `CallAnswer` once it has been checked. */
export type CheckedAnswer = { result: Json; error?: undefined } | { error: string; result?: undefined };

/** What `settle()` was given or, with `isOwn`, what the call's own method or `reconcile` gave. */
export type Settlement = CheckedAnswer & {
  token: string;
  isOwn?: true;
  /** It is no outcome, but says that a later try of the call's workflow has begun. */
  isLaterTry?: true;
  /** It is no outcome, but steers the run, unless that has parked since or it is too late. */
  message?: { text: string; pauses: number; expiresAt: number };
  /** Set by `countedOf`, for an outcome that came after that. */
  followsLaterTry?: true;
};

export const isOwnResult = ({ isOwn, error }: Settlement): boolean => !!isOwn && error === undefined;

/** For each token the first, unless that says that nothing happened, and the method has since returned. */
export function countedOf(settlements: readonly Settlement[]): Map<string, Settlement> {
  const counted = new Map<string, Settlement>();
  const triedAgain = new Set<string>();
  for (const one of settlements) {
    const first = counted.get(one.token);
    if (one.isLaterTry) triedAgain.add(one.token);
    else if (!first || (first.error !== undefined && isOwnResult(one)))
      counted.set(one.token, triedAgain.has(one.token) ? { ...one, followsLaterTry: true } : one);
  }
  return counted;
}

export const errorAnswer = (error: string, token: string | undefined): CheckedAnswer => ({
  error: cut(withoutToken(error, token), MOST_ERROR_CHARS),
});

/** `own` are the other fields that it has. */
export function checkAnswer(answer: unknown, place: string, own: string[] = []): asserts answer is CallAnswer {
  const { error, result, ...others } = isObject(answer) ? answer : ({} as Record<string, unknown>);
  const isOne =
    error === undefined
      ? isObject(answer) && 'result' in answer
      : result === undefined && typeof error === 'string' && error.trim();
  if (!isOne || Object.keys(others).some((key) => !own.includes(key)))
    throw new InputError(
      `${place} must be { ${[...own, 'result'].join(', ')} }, or { ${[...own, 'error'].join(', ')} } with the error as text.`,
    );
}

export function outcomeOfAnswer(
  { attempts = 0, outcome, fromFallback }: CallRecord,
  { result, error }: CheckedAnswer,
): Outcome {
  const count = { attempts: outcome?.attempts ?? attempts };
  return error === undefined
    ? { status: 'ok', result, ...count, ...(fromFallback && { fromFallback }) }
    : { status: 'failed', error: { code: 'business_error', message: error }, ...count };
}
