import type { IncomingHttpHeaders } from 'node:http';
import { filterKeys } from '../../util/json.js';

/** The headers that describe the chat's own request and not its sender, by kind. */
const OF_THE_CHAT = [
  /^content-|^(?:repr-)?digest$|^expect$/, // its body
  /^accept(?:-encoding)?$|^if-|^range$|^last-event-id$/, // the answer that it wants
  /idempoten/, // a key, by which middleware would replay the chat's answer
  /^(?:connection|keep-alive|te|trailer|transfer-encoding|upgrade|http2-settings)$|^proxy-|^:/, // its connection
  /^x-(?:http-)?method(?:-override)?$/, // its verb
  /^(?:traceparent|tracestate|b3|uber-trace-id|sentry-trace|x-amzn-trace-id|x-cloud-trace-context)$|^x-b3-|^x-datadog-/,
];
const IS_OF_THE_CHAT = new RegExp(OF_THE_CHAT.map(({ source }) => source).join('|'));

/** Later layers win, whatever the case of a name, and `undefined` takes a header out. */
export function joinHeaders(...layers: (IncomingHttpHeaders | undefined)[]): IncomingHttpHeaders {
  const joined: IncomingHttpHeaders = {};
  for (const layer of layers) {
    for (const name in layer) {
      if (layer[name] === undefined) delete joined[name.toLowerCase()];
      else joined[name.toLowerCase()] = layer[name];
    }
  }
  return joined;
}

/** Those of a chat's headers that its calls have too, such as its token, cookies and language. */
export function forwarded(headers: IncomingHttpHeaders = {}): IncomingHttpHeaders {
  const all = joinHeaders({ host: headers[':authority'] as string | undefined }, headers);
  return filterKeys(all, (name) => !IS_OF_THE_CHAT.test(name));
}
