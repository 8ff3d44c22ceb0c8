import { aModel, isChatModel, settingsOf } from '../../model/model-options.js';
import { type ChatModel, KEEP_ALIVE, type ModelEvent, type ModelOptions, type Reply } from '../../model/model.js';
import { fallbackOf, type ModelProvider } from '../../model/models.js';
import { ON_TRY, reportsTries, type WatchedRequest } from '../../model/sent.js';
import type { Origin } from '../../types/messages.js';
import { eventsOf } from '../../util/events-of.js';
import { digestOf } from '../../util/portable-names.js';
import { setMostRecent } from '../../util/recent.js';
import { explainError, Refusal } from '../explain-error.js';
import { withOwnFields } from '../offered-tools.js';
import { habitOf, type ThinkingHabit } from '../thinking.js';
import { withinToolBudget } from '../tool-budget.js';
import { type Answered, Endpoint } from './endpoint.js';
import { ChatReader } from './reply/chat-reader.js';
import { readBody } from './reply/read-body.js';
import { ResponsesReader } from './reply/responses-reader.js';
import { chatBody } from './request/chat-body.js';
import { adapt, type Demands, knownDemands } from './request/demands.js';
import { historyFor } from './request/history.js';
import { responsesBody } from './request/responses-body.js';

const APIS = {
  chat: { path: '/chat/completions', bodyFor: chatBody, Reader: ChatReader },
  responses: { path: '/responses', bodyFor: responsesBody, Reader: ResponsesReader },
};

// Keys can be per tenant, so the least recently used are forgotten.
const MOST_SERVERS = 1_000;

/** One model on one server, with what it has turned out to demand. It outlives runs, whatever their `params`. */
class Server {
  readonly endpoint: Endpoint;
  readonly api: (typeof APIS)[keyof typeof APIS];
  demands: Demands;
  readonly habit: ThinkingHabit;
  readonly info: Required<NonNullable<ChatModel['info']>>;

  /** `known` is the same model with another `fetch`. */
  constructor(
    readonly options: ModelOptions,
    known?: Server,
  ) {
    const { name } = options;
    this.endpoint = new Endpoint(options);
    const { origin, hostname } = this.endpoint.url;
    const api = options.api ?? (/(?:^|\.)api\.openai\.com$/.test(hostname) ? 'responses' : 'chat');
    this.api = APIS[api];
    // Behind a gateway, the part before the slash is the real provider.
    this.info = known?.info ?? {
      name,
      host: hostname,
      provider: digestOf(`${origin} ${api} ${name.slice(0, name.indexOf('/') + 1)}`, 8),
    };
    reportsTries.add(this.info);
    this.demands = known?.demands ?? knownDemands(hostname, name);
    this.habit = known?.habit ?? habitOf(name);
  }
}

/** Makes the models of OpenAI-compatible servers. Each `stream()` is one try: retries and timeouts are wrappers. */
export class OpenAiProvider implements ModelProvider {
  private readonly servers = new Map<string, Server>();

  connect(options: ModelOptions): ChatModel {
    const server = this.serverFor(options);
    return {
      info: server.info,
      stream: (request, signal) =>
        eventsOf((emit) =>
          ask(server, options, { ...request, tools: withinToolBudget(request.tools) }, signal, emit).then(emit),
        ),
    };
  }

  private serverFor(options: ModelOptions): Server {
    const { name, baseURL, apiKey, api, headers, proxy, fetch } = options;
    const key = JSON.stringify([name, baseURL, apiKey, api, proxy, headers]);
    const known = this.servers.get(key);
    const server = known && known.options.fetch === fetch ? known : new Server(options, known);
    setMostRecent(this.servers, key, server, MOST_SERVERS);
    return server;
  }
}

let sharedProvider: OpenAiProvider | undefined;

/** The built-in model as a `ChatModel`, to wrap. Its `stream()` is one try, and its settings are fields that a wrapper can spread. */
export function openAiModel(options: ModelOptions): ChatModel {
  aModel(options, "openAiModel's options");
  const fallback = fallbackOf(options);
  return {
    ...(sharedProvider ??= new OpenAiProvider()).connect(options),
    ...settingsOf(options),
    ...(fallback && { fallback: isChatModel(fallback) ? fallback : openAiModel(fallback) }),
  };
}

/** A server that refuses the form of a request is asked again at once, in the form that it names. */
async function ask(
  server: Server,
  options: ModelOptions,
  { messages, tools, maxReplyBytes, [ON_TRY]: report }: WatchedRequest,
  signal: AbortSignal,
  emit: (event: ModelEvent) => void,
): Promise<Reply> {
  const {
    endpoint,
    api,
    info: { provider },
  } = server;
  for (let demands = server.demands; ;) {
    let response: Answered | undefined;
    try {
      const body = api.bodyFor({ options, history: historyFor(messages, provider, demands), tools, demands });
      report?.({ model: options.name, body: body.toString() });
      response = await endpoint.post(api.path, body, signal);
      const reading = { maxBytes: maxReplyBytes, onActivity: () => emit(KEEP_ALIVE) };
      const reply = await readBody(response.body, new api.Reader(emit, server.habit), reading);
      // Only what really helped is remembered.
      if (demands !== server.demands) server.demands = { ...server.demands, ...demands };
      const origin: Origin = { ...(reply.providerData?.origin as object | undefined), provider };
      const calls = demands.plainFields ? withOwnFields(reply.calls, tools) : reply.calls;
      return { ...reply, calls, providerData: { ...reply.providerData, origin } };
    } catch (cause) {
      signal.throwIfAborted();
      // Azure sends a rate limit inside a stream, and its Retry-After with the 200.
      if (cause instanceof Refusal) cause.headers ??= response?.headers;
      const error = explainError(cause, endpoint);
      // llama.cpp answers 500 when its template refuses the roles.
      const isAboutForm =
        error.code === 'model_rejected' ||
        (error.code === 'model_unavailable' && /role|system message/i.test(error.message));
      const adapted =
        cause instanceof Refusal && isAboutForm && !error.problem ? adapt(demands, cause.words) : undefined;
      if (!adapted) throw error;
      report?.({ error: error.message });
      if (response) emit({ type: 'text_withdrawn' });
      demands = adapted;
    }
  }
}
