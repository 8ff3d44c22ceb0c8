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
} from '../util/check-options.js';
import { isObject, isPlainObject, pick } from '../util/json.js';
import { quote } from '../util/text.js';
import type { ChatModel, ModelOptions, ModelSettings } from './model.js';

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
  'text of visible ASCII characters',
  (value) => typeof value === 'string' && /^[ -~]*$/.test(value.trim()),
);
const someParams: Rule = (value, place) => {
  anObject(value, place);
  const own = ['model', 'messages', 'input', 'tools', 'stream', 'n'].find((key) => Object.hasOwn(value as object, key));
  if (own) notAnOption('is set by the library. Remove it.')(value, `${place}.${own}`);
};
export const someHeaders: Rule = (value, place) => {
  rule('an object of names and values', isPlainObject)(value, place);
  for (const [name, text] of Object.entries(value as object)) {
    rule('named with letters, digits and hyphens', () => /^[\w!#$%&'*+.^`|~-]+$/.test(name))(
      text,
      `${place}[${quote(name)}]`,
    );
    aKey(text, `${place}.${name}`);
  }
};

const aRate = rule('a number from 0, for a million tokens', (value) => Number.isFinite(value) && value >= 0);

/** Those of a `ChatModel`, which has no server that its fallback could share. */
export const SETTINGS_RULES: Record<keyof ModelSettings, Rule> = {
  timeoutMs: aDuration,
  maxRetries: rule('a whole number from 0', (count) => Number.isSafeInteger(count) && count >= 0),
  price: shape({ input: aRate, output: aRate, cachedInput: aRate, cacheWrite: aRate }, ['input', 'output']),
  fallback: (value, place) => {
    aModel(value, place);
    if (!isChatModel(value) && !(value as ModelOptions).baseURL)
      notAnOption('needs a baseURL, since it has no server to inherit. For OpenAI, pass openAiModel({ name }).')(
        value,
        place,
      );
  },
};

export const CONNECTION_RULES = { name: aName, baseURL: aBaseURL, apiKey: aKey, fetch: aFunction, proxy: anHttpUrl };

const RULES: Record<string, Rule> = {
  ...CONNECTION_RULES,
  api: oneOf('chat', 'responses'),
  stream: aBoolean,
  params: someParams,
  headers: someHeaders,
  ...SETTINGS_RULES,
  fallback: (value, place) => {
    aModel(value, place);
    const { apiKey, baseURL } = value as ModelOptions;
    if (apiKey && !baseURL && !isChatModel(value))
      notAnOption('has a key of its own, so it needs its baseURL too.')(value, place);
  },
};

export const settingsOf = (model: ModelSettings): ModelSettings =>
  pick(model, ['timeoutMs', 'maxRetries', 'price', 'fallback']);

function aChatModelOr(someOptions: Rule): Rule {
  return (value, place) => {
    if (isChatModel(value)) return shape(SETTINGS_RULES)(settingsOf(value), place);
    if (isObject(value) && 'doStream' in value)
      notAnOption("is a model of the AI SDK. Wrap it in aiSdkModel(), from 'nestjs-tool-orchestrator/ai-sdk'.")(
        value,
        place,
      );
    someOptions(value, place);
  };
}

export const aModel = aChatModelOr(shape(RULES, ['name']));
export const aModelOverride = aChatModelOr((value, place) => {
  shape(RULES)(value, place);
  // `apiKey: keys[tenant]` is `undefined` for a tenant without one, who must not be served on the module's key.
  if ('apiKey' in (value as object) && (value as ModelOptions).apiKey === undefined)
    notAnOption('is undefined. Give a key, or leave the field out.')(value, `${place}.apiKey`);
});

/** The name of the tool that `params.tool_choice` forces, in the form of either API. */
export function forcedToolOf(params: ModelOptions['params']): string | undefined {
  const choice: any = params?.tool_choice;
  const name: unknown = isObject(choice) ? ((choice as any).function?.name ?? choice.name) : undefined;
  return typeof name === 'string' ? name : undefined;
}
