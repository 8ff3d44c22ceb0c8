import {
  aBoolean,
  aDuration,
  aFunction,
  aName,
  anObject,
  notSupported,
  overlay,
  refused,
  rule,
  type Rule,
  shape,
} from '../core/check-options.js';
import { ConfigurationError, ModelError } from '../core/errors.js';
import type { SavedOptions } from '../core/events.js';
import type { ChatModel, ModelOptions } from '../core/model.js';
import { ChatCompletionsModel } from './chat-completions.js';

export type ModelOverride = Partial<ModelOptions> | ChatModel;

export function isChatModel(model: unknown): model is ChatModel {
  return typeof (model as Partial<ChatModel> | undefined)?.stream === 'function';
}

const aBaseURL = rule(
  'an http or https URL such as https://api.deepseek.com/v1, without /chat/completions or a password',
  (value) => {
    const url = typeof value === 'string' ? URL.parse(value) : null;
    return !!url && /^https?:$/.test(url.protocol) && !url.password && !/\/chat\/completions\/?$/.test(url.pathname);
  },
);
const aKey = rule(
  'a key of visible ASCII characters',
  (value) => typeof value === 'string' && /^[ -~]*$/.test(value.trim()),
);
const someParams: Rule = (value, place) => {
  anObject(value, place);
  const own = ['model', 'messages', 'tools', 'stream', 'n'].find((key) => Object.hasOwn(value as object, key));
  if (own) refused('is set by the library. Remove it.')(value, `${place}.${own}`);
};
const RULES = {
  name: aName,
  baseURL: aBaseURL,
  apiKey: aKey,
  api: rule("'chat' (the Responses API is not supported in this version)", (value) => value === 'chat'),
  stream: aBoolean,
  params: someParams,
  fetch: aFunction,
  timeoutMs: aDuration,
  fallback: notSupported,
};

export const aModel: Rule = (value, place) => isChatModel(value) || shape(RULES, ['name'])(value, place);
export const aModelOverride: Rule = (value, place) => isChatModel(value) || shape(RULES)(value, place);

/** What can be stored of a run's own model. One with a key or code in it cannot be. */
export function savedForm(model: ModelOverride | undefined): SavedOptions['model'] {
  if (model === undefined || isChatModel(model)) return model && 'unsaved';
  return model.apiKey || model.fetch || /[?@]/.test(model.baseURL ?? '') ? 'unsaved' : model;
}

/** Gives each run its model: the module's, or that with the run's settings merged over it. */
export class Models {
  private shared?: ChatModel;

  constructor(private readonly base: ModelOptions | ChatModel | undefined) {}

  for(override: ModelOverride | undefined): ChatModel {
    const { base } = this;
    if (isChatModel(override)) return override;
    if (override) return new ChatCompletionsModel(merge(isChatModel(base) ? undefined : base, override));
    if (!base) {
      throw new ModelError(
        'model_not_configured',
        'No model is configured. Pass model: { name, baseURL, apiKey } to OrchestratorModule.forRoot(), or to the run.',
      );
    }
    return (this.shared ??= isChatModel(base) ? base : new ChatCompletionsModel(base));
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
    return { stream: (request, signal) => (model ??= find()).stream(request, signal) };
  }
}

function merge(base: ModelOptions | undefined, override: Partial<ModelOptions>): ModelOptions {
  const name = override.name ?? base?.name;
  if (name === undefined) throw new ConfigurationError("The run's model needs a name, since the module's has none.");
  const originOf = (baseURL = 'https://api.openai.com'): string => new URL(baseURL).origin;
  // One provider's key is never sent to another.
  const sameServer = override.baseURL === undefined || originOf(override.baseURL) === originOf(base?.baseURL);
  const inherited = sameServer ? base : { ...base, apiKey: undefined };
  return overlay<ModelOptions>({ name }, inherited, override, { params: { ...base?.params, ...override.params } });
}
