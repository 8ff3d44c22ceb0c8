import { randomUUID } from 'node:crypto';
import { auth, Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { McpClientModule, mcpServer } from 'nestjs-tool-orchestrator/mcp';
import { callsTool } from 'nestjs-tool-orchestrator/testing';
import { createMcpHandler, Server } from '@modelcontextprotocol/server';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createServer } from 'node:http';
import { once } from 'node:events';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { filter, firstValueFrom } from 'rxjs';
import { apiServer } from '../support/api-server.js';
import { boot, fields, onTestEnd, read, rejectionOf } from '../support/boot.js';
import { HeaderGuard, PLATFORMS } from '../support/http.js';
import { mcpClientAt } from '../support/shop.js';
import { advance, freezeTime, gate, never, sleep, until } from '../support/time.js';

const text = (words) => ({ type: 'text', text: words });
const tool = (name, more = {}) => ({ name, inputSchema: { type: 'object' }, ...more });

/** A server with sessions, written by hand so that it can say what the SDK's would refuse to. A number is an HTTP status. */
async function remote(tools, onCall: any = () => ({ content: [text('done')] }), source = {}) {
  const sessions = new Map();
  const server = await apiServer(async (request, response) => {
    if (request.method !== 'POST')
      return [request.method === 'DELETE' && sessions.delete(request.headers['mcp-session-id']) ? 200 : 405];
    const { id, method, params } = JSON.parse(request.body);
    const reply = (result, headers?) => [200, { jsonrpc: '2.0', id, result }, headers];
    if (id === undefined) return [202, ''];
    if (method === 'tools/list')
      return reply(params.cursor ? { tools: tools.slice(1) } : { tools: tools.slice(0, 1), nextCursor: 'rest' });
    if (method === 'tools/call') {
      const result = await onCall(
        params,
        { ...request, opener: sessions.get(request.headers['mcp-session-id']) },
        response,
      );
      return Array.isArray(result) ? result : reply(result);
    }
    const session = randomUUID();
    sessions.set(session, request.headers.authorization);
    return reply(
      { protocolVersion: '2025-06-18', capabilities: { tools: {} }, serverInfo: { name: 's', version: '1' } },
      { 'mcp-session-id': session },
    );
  });
  const app = await boot({ imports: [McpClientModule.forRoot({ servers: { s: { url: server.url, ...source } } })] });
  return { ...app, server, sessions };
}

describe('the client', () => {
  it('takes odd schemas, and leaves out only a tool that needs tasks', async () => {
    const either = {
      anyOf: ['a', 'b'].map((name) => ({ properties: { [name]: { type: 'integer' } }, required: [name] })),
    };
    const tools = [
      tool('empty', { inputSchema: {} }),
      { name: 'none' },
      tool('either', { inputSchema: either }),
      tool('dangling', { outputSchema: { $ref: '#/gone' } }),
    ];
    const { registry, call, logs } = await remote([
      ...tools,
      null,
      tool('task', { execution: { taskSupport: 'required' } }),
    ]);
    const statuses = await Promise.all(registry.list().map(async ({ name }) => (await call(name, { b: 1 })).status));
    expect([statuses, (await rejectionOf(call('s_either', {}))).code, logs]).toEqual([
      Array(4).fill('ok'),
      'invalid_plan',
      [expect.stringMatching(/"task".*only as a task/)],
    ]);
  });

  it('keeps a document or an image beside structured content, and drops a mere copy', async () => {
    const image = { type: 'image', data: 'AAAA', mimeType: 'image/png' };
    const contents = { copy: [text('{ "pages": 2 }')], file: [text('Returns are free.'), image] };
    const { play, call } = await remote([tool('read')], ({ arguments: { kind } }) => ({
      structuredContent: { pages: 2 },
      content: contents[kind],
    }));
    expect([(await call('s_read', { kind: 'copy' })).result, (await call('s_read', { kind: 'file' })).result]).toEqual([
      { pages: 2 },
      { pages: 2, mcpContent: contents.file },
    ]);
    await expect(play([callsTool('s_read', { kind: 'copy' })])).resolves.toMatchObject({ answers: [{ pages: 2 }] });
  });

  it('gives each user a session with only their own headers, sends those to no other host, and ends the sessions', async () => {
    const other = await apiServer();
    const onCall = async ({ arguments: { moved } }, { headers, opener }) => (
      await sleep(5),
      moved ? [307, '', { location: other.url }] : { content: [text(`${opener} ${headers.authorization}`)] }
    );
    const { call, close, sessions } = await remote([tool('who')], onCall, {
      headers: (one) => ({ authorization: one?.user.id ?? 'lister' }),
    });
    const as = (id, args = {}) => call('s_who', args, { user: { id } });
    const calls = await Promise.all([as('ann'), as('bob'), as('ann'), as('bob', { moved: true })]);
    expect([calls.map(({ result }) => result), other.requests]).toEqual([
      ['ann ann', 'bob bob', 'ann ann', undefined],
      [],
    ]);
    expect([...sessions.values()].sort((a, b) => a.localeCompare(b))).toEqual(['ann', 'bob', 'lister']);
    await close();
    expect(sessions.size).toBe(0);
  });

  it("passes a reference's null to a field that is nullable, and names no type", async () => {
    const inputSchema = {
      type: 'object',
      properties: { owner: { nullable: true, properties: { id: { type: 'string' } } } },
    };
    const { orchestrator } = await remote([{ name: 'get', inputSchema }], () => ({
      content: [text('{"owner":null}')],
    }));
    const { calls } = await orchestrator.runPlan({
      steps: [
        { id: 'a', tool: 's_get' },
        { tool: 's_get', args: { owner: '${a.result.owner}' } },
      ],
    });
    expect(calls[1]).toMatchObject({ status: 'ok', args: { owner: null } });
  });

  it.each([429, 404])("lets one call's %i end no other's write", async (status) => {
    const [entered, paid] = [gate(), gate()];
    const onCall = ({ name }) => (name === 'slow' ? (entered.open(), paid) : [status]);
    const { call } = await remote([tool('slow'), tool('busy')], onCall);
    const busy = entered.then(() => call('s_busy')).finally(() => paid.open({ content: [text('paid')] }));
    expect(await Promise.all([call('s_slow'), busy])).toMatchObject([
      { result: 'paid' },
      { status: 'failed', error: { code: 'unavailable' } },
    ]);
  });

  it.each<[unknown, object]>([
    [
      [400, { error: { code: -32602, message: 'amount must be positive' } }],
      { error: { code: 'business_error', message: expect.stringContaining('positive') } },
    ],
    [{ content: [text('paid')], structuredContent: null, annotations: null }, { result: 'paid' }],
    [{ isError: true, content: [text('bad Bearer sk-12345678')] }, { error: { message: 'bad Bearer [credential]' } }],
    [{ content: [text('as Bearer sk-12345678')] }, { result: 'as Bearer [credential]' }],
    [{ content: [], structuredContent: { token: 'sk-12345678' } }, { result: { token: '[credential]' } }],
  ])('sends a write once that is answered with %j', async (answer, wanted) => {
    const { call, server } = await remote([tool('pay')], () => answer, {
      headers: { authorization: 'Bearer sk-12345678' },
    });
    expect([
      await call('s_pay'),
      server.requests.filter(({ body }) => body.includes('tools/call')).length,
    ]).toMatchObject([wanted, 1]);
  });

  it('falls back while its server is down, and opens the breaker', async () => {
    const resilience = { fallback: 'later', breaker: { minCalls: 2 } };
    const { call, server, registry } = await remote([tool('pay')], undefined, { configure: () => ({ resilience }) });
    await server.close();
    await sleep(20);
    expect([(await call('s_pay')).status, (await call('s_pay')).status, registry.list()[0]!.breaker]).toEqual([
      'fallback',
      'fallback',
      'open',
    ]);
  });

  it('talks to a server of only the newest protocol, and waits for as long as that reports progress', async () => {
    const isQuiet = gate();
    const handler = createMcpHandler(
      () => {
        const server = new Server({ name: 'new', version: '1' }, { capabilities: { tools: {} } });
        server.setRequestHandler('tools/list', () => ({ tools: [tool('work')] as any }));
        server.setRequestHandler('tools/call', async ({ params }, { mcpReq }) => {
          if (!params.arguments!.tells) return (isQuiet.open(), never());
          await isQuiet;
          for (let progress = 1; progress <= 8; progress++) {
            await advance(100);
            const heard = firstValueFrom(orchestrator.events$.pipe(filter(({ type }) => type === 'progress')));
            await mcpReq.notify({
              method: 'notifications/progress',
              params: { progressToken: mcpReq._meta!.progressToken!, progress },
            });
            await heard;
          }
          return { content: [text('done')] as any };
        });
        return server;
      },
      { legacy: 'reject' },
    );
    const server = createServer((request, response) => void toNodeHandler(handler)(request, response)).listen(
      0,
      '127.0.0.1',
    );
    await once(server, 'listening');
    onTestEnd(() => server.close().closeAllConnections());
    const servers = { s: { url: `http://127.0.0.1:${(server.address() as any).port}` } };
    const { call, orchestrator } = await boot({
      imports: [McpClientModule.forRoot({ servers })],
      resilience: { timeoutMs: 500 },
    });
    freezeTime(Date.now());
    expect(await Promise.all([call('s_work', { tells: true }), call('s_work')])).toMatchObject([
      { result: 'done' },
      { error: { code: 'timeout' } },
    ]);
  });
});

describe.each(PLATFORMS)('the server on %s', (platform) => {
  it('tells an OAuth client where to sign in', async () => {
    const issuer = await apiServer(() => [
      200,
      {
        issuer: issuer.url,
        authorization_endpoint: `${issuer.url}/in`,
        token_endpoint: `${issuer.url}/token`,
        response_types_supported: ['code'],
        code_challenge_methods_supported: ['S256'],
      },
    ]);
    const resource = 'https://shop.example/api/orchestrator/mcp';
    const mcp = mcpServer({ oauth: { resource, authorizationServers: [issuer.url], scopes: ['tools'] } });
    const { url } = await boot({
      platform,
      http: { guards: [{ canActivate: () => false }], mcp },
      configure: (app) => app.setGlobalPrefix('api'),
    });
    const fetchFn = (address, init?) =>
      fetch(String(address).replace('https://shop.example', new URL(url).origin), init);
    const [without, wrong] = await Promise.all(
      [{}, { authorization: 'Bearer x' }].map((headers) => fetchFn(resource, { method: 'POST', headers })),
    );
    expect([without!.status, wrong!.status, without!.headers.get('www-authenticate')]).toEqual([
      401,
      403,
      'Bearer resource_metadata="https://shop.example/.well-known/oauth-protected-resource/api/orchestrator/mcp", scope="tools"',
    ]);

    let signIn!: URL;
    const provider: any = {
      redirectUrl: 'http://127.0.0.1/back',
      clientMetadata: {},
      clientInformation: () => ({ client_id: 'c' }),
      tokens() {},
      saveCodeVerifier() {},
      redirectToAuthorization: (to) => (signIn = to),
    };
    await auth(provider, { serverUrl: resource, fetchFn });
    expect([signIn.origin + signIn.pathname, signIn.searchParams.get('resource')]).toEqual([
      `${issuer.url}/in`,
      resource,
    ]);
  });

  it("stops the call that an older client cancels, and not another client's with the same id", async () => {
    const { url, listen } = await boot({
      platform,
      tools: [read('hang', never)],
      http: { guards: [HeaderGuard], mcp: mcpServer() },
    });
    const [events, leaving] = [listen(), new AbortController()];
    const hang = async (n, signal?) => {
      const client = new Client({ name: 'old', version: '1' });
      await client.connect(
        new StreamableHTTPClientTransport(new URL(`${url}/mcp`), { requestInit: { headers: { 'x-user': 'u1' } } }),
      );
      onTestEnd(() => client.close());
      return rejectionOf(client.callTool({ name: 'hang', arguments: { n } }, { signal }));
    };
    void Promise.allSettled([hang(1, leaving.signal), hang(2)]);
    const ofType = (wanted): any[] => events.filter(({ type }) => type === wanted);
    await until(() => ofType('call_started').length === 2);
    leaving.abort();
    await until(() => ofType('ended').length);
    await nextTurn();
    expect(ofType('ended').map(({ run }) => [run.status, run.calls[0].args])).toEqual([['cancelled', { n: 1 }]]);
  });
});

describe("a server's words", () => {
  const failing =
    (error) =>
    (_params, { body }) => [200, { jsonrpc: '2.0', id: JSON.parse(body).id, error }];
  const signIn = {
    code: -32_042,
    message: 'Not linked.',
    data: { elicitations: [{ mode: 'url', elicitationId: 'e', message: 'Link it', url: 'https://mail.test/link' }] },
  };

  it.each([
    ['a request to sign in', failing(signIn), 'failed', 'business_error', 'https://mail.test/link'],
    [
      'a missing scope',
      () => [403, {}, { 'www-authenticate': 'Bearer error="insufficient_scope", scope="mail.send"' }],
      'failed',
      'business_error',
      'mail.send',
    ],
    [
      'a missing capability',
      failing({ code: -32_021, message: 'Needs a form.' }),
      'failed',
      'business_error',
      'Needs a form.',
    ],
    ['its own failure', failing({ code: -32_603, message: 'Disk full.' }), 'unknown', 'internal', 'Disk full.'],
  ])('reach the model for %s', async (_name, answer, status, code, words) => {
    const { call } = await remote([tool('send')], answer);
    expect(await call('s_send')).toMatchObject({ status, error: { code, message: expect.stringContaining(words) } });
  });

  const [first, next] = ['9007199254740993123', '9007199254740993124'];
  it.each([
    [`{"ids":[${first},${next}]}`, [first, next]],
    [`[${first}]`, [first]],
    [first, Array(2).fill(expect.stringContaining('too long'))],
    [`Found one, under ${next}.`, [expect.stringContaining('too long')]],
  ])('never round an id, with the text %s', async (words, ids) => {
    const structured = `{"ids":[${[first, next].slice(0, ids.length).join()}]}`;
    const answer = (_params, { body }) => [
      200,
      `{"jsonrpc":"2.0","id":${JSON.parse(body).id},"result":{"content":[${JSON.stringify(text(words))}],"structuredContent":${structured}}}`,
    ];
    expect((await (await remote([tool('find')], answer)).call('s_find')).result.ids).toEqual(ids);
  });

  it('are text in a blob of a text type', async () => {
    const resource = {
      uri: 'file:///a.json',
      mimeType: 'application/json',
      blob: Buffer.from('"上海"').toString('base64'),
    };
    const { call } = await remote([tool('get')], () => ({ content: [{ type: 'resource', resource }] }));
    expect((await call('s_get')).result.mcpContent[0].resource.text).toBe('"上海"');
  });
});

it.each([
  ['the next page', [tool('b')], ['s_a', 's_b']],
  ['the first page again', [tool('a')], ['s_a']],
])('follows an empty cursor that gives %s', async (_name, second, names) => {
  const { url } = await apiServer(({ method: verb, body }) => {
    const { id, method, params } = verb === 'POST' ? JSON.parse(body) : ({} as any);
    if (id === undefined) return [verb === 'POST' ? 202 : 405, ''];
    const greeting = {
      protocolVersion: '2025-06-18',
      capabilities: { tools: {} },
      serverInfo: { name: 's', version: '1' },
    };
    const page = { tools: params.cursor === '' ? second : [tool('a')], nextCursor: '' };
    return [200, { jsonrpc: '2.0', id, result: method === 'initialize' ? greeting : page }];
  });
  const { registry, logs } = await boot({ imports: [McpClientModule.forRoot({ servers: { s: { url } } })] });
  expect([registry.list().map(({ name }) => name), logs]).toEqual([names, []]);
});

it('serves a union of arguments as one object', async () => {
  const parameters = { anyOf: ['mail', 'phone'].map((name) => fields({ [name]: 'string' })) };
  const { url } = await boot({
    platform: 'express',
    tools: [read('find', undefined, { parameters })],
    http: { public: true, mcp: mcpServer() },
  });
  const [{ inputSchema }] = (await (await mcpClientAt(url)).listTools()).tools;
  expect(inputSchema).toEqual({ type: 'object', properties: { mail: { type: 'string' }, phone: { type: 'string' } } });
});
