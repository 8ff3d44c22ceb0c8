import { APIConnectionError, APIError } from 'openai';
import { ModelError, type ModelErrorCode } from '../core/errors.js';
import { cut, messageOf } from '../core/text.js';

export interface Endpoint {
  name: string;
  baseURL: string;
  apiKey?: string;
}

function diagnose(status: number, { name, apiKey }: Endpoint): [ModelErrorCode, string] {
  if (status === 401 || status === 403) {
    return [
      'model_unauthorized',
      apiKey ? 'Check model.apiKey, and that it is for this provider.' : 'Set model.apiKey.',
    ];
  }
  if (status < 400 || status === 404 || status === 405) {
    return ['model_not_found', `Check model.name ("${name}") and model.baseURL, which usually ends in /v1.`];
  }
  if (status === 402 || status === 429) return ['model_rate_limited', "Check the account's rate limits and balance."];
  if (status >= 500 || status === 408) return ['model_unavailable', 'Try again later.'];
  return ['model_rejected', 'Check model.name and model.params, and that this model can call tools.'];
}

function rootCause(error: unknown): string {
  const { cause, errors } = Object(error) as { cause?: unknown; errors?: unknown[] };
  const inner = cause ?? errors?.[0];
  return inner ? rootCause(inner) : messageOf(error);
}

/** Names the provider's own message and the likely fix. The key is never in it, though some providers echo it. */
export function explainError(error: unknown, endpoint: Endpoint): ModelError {
  const { origin, pathname } = new URL(endpoint.baseURL);
  const url = `${origin}${pathname}`;
  const explained = (code: ModelErrorCode, message: string): ModelError => {
    const { apiKey } = endpoint;
    if (apiKey && apiKey.length >= 8 && message.includes(apiKey))
      return new ModelError(code, message.replaceAll(apiKey, '[key]'));
    return new ModelError(code, message, { cause: error instanceof ModelError ? error.cause : error });
  };

  if (error instanceof ModelError) return explained(error.code, error.message);
  if (error instanceof APIConnectionError) {
    return explained(
      'model_unreachable',
      `Cannot reach ${url} (${rootCause(error)}). Check model.baseURL, and that the server is running.`,
    );
  }
  if (!(error instanceof APIError) || typeof error.status !== 'number') {
    return explained('model_failed', `The request to ${url} failed: ${messageOf(error)}`);
  }
  const [code, fix] = diagnose(error.status, endpoint);
  return explained(code, `${url} answered ${cut(error.message.replace(/\s+/g, ' '), 500).replace(/\.$/, '')}. ${fix}`);
}
