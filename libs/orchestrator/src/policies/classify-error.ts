import { STATUS_CODES } from 'node:http';
import { toJson } from '../schema/results/to-json.js';
import { CallFailure, ToolError } from '../types/errors.js';
import type { CallError } from '../types/run.js';
import { filterKeys, isObject, pick } from '../util/json.js';
import { cut, messageOf, orUndefined } from '../util/text.js';

const MOST_BODY_CHARS = 4_000;

type HeaderBag = { get?: (name: string) => unknown } & Record<string, unknown>;

/** The places where Nest and the common HTTP clients put a response's status and headers. */
interface HttpLike {
  status?: unknown;
  statusCode?: unknown;
  headers?: HeaderBag;
  response?: HttpLike;
}

interface NestException {
  getStatus(): number;
  getResponse(): unknown;
  message: string;
}

export function isNestException(error: unknown): error is NestException {
  const { getStatus, getResponse } =
    orUndefined(() => pick(error as NestException, ['getStatus', 'getResponse'])) ?? {};
  return typeof getStatus === 'function' && typeof getResponse === 'function';
}

/** `undefined` too if it cannot be read, so that nothing is taken to be known of what the tool did. */
export function clientStatusOf(error: unknown): number | undefined {
  const found = orUndefined(() => {
    const { status, statusCode, response } = error as HttpLike;
    return [status, statusCode, response?.status, response?.statusCode].find((code) => typeof code === 'number');
  });
  return found !== undefined && found >= 400 && found < 500 ? found : undefined;
}

/** The service understood the call and said no: nothing happened, and asking again would not help. */
export function isBusinessError(error: unknown): boolean {
  const status = clientStatusOf(error);
  return error instanceof ToolError || (status !== undefined && status !== 408 && status !== 429);
}

/** The no of a system that the tool called. Unlike the tool's own, it says nothing of what the tool did before. */
export const isForeignRefusal = (error: unknown): boolean =>
  isBusinessError(error) && !(error instanceof ToolError) && !isNestException(error);

/** The error's own message, if it was written to be shown. */
export function publicMessageOf(error: unknown): string | undefined {
  if (error instanceof ToolError || error instanceof CallFailure || error instanceof RemoteError)
    return messageOf(error);
  return isNestException(error) && clientStatusOf(error) ? orUndefined(() => messageOfException(error)) : undefined;
}

function messageOfException(error: NestException): string {
  const body = error.getResponse();
  if (!isObject(body)) return cut(typeof body === 'string' ? body : jsonText(body), MOST_BODY_CHARS);
  const { message, ...rest } = body;
  const words = [message].flat().every((part) => typeof part === 'string') ? [message].flat().join('; ') : undefined;
  // Nest adds the status to every body, as a number and as its name.
  const isStatus = (key: string): boolean =>
    rest[key] === error.getStatus() ||
    (key === 'error' && String(rest[key]).toLowerCase() === STATUS_CODES[error.getStatus()]?.toLowerCase());
  const details = { ...(words === undefined && { message }), ...filterKeys(rest, (key) => !isStatus(key)) };
  const text = jsonText(details);
  return cut(
    [words ?? STATUS_CODES[error.getStatus()] ?? error.message, ...(text === '{}' ? [] : [text])].join(' '),
    MOST_BODY_CHARS,
  );
}

/** An exception's body may hold entities, whose hidden fields stay hidden. */
function jsonText(body: unknown): string {
  try {
    return JSON.stringify(toJson(body, Infinity));
  } catch {
    return '{}';
  }
}

export function toCallError(error: unknown): CallError {
  if (error instanceof CallFailure) return error.toJSON();
  const status = clientStatusOf(error);
  const message = publicMessageOf(error);
  if (!isBusinessError(error)) return { code: 'internal', message: message ?? 'The tool failed unexpectedly.' };
  return {
    code: isNestException(error) && (status === 401 || status === 403) ? 'forbidden' : 'business_error',
    message: message ?? `The service refused the request (HTTP ${status}).`,
  };
}

export function retryAfterMs(error: unknown): number | undefined {
  const value = orUndefined(() => {
    const { headers, response } = error as HttpLike;
    const bag = headers ?? response?.headers ?? {};
    return bag.get?.('retry-after') ?? Object.entries(bag).find(([name]) => /^retry-after$/i.test(name))?.[1];
  });
  if (typeof value !== 'string' && typeof value !== 'number') return undefined;
  const ms = Number.isNaN(Number(value)) ? Date.parse(String(value)) - Date.now() : Number(value) * 1_000;
  return Number.isNaN(ms) ? undefined : Math.max(0, ms);
}

/** The service failed or did not answer, as opposed to saying no or never being asked. */
export function isOutage(error: unknown): boolean {
  return error instanceof CallFailure
    ? error.code === 'timeout' || error.code === 'unavailable'
    : !isBusinessError(error);
}

/** A remote tool has failed, and may have taken effect. Its server's words are shown, as its results would be. */
export class RemoteError extends Error {}

/** The service could not be reached, or turned the request away unread. It is an outage, but leaves no write in doubt. */
export class NotCalled extends CallFailure {
  constructor(
    why: string,
    /** For their `Retry-After`. */
    readonly headers?: unknown,
  ) {
    super('unavailable', `${why} It was not called.`);
  }
}

export const didNothing = (error: unknown): boolean => error instanceof NotCalled || isBusinessError(error);
