import { type RemoteHeaders, remoteHeadersRule } from '../remote/headers.js';
import { SOURCE_RULES, type SourceOptions } from '../remote/source.js';
import type { JsonSchema } from '../schema/validator.js';
import type { Effect } from '../types/effects.js';
import { ConfigurationError } from '../types/errors.js';
import { anHttpUrl, anObject, rule, type Rule, shape } from '../util/check-options.js';
import { isObject } from '../util/json.js';

/** An operation, as `configure` gets it. */
export interface OpenApiTool {
  /** With its prefix. */
  name: string;
  operationId?: string;
  /** In upper case. */
  method: string;
  path: string;
  tags: string[];
  description: string;
  effect: Effect;
  parameters: JsonSchema;
}

export interface OpenApiSource extends SourceOptions<OpenApiTool> {
  /** An OpenAPI 3.0 or 3.1 document, or the path of its JSON or YAML file. */
  document: object | string;
  /** Where every request goes. The document's `servers` are ignored. */
  baseURL: string;
  /** The only headers that are sent, beside those of the body's type and the idempotency key. */
  headers?: RemoteHeaders;
}

export interface OpenApiOptions {
  /** By a key, which is also the `group` of that API's tools. */
  apis: Record<string, OpenApiSource>;
}

const aDocument = rule(
  'an OpenAPI document, or the path of its file. If it is at a URL, fetch it first',
  (document) =>
    isObject(document) ||
    (typeof document === 'string' && document.trim() !== '' && !/^[a-z][a-z\d+.-]+:\/\//i.test(document)),
);
const checkSource = shape({ document: aDocument, baseURL: anHttpUrl, headers: remoteHeadersRule, ...SOURCE_RULES }, [
  'document',
  'baseURL',
]);

const someApis: Rule = (apis, place) => {
  anObject(apis, place);
  for (const [key, source] of Object.entries(apis as object)) {
    checkSource(source, `${place}.${key}`);
    if (new URL(source.baseURL).username)
      throw new ConfigurationError(`${place}.${key}.baseURL holds a user's name. Give credentials in "headers".`);
  }
};

export const checkOpenApiOptions = shape({ apis: someApis }, ['apis']);
