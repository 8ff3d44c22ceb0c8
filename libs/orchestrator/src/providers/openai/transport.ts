import type { Readable } from 'node:stream';
import type { Dispatcher } from 'undici';
import onDemand from '../../util/on-demand.cjs';

// The model's own watchdog does the timing. A connection should outlast the tools that run between two turns.
const AGENT_OPTIONS = { headersTimeout: 0, bodyTimeout: 0, keepAliveTimeout: 15_000 };
const LOCAL = /^http:\/\/(?:localhost|127\.[\d.]+|\[::1\])(?:[:/]|$)/;
const PROXY_VARIABLES = ['https_proxy', 'HTTPS_PROXY', 'http_proxy', 'HTTP_PROXY', 'no_proxy', 'NO_PROXY'];

const agents = new Map<string, Dispatcher>();

/** A proxy from the environment is for the way out, and not for a model on this machine. */
export function agentFor(baseURL: string, proxy: string | undefined): Dispatcher {
  const variables = LOCAL.test(baseURL)
    ? ''
    : PROXY_VARIABLES.map((name) => process.env[name] ?? '')
        .join(' ')
        .trim();
  const key = proxy ? `option ${proxy}` : variables;
  if (!agents.has(key)) {
    const { Agent, EnvHttpProxyAgent, ProxyAgent } = onDemand.undici();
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

/** Lets the last bytes arrive, so that the connection can be used again, but does not wait long for them. */
export function release(body: Readable): void {
  if (body.readableEnded) return;
  const timer = setTimeout(() => body.destroy(), 1_000).unref();
  body.once('close', () => clearTimeout(timer));
}
