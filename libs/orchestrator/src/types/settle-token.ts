import { randomBytes, timingSafeEqual } from 'node:crypto';

const TOKEN = /^([\da-f]{8})([\da-f]{4})([\da-f]{4})([\da-f]{4})([\da-f]{12})[\da-f]{32}$/;

/** The run's id and 128 random bits, as 64 letters and digits, which payment providers take as a reference. */
export const newToken = (runId: string): string => runId.replaceAll('-', '') + randomBytes(16).toString('hex');

/** `undefined` if it does not have the form of a token. */
export const runIdOfToken = (token: unknown): string | undefined =>
  typeof token === 'string' ? TOKEN.exec(token)?.slice(1).join('-') : undefined;

export const isSameToken = (known: string | undefined, given: string): boolean =>
  known?.length === given.length && timingSafeEqual(Buffer.from(known), Buffer.from(given));

/** A webhook's body, or another system's error, often quotes the token. */
export function withoutToken<T>(json: T, token: string | undefined): T {
  const text = token && JSON.stringify(json);
  return text && text.includes(token) ? JSON.parse(text.replaceAll(token, '[token]')) : json;
}
