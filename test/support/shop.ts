import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { ModelError } from 'nestjs-tool-orchestrator';
import { mcpServer } from 'nestjs-tool-orchestrator/mcp';
import { callsTool, runsPlan, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { boot, onTestEnd, read, write } from './boot.js';
import { HeaderGuard, post } from './http.js';
import { until } from './time.js';

export const TRANSFER = [{ tool: 'debit' }, { tool: 'credit' }];
const REPLIES = {
  Transfer: runsPlan(TRANSFER),
  Look: callsTool('look'),
  Refund: callsTool('refund'),
  Both: runsPlan([{ tool: 'debit' }, { tool: 'refund' }]),
  Lose: callsTool('lose'),
  On: callsTool('debit', { on: true }),
  Off: callsTool('debit', { on: false }),
};

/** Its model makes the calls that the last message names, and then answers. `debit` waits while `shop.hold()` is in force. */
export async function openShop(setup: any = {}) {
  const ledger: string[] = [];
  const failures: Error[] = [];
  let held: Promise<void> | undefined;
  let answers = 0;
  const turn = ({ messages }) => {
    const { role, content } = messages.at(-1);
    if (role === 'user') return REPLIES[content] ?? 'Hello.';
    return (
      failures.shift() ?? { text: `Answer ${++answers}.`, usage: { inputTokens: 1, outputTokens: 1, totalTokens: 2 } }
    );
  };
  const model = scriptedModel(Array(50).fill(turn));
  const noting =
    (name, then = () => held) =>
    async () => (ledger.push(name), await then(), `${name} done`);
  const app = await boot({
    platform: 'express',
    model,
    loadUser: (id) => ({ id }),
    tools: [
      write('debit', noting('debit')),
      write(
        'credit',
        noting('credit', () => undefined),
      ),
      write(
        'lose',
        noting('lose', () => Promise.reject(new Error('reset'))),
      ),
      read('look', noting('look')),
      ...(setup.store ? [write('refund', noting('refund'), { approval: true })] : []),
    ],
    ...setup,
    http: { guards: [HeaderGuard], plans: true, mcp: mcpServer(), ...setup.http },
  });
  const events = app.listen();
  let unanswered = 0;
  app.app.getHttpServer().on('request', ({ method }, response) => {
    if (method !== 'POST') return;
    unanswered++;
    response.on('close', () => unanswered--);
  });
  const ask = (input, headers = {}, signal?, more = {}) => post(`${app.url}/runs`, { input, ...more }, headers, signal);
  const hold = () => {
    const { promise, resolve } = Promise.withResolvers<void>();
    held = promise;
    onTestEnd(resolve);
    return resolve;
  };
  /** Sends a request, and drops its connection while `debit` is running. It gives the function that lets `debit` end. */
  async function dropping(send) {
    const [release, connection, before] = [hold(), new AbortController(), ledger.length];
    const sent = send(connection.signal).catch(() => undefined);
    await until(() => ledger.length > before);
    connection.abort();
    await sent;
    await until(() => unanswered === 0);
    return release;
  }
  const ended = (count = 1) => until(() => events.filter(({ type }) => type === 'ended').length >= count);
  const failOnce = () => failures.push(new ModelError('model_unavailable', 'Down.', { isRetryable: false }));
  return { ...app, model, ledger, events, ask, hold, dropping, ended, failOnce };
}
export async function mcpClientAt(url, mode: any = 'legacy') {
  const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode } });
  await client.connect(
    new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit: { headers: { 'x-user': 'u1' } } }),
  );
  onTestEnd(() => client.close());
  return client;
}
export const textOf = (chat) => chat.lastMessage.parts.flatMap(({ text }) => text ?? []).join('');
