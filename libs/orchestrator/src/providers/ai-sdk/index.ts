import { SETTINGS_RULES, settingsOf, someHeaders } from '../../model/model-options.js';
import type { ChatModel, ModelEvent, ModelSettings, Reply } from '../../model/model.js';
import { ON_TRY, reportsTries, type WatchedRequest } from '../../model/sent.js';
import { aBoolean, anObject, anything, rule, shape } from '../../util/check-options.js';
import { eventsOf } from '../../util/events-of.js';
import type { ResponseHeaders } from '../explain-error.js';
import { withOwnFields } from '../offered-tools.js';
import { habitOf, type ThinkingHabit } from '../thinking.js';
import { withinToolBudget } from '../tool-budget.js';
import { dialectOf, withoutStoring } from './dialect.js';
import { explainAiSdkError } from './errors.js';
import { PartsReader } from './parts-reader.js';
import { toCallOptions } from './prompt.js';

/** What is used of a provider package's model, in the interface of AI SDK 5, 6 or 7. */
export interface AiSdkLanguageModel {
  readonly specificationVersion: 'v2' | 'v3' | 'v4';
  readonly provider: string;
  readonly modelId: string;
  doStream(
    options: any,
  ): PromiseLike<{ stream: AsyncIterable<any> | object; response?: { headers?: Record<string, string> } }>;
}

export interface AiSdkModelOptions extends ModelSettings {
  /**
   * As in the AI SDK, such as `{ anthropic: { thinking } }`. The Responses API gets `store: false`, unless this says
   * otherwise.
   */
  providerOptions?: Record<string, Record<string, unknown>>;
  /** The AI SDK's call settings, such as `temperature`, `maxOutputTokens` and `reasoning`. */
  params?: { [Name in (typeof CALL_SETTINGS)[number]]?: unknown };
  headers?: Record<string, string>;
  /** Marks the tools, the system prompt and the history for Claude's prompt cache. Default: if the model's name shows that it has one. */
  cache?: boolean;
}

const CALL_SETTINGS = [
  'maxOutputTokens',
  'temperature',
  'topP',
  'topK',
  'presencePenalty',
  'frequencyPenalty',
  'stopSequences',
  'seed',
  'reasoning',
] as const;

const checkOptions = shape({
  ...SETTINGS_RULES,
  providerOptions: anObject,
  params: shape(Object.fromEntries(CALL_SETTINGS.map((name) => [name, anything]))),
  headers: someHeaders,
  cache: aBoolean,
});

const aLanguageModel = rule(
  "a language model of an AI SDK provider, such as anthropic('claude-…')",
  (model) => typeof model?.doStream === 'function' && /^v[234]$/.test(model.specificationVersion),
);

/** What outlives a call of `aiSdkModel`, which an assistant's function makes for every run. */
const known = new WeakMap<AiSdkLanguageModel, { info: ChatModel['info']; habit: ThinkingHabit }>();

/** Any language model of the AI SDK's providers, as a `ChatModel`. */
export function aiSdkModel(model: AiSdkLanguageModel, options: AiSdkModelOptions = {}): ChatModel {
  aLanguageModel(model, "aiSdkModel's model");
  checkOptions(options, "aiSdkModel's options");
  const { provider, modelId: name } = model;
  const { params, headers } = options;
  const providerOptions = withoutStoring(provider, options.providerOptions);
  const dialect = dialectOf(model, options);
  if (!known.has(model)) known.set(model, { info: { name, provider: dialect.signer }, habit: habitOf(name) });
  const { info, habit } = known.get(model)!;

  reportsTries.add(info!);

  async function ask(request: WatchedRequest, signal: AbortSignal, emit: (event: ModelEvent) => void): Promise<Reply> {
    let response: { headers?: ResponseHeaders } | undefined;
    try {
      const call = toCallOptions(request, dialect);
      request[ON_TRY]?.({ model: name, body: JSON.stringify(call) });
      const result = await model.doStream({
        ...params,
        ...call,
        providerOptions,
        headers,
        abortSignal: signal,
      });
      ({ response } = result);
      const reader = new PartsReader(emit, habit, request.maxReplyBytes);
      for await (const part of result.stream as AsyncIterable<any>) reader.add(part);
      const reply = reader.finish();
      return dialect.plainFields ? { ...reply, calls: withOwnFields(reply.calls, request.tools) } : reply;
    } catch (error) {
      signal.throwIfAborted();
      throw explainAiSdkError(error, response?.headers, { provider, name, headers });
    }
  }

  return {
    ...settingsOf(options),
    info,
    stream: (request, signal) =>
      eventsOf((emit) => ask({ ...request, tools: withinToolBudget(request.tools) }, signal, emit).then(emit)),
  };
}
