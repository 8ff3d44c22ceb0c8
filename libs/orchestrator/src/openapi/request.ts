import { hash, randomUUID } from 'node:crypto';
import type { JsonSchema } from '../schema/validator.js';
import { ToolError } from '../types/errors.js';
import { filterKeys, isPlainObject, type Json, type JsonObject, ownValue } from '../util/json.js';
import type { Body } from './body.js';
import type { RequestLayout } from './operations.js';
import { asPairs, asText, hasFields, inPath, leavesItsPlace } from './styles.js';

export interface RemoteRequest {
  method: string;
  /** With its query. */
  path: string;
  headers: Record<string, string>;
  body?: string;
}

/** It throws a `ToolError` for a value that would change which resource is meant. */
export function toRemoteRequest(
  route: RequestLayout,
  args: JsonObject,
  base: URL,
  idempotencyKey: string,
): RemoteRequest {
  const { method, parameters, body, idempotencyHeader: header } = route;
  const [template = '', ownQuery] = route.path.split('?');
  const fill = (text: string): string =>
    text.replace(/\{([^}]+)\}|[^{]+/g, (literal, name?: string) => {
      const parameter = parameters.find((one) => one.in === 'path' && one.name === name);
      if (!parameter) return literal.replace(/[^!-~]+/g, encodeURIComponent);
      const written = inPath(parameter.name, ownValue(args, parameter.argument) ?? '', parameter);
      if (written === '' || leavesItsPlace(written)) throw notAPlace(parameter.argument);
      return written;
    });
  const path = fill(template);
  // Two values in one segment can make `..` between them.
  if (leavesItsPlace(path)) throw notAPlace('A value');

  const pairs = parameters.flatMap((one) => {
    const value = one.in === 'query' ? ownValue(args, one.argument) : undefined;
    if (!one.isJson && holdsNothing(value))
      throw new ToolError(`${one.argument} holds an empty list or null, which a query cannot carry.`);
    return value === undefined || value === null ? [] : asPairs(one.name, value, one);
  });
  const fixed = [base.search.slice(1), ownQuery && fill(ownQuery)].filter(Boolean) as string[];
  // An object's fields become parameters of their own, and must not replace the application's.
  const query = [
    ...fixed,
    ...pairs.filter((pair) => !base.searchParams.has(decodeURIComponent(pair.split('=')[0]!))),
  ].join('&');

  const content =
    body &&
    contentOf(
      body,
      body.argument
        ? ownValue(args, body.argument)
        : filterKeys(args, (name) => !parameters.some(({ argument }) => argument === name)),
    );
  return {
    method,
    path: base.pathname.replace(/\/$/, '') + path + (query && `?${query}`),
    headers: {
      ...(content && { 'content-type': content.type }),
      ...(header && { [header.name]: keyFor(header.schema, idempotencyKey) }),
    },
    body: content?.text,
  };
}

/** It would be left out, and the request would be for everything. */
const holdsNothing = (value: Json | undefined): boolean =>
  (Array.isArray(value) && value.length === 0) ||
  ((Array.isArray(value) || hasFields(value)) &&
    Object.values(value).some((part) => part === null || holdsNothing(part)));

const notAPlace = (name: string): ToolError =>
  new ToolError(`${name} is part of a path, so it cannot be empty, or be or hold the segment "." or "..".`);

function contentOf(
  { kind, type, isRequired, argument, encodings }: Body,
  value: Json | undefined,
): { type: string; text: string } | undefined {
  if (value === undefined || (!argument && !isRequired && Object.keys(value!).length === 0)) return undefined;
  if (kind === 'json' || kind === 'text')
    return { type, text: kind === 'json' ? JSON.stringify(value) : asText(value) };
  const fields = Object.entries(isPlainObject(value) ? (value as JsonObject) : {});
  if (kind === 'form') {
    // Without a `style`, a field that is an object is sent as JSON.
    const pairs = fields.flatMap(([name, field]) =>
      asPairs(name, field, ownValue(encodings, name) ?? { isJson: hasFields(field) }),
    );
    return { type, text: pairs.join('&') };
  }
  // `FormData` would rewrite the line breaks of a value.
  const boundary = randomUUID();
  const parts = fields.flatMap(([name, field]) =>
    [field ?? []].flat().map((one) => {
      const head = `Content-Disposition: form-data; name="${name.replace(/["\r\n]/g, encodeURIComponent)}"`;
      return `--${boundary}\r\n${head}${hasFields(one) ? '\r\nContent-Type: application/json' : ''}\r\n\r\n${asText(one)}\r\n`;
    }),
  );
  return { type: `multipart/form-data; boundary=${boundary}`, text: `${parts.join('')}--${boundary}--\r\n` };
}

/** The call's key or, if the header cannot hold that, one that is made from it. */
function keyFor({ format, maxLength = Infinity }: JsonSchema, key: string): string {
  if (format !== 'uuid' && key.length <= (maxLength as number)) return key;
  const uuid = hash('sha256', key).replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-4$3-8$4-$5');
  return uuid.slice(0, maxLength as number);
}
