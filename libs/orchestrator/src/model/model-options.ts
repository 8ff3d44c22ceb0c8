import {
  aBoolean,
  aDuration,
  aFunction,
  aName,
  anHttpUrl,
  anObject,
  notAnOption,
  oneOf,
  rule,
  type Rule,
  shape,
} from '../core/check-options.js';
import { isObject } from '../core/json.js';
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

/** The name of the tool that `params.tool_choice` forces, in the form of either API. */
export function forcedToolOf(params: ModelOptions['params']): string | undefined {
  const choice: any = params?.tool_choice;
  const name: unknown = isObject(choice) ? ((choice as any).function?.name ?? choice.name) : undefined;
  return typeof name === 'string' ? name : undefined;
}
