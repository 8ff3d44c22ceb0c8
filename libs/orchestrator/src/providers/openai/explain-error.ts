import { inspect } from 'node:util';
import { APIConnectionError, APIError } from 'openai';
import { ModelError, type ModelErrorCode } from '../../core/errors.js';
import { cut, messageOf } from '../../core/text.js';
import { retryAfterMs } from '../../policies/classify-error.js';
import { NO_KEY } from './client.js';
import type { Endpoint } from './endpoint.js';

export interface Failure {
  error: ModelError;
  /** The provider's words, if it refused the form of the request. */
  complaint?: string;
}

const NO_QUOTA = /insufficient[ _](?:quota|balance|credits)|exceeded_current_quota|arrearage|余额不足|欠费/i;

/** The likely fix for a refusal, by the provider's words. */
const FIXES: [RegExp, string][] = [
  [
    /context.{0,20}(?:length|window|size)|too many tokens|prompt is too long/i,
    'Lower limits.maxHistoryChars, limits.maxResultChars or routing.maxTools.',
  ],
  [/v1\/responses|Responses API/, "Set model.api to 'responses'."],
  [/tool.choice|max_tokens|max_completion_tokens|temperature/, 'Change or remove that field in model.params.'],
  [/support.{0,20}(?:tools|function)|--jinja/i, 'Choose a model that can call tools, and turn tools on in its server.'],
];

function diagnose(status: number, words: string, name: string, hasKey: boolean): [ModelErrorCode, string] {
  if (status === 402 || NO_QUOTA.test(words)) return ['model_rate_limited', "Check the account's balance and quota."];
  if (status === 401 || status === 403 || /API.key.(?:is.)?(?:not valid|invalid)/i.test(words)) {
    return [
      'model_unauthorized',
      hasKey ? 'Check model.apiKey, and that it is for this provider.' : 'Set model.apiKey.',
    ];
  }
  if (status < 400 || status === 404 || status === 405) {
    return ['model_not_found', `Check model.name ("${name}"), model.api and model.baseURL, which usually ends in /v1.`];
  }
  if (status === 429) return ['model_rate_limited', "Check the account's rate limits, or set model.fallback."];
  // Groq checks the model's calls itself, so this one is the model's slip.
  if (status >= 500 || status === 408 || words.includes('tool_use_failed'))
    return ['model_unavailable', 'Try again later, or set model.fallback.'];
  const [, fix = 'Check model.name and model.params, and that this model can call tools.'] =
    FIXES.find(([pattern]) => pattern.test(words)) ?? [];
  return ['model_rejected', fix];
}

/** Providers nest the message in a list, in `error`, or both. */
function providerMessage(body: any, levels = 3): string {
  const inner = Array.isArray(body) ? body[0] : body?.error;
  if (inner && levels > 0) return providerMessage(inner, levels - 1);
  const message: unknown = body?.message ?? body?.detail ?? body;
  return cut(
    (typeof message === 'string' ? message : (JSON.stringify(message) ?? '')).replace(/\s+/g, ' '),
    500,
  ).replace(/\.$/, '');
}

/** An error that came after HTTP 200. */
export function errorInReply(body: any): ModelError {
  const words = JSON.stringify(body);
  const stated = Number(body?.status_code ?? body?.code);
  const status = stated >= 400 && stated < 600 ? stated : /invalid_request|context_length/.test(words) ? 400 : 500;
  const [code, fix] = diagnose(status, words, 'as configured', true);
  const message = `The model's server reported: ${providerMessage(body)}. ${fix}`;
  return new ModelError(code, message, NO_QUOTA.test(words) || status === 402 ? { isRetryable: false } : {});
}

function rootCause(error: unknown): string {
  const { cause, errors } = Object(error) as { cause?: unknown; errors?: unknown[] };
  const inner = cause ?? errors?.[0];
  return inner ? rootCause(inner) : messageOf(error);
}

/** Names the provider's own message and the likely fix. The key is never in it, though some providers echo it. */
export function explainError(
  cause: unknown,
  name: string,
  { client: { baseURL, apiKey }, secrets }: Endpoint,
): Failure {
  const { origin, pathname } = new URL(baseURL);
  const url = `${origin}${pathname}`;
  const hidden = (text: string): string => secrets.reduce((rest, secret) => rest.replaceAll(secret, '[key]'), text);
  const failure = (
    code: ModelErrorCode,
    message: string,
    { isRetryable, retryAfterMs }: Partial<ModelError> = {},
  ): Failure => {
    const inner = cause instanceof ModelError ? cause.cause : cause;
    const shown = `${message} ${inspect(inner)}`;
    return {
      error: new ModelError(code, hidden(message), {
        ...(hidden(shown) === shown && { cause: inner }),
        isRetryable,
        retryAfterMs,
      }),
    };
  };

  if (cause instanceof ModelError) return failure(cause.code, cause.message, cause);
  if (cause instanceof APIConnectionError) {
    return failure(
      'model_unreachable',
      `Cannot reach ${url} (${rootCause(cause)}). Check model.baseURL, any proxy, and that the server is running.`,
    );
  }
  if (!(cause instanceof APIError) || typeof cause.status !== 'number') {
    return failure('model_failed', `The request to ${url} failed: ${messageOf(cause)}`);
  }
  const { status, headers, error: body } = cause as APIError<number, Headers>;
  const words = cut(body ? JSON.stringify(body) : cause.message, 4_000);
  const [code, fix] = diagnose(status, words, name, apiKey !== NO_KEY);
  const isFinal = status === 402 || NO_QUOTA.test(words) || headers.get('x-should-retry') === 'false';
  const said = body
    ? `${status} ${providerMessage(JSON.parse(hidden(JSON.stringify(body))))}`
    : providerMessage(hidden(cause.message));
  const askedMs = Number(headers.get('retry-after-ms') ?? headers.get('x-ms-retry-after-ms') ?? NaN);
  return {
    ...failure(code, `${url} answered ${said}. ${fix}`, {
      isRetryable: isFinal ? false : undefined,
      retryAfterMs: askedMs >= 0 ? askedMs : retryAfterMs(cause),
    }),
    complaint: code === 'model_rejected' ? words : undefined,
  };
}
