import { OpenAI } from 'openai';
import { Observable } from 'rxjs';
import { ModelError } from '../core/errors.js';
import { filterKeys } from '../core/json.js';
import type { ChatModel, ModelEvent, ModelOptions, ModelRequest, Reply } from '../core/model.js';
import type { OpenAITool } from '../core/tool.js';
import { explainError } from './explain-error.js';
import { readReply } from './read-reply.js';
import { ReplyBuilder } from './reply-builder.js';
import { bodyOf, nodeFetch } from './transport.js';

// A model on a CPU can take minutes to its first token.
const DEFAULT_TIMEOUT_MS = 180_000;
const serialisedTools = new WeakMap<OpenAITool, string>();

function serialise(tool: OpenAITool): string {
  if (!serialisedTools.has(tool)) serialisedTools.set(tool, JSON.stringify(tool));
  return serialisedTools.get(tool)!;
}

function createClient({ baseURL, apiKey, fetch = nodeFetch }: ModelOptions): OpenAI {
  // Our own watchdog times the request, since the client's timeout ends at the headers.
  const common = { fetch, timeout: 2 ** 31 - 1 };
  if (baseURL === undefined) {
    if (apiKey || process.env.OPENAI_API_KEY) return new OpenAI({ ...common, apiKey: apiKey || undefined });
    throw new ModelError('model_not_configured', 'Set model.apiKey for OpenAI, or model.baseURL for another server.');
  }
  // The client would otherwise send this server the OpenAI credentials that it finds in the environment.
  const credentials = { apiKey: apiKey || 'unused', adminAPIKey: null, organization: null, project: null };
  return new OpenAI({ ...common, ...credentials, baseURL, defaultHeaders: apiKey ? {} : { Authorization: null } });
}

/** Any server with OpenAI's Chat Completions API. */
export class ChatCompletionsModel implements ChatModel {
  private readonly client: OpenAI;

  constructor(private readonly options: ModelOptions) {
    this.client = createClient(options);
  }

  stream(request: ModelRequest, signal: AbortSignal): Observable<ModelEvent> {
    return new Observable<ModelEvent>((subscriber) => {
      const { name, timeoutMs = DEFAULT_TIMEOUT_MS } = this.options;
      const controller = new AbortController();
      const abort = (): void => subscriber.error(signal.reason);
      const watchdog = setTimeout(() => {
        const fix = 'If it is only slow, raise model.timeoutMs.';
        subscriber.error(new ModelError('model_timeout', `The model sent nothing for ${timeoutMs} ms. ${fix}`));
      }, timeoutMs);
      if (signal.aborted) abort();
      signal.addEventListener('abort', abort);

      let isAnswered = false;
      const builder = new ReplyBuilder((event) => subscriber.next(event));
      this.ask(request, builder, controller.signal, () => watchdog.refresh()).then(
        (reply) => {
          isAnswered = true;
          subscriber.next(reply);
          subscriber.complete();
        },
        (error: unknown) => {
          const { baseURL, apiKey } = this.client;
          subscriber.error(
            explainError(error, { name, baseURL, apiKey: apiKey === 'unused' ? undefined : (apiKey ?? undefined) }),
          );
        },
      );
      return () => {
        clearTimeout(watchdog);
        signal.removeEventListener('abort', abort);
        if (!isAnswered) controller.abort();
      };
    });
  }

  private async ask(
    request: ModelRequest,
    builder: ReplyBuilder,
    signal: AbortSignal,
    onActivity: () => void,
  ): Promise<Reply> {
    const headers = { 'content-type': 'application/json' };
    const response = await this.client
      .post('/chat/completions', { body: this.bodyFor(request), headers, signal })
      .asResponse();
    return readReply(bodyOf(response), builder, { maxBytes: request.maxReplyBytes, onActivity });
  }

  /** The tools are spliced in as text, so that their schemas are serialised once and not in every request. */
  private bodyFor({ messages, tools }: ModelRequest): string {
    const { name, stream = true, params } = this.options;
    const all: Record<string, unknown> = {
      model: name,
      ...(stream && { stream, stream_options: { include_usage: true } }),
      ...params,
      messages,
    };
    // Servers refuse these two in a request without tools.
    const needsTools = (key: string): boolean => key === 'tool_choice' || key === 'parallel_tool_calls';
    const body = JSON.stringify(filterKeys(all, (key) => all[key] !== null && (tools.length > 0 || !needsTools(key))));
    return tools.length ? `${body.slice(0, -1)},"tools":[${tools.map(serialise).join(',')}]}` : body;
  }
}
