import { once } from 'node:events';
import { createServer } from 'node:http';

/** Gives the URL of a server on a free port. */
export async function serveOnLoopback(listener) {
  const server = createServer({ keepAliveTimeout: 60_000 }, listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}
