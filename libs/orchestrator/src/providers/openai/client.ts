import type { ModelOptions } from '../../model/model.js';
import { ModelError } from '../../types/errors.js';
import onDemand from '../../util/on-demand.cjs';

export type Connection = Pick<ModelOptions, 'name' | 'baseURL' | 'apiKey' | 'headers' | 'fetch' | 'proxy'>;

export type OpenAI = InstanceType<ReturnType<typeof onDemand.openai>['OpenAI']>;

/** Where a request goes, and with which headers. */
export interface Target {
  url: URL;
  headers: Record<string, string>;
}

export const OPENAI_URL = 'https://api.openai.com/v1';
export const COMMON_HEADERS = {
  'content-type': 'application/json',
  accept: 'application/json',
  'user-agent': 'nestjs-tool-orchestrator',
};

const ABOUT_THIS_MACHINE = /^x-stainless-(?:arch|lang|os|package-version|retry-count|runtime|runtime-version|timeout)$/;

/** OpenAI's variables are for OpenAI's own server, and never for another. */
export function keyOf({ baseURL, apiKey: given }: Connection): string | undefined {
  const { OPENAI_API_KEY, OPENAI_BASE_URL } = process.env;
  if (baseURL !== undefined) return given?.trim() || undefined;
  const apiKey = given?.trim() || OPENAI_API_KEY?.trim();
  if (!apiKey)
    throw new ModelError('model_not_configured', 'Set model.apiKey for OpenAI, or model.baseURL for another server.');
  // That key may be the other server's, so neither server can be assumed.
  if (OPENAI_BASE_URL && !OPENAI_BASE_URL.startsWith(OPENAI_URL) && apiKey === OPENAI_API_KEY?.trim()) {
    throw new ModelError(
      'model_not_configured',
      `OPENAI_BASE_URL is set, but is not read. Set model.baseURL and model.apiKey to say which server gets the key: that one, or ${OPENAI_URL}.`,
    );
  }
  return apiKey;
}

/** `address` is the base URL without its query. */
export function createClient(
  { baseURL, headers = {} }: Connection,
  address: string,
  apiKey: string | undefined,
): OpenAI {
  const given = Object.entries(headers).flatMap(([name, value]) => (value ? [[name.toLowerCase(), value.trim()]] : []));
  // The client has no option to ignore this variable, whose headers would go to any server.
  const { OPENAI_CUSTOM_HEADERS: custom } = process.env;
  delete process.env.OPENAI_CUSTOM_HEADERS;
  try {
    return new (onDemand.openai().OpenAI)({
      baseURL: address,
      // It wants a key even for a server that needs none. A header that is `null` is not sent.
      apiKey: apiKey ?? 'unused',
      defaultHeaders: { ...COMMON_HEADERS, ...(!apiKey && { authorization: null }), ...Object.fromEntries(given) },
      adminAPIKey: null,
      ...(baseURL !== undefined && { organization: null, project: null }),
      logLevel: 'off',
    });
  } finally {
    if (custom !== undefined) process.env.OPENAI_CUSTOM_HEADERS = custom;
  }
}

/** The query is added as it was written, since it may be signed. */
export async function targetOf(client: OpenAI, path: string, query: string): Promise<Target> {
  const { url, req } = await client.buildRequest({ method: 'post', path });
  const headers = [...req.headers].filter(([name]) => !ABOUT_THIS_MACHINE.test(name));
  return { url: new URL(url + query), headers: Object.fromEntries(headers) };
}
