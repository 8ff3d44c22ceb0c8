import { promisify } from 'node:util';
import { brotliDecompress, unzip } from 'node:zlib';
import type { Dispatcher } from 'undici';
import { NotCalled } from '../policies/classify-error.js';
import { agentFor } from '../providers/openai/transport.js';
import { Credentials } from '../remote/credentials.js';
import { parseKeepingIds } from '../remote/json.js';
import { neverConnected, TOO_MANY_REQUESTS, UNREACHABLE } from '../remote/unreached.js';
import { isTextType } from '../types/attachments.js';
import { CallFailure, ToolError } from '../types/errors.js';
import { DEFAULT_LIMITS } from '../types/run.js';
import { toolContent } from '../types/tool-content.js';
import { ownValue, pick } from '../util/json.js';
import { cut, orUndefined } from '../util/text.js';
import type { RemoteRequest } from './request.js';

const MOST_REDIRECTS = 5;
const MOST_RESPONSE_BYTES = DEFAULT_LIMITS.maxValueBytes;
const MOST_ERROR_CHARS = 4_000;

/** Sends a request to `base`'s server, and gives what it answers as a tool's result. */
export async function send(
  base: URL,
  first: RemoteRequest,
  ownHeaders: Record<string, string>,
  signal: AbortSignal,
): Promise<unknown> {
  const headers = { accept: 'application/json, */*;q=0.5', ...ownHeaders, ...first.headers };
  const credentials = new Credentials(ownHeaders, base);
  const isRead = first.method === 'GET' || first.method === 'HEAD';
  for (let { path } = first, redirects = 0; ; redirects++) {
    // The server is given apart from the path, so that no path can name another.
    const response = await agentFor(base.href, undefined)
      .request({ origin: base.origin, path, method: first.method, headers, body: first.body, signal })
      .catch((error: unknown) => Promise.reject(neverConnected(error) ? new NotCalled(UNREACHABLE) : error));
    const {
      statusCode: status,
      headers: { location },
    } = response;
    // These may come after the write is done, and are not followed, since that could repeat it.
    const isAfterWrite = !isRead && status >= 301 && status <= 303;
    if (!isAfterWrite && (status < 300 || status >= 400 || typeof location !== 'string'))
      return resultOf(response, credentials, isRead);

    await response.body.dump();
    if (isAfterWrite && status === 303) return locationOf(location, credentials);
    if (isAfterWrite) throw new Error(`The service answered a write with a ${status} redirect.`);
    const target = URL.parse(location as string, base.origin + path);
    const isWithin =
      target?.origin === base.origin && `${target.pathname}/`.startsWith(base.pathname.replace(/\/?$/, '/'));
    if (!isWithin || redirects === MOST_REDIRECTS)
      throw new ToolError(`The service answered with a redirect (HTTP ${status}) that is not followed.`);
    path = target.pathname + target.search;
  }
}

const locationOf = (location: unknown, credentials: Credentials): object | null =>
  typeof location === 'string' ? { location: credentials.outOfResult(location) } : null;

const DECOMPRESS = { gzip: promisify(unzip), deflate: promisify(unzip), br: promisify(brotliDecompress) };

async function resultOf(
  { statusCode: status, headers, body }: Dispatcher.ResponseData,
  credentials: Credentials,
  isRead: boolean,
): Promise<unknown> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of body) {
    if ((size += chunk.length) > MOST_RESPONSE_BYTES) break;
    chunks.push(chunk);
  }
  // It was not asked for, but some servers compress anyway.
  const decompress =
    size > 0 && size <= MOST_RESPONSE_BYTES && ownValue(DECOMPRESS, String(headers['content-encoding']));
  const bytes = decompress
    ? await decompress(Buffer.concat(chunks), { maxOutputLength: MOST_RESPONSE_BYTES })
    : Buffer.concat(chunks);
  const [type = '', charset = 'utf-8'] = /^([^;\s]*)(?:.*charset="?([\w-]+))?/i
    .exec(String(headers['content-type'] ?? ''))!
    .slice(1);
  const text = (): string => (orUndefined(() => new TextDecoder(charset)) ?? new TextDecoder()).decode(bytes);

  if (status === 429) throw new NotCalled(TOO_MANY_REQUESTS, headers);
  if (status >= 300) {
    const message = cut(`HTTP ${status}: ${credentials.outOfError(text())}`, MOST_ERROR_CHARS);
    throw status < 500 && status !== 408
      ? new ToolError(message)
      : Object.assign(new Error(message), { headers: pick(headers, ['retry-after']) });
  }
  if (size > MOST_RESPONSE_BYTES) {
    const note = `The response is over the limit of ${MOST_RESPONSE_BYTES} bytes.`;
    if (isRead) throw new CallFailure('too_large', note);
    return { note };
  }
  if (size === 0) return locationOf(headers.location, credentials);
  if (/^image\/(?:png|jpeg|gif|webp)$/i.test(type))
    return toolContent([{ type: 'image', data: bytes, mimeType: type.toLowerCase() }]);
  if (type && !isTextType(type) && !/json/i.test(type))
    return { note: 'This file cannot be shown.', mimeType: type, bytes: size };
  const shown = credentials.outOfResult(text());
  return /^$|json/i.test(type) ? parseKeepingIds(shown) : shown;
}
