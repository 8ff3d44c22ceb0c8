// Each body is shaped like one in that provider's documentation, or in a public report.
import { jest } from '@jest/globals';
import { explainError, Refusal } from '../../libs/orchestrator/src/providers/explain-error.js';
import { boot, fields, onTestEnd, read, rejectionOf, write } from '../support/boot.js';
import { calls, chunk, frame, modelServer, responds, says, streams, wireCall } from '../support/model-server.js';

const ASKED = {
  where: 'there',
  secrets: [],
  fixes: { key: 'Key.', name: 'Name.', address: 'Address.', request: 'Request.' },
};
const explained = (status, error, headers?) => explainError(new Refusal({ error }, status, headers), ASKED);
const events =
  (all, headers = {}) =>
  (response) =>
    response.writeHead(200, headers).end(all.map(frame).join(''));

async function ask(replies, model = {}, { input = 'Go.', ...options }: any = {}) {
  const server = await modelServer(replies);
  const app = await boot({ model: { ...server.model, ...model }, tools: [write('refund')], ...options });
  const seen = app.listen();
  const run = await app.orchestrator.run(input).catch((error) => error.run);
  return { ...server, ...app, run, seen };
}

function withEnv(variables) {
  const replaced = jest.replaceProperty(process, 'env', { ...process.env, ...variables });
  onTestEnd(() => replaced.restore());
}

describe("OpenAI's variables", () => {
  it('reach no other server', async () => {
    withEnv({
      OPENAI_CUSTOM_HEADERS: 'Authorization: Bearer leaked\nX-Team: leaked',
      OPENAI_API_KEY: 'leaked',
      OPENAI_ORG_ID: 'leaked',
    });
    const { requests } = await ask([says('Hi.')], { apiKey: 'own' });
    expect([requests[0].headers.authorization, JSON.stringify(requests[0].headers).includes('leaked')]).toEqual([
      'Bearer own',
      false,
    ]);
  });

  it('break no run and print nothing when they are malformed, and are left as they were', async () => {
    withEnv({ OPENAI_CUSTOM_HEADERS: '{"x-key":"secret"}', OPENAI_LOG: 'verbose' });
    const warn = jest.spyOn(console, 'warn');
    onTestEnd(() => warn.mockRestore());
    const { requests } = await ask([says('Hi.')]);
    expect([requests.length, warn.mock.calls, process.env.OPENAI_CUSTOM_HEADERS]).toEqual([
      1,
      [],
      '{"x-key":"secret"}',
    ]);
  });

  it('do not redirect a key', async () => {
    withEnv({ OPENAI_BASE_URL: 'http://127.0.0.1:9/v1', OPENAI_API_KEY: 'for-either' });
    const fetch = jest.fn(async (_url) => Response.json({ output: [{ type: 'message', content: [{ text: 'Hi.' }] }] }));
    const { orchestrator } = await boot({ model: { name: 'gpt', fetch } });
    await expect(orchestrator.run('Hi')).rejects.toThrow('OPENAI_BASE_URL is set');
    await orchestrator.run('Hi', { model: { apiKey: 'own' } });
    expect(fetch.mock.calls.map(([url]) => url)).toEqual(['https://api.openai.com/v1/responses']);
  });
});

it.each([
  ['/v1#part', '/v1/chat/completions'],
  ['/v1/?a=1&a=2&b=x%20y+z&c', '/v1/chat/completions?a=1&a=2&b=x%20y+z&c'],
])('keeps the path and the query of the base URL %s', async (end, asked) => {
  const fetch = jest.fn(async (_url) => Response.json({ choices: [{ message: { content: 'Hi.' } }] }));
  const { orchestrator } = await boot({ model: { name: 'any', baseURL: `http://127.0.0.1${end}`, fetch } });
  await orchestrator.run('Hi');
  expect(fetch.mock.calls[0][0]).toBe(`http://127.0.0.1${asked}`);
});

describe('model.headers', () => {
  const headers = { 'X-Gateway': 'gateway-secret' };
  const refuses = responds(400, { error: { message: 'Not gateway-secret' } });

  it('go to a fallback on the same server, and to no other server, log or error', async () => {
    const other = await modelServer([says('Hi.')]);
    const { requests, logs, orchestrator } = await ask([refuses], {
      headers,
      fallback: { name: 'spare', fallback: other.model },
    });
    await orchestrator.run('Hi', { model: other.model });
    const sent = [...requests, ...other.requests].map((request) => request.headers['x-gateway']);
    expect([sent, logs.join()]).toEqual([
      ['gateway-secret', 'gateway-secret', undefined, undefined],
      expect.not.stringContaining('secret'),
    ]);
  });

  it.each([undefined, fetch])('and the key follow a 307 only on their own server (fetch: %p)', async (ownFetch) => {
    const other = await modelServer([says('Hi.')]);
    const moved = (location) => responds(307, '', { location });
    const { run, requests } = await ask([moved('/v2/chat/completions'), moved(`${other.baseURL}/chat/completions`)], {
      headers,
      apiKey: 'key',
      fetch: ownFetch,
    });
    expect([run.text, requests[1].url, other.requests[0].body]).toEqual([
      'Hi.',
      '/v2/chat/completions',
      requests[0].body,
    ]);
    expect([requests[1], other.requests[0]].map(({ headers: got }) => [got.authorization, got['x-gateway']])).toEqual([
      ['Bearer key', 'gateway-secret'],
      [undefined, undefined],
    ]);
  });

  it('cannot hold a line break', async () => {
    await expect(boot({ model: { name: 'm', headers: { a: 'b\r\nc: d' } } })).rejects.toThrow('headers.a must be');
  });
});

it('gives up on a loop of redirects', async () => {
  const { run, requests } = await ask([responds(308, '', { location: '/v1/chat/completions' })]);
  expect([run.error.code, requests.length]).toEqual(['model_not_found', 6]);
});

it("tells a mistake in the user's fetch from a server that is away", async () => {
  const broken = jest.fn(() => Promise.reject(new TypeError('token is not a function')));
  const { run, orchestrator } = await ask([], { fetch: broken });
  expect([run.error, broken.mock.calls.length]).toEqual([
    { code: 'model_failed', message: expect.stringContaining('token is not a function') },
    1,
  ]);
  const gone = await modelServer([]);
  gone.close();
  expect((await rejectionOf(orchestrator.run('Hi', { model: { ...gone.model, fetch, maxRetries: 0 } }))).code).toBe(
    'model_unreachable',
  );
});

it.each([
  ['content_filter: RECITATION', 'model_rejected', 1],
  ['refusal', 'model_rejected', 1],
  ['function_call_filter: MALFORMED_FUNCTION_CALL', 'model_bad_reply', 2],
])('does not take a promise for an answer when the reply ends with %s', async (reason, code, count) => {
  const { run, requests } = await ask([streams(chunk({ content: "I'll issue the refund now." }, reason))], {
    maxRetries: 1,
  });
  expect([run.error.code, requests.length]).toEqual([code, count]);
});

it.each([
  [
    400,
    { message: "Invalid schema: In context=('properties', 'limit'), pricePerDay has no type" },
    { code: 'model_rejected' },
  ],
  [400, { code: 'tool_use_failed', failed_generation: 'The prompt is too long' }, { code: 'model_unavailable' }],
  [400, { message: 'Your credit balance is too low' }, { code: 'model_rate_limited', isRetryable: false }],
  [429, { message: 'Please try again in 1m2.5s' }, { retryAfterMs: 62_500 }],
])('reads a %i of %j rightly', (status, error, expected) => {
  expect(explained(status, error)).toMatchObject({ ...expected, problem: undefined });
});

describe('a limit', () => {
  const quota = (message) => ({ code: 'insufficient_quota', message });
  const retryInfo = { retryDelay: '34s' };
  it.each([
    [
      'Qwen',
      429,
      quota('You exceeded your current quota. See https://help.aliyun.com/zh/model-studio/error-code#token-limit'),
      {},
      { isRetryable: true, problem: 'per_minute' },
    ],
    ['Qwen, free', 429, quota('Free allocated quota exceeded.'), {}, { isRetryable: false }],
    ['OpenAI', 429, quota('You exceeded your current quota.'), {}, { isRetryable: false }],
    [
      'OpenRouter',
      402,
      { message: 'Insufficient credits' },
      { 'retry-after': '3' },
      { isRetryable: true, retryAfterMs: 3_000 },
    ],
    ['OpenRouter, empty', 402, { message: 'Insufficient credits' }, {}, { isRetryable: false }],
    ['Gemini', 429, { message: 'Quota', details: [retryInfo] }, {}, { isRetryable: true, retryAfterMs: 34_000 }],
    [
      'Gemini, daily',
      429,
      { message: 'Quota', details: [{ quotaId: 'RequestsPerDayPerProject' }, retryInfo] },
      {},
      { isRetryable: false },
    ],
    [
      'Azure',
      undefined,
      { code: 'rate_limit_exceeded', message: 'Please retry after 6 seconds.' },
      {},
      { isRetryable: true, retryAfterMs: 6_000 },
    ],
  ])('of %s', (_name, status, error, headers, expected) => {
    expect(explained(status, error, headers)).toMatchObject({ code: 'model_rate_limited', ...expected });
  });

  it("inside Azure's stream has the Retry-After of its 200", async () => {
    const failed = { type: 'response.failed', response: { status: 'failed', error: null } };
    const limited = events([failed, { type: 'error', error: { type: 'too_many_requests', message: 'Over.' } }], {
      'retry-after': '90',
    });
    const { run, orchestrator, requests } = await ask([limited], { api: 'responses' });
    expect([run.error.code, (await rejectionOf(orchestrator.run('Hi'))).message, requests.length]).toEqual([
      'model_rate_limited',
      expect.stringContaining('no requests for another'),
      1,
    ]);
  });
});

it.each([
  'Invalid request: Your request exceeded model token limit: 131072',
  '<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 30720]',
  'The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).',
  'Prompt exceeds max length',
  'Prompt 超长',
  'the request exceeds the available context size, try increasing it',
])('knows an overflow by %j', (message) => {
  const raw = JSON.stringify({ error: { message } });
  for (const error of [
    explained(400, { message }),
    explained(400, { message: 'Provider returned error', metadata: { raw } }),
  ])
    expect(error).toMatchObject({
      code: 'model_rejected',
      problem: 'too_long',
      message: expect.stringContaining(message.slice(0, -1)),
    });
});

it.each([
  [responds(200, { object: 'error', code: 404, message: 'No such model' }), 'chat', 'model_not_found', 'No such model'],
  [responds(200, { code: 401, msg: '令牌已过期', success: false }), 'chat', 'model_unauthorized', '令牌已过期'],
  ...['invalid_prompt', 'bio_policy', 'image_too_large'].map((code) => [
    events([{ type: 'response.failed', response: { status: 'failed', error: { code, message: 'Not this.' } } }]),
    'responses',
    'model_rejected',
    'Not this',
  ]),
])(
  'keeps the cause of a permanent error behind a 200, and asks once, case %#',
  async (reply, api, code, words: any) => {
    const { run, requests } = await ask([reply], { api });
    expect([run.error, requests.length]).toEqual([{ code, message: expect.stringContaining(words) }, 1]);
  },
);

describe('what goes back', () => {
  const message = (id, phase, text) => ({ type: 'message', id, phase, content: [{ type: 'output_text', text }] });
  const responseOf = (output, isPhaseLate = false) =>
    events([
      ...output.flatMap((item) => [
        { type: 'response.output_item.added', item: { ...item, phase: isPhaseLate ? undefined : item.phase } },
        ...(item.content
          ? [{ type: 'response.output_text.delta', item_id: item.id, delta: item.content[0].text }]
          : []),
      ]),
      { type: 'response.completed', response: { status: 'completed', output } },
    ]);

  it.each([false, true])(
    'has the phase of each Responses message, and commentary is no part of the answer (named late: %s)',
    async (isLate) => {
      const called = { type: 'function_call', call_id: 'a', name: 'refund', arguments: '{}' };
      const replies = [
        responseOf([message('1', 'commentary', 'Checking.'), called], isLate),
        responseOf([message('2', 'commentary', 'Nearly.'), message('3', 'final_answer', '[1]')], isLate),
        responseOf([message('4', 'final_answer', '{}')]),
      ];
      const { requests } = await ask(
        replies,
        { api: 'responses' },
        { assistants: { default: { output: { type: 'object' } } } },
      );
      const said = requests[2].body.input.filter(({ role }) => role === 'assistant');
      expect(said.map(({ phase, content }) => `${phase} ${content[0].text}`)).toEqual([
        'commentary Checking.',
        'commentary Nearly.',
        'final_answer [1]',
      ]);
    },
  );

  it("has Mistral's thinking", async () => {
    const thinking = (text) => ({ type: 'thinking', thinking: [{ type: 'text', text }] });
    const first = streams(
      chunk({ content: [thinking('H')] }),
      chunk({ content: [thinking('m.')] }),
      chunk({ content: 'So.', tool_calls: [wireCall(0, 'refund', {})] }, 'tool_calls'),
    );
    const { requests } = await ask([first, says('Done.')]);
    expect(requests[1].body.messages[1].content).toEqual([thinking('Hm.'), { type: 'text', text: 'So.' }]);
  });
});

describe('a server that refuses', () => {
  it('two messages of one role gets one, and then also no late system message and no greeting first', async () => {
    const input = ['assistant', 'user', 'user', 'system', 'assistant', 'assistant', 'user'].map((role, n) => ({
      role,
      content: `${n}`,
    }));
    const template = responds(500, {
      error: { message: 'Conversation roles must alternate user/assistant/user/assistant/...' },
    });
    const { requests } = await ask([template, says('Hi.')], { maxRetries: 0 }, { input });
    const [usual, strict] = requests.map(({ body }) =>
      body.messages.map(({ role, content }) => `${role[0]}${content.replace(/\D/g, '')}`).join(' '),
    );
    expect([usual, strict]).toEqual(['a0 u12 s3 a4 a5 u6', 'u a0 u123 a45 u6']);
  });

  it('odd names of fields gets plain ones, and the tool its own, also in a plan', async () => {
    const parameters = fields({ $top: 'integer', 城市: 'string' });
    const fills = (response, { body }) => {
      const [top, city] = Object.keys(body.tools[1].function.parameters.properties);
      calls(['run_plan', { steps: [{ tool: 'find', args: { [top!]: 3, [city!]: '上海' } }] }])(response);
    };
    const refuses = responds(400, {
      error: {
        message: "tools.1.custom.input_schema.properties: Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'",
      },
    });
    const { run, requests } = await ask(
      [refuses, fills, says('Done.')],
      {},
      { tools: [read('find', undefined, { parameters })] },
    );
    const fieldsIn = ({ body }) => Object.keys(body.tools[1].function.parameters.properties).join();
    expect([requests.slice(0, 2).map(fieldsIn), run.calls[0].result]).toEqual([
      ['$top,城市', expect.stringMatching(/^\w+,\w+$/)],
      { $top: 3, 城市: '上海' },
    ]);
  });

  it("additionalProperties gets none, while others have it on a plan's args and on records", async () => {
    const parameters = fields({
      counts: { type: 'object', additionalProperties: { type: 'integer' } },
      closed: fields({ a: 'string' }),
    });
    const refuses = responds(400, [
      { error: { message: 'Invalid JSON payload received. Unknown name "additionalProperties"' } },
    ]);
    const { requests } = await ask([refuses, says('Hi.')], {}, { tools: [read('find', undefined, { parameters })] });
    expect(
      requests.map(({ body }) => JSON.stringify(body.tools).split('"additionalProperties":true').length - 1),
    ).toEqual([2, 0]);
  });
});
