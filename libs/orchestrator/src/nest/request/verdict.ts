// What a response means for a call. What the hooks saw comes first, since a filter can give any error any status.
import { HttpException } from '@nestjs/common';
import { asGuardsRefusal } from '../../call/refusals.js';
import { clientStatusOf } from '../../policies/classify-error.js';
import { CallFailure } from '../../types/errors.js';
import { parseOrUndefined } from '../../util/json.js';
import { logWarning } from '../../util/log.js';
import { cut, listOf } from '../../util/text.js';
import type { Exchange } from './exchange.js';
import type { Answer } from './target.js';
import type { RawResponse } from './transport.js';

const MOST_BODY_CHARS = 1_000;

export const isSuccess = ({ status }: Answer): boolean => status < 300;

export function bodyOf({ headers, body }: RawResponse): unknown {
  const type = headers['content-type'] ?? 'text/plain';
  if (body.length === 0) return null;
  if (!/^text\/|json|xml/i.test(type)) return body;
  const text = body.toString();
  const json = /json/i.test(type) ? parseOrUndefined(text) : undefined;
  return json === undefined ? text : json;
}

/** A page is written for a browser, and an error's page may hold a stack. */
const shownPartOf = (body: unknown): unknown =>
  Buffer.isBuffer(body) || (typeof body === 'string' && /^\s*</.test(body)) ? undefined : body;

export function exceptionOf({ status, body }: Answer, cause?: unknown): HttpException {
  const shown = shownPartOf(body) as object | undefined;
  const words = `The application answered HTTP ${status}.`;
  // The message of a 5xx goes only to the log.
  const response =
    status >= 500 ? `${words} ${cut(JSON.stringify(shown) ?? '', MOST_BODY_CHARS)}`.trim() : shown || words;
  return new HttpException(response, status, { cause });
}

/** For a request that was answered before its last guard, by middleware, the router or a guard. */
export function refusalOf({ isMisrouted, dispatch }: Exchange, answer: Answer): unknown {
  const { status, body } = answer;
  if (isMisrouted)
    return new CallFailure(
      'invalid_arguments',
      `Invalid arguments: they make a request for another handler than ${dispatch.call.view.tool}, so nothing was run.`,
    );
  if (status >= 400) return asGuardsRefusal(exceptionOf(answer));
  // Such as a redirect to a sign-in page, or a refusal that is sent with a 200.
  const words = cut(JSON.stringify(shownPartOf(body) ?? undefined) ?? '', MOST_BODY_CHARS);
  return new CallFailure('forbidden', `The application answered HTTP ${status}, and did not run it. ${words}`.trim());
}

/** The model can do nothing about these, so the developer is told. */
export function warnIfUnreached({ isMisrouted, hasArrived, composed, dispatch }: Exchange, { status }: Answer): void {
  const request = `${composed.method} ${cut(composed.path, 200)}, a call of ${dispatch.target.origin},`;
  if (isMisrouted)
    logWarning(`${request} reached another handler. If it always does, declare this route before that one.`);
  else if (!hasArrived && (status === 404 || (status >= 300 && status < 400)))
    logWarning(
      `${request} was answered ${status} before any guard. If the application needs a header, such as a version or ` +
        'x-forwarded-proto, give it in @Tool({ headers }) or in "signIn".',
    );
}

/** Gives an attempt's value, or throws its error. `isFiltered` says whether an exception filter takes an error. */
export function valueOf(exchange: Exchange, answer: Answer, isFiltered: (error: unknown) => boolean): unknown {
  const { hasArrived, context, thrown, returned, entry } = exchange;
  const { status, body, missing } = answer;
  // Middleware may answer from a cache, or from its record of an idempotency key.
  if (!context && (hasArrived || !isSuccess(answer))) throw refusalOf(exchange, answer);
  // Any other answer to an error is one that an interceptor has made of it.
  if (thrown && (status >= 500 || status === clientStatusOf(thrown.error) || isFiltered(thrown.error)))
    throw thrown.error;
  if (status >= 400) {
    const exception = exceptionOf(answer);
    // With `@Res({ passthrough: true })`, a method refuses by setting a status.
    if (returned?.status === status) entry!.failWith(exception);
    throw exception;
  }
  if (!returned && !isSuccess(answer)) throw refusalOf(exchange, answer);
  if (missing) entry!.notePartial(`These fields could not be read: ${listOf(missing)}.`);
  return body;
}
