import { throwError } from 'rxjs';
import { overlay } from '../core/check-options.js';
import { ConfigurationError, ModelError } from '../core/errors.js';
import { withCheckedReplies } from './checked-replies.js';
import { FallbackModel } from './fallback-model.js';
import { isChatModel, type ModelOverride } from './model-options.js';
import type { ChatModel, ModelOptions } from './model.js';
import { withOwnProviderData } from './provider-data.js';
import { type ModelPause, withRetries } from './retries.js';
import { withStallTimeout } from './stall-timeout.js';
import { withWithdrawal } from './withdrawal.js';

// A model on a CPU can take minutes to its first token.
const DEFAULT_TIMEOUT_MS = 180_000;

/** Makes a model from its settings. */
export abstract class ModelProvider {
  abstract connect(options: ModelOptions): ChatModel & { pause: ModelPause };
}

/** Each layer is merged over those before it. A `ChatModel` replaces them, and nothing is merged over one. */
export function mergeModels(...layers: (ModelOverride | undefined)[]): ModelOptions | ChatModel | undefined {
  return layers.reduce<ModelOptions | ChatModel | undefined>((base, layer) => {
    if (layer === undefined || isChatModel(layer)) return layer ?? base;
    return merge(isChatModel(base) ? undefined : base, layer);
  }, undefined);
}

/** The model for one run, inside its wrappers. */
export function buildModel(model: ModelOptions | ChatModel | undefined, provider: ModelProvider): ChatModel {
  if (!model) {
    throw new ModelError(
      'model_not_configured',
      'No model is configured. Pass model: { name, baseURL, apiKey } to OrchestratorModule.forRoot(), or to the run.',
    );
  }
  if (isChatModel(model)) return withOwnProviderData(withCheckedReplies(model));
  const { timeoutMs = DEFAULT_TIMEOUT_MS, maxRetries = 2, fallback } = model;
  const connected = provider.connect(model);
  const first = withRetries(
    withWithdrawal(withStallTimeout(connected, timeoutMs)),
    maxRetries,
    timeoutMs,
    connected.pause,
  );
  if (!fallback) return first;
  return new FallbackModel(first, () =>
    buildModel(isChatModel(fallback) || fallback.baseURL ? fallback : onSameServer(model, fallback), provider),
  );
}

/** Stands in for a model that cannot be had. Its run still settles its calls, and fails only when it has to ask. */
export function missingModel(reason: string): ChatModel {
  return { stream: () => throwError(() => new ModelError('model_not_configured', reason)) };
}

function onSameServer({ baseURL, apiKey, api, fetch, proxy }: ModelOptions, fallback: ModelOptions): ModelOptions {
  return overlay<ModelOptions>({ name: fallback.name, baseURL, apiKey, api, fetch, proxy }, fallback);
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
  const inherited = sameServer ? base : { ...base, apiKey: undefined, api: undefined, fallback: undefined };
  return overlay<ModelOptions>({ name }, inherited, override, { params: { ...base?.params, ...override.params } });
}
