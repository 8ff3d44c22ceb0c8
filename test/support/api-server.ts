import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestEnd } from './boot.js';

/** A loopback server that keeps its requests. `answer` gives `[status, body, headers]`, or nothing for an empty object. */
export async function apiServer(answer: any = () => undefined) {
  const requests: any[] = [];
  const serve = async (request, response) => {
    const seen = { method: request.method, url: request.url, headers: request.headers, body: await text(request) };
    requests.push(seen);
    const [status = 200, body = {}, headers = {}] = (await answer(seen, response)) ?? [];
    response.writeHead(status, { 'content-type': 'application/json', ...headers });
    response.end(typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body));
  };
  const server = createServer((request, response) => void serve(request, response)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const close = () => new Promise((done) => server.close(done).closeAllConnections());
  onTestEnd(close);
  return { url: `http://127.0.0.1:${(server.address() as any).port}`, requests, close };
}
