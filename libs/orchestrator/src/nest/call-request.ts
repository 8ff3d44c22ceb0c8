import { filterKeys, isObject, isPlainObject, type JsonObject } from '../core/json.js';
import { NEST_KEYS } from '../core/package-internals.js';
import { idOf } from '../core/run.js';
import type { Caller } from '../core/tool-context.js';
import { asQueryText } from '../schema/text-forms.js';
import type { HandledCall } from '../tools/tool.js';
import { urlOf } from './route/http-route.js';
import type { PlacedArguments } from './route/route-parameters.js';
import type { ToolHost } from './tool-host.js';

/** What enhancers get as a call's request. */
export type CallRequest = Record<PropertyKey, any>;

/** The caller's headers and user, with the call's own method, address and arguments. Nothing in the caller's request is changed. */
export function requestFor(host: ToolHost, call: HandledCall): CallRequest {
  const { route, parameters, names } = host;
  const chat: CallRequest = call.caller.request ?? blankRequestFor(call.caller);
  const placed = parameters?.place(call.sent) ?? placeEverywhere(call.view.args);
  const inherited = filterKeys(chat.params ?? {}, (name) => !names.includes(name) && !Object.hasOwn(call.sent, name));

  const url = addressOf(host, call, placed);
  const path = url.split('?')[0]!;
  const pattern = route?.path ?? path;
  const own = {
    // An interceptor that answers a known key from its record would otherwise give every call the first one's result.
    headers: { ...chat.headers, 'idempotency-key': call.idempotencyKey },
    user: call.caller.user,
    method: route?.verb ?? 'POST',
    url,
    originalUrl: url,
    query: placed.query,
    body: placed.body,
    rawBody: undefined,
  };
  if (!host.isWrite) delete own.headers['idempotency-key'];
  return viewOver(chat, {
    ...own,
    params: { ...inherited, ...placed.params },
    path,
    baseUrl: '',
    route: { path: pattern },
    file: undefined,
    files: undefined,
    // Fastify keeps Node's request beside its own.
    ...(chat.raw && { raw: viewOver(chat.raw, own) }),
    ...(!chat.route && { routeOptions: { url: pattern, method: own.method, config: {} } }),
  });
}

/** Stands for the request of a run that has none. Its `ip` names the user, so that a throttler tells users apart. */
export function blankRequestFor({ user, tenant }: Caller): CallRequest {
  const names = [tenant ?? [], idOf(user) ?? ''].flat();
  const ip = `user ${names.map((name) => encodeURIComponent(String(name).toWellFormed())).join('/')}`;
  function header(this: CallRequest, name: string): unknown {
    return this.headers[name.toLowerCase()];
  }
  return { headers: {}, user, ip, ips: [], socket: { remoteAddress: ip }, cookies: {}, get: header, header };
}

/** Express and Fastify define many of these as getters, which an assignment would not replace. */
export function viewOver(base: object, fields: CallRequest): CallRequest {
  return isPlainObject(base) ? { ...base, ...fields } : Object.create(base, Object.getOwnPropertyDescriptors(fields));
}

function placeEverywhere(args: unknown): PlacedArguments {
  const text = (): JsonObject => (isObject(args) ? (asQueryText(args) as JsonObject) : {});
  return { params: text(), query: text(), body: args };
}

/** A cache keys on the address. Where that does not tell the result, it names the call, so that no two are the same. */
function addressOf(host: ToolHost, call: HandledCall, placed: PlacedArguments): string {
  const { route, parameters, names, isWrite, type, methodName } = host;
  const { tool, runId, callId } = call.view;
  const unique = { call: `${runId}:${callId}` };
  if (!route) return `/tools/${encodeURIComponent(tool)}?${new URLSearchParams(unique).toString()}`;
  const query = { ...(parameters && placed.query) };
  const url = urlOf(route, placed.params, query);
  if (route.verb !== 'GET') return url;

  const hasFixedKey = Reflect.hasMetadata(NEST_KEYS.cacheKey, type.prototype[methodName]);
  const holdsAllArguments = names.length === 0 || (parameters && placed.body === undefined && !hasFixedKey);
  const mayShareCache = holdsAllArguments && !isWrite && !route.isAnothers(url.split('?')[0]!);
  return mayShareCache ? url : urlOf(route, placed.params, { ...query, ...unique });
}
