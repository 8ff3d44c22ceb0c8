import { type IncomingMessage, request as httpRequest } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { Readable } from 'node:stream';

const streams = new WeakMap<Response, IncomingMessage>();

/**
 * A `fetch` for the `openai` client, on Node's keep-alive agents. A good reply stays a Node stream, since web streams
 * cost more CPU than all the rest of a run.
 */
export function nodeFetch(url: string | URL | Request, init: RequestInit = {}): Promise<Response> {
  const target = new URL(url as string);
  const send = target.protocol === 'https:' ? httpsRequest : httpRequest;
  const options = {
    method: init.method,
    headers: Object.fromEntries(init.headers as Headers),
    signal: init.signal ?? undefined,
  };
  return new Promise<IncomingMessage>((resolve, reject) => {
    send(target, options, resolve).on('error', reject).end(init.body);
  }).then((message) => {
    const { statusCode: status = 0, headers } = message;
    const isOk = status >= 200 && status < 300;
    const body = isOk ? null : (Readable.toWeb(message) as ReadableStream);
    const response = new Response(body, { status, headers: headers as Record<string, string> });
    if (isOk) streams.set(response, message);
    return response;
  });
}

export function bodyOf(response: Response): Readable {
  return streams.get(response) ?? (response.body ? Readable.fromWeb(response.body) : Readable.from([]));
}

/** Lets the last bytes arrive, so that the connection can be used again, but does not wait long for them. */
export function release(body: Readable): void {
  const message = body as Partial<IncomingMessage>;
  if (message.complete) return;
  if (message.socket) message.setTimeout?.(1_000, () => body.destroy());
  else body.destroy();
}
