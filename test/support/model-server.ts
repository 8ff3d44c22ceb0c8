import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { onTestEnd, refusals } from './boot.js';
import { faultsOfChatRequest } from './provider-rules.js';

export const chunk = (delta, finish_reason: string | null = null) => ({
  choices: [{ index: 0, delta, finish_reason }],
});
export const frame = (data) => `data: ${JSON.stringify(data)}\n\n`;

export const streams =
  (...chunks) =>
  (response) => {
    response.writeHead(200, { 'content-type': 'text/event-stream' });
    response.end(`${chunks.map(frame).join('')}data: [DONE]\n\n`);
  };

export const responds =
  (status, body, headers = {}) =>
  (response) => {
    response.writeHead(status, { 'content-type': 'application/json', ...headers });
    response.end(typeof body === 'string' ? body : JSON.stringify(body));
  };

export const says = (content) => streams(chunk({ content }), chunk({}, 'stop'));

export const wireCall = (index, name, args) => ({
  index,
  id: `call_${name}_${index}`.replace(/\W/g, '').slice(-40),
  type: 'function',
  function: { name, arguments: typeof args === 'string' ? args : JSON.stringify(args) },
});

export const calls = (...pairs) =>
  streams(
    ...pairs.map(([name, args], index) => chunk({ tool_calls: [wireCall(index, name, args)] })),
    chunk({}, 'tool_calls'),
  );

/** A model's server on loopback. Each request gets the next reply, and the last one repeats. `params` are those that the user set. */
export async function modelServer(replies, params = {}) {
  const requests: any[] = [];
  const server = createServer((request, response) => {
    void text(request).then((raw) => {
      const seen = { url: request.url, headers: request.headers, body: JSON.parse(raw), isClosed: false };
      if (seen.url!.includes('/chat/completions'))
        refusals.push(...faultsOfChatRequest(seen.body, Object.keys(params)));
      response.on('close', () => (seen.isClosed = true));
      return replies[Math.min(requests.push(seen), replies.length) - 1](response, seen);
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => {
    server.close();
    server.closeAllConnections();
  };
  onTestEnd(close);
  const baseURL = `http://127.0.0.1:${(server.address() as any).port}/v1`;
  return { baseURL, requests, close, model: { name: 'mock', baseURL, params } };
}
