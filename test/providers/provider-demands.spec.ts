import { callsTool, memoryStore, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { z } from 'zod';
import { boot, fields, read, write } from '../support/boot.js';
import { HeaderGuard, post } from '../support/http.js';
import { calls, chunk, frame, modelServer, responds, says, streams, wireCall } from '../support/model-server.js';

const user = { id: 'u1' };
const IMAGE = { type: 'image_url', image_url: { url: 'data:image/png;base64,AAAA' } };
const thinksAndCalls = (name) =>
  streams(
    chunk(
      {
        reasoning_content: 'Hm.',
        tool_calls: [{ ...wireCall(0, name, {}), id: 'functions.t:0', extra_content: { google: 1 } }],
      },
      'tool_calls',
    ),
  );
const toolsOf = (request) => request.body.tools.slice(1).map((tool) => tool.function);

describe('tool names', () => {
  it('are mapped to what providers take, and back', async () => {
    const names = ['math.add', '查询订单', '查询用户', `x${'y'.repeat(70)}`, '3d', 'a.b', 'a_b'];
    const callAll = (response, request) => calls(...toolsOf(request).map(({ name }) => [name, {}]))(response);
    const { model, requests } = await modelServer([callAll, says('Done.')]);
    const { orchestrator } = await boot({ model, tools: names.map((name) => read(name, () => name)) });
    expect((await orchestrator.run('Go.')).calls.map(({ tool, result }) => [tool, result])).toEqual(
      names.map((name) => [name, name]),
    );
    expect(toolsOf(requests[0]).slice(0, 2)).toMatchObject([
      { name: 'math_add' },
      { description: expect.stringContaining('查询订单') },
    ]);
  });

  it('work in plans and references too', async () => {
    const { play } = await boot({ tools: [read('math.add', () => 3), read('echo')] });
    const { answers } = await play([
      [callsTool('run_plan', { steps: [{ tool: 'math_add' }] }), callsTool('echo', { v: '${math_add.result}' })],
    ]);
    expect(answers[1]).toEqual({ v: 3 });
  });

  it('that fit two tools loosely are not guessed at', async () => {
    const { play } = await boot({ tools: [write('getUser'), write('get_user')] });
    expect((await play([callsTool('GET_USER')])).answers[0].error.code).toBe('unknown_tool');
  });
});

describe('a schema', () => {
  const Tree = z.object({
    name: z.string(),
    get children() {
      return z.array(Tree);
    },
  });
  const shapes = z.discriminatedUnion('kind', [
    z.object({ kind: z.literal('a'), x: z.number() }),
    z.object({ kind: z.literal('b') }),
  ]);

  async function offered(parameters, args = {}) {
    const { model, requests } = await modelServer([calls(['t', args]), says('Done.')]);
    const { orchestrator } = await boot({ model, tools: [read('t', undefined, { parameters })] });
    const [call] = (await orchestrator.run('Go.')).calls;
    return { call, sent: toolsOf(requests[0])[0].parameters };
  }

  it('is sent in its portable part, with the rest in words, and validated in full', async () => {
    const parameters = z.object({
      n: z.int().min(1).describe('Count'),
      level: z.literal([1, 2]),
      note: z.string().nullable(),
      pair: z.tuple([z.string(), z.number()]),
    });
    const { sent, call } = await offered(parameters, { n: 0, level: 1, note: null, pair: ['a', 1] });
    expect(sent.properties).toMatchObject({
      n: { type: 'integer', description: 'Count (minimum 1)' },
      level: { type: 'number', description: '(one of [1,2])' },
      note: { type: 'string', description: '(may be null)' },
      pair: { items: { anyOf: [{ type: 'string' }, { type: 'number' }] } },
    });
    expect(call.error!.message).toContain('n is not valid');
  });

  it('loses a union at its root, and its recursion', async () => {
    expect((await offered(shapes)).sent).toEqual({
      type: 'object',
      properties: { kind: { type: 'string', enum: ['a', 'b'] }, x: { type: 'number' } },
      required: ['kind'],
    });
    expect((await offered(Tree)).sent.properties.children.items.type).toBe('object');
    const both = { allOf: [fields({ a: 'string' }), { $ref: '#/$defs/b' }], $defs: { b: fields({ b: 'string' }) } };
    expect((await offered(both)).sent.required).toEqual(['a', 'b']);
  });

  it('with a field named like a keyword still gets that field', async () => {
    const { sent, call } = await offered(fields({ required: 'boolean' }), { required_: true });
    expect([sent.required, call.result]).toEqual([['required_'], { required: true }]);
  });
});

describe('reasoning and signatures', () => {
  it('go back to their provider through the store, and never to another', async () => {
    const [first, second] = [
      await modelServer([thinksAndCalls('pay'), says('Paid.')]),
      await modelServer([says('Hi.')]),
    ];
    const { orchestrator } = await boot({
      model: first.model,
      store: memoryStore(),
      tools: [write('pay', undefined, { approval: true })],
    });
    const options = { user, conversationId: 'c' };
    const { id } = await orchestrator.run('Pay.', options);
    const run = await orchestrator.resume(id, { user, decisions: [{ callId: 'c1_1', approve: true }] });
    await orchestrator.run('Again.', options);
    await orchestrator.run('And you?', { ...options, model: second.model });

    const own = { reasoning_content: 'Hm.', tool_calls: [{ id: 'functions.t:0', extra_content: { google: 1 } }] };
    expect([run.messages[1], ...first.requests.slice(1).map(({ body }) => body.messages[1])]).toMatchObject([
      own,
      own,
      own,
    ]);
    expect(JSON.stringify(run.messages)).not.toContain('origin');
    expect(second.requests[0].body.messages[1]).toEqual({
      role: 'assistant',
      content: null,
      tool_calls: [
        { id: expect.stringMatching(/^[a-z\d]{9}$/), type: 'function', function: { name: 'pay', arguments: '{}' } },
      ],
    });
  });
});

describe('messages that are passed on', () => {
  const passOn = (run) => [...JSON.parse(JSON.stringify(run.messages)), { role: 'user', content: 'And now?' }];

  it('take their reasoning to its own provider, and to no other', async () => {
    const [first, second] = [await modelServer([thinksAndCalls('t'), says('Done.')]), await modelServer([says('Hi.')])];
    const own = scriptedModel(['Hi.']);
    const { orchestrator } = await boot({ model: first.model, tools: [read('t')] });
    const input = passOn(await orchestrator.run('Go.'));
    for (const model of [first.model, second.model, own]) await orchestrator.run(input, { model });

    const sent = [first.requests.at(-1).body, second.requests[0].body, own.requests[0]].map(({ messages }) =>
      JSON.stringify(messages),
    );
    expect(sent.map((text) => [/Hm\./.test(text), /google/.test(text), /provider|origin/.test(text)])).toEqual([
      [true, true, false],
      [false, false, false],
      [false, false, false],
    ]);
  });

  it("keep a ChatModel's providerData for that model", async () => {
    const server = await modelServer([says('Hi.')]);
    const own = scriptedModel([{ text: 'One.', providerData: { reasoning_content: 'Hm.' } }, 'Two.']);
    const { orchestrator } = await boot({ model: own });
    const input = passOn(await orchestrator.run('Go.'));
    for (const model of [own, server.model]) await orchestrator.run(input, { model });
    expect([own.requests[1].messages[1], server.requests[0].body.messages[1]]).toEqual([
      { role: 'assistant', content: 'One.', reasoning_content: 'Hm.' },
      { role: 'assistant', content: 'One.' },
    ]);
  });
});

it("remembers a server's demands through runs with params of their own", async () => {
  const picky = (response, { body }) =>
    (body.stream_options ? responds(400, { error: { message: 'Unknown field stream_options' } }) : says('Hi.'))(
      response,
    );
  const { model, requests } = await modelServer([picky], { temperature: 1 });
  const { orchestrator } = await boot({ model });
  for (const temperature of [0.1, 0.2, 0.3]) await orchestrator.run('Go.', { model: { params: { temperature } } });
  expect(requests.map(({ body }) => body.temperature)).toEqual([0.1, 0.1, 0.2, 0.3]);
});

describe("a caller's history", () => {
  const call = (id, name, args) => ({ id, type: 'function', function: { name, arguments: args } });
  const INPUT: any = [
    { role: 'developer', content: 'Be brief.' },
    { role: 'user', content: 'Hi.' },
    { role: 'assistant', content: 'Hello.', tool_calls: [], reasoning: 'Old.' },
    { role: 'user', content: 'Look.' },
    { role: 'assistant', tool_calls: [call('x'.repeat(50), 'a.b', ''), call('second', 'c', '{"cut')] },
    { role: 'tool', tool_call_id: 'second', content: '2' },
    { role: 'tool', tool_call_id: 'x'.repeat(50), content: '1' },
    { role: 'user', content: 'Next.' },
  ];

  it.each([
    ['Unknown field: stream_options', (body) => !body.stream_options],
    [
      'The `reasoning_content` in the thinking mode must be passed back',
      (body) => body.messages[4].reasoning_content === ' ',
    ],
    ["property 'reasoning' is unsupported", (body) => !body.messages[2].reasoning],
    ['Function call is missing a thought_signature', (body) => body.messages[4].tool_calls[0].extra_content],
    [
      'Tool call id was second but must be a-z, A-Z, 0-9, with a length of 9.',
      (body) => body.messages[6].tool_call_id.length === 9,
    ],
  ])('is made valid, and adapted once and for all to: %s', async (message, isAccepted) => {
    const { model, requests } = await modelServer([
      (response, { body }) => (isAccepted(body) ? says('Hi.') : responds(400, { error: { message } }))(response),
    ]);
    const { orchestrator } = await boot({ model });
    await orchestrator.run(INPUT);
    await orchestrator.run(INPUT);
    expect(requests).toHaveLength(3);
    expect(requests[2].body.messages.slice(5, 7).map(({ content }) => content)).toEqual(['1', '2']);
  });
});

it('forces tool_choice only until the model has made a call', async () => {
  const tool_choice = { type: 'function', function: { name: 'math.add' } };
  const { model, requests } = await modelServer([calls(['math_add', {}]), says('Done.')], { tool_choice });
  await (await boot({ model, tools: [read('math.add')] })).orchestrator.run('Go.');
  expect(requests.map(({ body }) => body.tool_choice?.function.name)).toEqual(['math_add', undefined]);
});

it("passes a client's image on, but no address for the model's server to fetch", async () => {
  const { model, requests, baseURL } = await modelServer([says('A cat.')]);
  const { url } = await boot({ model, platform: 'express', http: { guards: [HeaderGuard] } });
  const send = async (part) => (await post(`${url}/runs`, { input: [{ role: 'user', content: [part] }] })).status;
  expect([await send(IMAGE), await send({ ...IMAGE, image_url: { url: baseURL } })]).toEqual([200, 400]);
  expect(requests[0].body.messages[0].content).toEqual([IMAGE]);
});

describe('the Responses API', () => {
  const reasoning = {
    type: 'reasoning',
    id: 'rs_1',
    summary: [{ type: 'summary_text', text: 'Hm.' }],
    encrypted_content: 'sealed',
  };
  const called = { type: 'function_call', id: 'fc_1', call_id: 'call_1', name: 'echo', arguments: '{"a":1}' };
  const usage = {
    input_tokens: 5,
    output_tokens: 3,
    input_tokens_details: { cached_tokens: 2 },
    output_tokens_details: { reasoning_tokens: 1 },
  };
  const answer = {
    status: 'completed',
    output: [{ type: 'message', content: [{ type: 'output_text', text: 'Done.' }] }],
  };
  const events =
    (...all) =>
    (response) =>
      response.end(all.map(frame).join(''));

  it('takes a run through reasoning, a call and an answer', async () => {
    const first = events(
      { type: 'response.reasoning_summary_text.delta', delta: 'Hm.' },
      { type: 'response.output_item.added', item: { ...called, arguments: '' } },
      { type: 'response.function_call_arguments.delta', item_id: 'fc_1', delta: '{"a":1}' },
      { type: 'response.completed', response: { status: 'completed', output: [reasoning, called], usage } },
    );
    const { model, requests } = await modelServer([first, responds(200, answer)], {
      max_tokens: 50,
      reasoning_effort: 'low',
    });
    const app = await boot({ model: { ...model, api: 'responses' }, tools: [read('echo')], plans: false });
    const seen = app.listen();
    const run = await app.orchestrator.run([{ role: 'user', content: [{ type: 'text', text: 'Go.' }, IMAGE] }]);

    expect(run).toMatchObject({ text: 'Done.', usage: { totalTokens: 8, cachedTokens: 2, reasoningTokens: 1 } });
    expect(seen.flatMap((event) => (event.type.endsWith('_delta') ? (event as any).text : []))).toEqual([
      'Hm.',
      'Done.',
    ]);
    expect([requests[1].url, requests[1].body]).toEqual([
      '/v1/responses',
      {
        model: 'mock',
        stream: true,
        store: false,
        include: ['reasoning.encrypted_content'],
        max_output_tokens: 50,
        reasoning: { effort: 'low' },
        tools: [
          {
            type: 'function',
            name: 'echo',
            description: 'Echo',
            parameters: { type: 'object', properties: {} },
            strict: false,
          },
        ],
        input: [
          {
            role: 'user',
            content: [
              { type: 'input_text', text: 'Go.' },
              { type: 'input_image', image_url: IMAGE.image_url.url, detail: 'auto' },
            ],
          },
          reasoning,
          { type: 'function_call', call_id: 'call_1', name: 'echo', arguments: '{"a":1}' },
          { type: 'function_call_output', call_id: 'call_1', output: '{"a":1}' },
        ],
      },
    ]);
  });

  it.each([undefined, 'https://api.openai.com/v1'])(
    "is the default for OpenAI's own endpoint (%s)",
    async (baseURL) => {
      const urls: string[] = [];
      const fetch = async (url) => urls.push(String(url)) && Response.json(answer);
      await (await boot({ model: { name: 'gpt', apiKey: 'k', baseURL, fetch } })).orchestrator.run('Go.');
      expect(urls).toEqual(['https://api.openai.com/v1/responses']);
    },
  );

  it.each([
    [events({ type: 'response.output_item.done', item: called }), 'before it was finished'],
    [
      events({ type: 'response.failed', response: { status: 'failed', error: { message: 'Overloaded' } } }),
      'Overloaded',
    ],
    [says('The other API.'), 'model.api'],
  ])('runs no call of a reply that did not finish, case %#', async (reply, message) => {
    const { model } = await modelServer([reply]);
    const { orchestrator } = await boot({
      model: { ...model, api: 'responses', maxRetries: 0 },
      tools: [write('echo')],
    });
    await expect(orchestrator.run('Go.')).rejects.toMatchObject({
      message: expect.stringContaining(message),
      run: { calls: [] },
    });
  });
});
