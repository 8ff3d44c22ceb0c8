import { Readable } from 'node:stream';
import { APIConnectionError, APIError, type OpenAI } from 'openai';
import type { Dispatcher } from 'undici';
import { parseOrUndefined } from '../../core/json.js';
import { type Connection, createClient } from './client.js';
import { agentFor } from './transport.js';

type Target = Pick<Dispatcher.RequestOptions, 'origin' | 'path' | 'method' | 'headers'>;

const HEADERS = { 'content-type': 'application/json' };

/**
 * Posts JSON to one server. The `openai` client makes the address, the credentials and the errors. Unless the user
 * brings a `fetch`, undici carries the bytes: web streams and headers cost more CPU than all the rest of a run.
 */
export class Endpoint {
  readonly client: OpenAI;
  /** What must not reach a log or a store: the key, and what may be one in the address. */
  readonly secrets: string[];
  private readonly agent?: Dispatcher;
  private readonly targets = new Map<string, Promise<Target>>();

  constructor(connection: Connection) {
    this.client = createClient(connection);
    const query = [...(URL.parse(connection.baseURL ?? '')?.searchParams ?? [])];
    const values = query.flatMap(([name, value]) => (/version/i.test(name) ? [] : [value, encodeURIComponent(value)]));
    this.secrets = [this.client.apiKey ?? '', ...values].filter(({ length }) => length >= 8);
    if (!connection.fetch) this.agent = agentFor(this.client.baseURL, connection.proxy);
  }

  /** Gives the body of a good reply, and rejects with the client's `APIError` for any other. */
  async post(path: string, body: string, signal: AbortSignal): Promise<Readable> {
    if (!this.agent) {
      const response = await this.client.post(path, { body, headers: HEADERS, signal }).asResponse();
      return response.body ? Readable.fromWeb(response.body) : Readable.from([]);
    }
    if (!this.targets.has(path)) this.targets.set(path, this.targetFor(path));
    const target = await this.targets.get(path)!;
    const reply = await this.agent.request({ ...target, body, signal }).catch((cause: Error) => {
      throw new APIConnectionError({ cause });
    });
    if (reply.statusCode >= 300) throw await errorFor(reply);
    // An abort before anyone reads the body must not be an unhandled error.
    return reply.body.on('error', () => undefined);
  }

  private async targetFor(path: string): Promise<Target> {
    const { url, req } = await this.client.buildRequest({ method: 'post', path, body: '{}', headers: HEADERS });
    const { origin, pathname, search } = new URL(url);
    return { origin, path: pathname + search, method: 'POST', headers: [...req.headers].flat() };
  }
}

async function errorFor({ statusCode, headers, body }: Dispatcher.ResponseData): Promise<APIError> {
  const text = await body.text().catch((error: Error) => error.message);
  const parsed: any = parseOrUndefined(text);
  const error = parsed ? { error: parsed.error ?? parsed } : undefined;
  return APIError.generate(statusCode, error, text, new Headers(headers as Record<string, string>));
}
