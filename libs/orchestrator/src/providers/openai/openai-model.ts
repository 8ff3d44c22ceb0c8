import { Observable } from 'rxjs';
import type { Origin } from '../../core/messages.js';
import { digestOf } from '../../core/portable-names.js';
import { setMostRecent } from '../../core/recent.js';
import {
  type ChatModel,
  emptyReplyError,
  isEmptyReply,
  type ModelEvent,
  type ModelOptions,
  type ModelRequest,
  type Reply,
} from '../../model/model.js';
import type { ModelProvider } from '../../model/models.js';
import type { ModelPause } from '../../model/retries.js';
import { Endpoint } from './endpoint.js';
import { explainError } from './explain-error.js';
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

const KEEP_ALIVE = { type: 'keep_alive' } as const;
// Keys can be per tenant, so the least recently used are forgotten.
const MOST_SERVERS = 1_000;

/** One model on one server, with what it has turned out to demand. It outlives runs, whatever their `params`. */
class Server {
  readonly endpoint: Endpoint;
  readonly api: (typeof APIS)[keyof typeof APIS];
  demands: Demands;
  readonly info: Required<NonNullable<ChatModel['info']>>;

  constructor(
    readonly options: ModelOptions,
    demands?: Demands,
    readonly pause: ModelPause = { until: 0, code: 'model_rate_limited' },
  ) {
    const { name } = options;
    this.endpoint = new Endpoint(options);
    const { baseURL } = this.endpoint.client;
    const { origin, hostname } = new URL(baseURL);
    const api = options.api ?? (/(?:^|\.)api\.openai\.com$/.test(hostname) ? 'responses' : 'chat');
    this.api = APIS[api];
    // Behind a gateway, the part before the slash is the real provider.
    this.info = {
      name,
      host: hostname,
      provider: digestOf(`${origin} ${api} ${name.slice(0, name.indexOf('/') + 1)}`, 8),
    };
    this.demands = demands ?? knownDemands(baseURL);
  }
}

/** Makes the models of OpenAI-compatible servers. Each `stream()` is one try: retries and timeouts are wrappers. */
export class OpenAiProvider implements ModelProvider {
  private readonly servers = new Map<string, Server>();

  connect(options: ModelOptions): ReturnType<ModelProvider['connect']> {
    const server = this.serverFor(options);
    const stream: ChatModel['stream'] = (request, signal) =>
      new Observable<ModelEvent>((subscriber) => {
        ask(server, options, request, signal, (event) => subscriber.next(event)).then(
          (reply) => {
            subscriber.next(reply);
            subscriber.complete();
          },
          (error: unknown) => subscriber.error(error),
        );
      });
    return { info: server.info, pause: server.pause, stream };
  }

  private serverFor(options: ModelOptions): Server {
    const { name, baseURL, apiKey, api, proxy, fetch } = options;
    const key = JSON.stringify([name, baseURL, apiKey, api, proxy]);
    const known = this.servers.get(key);
    const server = known && known.options.fetch === fetch ? known : new Server(options, known?.demands, known?.pause);
    setMostRecent(this.servers, key, server, MOST_SERVERS);
    return server;
  }
}

/** A server that refuses the form of a request is asked again at once, in the form that it names. */
async function ask(
  server: Server,
  options: ModelOptions,
  { messages, tools, maxReplyBytes }: ModelRequest,
  signal: AbortSignal,
  emit: (event: ModelEvent) => void,
): Promise<Reply> {
  const {
    endpoint,
    api,
    info: { provider },
  } = server;
  for (let demands = server.demands; ;) {
    try {
      const body = api.bodyFor({ options, history: historyFor(messages, provider, demands), tools, demands });
      const response = await endpoint.post(api.path, body, signal);
      const mayHoldCalls = tools.length > 0 || messages.at(-1)?.role === 'tool';
      const reading = { maxBytes: maxReplyBytes, onActivity: () => emit(KEEP_ALIVE) };
      const reply = await readBody(response, new api.Reader(emit, mayHoldCalls), reading);
      if (isEmptyReply(reply) && !reply.truncated) throw emptyReplyError(reply);
      // Only what really helped is remembered.
      if (demands !== server.demands) server.demands = { ...server.demands, ...demands };
      const origin: Origin = { ...(reply.providerData?.origin as object | undefined), provider };
      return { ...reply, providerData: { ...reply.providerData, origin } };
    } catch (cause) {
      signal.throwIfAborted();
      const { error, complaint } = explainError(cause, options.name, endpoint);
      const adapted = complaint === undefined ? undefined : adapt(demands, complaint);
      if (!adapted) throw error;
      demands = adapted;
    }
  }
}
