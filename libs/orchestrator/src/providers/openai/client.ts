import { OpenAI } from 'openai';
import { ModelError } from '../../core/errors.js';
import type { ModelOptions } from '../../model/model.js';

export type Connection = Pick<ModelOptions, 'baseURL' | 'apiKey' | 'fetch' | 'proxy'>;

/** Stands in for a key where the server needs none. It is never sent. */
export const NO_KEY = 'unused';

export function createClient({ baseURL, apiKey: given, fetch }: Connection): OpenAI {
  const apiKey = given?.trim() || undefined;
  // Timing and retries are ours: the client's timeout ends at the headers, and it would retry an exhausted quota.
  const common = { fetch, timeout: 2 ** 31 - 1, maxRetries: 0 };
  if (baseURL === undefined) {
    if (apiKey || process.env.OPENAI_API_KEY) return new OpenAI({ ...common, apiKey });
    throw new ModelError('model_not_configured', 'Set model.apiKey for OpenAI, or model.baseURL for another server.');
  }
  const { origin, pathname, searchParams } = new URL(baseURL);
  // The client would otherwise send this server the OpenAI credentials that it finds in the environment.
  const credentials = { apiKey: apiKey ?? NO_KEY, adminAPIKey: null, organization: null, project: null };
  const defaults = {
    defaultHeaders: apiKey ? {} : { Authorization: null },
    defaultQuery: Object.fromEntries(searchParams),
  };
  return new OpenAI({ ...common, ...credentials, ...defaults, baseURL: origin + pathname });
}
