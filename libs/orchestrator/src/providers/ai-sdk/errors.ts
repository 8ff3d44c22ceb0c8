import { ModelError } from '../../types/errors.js';
import { parseOrUndefined } from '../../util/json.js';
import { cut, messageOf, quote } from '../../util/text.js';
import { type Asked, explainError, Refusal, type ResponseHeaders, secretsAmong } from '../explain-error.js';

/** The fields of the AI SDK's errors, which are told by their shape since each provider package may have its own copy. */
interface AiSdkError {
  name?: string;
  statusCode?: number;
  responseBody?: string;
  responseHeaders?: ResponseHeaders;
  data?: unknown;
  cause?: unknown;
}

const KEY_LIKE = /\b(?:sk-|AIza)[\w-]{8,}/g;

/** The result never has the package's own error as its cause, since that holds the whole request. */
export function explainAiSdkError(
  thrown: unknown,
  streamHeaders: ResponseHeaders | undefined,
  { provider, name, headers = {} }: { provider: string; name: string; headers?: Record<string, string> },
): ModelError {
  const error = Object(thrown) as AiSdkError;
  const { statusCode, responseBody, responseHeaders = streamHeaders } = error;
  const message = messageOf(thrown);
  const asked: Asked = {
    where: provider,
    // The key is inside the provider's package, so one that a server echoes is known only by its form.
    secrets: secretsAmong([...Object.values(headers), ...(`${message} ${responseBody}`.match(KEY_LIKE) ?? [])]),
    fixes: {
      key: "Check the provider's API key.",
      name: `Check the model's name (${quote(name)}) and the provider's baseURL.`,
      address: "Check the provider's baseURL, and any proxy.",
      request: "Check the model's name and aiSdkModel's options, and that this model can call tools.",
    },
  };
  const explain = (cause: unknown): ModelError => explainError(cause, asked);

  if (thrown instanceof ModelError || thrown instanceof Refusal) return explain(thrown);
  if (statusCode !== undefined && statusCode >= 300) {
    return explain(
      new Refusal(parseOrUndefined(responseBody ?? '') ?? (responseBody || message), statusCode, responseHeaders),
    );
  }
  if (/^AI_Load(?:APIKey|Setting)Error$/.test(error.name ?? ''))
    return explain(new ModelError('model_not_configured', message));
  if (/^AI_(?:UnsupportedFunctionality|InvalidPrompt)Error$/.test(error.name ?? ''))
    return explain(new ModelError('model_rejected', `${provider} cannot send this request: ${message}`));
  // An error inside a stream is the provider's own object.
  if (!error.name) return explain(new Refusal(error.data ?? thrown, undefined, responseHeaders));
  if (streamHeaders || statusCode)
    return explain(new ModelError('model_bad_reply', `The model's reply cannot be read: ${cut(message, 500)}`));
  return explain(error.name === 'AI_APICallError' ? (error.cause ?? new Error(message)) : thrown);
}
