import { STATUS_CODES } from 'node:http';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import type { Dispatcher } from 'undici';
import { parseOrUndefined } from '../../util/json.js';
import { messageOf } from '../../util/text.js';
import { type Asked, Refusal, type ResponseHeaders, secretsAmong } from '../explain-error.js';
import {
  COMMON_HEADERS,
  type Connection,
  createClient,
  keyOf,
  type OpenAI,
  OPENAI_URL,
  type Target,
  targetOf,
} from './client.js';
import { agentFor } from './transport.js';

export interface Answered {
  status: number;
  headers: ResponseHeaders;
  body: Readable;
}

const MOST_REDIRECTS = 5;

/**
 * Posts JSON to one server. The `openai` client makes the address and the headers. Unless the user brings a `fetch`, undici
 * carries the bytes: web streams cost more CPU than all the rest of a run.
 */
export class Endpoint implements Asked {
  readonly url: URL;
  readonly where: string;
  readonly secrets: string[];
  readonly fixes: Asked['fixes'];
  private readonly client: OpenAI;
  private readonly targets = new Map<string, Target>();
  private readonly agent?: Dispatcher;

  constructor(private readonly connection: Connection) {
    const { name, baseURL = OPENAI_URL, headers = {}, fetch, proxy } = connection;
    const apiKey = keyOf(connection);
    this.url = new URL(baseURL);
    this.where = this.url.origin + this.url.pathname.replace(/\/$/, '');
    this.client = createClient(connection, this.where, apiKey);
    const query = [...this.url.searchParams].flatMap(([key, value]) =>
      /version/i.test(key) ? [] : [value, encodeURIComponent(value)],
    );
    this.secrets = secretsAmong([apiKey ? `Bearer ${apiKey}` : '', ...Object.values(headers), ...query]);
    this.fixes = {
      key: apiKey ? 'Check model.apiKey, and that it is for this provider.' : 'Set model.apiKey.',
      name: `Check model.name ("${name}"), model.api and model.baseURL, which usually ends in /v1.`,
      address: 'Check model.baseURL, any proxy, and that the server is running.',
      request: 'Check model.name and model.params, and that this model can call tools.',
    };
    if (!fetch) this.agent = agentFor(this.where, proxy);
  }

  /** Gives a good reply, and rejects with a `Refusal` for any other. */
  async post(path: string, body: string | Buffer, signal: AbortSignal): Promise<Answered> {
    if (!this.targets.has(path)) this.targets.set(path, await targetOf(this.client, path, this.url.search));
    let { url, headers } = this.targets.get(path)!;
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

  private async send(
    url: URL,
    headers: Record<string, string>,
    body: string | Buffer,
    signal: AbortSignal,
  ): Promise<Answered> {
    const { fetch, proxy } = this.connection;
    if (fetch) {
      const init = { method: 'POST', headers: new Headers(headers), body: body.toString(), signal, redirect: 'manual' };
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
