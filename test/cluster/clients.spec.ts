import { fork } from 'node:child_process';
import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { OpenAI } from 'openai';
import { onTestEnd, tempFolder } from '../support/boot.js';
import { chatAt } from '../support/chat.js';
import { calls, modelServer, responds, says } from '../support/model-server.js';
import { until } from '../support/time.js';
import { readLedger } from './support/instance.js';
import { postgres } from './support/setup.js';

/** What an error says of the payment. */
const doneIn = (message) =>
  message.includes('Already done: pay') ? 'paid' : message.includes('May have been done: pay') ? 'unknown' : undefined;

/** Each client asks for one payment. Called again, it does what its user would after an error. */
const CLIENTS = {
  async openai(url, timeout) {
    // The SDK takes an aborted fetch for a timeout, and tries again by itself.
    const timingOut = (to, init) => fetch(to, timeout.aborted ? init : { ...init, signal: timeout });
    const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey: 'unused', fetch: timingOut });
    return async () => {
      const body = { model: 'm', messages: [{ role: 'user' as const, content: 'openai' }] };
      const answer = openai.chat.completions.create(body);
      // An error names what was done, and the same words after that would be a new request.
      return answer.then(
        ({ choices }) => choices[0].message.content,
        (error) => doneIn(error.message) ?? Promise.reject(error),
      );
    };
  },
  async useChat(url, timeout) {
    const { chat } = chatAt(url);
    return async (isFirst) => {
      if (isFirst) timeout.addEventListener('abort', () => void chat.stop());
      await (isFirst ? chat.sendMessage({ text: 'useChat' }) : chat.regenerate());
      if (chat.lastMessage.metadata?.status !== 'completed') throw new Error('No answer.');
      return chat.lastMessage.parts.at(-1).text;
    };
  },
  async mcp(url, timeout, lost) {
    const client = new Client({ name: 'test', version: '1' });
    await client.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`)));
    onTestEnd(() => client.close());
    return async (isFirst) => {
      // This client does not notice a stream that breaks, and waits for its timeout.
      const options = isFirst ? { signal: AbortSignal.any([timeout, lost]) } : {};
      const { isError, content }: any = await client.callTool({ name: 'pay', arguments: { to: 'mcp' } }, options);
      return isError ? (doneIn(content[0].text) ?? Promise.reject(new Error(content[0].text))) : content[0].text;
    };
  },
};

/** A server behind a proxy, whose address stays the same when the server is started again. */
async function openShop(url) {
  const folder = tempFolder();
  const provider = { isDown: false };
  const { model } = await modelServer([
    (response, { body }) => {
      const { role, content } = body.messages.at(-1);
      if (role === 'user') return calls(['pay', { to: content }])(response);
      return (provider.isDown ? responds(503, 'Down.') : says(JSON.parse(content).status ?? 'paid'))(response);
    },
  ]);
  const heard = new Set();
  const server: any = { says: (...words) => until(() => words.every((word) => heard.has(word))) };
  const start = async () => {
    const settings = JSON.stringify({ folder, url, model: { ...model, maxRetries: 0 } });
    const child = fork('test/cluster/support/shop-app.js', [settings], { execArgv: [] });
    const exited = once(child, 'exit');
    child.on('message', (word) => heard.add(word));
    const end = (signal) => (child.kill(signal), exited);
    onTestEnd(() => end('SIGKILL'));
    Object.assign(server, { end, port: (await once(child, 'message'))[0] });
  };
  await start();

  const sockets = new Set<Socket>();
  const dropConnections = () => sockets.forEach((socket) => socket.destroy());
  const proxy = createServer((client) => {
    const upstream = connect(server.port, '127.0.0.1');
    for (const socket of [client, upstream])
      sockets.add(socket.on('error', () => [client.destroy(), upstream.destroy()]));
    client.pipe(upstream).pipe(client);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestEnd(() => (dropConnections(), proxy.close()));
  writeFileSync(join(folder, 'hold'), '');
  return {
    url: `http://127.0.0.1:${(proxy.address() as any).port}/orchestrator`,
    provider,
    server,
    start,
    dropConnections,
    finishPayments: () => rmSync(join(folder, 'hold')),
    ledger: () => readLedger(join(folder, 'ledger')).sort(),
  };
}

/** Until the server has seen a client go, its answer counts as delivered, and the same request after that as a new one. */
const ROUTES = ['completions', 'chat', 'mcp'];

/** Each happens while all three payments have taken effect, and have not answered yet. */
const MISHAPS = {
  async 'a timeout'({ server, finishPayments }, { timeOut }) {
    timeOut();
    await server.says(...ROUTES);
    finishPayments();
  },
  async 'a dropped connection'({ server, dropConnections, finishPayments }) {
    dropConnections();
    await server.says(...ROUTES);
    finishPayments();
  },
  async 'a failure of the model'({ provider, finishPayments }) {
    provider.isDown = true;
    finishPayments();
  },
  async SIGTERM({ server, start, finishPayments }) {
    const ended = server.end('SIGTERM');
    await server.says('closing');
    finishPayments();
    await ended;
    await start();
  },
  async SIGKILL({ server, start, finishPayments }) {
    await server.end('SIGKILL');
    finishPayments();
    await start();
  },
  async 'SIGKILL, and a restart that outlasts the retries of the openai client'(
    { server, start, finishPayments },
    { openaiTry },
  ) {
    await server.end('SIGKILL');
    finishPayments();
    await openaiTry.catch(() => undefined);
    await start();
  },
};

describe.each(['SQLite', 'Postgres'])('on %s', (store) => {
  it.each(Object.keys(MISHAPS))('every client pays once and learns what was done, through %s', async (mishap) => {
    const shop = await openShop(store === 'Postgres' ? await postgres.newDatabase() : undefined);
    const [timeout, lost] = [new AbortController(), new AbortController()];
    const clients = await Promise.all(
      Object.values(CLIENTS).map((open) => open(shop.url, timeout.signal, lost.signal)),
    );
    const asked = clients.map((ask) => ask(true));
    const firstTries = Promise.allSettled(asked);
    await until(() => shop.ledger().length === 3);
    await MISHAPS[mishap](shop, { timeOut: () => timeout.abort(), openaiTry: asked[0] });
    if (mishap !== 'a failure of the model') lost.abort();
    const tries = await firstTries;
    shop.provider.isDown = false;

    const answers = await Promise.all(
      tries.map((one, index) => (one.status === 'fulfilled' ? one.value : clients[index](false))),
    );
    // An MCP call asks no model.
    expect(tries.slice(1).map(({ status }) => status)).toEqual([
      'rejected',
      mishap === 'a failure of the model' ? 'fulfilled' : 'rejected',
    ]);
    // A twin is refused at once, so it may find the payment still running. useChat names its request, and waits for that.
    const outcome = mishap.startsWith('SIGKILL') ? 'unknown' : 'paid';
    const asTwin = expect.stringMatching(`^(?:unknown|${outcome})$`);
    expect(answers).toEqual([asTwin, outcome, asTwin]);
    expect(shop.ledger()).toEqual(['mcp', 'openai', 'useChat']);
  });
});
