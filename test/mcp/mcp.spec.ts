import { execFile } from 'node:child_process';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { ToolError } from 'nestjs-tool-orchestrator';
import { McpClientModule, mcpContent, mcpServer } from 'nestjs-tool-orchestrator/mcp';
import { callsTool, memoryStore } from 'nestjs-tool-orchestrator/testing';
import { boot, fields, onTestEnd, read, tempFolder, write } from '../support/boot.js';
import { HeaderGuard, PLATFORMS, post } from '../support/http.js';
import { never, sleep, until } from '../support/time.js';

const headers = { 'x-user': 'u1' };
const binary = (name) => resolve('node_modules/.bin', name);

describe.each(PLATFORMS)('the server on %s', (platform) => {
  async function serve(mode: any = 'legacy') {
    const entered: unknown[] = [];
    const tools = [
      read('user', ({ phone }, call) => ({ id: phone.length, caller: call.user.id }), {
        parameters: fields({ phone: 'string' }),
      }),
      read('orders', undefined, {
        parameters: fields({ id: 'integer' }),
        dependsOn: [{ tool: 'user', bindings: { id: 'result.id' } }],
      }),
      read('echo'),
      read('hang', never),
      read('bug', () => Promise.reject(new Error('hunter2')), { resilience: { retry: false } }),
      write('refund', (args) => entered.push(args), { approval: true }),
      write('hidden', (args) => entered.push(args)),
    ];
    const options = () => ({ tools: tools.slice(0, -1).map(({ name }) => name) });
    const app = await boot({
      platform,
      tools,
      store: memoryStore(),
      http: { guards: [HeaderGuard], options, mcp: mcpServer() },
    });
    const client = new Client({ name: 'test', version: '1' }, { versionNegotiation: { mode } });
    await client.connect(new StreamableHTTPClientTransport(new URL(`${app.url}/mcp`), { requestInit: { headers } }));
    onTestEnd(() => client.close());
    return {
      ...app,
      client,
      entered,
      use: (name, args = {}): Promise<any> => client.callTool({ name, arguments: args }),
    };
  }

  it('passes on progress as a bar if it has a total, and otherwise as text', async () => {
    const isHeard = Promise.withResolvers<void>();
    const reports = [{ step: '找' }, { progress: 2, total: 3, message: '算' }];
    const tools = [read('work', (_args, call) => (reports.forEach(call.progress), isHeard.promise))];
    const { url } = await boot({ platform, tools, http: { public: true, mcp: mcpServer() } });
    const client = new Client({ name: 'test', version: '1' });
    await client.connect(new StreamableHTTPClientTransport(new URL(`${url}/mcp`)));
    onTestEnd(() => client.close());
    const heard: unknown[] = [];
    await client.callTool({ name: 'work' }, { onprogress: (one) => heard.push(one) === 2 && isHeard.resolve() });
    expect(heard).toEqual([{ progress: 1, message: '{"step":"找"}' }, reports[1]]);
  });

  it.each(['legacy', 'auto'])("lists and runs the caller's tools, with their prerequisites (%s)", async (mode) => {
    const { client, use } = await serve(mode);
    const { tools } = await client.listTools();
    expect(tools.map(({ name }) => name)).toEqual(['user', 'orders', 'echo', 'hang', 'bug', 'refund', 'run_plan']);
    expect(tools[1]).toMatchObject({ inputSchema: { required: ['phone'] }, annotations: { readOnlyHint: true } });
    expect((await use('orders', { phone: '138' })).structuredContent).toEqual({ id: 3 });
    expect((await use('echo', { v: '${a.result} $${b} ${item}' })).structuredContent).toEqual({
      v: '${a.result} $${b} ${item}',
    });

    const steps = [
      { id: 'u', tool: 'user', args: { phone: '1' }, show: [] },
      { id: 'e', tool: 'echo', args: { v: '${u.result.caller}' } },
    ];
    expect((await use('run_plan', { steps })).structuredContent.steps).toEqual([
      { id: 'u', tool: 'user', status: 'ok' },
      { id: 'e', tool: 'echo', status: 'ok', result: { v: 'u1' } },
    ]);
  });

  it('gets around no guard, permission or approval, and leaks no error', async () => {
    const { url, use, entered, orchestrator } = await serve();
    const statuses = [{ 'x-user': '' }, { origin: 'https://evil.example' }].map(
      async (sent) => (await post(`${url}/mcp`, {}, sent)).status,
    );
    expect(await Promise.all(statuses)).toEqual([401, 403]);
    await expect(use('hidden')).rejects.toThrow('Unknown tool');
    const refused = [
      await use('run_plan', { steps: [{ tool: 'hidden' }] }),
      await use('refund'),
      await use('user'),
      await use('bug'),
    ];
    expect(refused).toMatchObject(
      ['Unknown tool', 'approval', 'phone is required', 'unexpectedly'].map((words) => ({
        isError: true,
        content: [{ text: expect.stringContaining(words) }],
      })),
    );
    expect((await use('run_plan', { steps: [{ tool: 'refund' }] })).structuredContent.status).toBe('awaiting_approval');
    expect([entered, (await orchestrator.listApprovals({ user: { id: 'u1' } })).length]).toEqual([[], 2]);
  });

  it('cancels the call of a client that goes away', async () => {
    const { client, use, listen } = await serve();
    const events = listen();
    const hanging = use('hang').catch(() => undefined);
    await until(() => events.some(({ type }) => type === 'call_started'));
    await client.close();
    await hanging;
    await until(() => events.at(-1)!.type === 'ended');
    expect(events.at(-1)).toMatchObject({ status: 'cancelled' });
  });

  it("passes the conformance suite's tool scenarios", async () => {
    const image = { type: 'image', data: 'AAAA', mimeType: 'image/png' } as const;
    const resource = {
      type: 'resource',
      resource: { uri: 'test://one', mimeType: 'text/plain', text: 'one' },
    } as const;
    const reports = async (_args, call) => {
      for (const step of ['started', 'working', 'done']) await sleep(20).then(() => call.progress(step));
      return 'Done.';
    };
    const handlers = {
      simple_text: () => 'Hello.',
      image_content: () => mcpContent([image]),
      audio_content: () => mcpContent([{ type: 'audio', data: 'AAAA', mimeType: 'audio/wav' }]),
      embedded_resource: () => mcpContent([resource]),
      multiple_content_types: () => mcpContent([{ type: 'text', text: 'All:' }, image, resource]),
      error_handling: () => Promise.reject(new ToolError('No.')),
      tool_with_logging: reports,
      tool_with_progress: reports,
    };
    const tools = Object.entries(handlers).map(([name, handler]) => read(`test_${name}`, handler));
    const { url } = await boot({ platform, tools, http: { public: true, mcp: mcpServer() } });
    const kinds = [
      'simple-text',
      'image',
      'audio',
      'embedded-resource',
      'mixed-content',
      'error',
      'with-logging',
      'with-progress',
    ];
    for (const scenario of ['tools-list', ...kinds.map((kind) => `tools-call-${kind}`)]) {
      const args = [binary('conformance'), 'server', '--url', `${url}/mcp`, '--scenario', scenario];
      const { stdout } = await promisify(execFile)(process.execPath, args, { cwd: tempFolder() }).catch(
        (error) => error,
      );
      expect(`${scenario}: ${stdout}`).toMatch(/Passed: ([1-9]\d*)\/\1, 0 failed/);
    }
  }, 120_000);
});

describe('the client', () => {
  const stdio = (script, more = {}) => ({ command: process.execPath, args: [script], ...more });
  const CHANGING = stdio('test/fixtures/changing-mcp-server.js');
  const using = (servers, options = {}) => boot({ imports: [McpClientModule.forRoot({ servers })], ...options });

  it("puts the reference server's tools in plans, and believes its hints only if it is trusted", async () => {
    const configure = ({ name }) => (name === 'get-env' ? false : undefined);
    const everything = binary('mcp-server-everything');
    const { registry, orchestrator } = await using({
      ref: stdio(everything, { trusted: true, configure }),
      other: stdio(everything),
    });
    const effects = Object.fromEntries(registry.list().map(({ name, effect }) => [name, effect]));
    expect([effects.ref_echo, effects.other_echo, effects['ref_get-env']]).toEqual(['read', 'write', undefined]);

    const { calls } = await orchestrator.runPlan({
      steps: [
        { id: 'sky', tool: 'ref_get-structured-content', args: { location: 'Chicago' } },
        { tool: 'other_get-sum', args: { a: '${sky.result.temperature}', b: '1' } },
      ],
    });
    expect(calls[1].result).toContain(String(calls[0].result.temperature + 1));
    expect(await orchestrator.selectTools('sum of two numbers', { groups: ['ref'] })).toMatchObject({
      0: 'ref_get-sum',
    });
  });

  it('asks anew each time that a status is polled, and lets no poll make a write run again', async () => {
    const { play } = await using({ s: CHANGING });
    const { calls } = await play(['pid', 'status', 'status', 'status', 'pid'].map((name) => callsTool(`s_${name}`)));
    expect(calls.slice(1, 4).map(({ result }) => result)).toEqual(['pending', 'pending', 'done']);
    expect(calls[4].repeatOf).toBe(calls[0].id);
  });

  it('follows changes of the list, and leaves out a tool that is broken', async () => {
    const { registry, call, logs } = await using({ s: CHANGING });
    expect((await call('s_refuse')).error).toEqual({ code: 'business_error', message: 'No stock.' });
    await call('s_swap');
    await until(() => registry.has('s_fresh'));
    expect([registry.has('s_refuse'), logs]).toEqual([false, [expect.stringContaining('"broken"')]]);
  });

  it("keeps a write's result that is off the server's own schema", async () => {
    const { status, result } = await (await using({ s: CHANGING })).call('s_ticket');
    expect([status, result]).toMatchObject(['ok', { id: 'T-1', link: '/T-1' }]);
  });

  it('reports a write that the server died on as unknown, starts it again, and ends it at shutdown', async () => {
    const { call, close } = await using({ s: CHANGING });
    const first = (await call('s_pid')).result.pid;
    expect((await call('s_die')).status).toBe('unknown');
    const second = (await call('s_pid')).result.pid;
    expect(second).not.toBe(first);
    await close();
    expect(() => process.kill(second, 0)).toThrow('ESRCH');
  });

  it('boots while an HTTP server is down, and takes its tools once it is up', async () => {
    const serve = () =>
      boot({
        platform: 'express',
        tools: [read('who', (_args, { user }) => user)],
        http: { guards: [HeaderGuard], mcp: mcpServer() },
      });
    const remote = await serve();
    const server = remote.app.getHttpServer();
    await new Promise((done) => server.close(done));
    const { registry, call, logs } = await using({ far: { url: `${remote.url}/mcp`, headers } });
    expect([registry.list(), logs]).toEqual([[], [expect.stringContaining('"far" does not answer')]]);

    server.listen(Number(new URL(remote.url).port), '127.0.0.1');
    await until(() => registry.has('far_who'));
    expect((await call('far_who')).result).toEqual({ id: 'u1' });
  });

  it.each([
    [{ command: 'no-such-command' }, 'Check its command'],
    [{ url: 'localhost:1' }, 'servers.s.url must be'],
  ])('stops the boot for %j', async (s, message) => {
    await expect(using({ s })).rejects.toThrow(message);
  });
});
