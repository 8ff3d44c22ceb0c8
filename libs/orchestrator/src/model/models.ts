import { type Observable, throwError } from 'rxjs';
import { ConfigurationError, ModelError } from '../types/errors.js';
import { overlay, shape } from '../util/check-options.js';
import { pick, withoutUndefined } from '../util/json.js';
import { withCheckedReplies } from './checked-replies.js';
import { FallbackModel } from './fallback-model.js';
import { isChatModel, type ModelOverride, SETTINGS_RULES, settingsOf } from './model-options.js';
import type { ChatModel, ModelOptions } from './model.js';
import { asOneTry } from './one-try.js';
import { type Budget, withMeter } from './price.js';
import { withOwnProviderData } from './provider-data.js';
import { withAttachmentNotes } from './refused-attachments.js';
import { pauseOf, withRetries } from './retries.js';
import { withReportedTries } from './sent.js';
import { withoutStaleReasoning } from './stale-reasoning.js';

// A model on a CPU can take minutes to its first token.
const DEFAULT_TIMEOUT_MS = 180_000;

/** Makes a model from its settings. */
export abstract class ModelProvider {
  abstract connect(options: ModelOptions): ChatModel;
}

/** Each layer is merged over those before it. A `ChatModel` replaces them. */
export function mergeModels(...layers: (ModelOverride | undefined)[]): ModelOptions | ChatModel | undefined {
  return layers.reduce<ModelOptions | ChatModel | undefined>((base, layer) => {
    if (layer === undefined || isChatModel(layer)) return layer ?? base;
    return isChatModel(base) ? mergeOverChatModel(base, layer) : merge(base, layer);
  }, undefined);
}

/** The model for one run, inside its wrappers. `adapt` wraps each try, of the model and of its fallback. */
export function buildModel(
  model: ModelOptions | ChatModel | undefined,
  provider: ModelProvider,
  adapt = (one: ChatModel): ChatModel => one,
  budget?: Budget,
): ChatModel {
  if (!model) {
    throw new ModelError(
      'model_not_configured',
      'No model is configured. Pass model: { name, baseURL, apiKey } to OrchestratorModule.forRoot(), or to the run.',
    );
  }
  const { timeoutMs = DEFAULT_TIMEOUT_MS, maxRetries = 2, price } = model;
  const bare = isChatModel(model) ? model : provider.connect(model);
  const checked = bare === model ? withOwnProviderData(withCheckedReplies(bare)) : bare;
  const oneTry = withMeter(withReportedTries(asOneTry(checked, timeoutMs)), price, budget);
  const first = withRetries(
    adapt(withAttachmentNotes(withoutStaleReasoning(oneTry))),
    maxRetries,
    timeoutMs,
    pauseOf(bare),
  );
  const fallback = fallbackOf(model);
  return fallback ? new FallbackModel(first, () => buildModel(fallback, provider, adapt, budget)) : first;
}

/** With the server of its model, unless it names its own. */
export function fallbackOf(model: ModelOptions | ChatModel): ModelOptions | ChatModel | undefined {
  const { fallback } = model;
  if (!fallback || isChatModel(model) || isChatModel(fallback) || fallback.baseURL) return fallback;
  const server = pick(model, ['baseURL', 'apiKey', 'api', 'fetch', 'proxy']);
  return overlay<ModelOptions>({ name: fallback.name, ...server }, fallback, {
    headers: mergeHeaders(model, fallback),
  });
}

/** Stands in for a model that cannot be had. Its run still settles its calls, and fails only when it has to ask. */
export function missingModel(reason: string): ChatModel {
  const stream = (): Observable<never> => throwError(() => new ModelError('model_not_configured', reason));
  return { stream, price: { input: 0, output: 0 } };
}

/** Such a model has no server to inherit, and a name or a key that was meant for it must not go to OpenAI's. */
function mergeOverChatModel(base: ChatModel, override: Partial<ModelOptions>): ModelOptions | ChatModel {
  if (override.baseURL !== undefined) return merge(undefined, override);
  const settings = settingsOf(override);
  const other = Object.keys(withoutUndefined(override)).find((key) => !(key in settings));
  if (other !== undefined) {
    throw new ConfigurationError(
      `model.${other} cannot be merged over a ChatModel. Give a whole model: aiSdkModel(), openAiModel(), or options with a baseURL.`,
    );
  }
  shape(SETTINGS_RULES)(settings, 'model');
  return {
    info: base.info,
    stream: (request, signal) => base.stream(request, signal),
    ...settingsOf(base),
    ...settings,
  };
}

function merge(base: ModelOptions | undefined, override: Partial<ModelOptions>): ModelOptions {
  const name = override.name ?? base?.name;
  if (name === undefined)
    throw new ConfigurationError(
      'The model of the run or of its assistant needs a name, since it has none to inherit.',
    );
  const originOf = (baseURL = 'https://api.openai.com'): string => new URL(baseURL).origin;
  // One provider's key is never sent to another, and neither is a conversation that was meant for another.
  const sameServer = override.baseURL === undefined || originOf(override.baseURL) === originOf(base?.baseURL);
  const inherited: Partial<ModelOptions> = {
    ...base,
    ...(!sameServer && { apiKey: undefined, headers: undefined, api: undefined, fallback: undefined }),
    // Another model's price would make a budget wrong without a word.
    ...((!sameServer || name !== base?.name) && { price: undefined }),
  };
  const merged = { params: { ...base?.params, ...override.params }, headers: mergeHeaders(inherited, override) };
  return overlay<ModelOptions>({ name }, inherited, override, merged);
}

const mergeHeaders = (base: Partial<ModelOptions>, over: Partial<ModelOptions>): ModelOptions['headers'] =>
  base.headers && over.headers ? { ...base.headers, ...over.headers } : (over.headers ?? base.headers);
