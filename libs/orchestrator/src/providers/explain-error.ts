import { inspect } from 'node:util';
import { saysTooLong } from '../model/too-long.js';
import { retryAfterMs } from '../policies/classify-error.js';
import { ModelError, type ModelErrorCode } from '../types/errors.js';
import { parseOrUndefined, pick } from '../util/json.js';
import { cut, messageOf } from '../util/text.js';

/** A server's no, as a status or inside a reply that began with 200. */
export class Refusal extends Error {
  override readonly name = 'Refusal';

  constructor(
    /** Parsed, if it is JSON. */ readonly body: unknown,
    /** Absent inside a reply. */ readonly status?: number,
    public headers?: ResponseHeaders,
  ) {
    super(providerMessage(body));
  }

  /** All that the provider said, to be searched. */
  get words(): string {
    return cut(typeof this.body === 'string' ? this.body : (JSON.stringify(this.body, withoutModelsText) ?? ''), 8_000);
  }
}

/** Groq quotes what the model wrote, which says nothing of the cause. */
const withoutModelsText = (key: string, value: unknown): unknown => (key === 'failed_generation' ? undefined : value);

export type ResponseHeaders = Readonly<Record<string, string | string[] | undefined>>;

/** Who was asked, for the messages. */
export interface Asked {
  /** An address without its query, or a provider's name. */
  where: string;
  /** What must not reach a log or a store. Some providers echo a key. */
  secrets: readonly string[];
  /** The advice for each of these failures, in the names of the user's own settings. */
  fixes: Record<'key' | 'name' | 'address' | 'request', string>;
}

/** A short value would hide ordinary words. */
export const secretsAmong = (values: readonly string[]): string[] =>
  values.map((value) => value.trim().replace(/^Bearer /i, '')).filter(({ length }) => length >= 8);

const NO_QUOTA =
  /insufficient[ _](?:quota|balance|credits)|exceeded_current_quota|arrearage|credit balance is too low|余额不足|欠费/i;
/** Qwen's limit of tokens a minute has the code of an empty account, and can be told only by its words or its link. */
const QWEN_MINUTE = /#token-limit|(?<!free )allocated quota exceeded|Throttling\.(?:Allocation|Rate)Quota/i;
const PER_MINUTE = /per[ _-]?min|\b[TR]PM\b/i;
const WAIT_IN_WORDS = /(?:retryDelay\W+|(?:retry|try again) (?:after|in) )(?:(\d+)m(?!s))?(\d+(?:\.\d+)?) ?(ms|s)/i;

/** An error inside a reply often has a name in the place of a status. */
const STATUS_OF_NAME: [RegExp, number][] = [
  [/rate_limit|too_many_requests|too many requests|throttl|resource_exhausted|insufficient_quota/i, 429],
  [/invalid_api_key|authentication/i, 401],
  [/not_?found/i, 404],
  [
    /"(?:code|type)":"\w*(?:invalid_|image|_policy|content_filter|data_inspection|residency)|invalid_request|context_length/,
    400,
  ],
];

/** The likely fix for a refusal, by the provider's words. */
const FIXES: [RegExp, string][] = [
  [/v1\/responses|Responses API/, "Set model.api to 'responses'."],
  [/tool.choice|max_tokens|max_completion_tokens|temperature/, 'Change or remove that field in model.params.'],
  [/support.{0,20}(?:tools|function)|--jinja/i, 'Choose a model that can call tools, and turn tools on in its server.'],
  [/invalid_prompt|policy|content.{0,10}(?:filter|risk)|inappropriate/i, 'The provider does not accept this content.'],
];

/** Providers nest the message in a list, in `error`, or both. OpenRouter has the real cause in `metadata.raw`. */
function providerMessage(body: any, levels = 3): string {
  const inner = Array.isArray(body) ? body[0] : body?.error;
  if (inner && levels > 0) return providerMessage(inner, levels - 1);
  const message: unknown = body?.message ?? body?.msg ?? body?.detail ?? body;
  const text = (typeof message === 'string' ? message : (JSON.stringify(message) ?? ''))
    .replace(/\s+/g, ' ')
    .replace(/\.$/, '');
  const raw: unknown = body?.metadata?.raw;
  if (!raw || levels < 0) return text;
  return `${text}: ${providerMessage((typeof raw === 'string' && parseOrUndefined(raw)) || raw, levels - 1)}`;
}

function statusOf({ status, body, words }: Refusal): number {
  if (status !== undefined) return status;
  const { status_code, statusCode, code } = Object((body as { error?: unknown } | undefined)?.error ?? body);
  const stated = Number(status_code ?? statusCode ?? code);
  if (stated >= 400 && stated < 600) return stated;
  return STATUS_OF_NAME.find(([pattern]) => pattern.test(words))?.[1] ?? 500;
}

function waitOf({ headers = {}, words }: Refusal): number | undefined {
  const askedMs = Number(headers['retry-after-ms'] ?? headers['x-ms-retry-after-ms'] ?? NaN);
  if (askedMs >= 0) return askedMs;
  const [, minutes = 0, amount, unit] = WAIT_IN_WORDS.exec(words) ?? [];
  return (
    retryAfterMs({ headers }) ??
    (amount ? Number(minutes) * 60_000 + Number(amount) * (unit === 'ms' ? 1 : 1_000) : undefined)
  );
}

type Diagnosis = [ModelErrorCode, string, Partial<Pick<ModelError, 'isRetryable' | 'problem'>>?];

function diagnose(refusal: Refusal, waitMs: number | undefined, fixes: Asked['fixes']): Diagnosis {
  const [status, { words }] = [statusOf(refusal), refusal];
  if (
    status === 402 ||
    (NO_QUOTA.test(words) && !QWEN_MINUTE.test(words)) ||
    (status === 429 && words.includes('PerDay'))
  ) {
    // OpenRouter's 402 can be about credit that requests in flight have reserved.
    const passes = status === 402 && waitMs !== undefined;
    return ['model_rate_limited', "Check the account's balance and quota.", { isRetryable: passes }];
  }
  if (status === 429) {
    const problem = QWEN_MINUTE.test(words) || PER_MINUTE.test(words) ? 'per_minute' : undefined;
    return ['model_rate_limited', "Check the account's rate limits, or set model.fallback.", { problem }];
  }
  if (status === 413 || saysTooLong(words)) {
    const fix =
      'The prompt is too long for this model. Send a shorter message, or lower limits.maxHistoryChars, routing.maxTools or the limit of output tokens.';
    return ['model_rejected', fix, { problem: 'too_long' }];
  }
  if (status === 401 || status === 403 || /API.key.(?:is.)?(?:not valid|invalid)/i.test(words))
    return ['model_unauthorized', fixes.key];
  if (status < 400 || status === 404 || status === 405) return ['model_not_found', fixes.name];
  // Bedrock gives 424 for a stream that broke. Groq checks the model's calls itself, so its refusal is the model's slip.
  if (status >= 500 || [408, 409, 424].includes(status) || words.includes('tool_use_failed'))
    return ['model_unavailable', 'Try again later, or set model.fallback.'];
  return ['model_rejected', FIXES.find(([pattern]) => pattern.test(words))?.[1] ?? fixes.request];
}

function rootCause(error: unknown): unknown {
  const { cause, errors } = Object(error) as { cause?: unknown; errors?: unknown[] };
  const inner = cause ?? errors?.[0];
  return inner ? rootCause(inner) : error;
}

/** As opposed to a mistake in the user's own `fetch`, or in a provider's package. */
function isNetworkError(error: unknown): boolean {
  const { code, name } = Object(rootCause(error)) as { code?: unknown; name?: unknown };
  return (
    /^(?:E(?!RR_)|UND_ERR|ERR_(?:TLS|SSL)|HPE_)|CERT|UNABLE_TO/.test(typeof code === 'string' ? code : '') ||
    name === 'TimeoutError' ||
    /^(?:fetch failed|terminated)$/.test(messageOf(error))
  );
}

/** Names the provider's own message and the likely fix. No secret is in it, or in its cause. */
export function explainError(thrown: unknown, { where, secrets, fixes }: Asked): ModelError {
  const hidden = (text: string): string => secrets.reduce((rest, secret) => rest.replaceAll(secret, '[key]'), text);
  const failure = (code: ModelErrorCode, message: string, more: Partial<ModelError> = {}): ModelError => {
    const cause = thrown instanceof ModelError ? thrown.cause : thrown;
    const shown = inspect(cause, { depth: 6, maxStringLength: Infinity });
    const kept = pick(more, ['isRetryable', 'retryAfterMs', 'problem', 'usage']);
    return new ModelError(code, hidden(message), { ...kept, ...(hidden(shown) === shown && { cause }) });
  };

  if (thrown instanceof ModelError) return failure(thrown.code, thrown.message, thrown);
  if (!(thrown instanceof Refusal)) {
    return isNetworkError(thrown)
      ? failure('model_unreachable', `Cannot reach ${where} (${messageOf(rootCause(thrown))}). ${fixes.address}`)
      : failure('model_failed', `The request to ${where} failed: ${messageOf(thrown)}`);
  }
  const waitMs = waitOf(thrown);
  const [code, fix, more] = diagnose(thrown, waitMs, fixes);
  const said = `${thrown.status === undefined ? 'reported:' : `answered ${thrown.status}`} ${cut(hidden(thrown.message), 500)}`;
  return failure(code, `${where} ${said}. ${fix}`, {
    ...more,
    ...(thrown.headers?.['x-should-retry'] === 'false' && { isRetryable: false }),
    retryAfterMs: waitMs,
  });
}
