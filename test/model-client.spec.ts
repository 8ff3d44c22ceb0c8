import { boot, onTestEnd, read, rejectionOf } from './support/boot.js';
import { calls, chunk, frame, modelServer, responds, says, streams } from './support/model-server.js';
import { until } from './support/time.js';

async function bootWith(replies, model = {}) {
  const server = await modelServer(replies);
  const app = await boot({ model: { ...server.model, ...model }, tools: [read('echo')] });
  return { ...app, ...server, ask: (options?) => app.orchestrator.run('Go.', options) };
}

const stalls = (response) => response.writeHead(200).write(frame(chunk({ content: 'Hel' })));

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
  const { ask } = await bootWith([calls(['echo', {}]), reply], { apiKey: 'sk-secret-key', timeoutMs: 1_000 });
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
  const { ask, requests, events } = await bootWith([stalls]);
  const controller = new AbortController();
  const failure = rejectionOf(ask({ signal: controller.signal }));
  await until(() => events.some(({ type }) => type === 'text_delta'));
  controller.abort();
  expect((await failure).code).toBe('cancelled');
  await until(() => requests[0].isClosed);
});
