import { asQueryText } from '../../schema/dto/text-forms.js';
import { EFFECTS } from '../../types/effects.js';
import type { Caller } from '../../types/tool-context.js';
import { filterKeys, isObject, isPlainObject, type JsonObject } from '../../util/json.js';
import type { SignedCall } from '../get-tool-call.js';
import { addressOf } from '../sign-in.js';
import type { ToolHost } from '../tool-host.js';

/** What enhancers get as the request of a provider's tool. */
export type CallRequest = Record<PropertyKey, any>;

/** The caller's headers and user, with the call's own method, address and arguments. Nothing in the caller's request is changed. */
export function requestFor({ names }: ToolHost, { call, credentials }: SignedCall): CallRequest {
  const { args, tool, effect, runId, callId } = call.view;
  const chat: CallRequest = call.caller.request ?? blankRequestFor(call.caller, credentials.headers);
  const inherited = filterKeys(chat.params ?? {}, (name) => !names.includes(name) && !Object.hasOwn(call.sent, name));
  const asText = (): JsonObject => (isObject(args) ? (asQueryText(args) as JsonObject) : {});

  const path = `/tools/${encodeURIComponent(tool)}`;
  // A cache keys on the address, so no two calls have the same one.
  const url = `${path}?${new URLSearchParams({ call: `${runId}:${callId}` }).toString()}`;
  const own = {
    // An interceptor that answers a known key from its record would otherwise give every call the first one's result.
    headers: { ...chat.headers, 'idempotency-key': call.idempotencyKey },
    user: call.caller.user,
    method: 'POST',
    url,
    originalUrl: url,
    query: asText(),
    body: args,
    rawBody: undefined,
  };
  if (!EFFECTS[effect].isWrite) delete own.headers['idempotency-key'];
  return viewOver(chat, {
    ...own,
    params: { ...inherited, ...asText() },
    path,
    baseUrl: '',
    route: { path },
    file: undefined,
    files: undefined,
    // Fastify keeps Node's request beside its own.
    ...(chat.raw && { raw: viewOver(chat.raw, own) }),
    ...(!chat.route && { routeOptions: { url: path, method: own.method, config: {} } }),
  });
}

/** Stands for the request of a run that has none. */
export function blankRequestFor(caller: Caller, headers: object = {}): CallRequest {
  const ip = addressOf(caller);
  function header(this: CallRequest, name: string): unknown {
    return this.headers[name.toLowerCase()];
  }
  return { headers, user: caller.user, ip, ips: [], socket: { remoteAddress: ip }, cookies: {}, get: header, header };
}

/** Express and Fastify define many of these as getters, which an assignment would not replace. */
export function viewOver(base: object, fields: CallRequest): CallRequest {
  return isPlainObject(base) ? { ...base, ...fields } : Object.create(base, Object.getOwnPropertyDescriptors(fields));
}
