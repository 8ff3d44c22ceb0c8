import { once } from 'node:events';
import { createServer } from 'node:http';
import { modelContract } from 'nestjs-tool-orchestrator/testing';
import { first, of } from 'rxjs';
import { buildModel } from '../../libs/orchestrator/src/model/models.js';
import { OpenAiProvider } from '../../libs/orchestrator/src/providers/openai/openai-model.js';
import { boot, itKeeps, onTestEnd, read, rejectionOf, write } from '../support/boot.js';
import { calls, chunk, frame, modelServer, responds, says, streams } from '../support/model-server.js';
import { advance, freezeTime, until } from '../support/time.js';

describe('the model contract, on the built-in model', () => {
  itKeeps(
    modelContract(async (scenario) => {
      const reply =
        scenario === 'fails'
          ? responds(500, {})
          : scenario === 'hangs'
            ? () => undefined
            : scenario.text
              ? says(scenario.text)
              : calls(...scenario.calls.map((call) => [call.name, call.arguments]));
      return buildModel({ ...(await modelServer([reply])).model, maxRetries: 0 }, new OpenAiProvider());
    }),
  );

  it('is not kept by a model that breaks it', async () => {
    const broken = { stream: (request) => (request.messages.pop(), of({ type: 'reply', text: 'Hi.', calls: [] })) };
    const results = await Promise.allSettled(modelContract(() => broken as any).map(({ run }) => run()));
    expect(results.map(({ status }) => status)).toEqual(Array(5).fill('rejected'));
  });
});

async function bootWith(replies, model: any = {}) {
  const server = await modelServer(replies, model.params);
  const app = await boot({ model: { ...server.model, maxRetries: 0, ...model }, tools: [read('echo')] });
  return { ...app, ...server, ask: (options?) => app.orchestrator.run('Go.', options) };
}

const stalls = (response) => response.writeHead(200).write(frame(chunk({ content: 'Hel' })));

const TIMEOUT_MS = 20_000;

/** Once a reply has begun, moves the clock past its timeout and the pause before a retry, but not to the next timeout. */
function outwaitStall({ events$ }) {
  freezeTime(Date.now());
  events$.pipe(first(({ type }) => type === 'text_delta')).subscribe(() => void advance(1.5 * TIMEOUT_MS));
}

it('joins streamed calls and text', async () => {
  const piece = (call) => chunk({ tool_calls: [{ index: 0, ...call }] });
  const first = streams(
    piece({ id: 'a', function: { name: 'echo', arguments: '{"city":' } }),
    piece({ function: { arguments: '"上海"}' } }),
    chunk({}, 'tool_calls'),
    { choices: [], usage: { prompt_tokens: 5, completion_tokens: 2, total_tokens: 7 } },
  );
  const { ask, requests } = await bootWith([first, says('晴')], { apiKey: 'sk-test', params: { temperature: 0 } });
  expect(await ask()).toMatchObject({ text: '晴', calls: [{ result: { city: '上海' } }], usage: { totalTokens: 7 } });
  expect(requests[0]).toMatchObject({
    url: '/v1/chat/completions',
    headers: { authorization: 'Bearer sk-test' },
    body: { model: 'mock', stream: true, temperature: 0 },
  });
});

it("reads a reply that is not streamed, through the user's fetch", async () => {
  const reply = responds(200, { choices: [{ message: { content: 'Hi.' }, finish_reason: 'stop' }] });
  const { ask, requests } = await bootWith([reply], { stream: false, fetch });
  expect((await ask()).text).toBe('Hi.');
  expect([requests[0].body.stream, requests[0].headers['sec-fetch-mode']]).toEqual([undefined, 'cors']);
});

it('sends no key to a server that it was not meant for', async () => {
  const before = process.env.OPENAI_API_KEY;
  process.env.OPENAI_API_KEY = 'sk-from-the-environment';
  onTestEnd(() => (before === undefined ? delete process.env.OPENAI_API_KEY : (process.env.OPENAI_API_KEY = before)));
  const other = await modelServer([says('Hi.')]);
  const { ask, requests } = await bootWith([says('Hi.')], { apiKey: 'sk-module' });
  await ask({ model: { baseURL: other.baseURL } });
  await ask({ model: { name: 'larger' } });
  expect(other.requests[0].headers.authorization).toBeUndefined();
  expect(requests[0]).toMatchObject({ headers: { authorization: 'Bearer sk-module' }, body: { model: 'larger' } });
});

it.each([
  [
    'a wrong key',
    responds(401, { error: { message: 'Bad key sk-secret-key' } }),
    'model_unauthorized',
    /Bad key \[key\].*model\.apiKey/,
  ],
  ['a wrong path', responds(404, 'Not Found'), 'model_not_found', /model\.baseURL/],
  ['a refused request', responds(400, { error: { message: 'No tools here' } }), 'model_rejected', /No tools here/],
  ['a web page', responds(200, '<html>Sign in</html>'), 'model_bad_reply', /Sign in.*model\.baseURL/],
  [
    'a stream that ends early',
    (response) => response.end(frame(chunk({ content: 'Hel' }))),
    'model_bad_reply',
    /before it was finished/,
  ],
  ['a stalled stream', stalls, 'model_timeout', /model\.timeoutMs/],
])('names the cause of %s, and keeps the finished calls', async (_name, reply, code, message) => {
  const { ask, orchestrator } = await bootWith([calls(['echo', {}]), reply], {
    apiKey: 'sk-secret-key',
    timeoutMs: TIMEOUT_MS,
  });
  if (reply === stalls) outwaitStall(orchestrator);
  const error = await rejectionOf(ask());
  expect(error).toMatchObject({ code, message: expect.stringMatching(message) });
  expect(error.run.calls).toMatchObject([{ status: 'ok' }]);
});

it('names a server that is not running', async () => {
  const { ask, close, baseURL } = await bootWith([]);
  close();
  await expect(ask()).rejects.toMatchObject({ code: 'model_unreachable', message: expect.stringContaining(baseURL) });
});

it('closes the connection when the run is cancelled', async () => {
  const { ask, requests, listen } = await bootWith([stalls]);
  const events = listen();
  const controller = new AbortController();
  const failure = rejectionOf(ask({ signal: controller.signal }));
  await until(() => events.some(({ type }) => type === 'text_delta'));
  controller.abort();
  expect((await failure).code).toBe('cancelled');
  await until(() => requests[0].isClosed);
});

const failing = (status, error, headers = {}) => responds(status, { error }, { 'retry-after-ms': '1', ...headers });

describe('a failing model', () => {
  it.each([
    ['a rate limit', failing(429, { message: 'Slow down' })],
    ['an outage', failing(503, { message: 'Busy' })],
    ["Groq's check of a call", failing(400, { code: 'tool_use_failed' })],
    ['an empty reply', streams(chunk({}, 'stop'))],
    ['calls that are announced but missing', streams(chunk({ content: 'Wait.' }, 'tool_calls'))],
    ['a reset', (response) => response.destroy()],
    ['a stall', stalls],
  ])('is asked again after %s, and no write runs again', async (_name, failure) => {
    const { ask, requests, registry, orchestrator } = await bootWith([calls(['pay', {}]), failure, says('Paid.')], {
      maxRetries: 1,
      timeoutMs: TIMEOUT_MS,
    });
    if (failure === stalls) outwaitStall(orchestrator);
    let payments = 0;
    registry.register(write('pay', () => ++payments));
    expect([(await ask()).text, payments, requests[2].body]).toEqual(['Paid.', 1, requests[1].body]);
  });

  it.each([
    [failing(429, { code: 'insufficient_quota', message: 'No credit' }), /No credit.*balance/],
    [failing(429, { message: 'Tomorrow' }, { 'retry-after-ms': '3600000' }), /Tomorrow/],
    [responds(400, [{ error: { message: 'API key not valid' } }]), /400 API key not valid\. Set model\.apiKey/],
    [responds(422, { detail: [{ msg: 'Extra inputs' }] }), /Extra inputs/],
    [failing(400, { message: 'Maximum context length exceeded' }), /too long.*lower limits/],
    [streams({ error: { code: 400, message: 'Too long' } }), /Too long/],
    [streams(chunk({}, 'content_filter')), /filter/],
  ])('is not asked again after a permanent error, case %#', async (failure, message) => {
    const { ask, requests } = await bootWith([failure], { maxRetries: 2 });
    await expect(ask()).rejects.toThrow(message);
    expect(requests).toHaveLength(1);
  });

  it("withdraws a broken reply's text, and goes on with the fallback for the rest of the run", async () => {
    const other = await modelServer([calls(['echo', {}]), says('Hello.')]);
    const { ask, requests, listen } = await bootWith([streams(chunk({ content: 'Hel' }), { error: 'gone' })], {
      apiKey: 'sk-first',
      fallback: other.model,
    });
    const events = listen();
    expect((await ask()).text).toBe('Hello.');
    expect(events.map(({ type }) => type).filter((type) => type.startsWith('text_'))).toEqual([
      'text_delta',
      'text_withdrawn',
      'text_delta',
    ]);
    expect([requests.length, other.requests[0].headers.authorization]).toEqual([1, undefined]);
  });

  it('takes a fallback with only a name to be on the same server, and names both failures', async () => {
    const { ask, requests } = await bootWith(
      [failing(503, { message: 'First' }), failing(404, { message: 'Second' })],
      { fallback: { name: 'small' } },
    );
    await expect(ask()).rejects.toThrow(/First.*Second/);
    expect(requests[1].body.model).toBe('small');
  });
});

it('reports reasoning, and cached and reasoning tokens', async () => {
  const usage = {
    prompt_tokens: 9,
    completion_tokens: 4,
    prompt_cache_hit_tokens: 6,
    completion_tokens_details: { reasoning_tokens: 3 },
  };
  const { ask, listen } = await bootWith([
    streams(...['<thi', 'nk>a <b', '</th', 'ink>\n\n', 'Hi.'].map((content) => chunk({ content })), { usage }),
  ]);
  const events = listen();
  expect(await ask()).toMatchObject({ text: 'Hi.', usage: { totalTokens: 13, cachedTokens: 6, reasoningTokens: 3 } });
  const textOf = (kind) => events.flatMap((event: any) => (event.type === kind ? event.text : [])).join('');
  expect([textOf('reasoning_delta'), textOf('text_delta')]).toEqual(['a <b', 'Hi.']);
});

it.each([
  ['the option', (proxy) => ({ proxy })],
  ['HTTPS_PROXY', (proxy) => Object.assign(process.env, { https_proxy: proxy, no_proxy: '' }) && {}],
])('tunnels HTTPS through the proxy of %s', async (_name, configure) => {
  const { env } = process;
  process.env = { ...env };
  onTestEnd(() => (process.env = env));
  const tunnels: unknown[] = [];
  const proxy = createServer().on(
    'connect',
    (request, socket) => tunnels.push(request.url) && socket.end('HTTP/1.1 403 Forbidden\r\n\r\n'),
  );
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  onTestEnd(() => proxy.close());

  const server = await modelServer([says('Direct.')]);
  const settings = configure(`http://127.0.0.1:${(proxy.address() as any).port}`);
  const { orchestrator } = await boot({
    model: { name: 'm', baseURL: server.baseURL.replace('http:', 'https:'), maxRetries: 0, ...settings },
  });
  await expect(orchestrator.run('Go.')).rejects.toThrow(/Proxy response \(403\)/);
  expect(tunnels).toEqual([new URL(server.baseURL).host]);
});
