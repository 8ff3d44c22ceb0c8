import { setTimeout as sleep } from 'node:timers/promises';
import { Observable } from 'rxjs';
import { ModelError } from '../../core/errors.js';
import type { Origin } from '../../core/messages.js';
import { digestOf } from '../../core/portable-names.js';
import type { ChatModel, ModelEvent, ModelOptions, ModelRequest, Reply } from '../../model/model.js';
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

// A model on a CPU can take minutes to its first token.
const DEFAULT_TIMEOUT_MS = 180_000;
const FIRST_DELAY_MS = 400;
/** Retries stop before they would have spent longer than this on waiting and silence. */
const MOST_WAITING_MS = 60_000;

type Emit = (event: ModelEvent) => void;

/** A model behind an OpenAI-compatible server. Nothing has run when a request is repeated, so no write can be. */
export class OpenAiModel implements ChatModel {
  readonly info: ChatModel['info'];
  private readonly endpoint: Endpoint;
  private readonly api: (typeof APIS)[keyof typeof APIS];
  private readonly provider: string;
  private readonly timeoutMs: number;
  private demands: Demands;

  constructor(private readonly options: ModelOptions) {
    this.endpoint = new Endpoint(options);
    const { baseURL } = this.endpoint.client;
    const { origin, hostname } = new URL(baseURL);
    const api = options.api ?? (/(?:^|\.)api\.openai\.com$/.test(hostname) ? 'responses' : 'chat');
    this.api = APIS[api];
    this.info = { name: options.name, host: hostname };
    // Behind a gateway, the part before the slash is the real provider.
    this.provider = digestOf(`${origin} ${api} ${options.name.slice(0, options.name.indexOf('/') + 1)}`, 8);
    this.timeoutMs = options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    this.demands = knownDemands(baseURL);
  }

  stream(request: ModelRequest, signal: AbortSignal): Observable<ModelEvent> {
    return new Observable<ModelEvent>((subscriber) => {
      this.ask(request, signal, (event) => subscriber.next(event)).then(
        (reply) => {
          subscriber.next(reply);
          subscriber.complete();
        },
        (error: unknown) => subscriber.error(error),
      );
    });
  }

  private async ask(request: ModelRequest, signal: AbortSignal, emit: Emit): Promise<Reply> {
    const { name, maxRetries = 2 } = this.options;
    let { demands } = this;
    for (let retries = 0, waitedMs = 0; ;) {
      let hasEmitted = false;
      try {
        const reply = await this.attempt(request, demands, signal, (event) => {
          hasEmitted = true;
          emit(event);
        });
        // Only what really helped is remembered.
        if (demands !== this.demands) this.demands = { ...this.demands, ...demands };
        return reply;
      } catch (cause) {
        signal.throwIfAborted();
        if (hasEmitted) emit({ type: 'text_withdrawn' });
        const { error, mayPass, retryAfterMs, complaint } = explainError(cause, name, this.endpoint.client);
        const adapted = complaint === undefined ? undefined : adapt(demands, complaint);
        demands = adapted ?? demands;
        if (adapted) continue;

        const delayMs = Math.ceil(retryAfterMs ?? FIRST_DELAY_MS * 2 ** retries * (1 + Math.random() / 2));
        waitedMs += delayMs + (error.code === 'model_timeout' ? this.timeoutMs : 0);
        if (!mayPass || retries++ >= maxRetries || waitedMs > MOST_WAITING_MS) throw error;
        // A timer can fire a moment early.
        await sleep(delayMs + 1, undefined, { signal });
      }
    }
  }

  private async attempt(
    { messages, tools, maxReplyBytes }: ModelRequest,
    demands: Demands,
    signal: AbortSignal,
    emit: Emit,
  ): Promise<Reply> {
    const { options, provider, timeoutMs, api } = this;
    const controller = new AbortController();
    const { promise: stopped, reject: stop } = Promise.withResolvers<never>();
    const onAbort = (): void => stop(signal.reason);
    const onSilence = (): void =>
      stop(
        new ModelError(
          'model_timeout',
          `The model sent nothing for ${timeoutMs} ms. If it is only slow, raise model.timeoutMs.`,
        ),
      );
    signal.throwIfAborted();
    signal.addEventListener('abort', onAbort);
    const watchdog = setTimeout(onSilence, timeoutMs);

    const read = async (): Promise<Reply> => {
      const body = api.bodyFor({ options, history: historyFor(messages, provider, demands), tools, demands });
      const response = await this.endpoint.post(api.path, body, controller.signal);
      const mayHoldCalls = tools.length > 0 || messages.at(-1)?.role === 'tool';
      const reader = new api.Reader((event) => isWanted && emit(event), mayHoldCalls);
      return readBody(response, reader, {
        maxBytes: maxReplyBytes,
        onActivity: () => isWanted && watchdog.refresh(),
      });
    };
    let isWanted = true;
    try {
      const reply = await Promise.race([stopped, read()]);
      if (reply.calls.length === 0 && !reply.truncated && reply.text.trim() === '') {
        throw new ModelError(
          'model_bad_reply',
          "The model's reply has neither text nor a call. Try again, or try another model.",
        );
      }
      const origin: Origin = { ...(reply.providerData?.origin as object | undefined), provider };
      return { ...reply, providerData: { ...reply.providerData, origin } };
    } catch (error) {
      controller.abort();
      throw error;
    } finally {
      isWanted = false;
      clearTimeout(watchdog);
      signal.removeEventListener('abort', onAbort);
    }
  }
}
