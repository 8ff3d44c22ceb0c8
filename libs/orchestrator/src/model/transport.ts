import { Readable } from 'node:stream';
import { Agent, type Dispatcher, EnvHttpProxyAgent, ProxyAgent } from 'undici';

type Fetch = (url: string | URL | Request, init?: RequestInit) => Promise<Response>;

// The model's own watchdog does the timing. A connection should outlast the tools that run between two turns.
const AGENT_OPTIONS = { headersTimeout: 0, bodyTimeout: 0, keepAliveTimeout: 15_000 };
const LOCAL = /^http:\/\/(?:localhost|127\.[\d.]+|\[::1\])(?:[:/]|$)/;
const PROXY_VARIABLES = ['https_proxy', 'HTTPS_PROXY', 'http_proxy', 'HTTP_PROXY', 'no_proxy', 'NO_PROXY'];

const streams = new WeakMap<Response, Readable>();
const agents = new Map<string, Dispatcher>();

/** A proxy from the environment is for the way out, and not for a model on this machine. */
function agentFor(baseURL: string, proxy: string | undefined): Dispatcher {
  const variables = LOCAL.test(baseURL)
    ? ''
    : PROXY_VARIABLES.map((name) => process.env[name] ?? '')
        .join(' ')
        .trim();
  const key = proxy ? `option ${proxy}` : variables;
  if (!agents.has(key)) {
    agents.set(
      key,
      proxy
        ? new ProxyAgent({ ...AGENT_OPTIONS, uri: proxy })
        : variables
          ? new EnvHttpProxyAgent(AGENT_OPTIONS)
          : new Agent(AGENT_OPTIONS),
    );
  }
  return agents.get(key)!;
}

/** A `fetch` for the `openai` client. A good reply stays a Node stream, since web streams cost more CPU than all the rest of a run. */
export function createFetch(baseURL: string, proxy: string | undefined): Fetch {
  const agent = agentFor(baseURL, proxy);
  return async (url, init = {}) => {
    const { origin, pathname, search } = new URL(url as string);
    const {
      statusCode: status,
      headers,
      body,
    } = await agent.request({
      origin,
      path: pathname + search,
      method: 'POST',
      headers: init.headers as Headers,
      body: init.body as string,
      signal: init.signal,
    });
    if (status >= 300)
      return new Response(Readable.toWeb(body) as ReadableStream, {
        status,
        headers: headers as Record<string, string>,
      });
    const response = new Response(null, { status });
    // An abort before anyone reads the body must not be an unhandled error.
    streams.set(
      response,
      body.on('error', () => undefined),
    );
    return response;
  };
}

export function bodyOf(response: Response): Readable {
  return streams.get(response) ?? (response.body ? Readable.fromWeb(response.body) : Readable.from([]));
}

/** Lets the last bytes arrive, so that the connection can be used again, but does not wait long for them. */
export function release(body: Readable): void {
  if (body.readableEnded) return;
  const timer = setTimeout(() => body.destroy(), 1_000).unref();
  body.once('close', () => clearTimeout(timer));
}
