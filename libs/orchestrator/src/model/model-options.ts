import {
  aBoolean,
  aDuration,
  aFunction,
  aName,
  anHttpUrl,
  anObject,
  notAnOption,
  oneOf,
  overlay,
  rule,
  type Rule,
  shape,
} from '../core/check-options.js';
import { ConfigurationError, ModelError } from '../core/errors.js';
import { OpenAiModel } from '../providers/openai/openai-model.js';
import { forcedToolOf } from '../providers/openai/request/body.js';
import type { SavedOptions } from '../run/facts.js';
import { FallbackModel } from './fallback-model.js';
import type { ChatModel, ModelOptions } from './model.js';

export type ModelOverride = Partial<ModelOptions> | ChatModel;

export function isChatModel(model: unknown): model is ChatModel {
  return typeof (model as Partial<ChatModel> | undefined)?.stream === 'function';
}

const aBaseURL = rule(
  'an http or https URL such as https://api.deepseek.com/v1, without /chat/completions or a password',
  (value) => {
    const url = typeof value === 'string' ? URL.parse(value) : null;
    return (
      !!url &&
      /^https?:$/.test(url.protocol) &&
      !url.password &&
      !/\/(?:chat\/completions|responses|embeddings)\/?$/.test(url.pathname)
    );
  },
);
const aKey = rule(
  'a key of visible ASCII characters',
  (value) => typeof value === 'string' && /^[ -~]*$/.test(value.trim()),
);
const someParams: Rule = (value, place) => {
  anObject(value, place);
  const own = ['model', 'messages', 'input', 'tools', 'stream', 'n'].find((key) => Object.hasOwn(value as object, key));
  if (own) notAnOption('is set by the library. Remove it.')(value, `${place}.${own}`);
};
export const CONNECTION_RULES = { name: aName, baseURL: aBaseURL, apiKey: aKey, fetch: aFunction, proxy: anHttpUrl };
const RULES: Record<string, Rule> = {
  ...CONNECTION_RULES,
  api: oneOf('chat', 'responses'),
  stream: aBoolean,
  params: someParams,
  timeoutMs: aDuration,
  maxRetries: rule('a whole number from 0', (count) => Number.isSafeInteger(count) && count >= 0),
  fallback: (value, place) => {
    aModel(value, place);
    const { apiKey, baseURL } = value as ModelOptions;
    if (apiKey && !baseURL && !isChatModel(value))
      notAnOption('has a key of its own, so it needs its baseURL too.')(value, place);
  },
};

export const aModel: Rule = (value, place) => isChatModel(value) || shape(RULES, ['name'])(value, place);
export const aModelOverride: Rule = (value, place) => isChatModel(value) || shape(RULES)(value, place);

/** What can be stored of a run's own model. One with a key or code in it cannot be. */
export function savedForm(model: ModelOverride | undefined): SavedOptions['model'] {
  if (model === undefined || isChatModel(model)) return model && 'unsaved';
  const isSecret = model.apiKey || model.fetch || /[?@]/.test(`${model.baseURL} ${model.proxy}`);
  return isSecret || savedForm(model.fallback) === 'unsaved' ? 'unsaved' : model;
}

/** Gives each run its model: the module's, or that with the run's settings merged over it. */
export class Models {
  /** Those of the module, which keep their clients and what they have learned about their servers. */
  private readonly shared = new WeakMap<ModelOptions, ChatModel>();

  constructor(private readonly base: ModelOptions | ChatModel | undefined) {}

  for(override: ModelOverride | undefined): ChatModel {
    const { base } = this;
    if (isChatModel(override)) return override;
    if (override) return this.build(merge(isChatModel(base) ? undefined : base, override));
    if (!base) {
      throw new ModelError(
        'model_not_configured',
        'No model is configured. Pass model: { name, baseURL, apiKey } to OrchestratorModule.forRoot(), or to the run.',
      );
    }
    return this.build(base);
  }

  /** The model of a stored run. If there is none, the run still settles its calls, and fails only when it has to ask. */
  restore(saved: SavedOptions['model'], replacement: ModelOverride | undefined): ChatModel {
    let model: ChatModel | undefined;
    const find = (): ChatModel => {
      if (saved !== 'unsaved') return this.for(saved);
      // The module's model might send this user's conversation to another provider.
      if (replacement) return this.for(replacement);
      throw new ModelError(
        'model_not_configured',
        'The run\'s own model has a key or code that is not stored. Pass it again as "model" to resume().',
      );
    };
    return {
      get info() {
        return model?.info;
      },
      stream: (request, signal) => (model ??= find()).stream(request, signal),
    };
  }

  /** The tool that `params.tool_choice` names for a run with this override. */
  forcedTool(override: ModelOverride | undefined): string | undefined {
    const paramsOf = (model: ModelOverride | undefined): ModelOptions['params'] =>
      isChatModel(model) ? undefined : model?.params;
    return forcedToolOf(paramsOf(override)) ?? forcedToolOf(paramsOf(this.base));
  }

  private build(options: ModelOptions | ChatModel): ChatModel {
    if (isChatModel(options)) return options;
    if (!this.shared.has(options)) this.shared.set(options, new OpenAiModel(options));
    const model = this.shared.get(options)!;
    const { fallback } = options;
    if (!fallback) return model;
    return new FallbackModel(model, () =>
      this.build(isChatModel(fallback) || fallback.baseURL ? fallback : onSameServer(options, fallback)),
    );
  }
}

function onSameServer({ baseURL, apiKey, api, fetch, proxy }: ModelOptions, fallback: ModelOptions): ModelOptions {
  return overlay<ModelOptions>({ name: fallback.name, baseURL, apiKey, api, fetch, proxy }, fallback);
}

function merge(base: ModelOptions | undefined, override: Partial<ModelOptions>): ModelOptions {
  const name = override.name ?? base?.name;
  if (name === undefined) throw new ConfigurationError("The run's model needs a name, since the module's has none.");
  const originOf = (baseURL = 'https://api.openai.com'): string => new URL(baseURL).origin;
  // One provider's key is never sent to another, and neither is a conversation that was meant for another.
  const sameServer = override.baseURL === undefined || originOf(override.baseURL) === originOf(base?.baseURL);
  const inherited = sameServer ? base : { ...base, apiKey: undefined, api: undefined, fallback: undefined };
  return overlay<ModelOptions>({ name }, inherited, override, { params: { ...base?.params, ...override.params } });
}
