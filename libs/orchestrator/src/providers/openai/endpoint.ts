import { STATUS_CODES } from 'node:http';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { Dispatcher } from 'undici';
import { ModelError } from '../../core/errors.js';
import { parseOrUndefined } from '../../core/json.js';
import { messageOf } from '../../core/text.js';
import type { ModelOptions } from '../../model/model.js';
import { type Asked, Refusal, type ResponseHeaders, secretsAmong } from '../explain-error.js';
import { agentFor } from './transport.js';

export type Connection = Pick<ModelOptions, 'name' | 'baseURL' | 'apiKey' | 'headers' | 'fetch' | 'proxy'>;

export interface Answered {
  status: number;
  headers: ResponseHeaders;
  body: Readable;
}

const OPENAI_URL = 'https://api.openai.com/v1';
const COMMON_HEADERS = {
  'content-type': 'application/json',
  accept: 'application/json',
  'user-agent': 'nestjs-tool-orchestrator',
};
const MOST_REDIRECTS = 5;

/** OpenAI's variables are for OpenAI's own server, and never for another. */
function credentialsOf({ baseURL, apiKey: given }: Connection): Record<string, string | undefined> {
  const { OPENAI_API_KEY, OPENAI_BASE_URL, OPENAI_ORG_ID, OPENAI_PROJECT_ID } = process.env;
  const apiKey = given?.trim() || (baseURL === undefined ? OPENAI_API_KEY?.trim() : undefined);
  if (baseURL !== undefined) return { authorization: apiKey && `Bearer ${apiKey}` };
  if (!apiKey)
    throw new ModelError('model_not_configured', 'Set model.apiKey for OpenAI, or model.baseURL for another server.');
  // That key may be the other server's, so neither server can be assumed.
  if (OPENAI_BASE_URL && !OPENAI_BASE_URL.startsWith(OPENAI_URL) && apiKey === OPENAI_API_KEY?.trim()) {
    throw new ModelError(
      'model_not_configured',
      `OPENAI_BASE_URL is set, but is not read. Set model.baseURL and model.apiKey to say which server gets the key: that one, or ${OPENAI_URL}.`,
    );
  }
  return {
    authorization: `Bearer ${apiKey}`,
    'openai-organization': OPENAI_ORG_ID,
    'openai-project': OPENAI_PROJECT_ID,
  };
}

/** Posts JSON to one server. Unless the user brings a `fetch`, undici carries the bytes: web streams and headers cost more CPU than all the rest of a run. */
export class Endpoint implements Asked {
  readonly url: URL;
  readonly where: string;
  readonly secrets: string[];
  readonly fixes: Asked['fixes'];
  private readonly headers: Record<string, string> = { ...COMMON_HEADERS };
  private readonly urls = new Map<string, URL>();
  private readonly agent?: Dispatcher;

  constructor(private readonly connection: Connection) {
    const { name, baseURL = OPENAI_URL, headers = {}, fetch, proxy } = connection;
    const credentials = credentialsOf(connection);
    for (const [header, value] of [...Object.entries(credentials), ...Object.entries(headers)]) {
      if (value) this.headers[header.toLowerCase()] = value.trim();
    }
    this.url = new URL(baseURL);
    this.where = this.url.origin + this.url.pathname.replace(/\/$/, '');
    const query = [...this.url.searchParams].flatMap(([key, value]) =>
      /version/i.test(key) ? [] : [value, encodeURIComponent(value)],
    );
    this.secrets = secretsAmong([credentials.authorization ?? '', ...Object.values(headers), ...query]);
    this.fixes = {
      key: credentials.authorization ? 'Check model.apiKey, and that it is for this provider.' : 'Set model.apiKey.',
      name: `Check model.name ("${name}"), model.api and model.baseURL, which usually ends in /v1.`,
      address: 'Check model.baseURL, any proxy, and that the server is running.',
      request: 'Check model.name and model.params, and that this model can call tools.',
    };
    if (!fetch) this.agent = agentFor(this.where, proxy);
  }

  /** Gives a good reply, and rejects with a `Refusal` for any other. */
  async post(path: string, body: string, signal: AbortSignal): Promise<Answered> {
    if (!this.urls.has(path)) this.urls.set(path, new URL(this.where + path + this.url.search));
    let [url, headers] = [this.urls.get(path)!, this.headers];
    for (let redirects = 0; ; redirects++) {
      const reply = await this.send(url, headers, body, signal);
      if (reply.status < 300) return reply;
      const said = await text(reply.body).catch(messageOf);
      const next = redirects < MOST_REDIRECTS ? redirectOf(reply, url) : undefined;
      if (!next)
        throw new Refusal(parseOrUndefined(said) ?? (said || STATUS_CODES[reply.status]), reply.status, reply.headers);
      if (next.origin !== url.origin && !isUpgrade(url, next)) headers = COMMON_HEADERS;
      url = next;
    }
  }

  private async send(url: URL, headers: Record<string, string>, body: string, signal: AbortSignal): Promise<Answered> {
    const { fetch, proxy } = this.connection;
    if (fetch) {
      const init = { method: 'POST', headers: new Headers(headers), body, signal, redirect: 'manual' };
      const response = await fetch(url.href, init);
      const stream = response.body ? Readable.from(response.body) : Readable.from([]);
      return { status: response.status, headers: Object.fromEntries(response.headers), body: stream };
    }
    const { origin, pathname, search } = url;
    const agent = origin === this.url.origin ? this.agent! : agentFor(origin, proxy);
    const reply = await agent.request({ origin, path: pathname + search, method: 'POST', headers, body, signal });
    // An abort before anyone reads the body must not be an unhandled error.
    return { status: reply.statusCode, headers: reply.headers, body: reply.body.on('error', () => undefined) };
  }
}

/** Only these two statuses ask for the same POST again. A conversation that was encrypted stays so. */
function redirectOf({ status, headers: { location } }: Answered, from: URL): URL | undefined {
  const next =
    (status === 307 || status === 308) && typeof location === 'string' ? URL.parse(location, from.href) : null;
  return next && (next.protocol === 'https:' || next.protocol === from.protocol) ? next : undefined;
}

const isUpgrade = (from: URL, to: URL): boolean => to.protocol === 'https:' && from.host === to.host;
