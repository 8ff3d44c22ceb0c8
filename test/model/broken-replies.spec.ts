import { createAmazonBedrock } from '@ai-sdk/amazon-bedrock';
import { toolContent } from 'nestjs-tool-orchestrator';
import { aiSdkModel } from 'nestjs-tool-orchestrator/ai-sdk';
import { boot, fields, read, rejectionOf, statusesOf, write } from '../support/boot.js';
import { calls, chunk, frame, modelServer, responds, says, streams, wireCall } from '../support/model-server.js';
import { NATIVE, nativeServer } from '../support/native-providers.js';

const { anthropic, google, bedrock } = NATIVE;
const failure = (message, status = 400) =>
  responds(status, { type: 'error', error: { type: 'invalid_request_error', message } });

describe("a reply's last word", () => {
  it.each(['aborted', 'cancelled', 'server_error', 'OTHER', 'malformed_response'])(
    '%s withdraws all of it',
    async (reason) => {
      const broken = streams(chunk({ content: 'Take 1', tool_calls: [wireCall(0, 'wipe', {})] }), chunk({}, reason));
      const { model } = await modelServer([broken, says('Take 15 ml.')]);
      const run = await (await boot({ model, tools: [write('wipe')] })).orchestrator.run('Hi');
      expect([run.text, run.calls]).toEqual(['Take 15 ml.', []]);
    },
  );

  it.each([
    [
      ['{"id":1}', '{}'],
      ['ok', 'ok'],
    ],
    [
      ['{"id":1}', ''],
      ['ok', 'failed'],
    ],
    [
      ['', '{"id":'],
      ['failed', 'failed'],
    ],
  ])('that is unknown lets the text stand, and of %j only the complete calls', async (written, statuses) => {
    const tool_calls = written.map((args, index) => wireCall(index, 'wipe', args));
    const { model } = await modelServer([
      streams(chunk({ tool_calls }), chunk({}, 'done_ish')),
      streams(chunk({ content: 'Done.' }), chunk({}, 'done_ish')),
    ]);
    const run = await (await boot({ model, tools: [write('wipe')] })).orchestrator.run('Hi');
    expect([run.status, run.text, statusesOf(run)]).toEqual(['completed', 'Done.', statuses]);
  });

  it.each([
    [anthropic, 'pause_turn', 'Whole.'],
    [anthropic, 'a_new_reason', 'Half'],
    [google, 'OTHER', 'Whole.'],
    [bedrock, 'malformed_model_output', 'Whole.'],
  ])('is read through a provider package too %#', async (provider, stop, text) => {
    const { connect } = await nativeServer(provider, [{ text: 'Half', stop }, { text: 'Whole.' }]);
    expect((await (await boot({ model: aiSdkModel(connect()) })).orchestrator.run('Hi')).text).toBe(text);
  });
});

describe('cost', () => {
  const price = { input: 0, output: 1_000 };
  const begins = (response) =>
    response
      .writeHead(200, { 'content-type': 'text/event-stream' })
      .write(frame(chunk({ content: 'la '.repeat(300) })));

  it.each([
    ['maxCost', { maxCost: 0.5 }, price],
    ['maxTokens', { maxTokens: 500 }, undefined],
  ])('stops the retries and the fallback at %s', async (limit, limits, own) => {
    const { model, requests } = await modelServer([(response) => (begins(response), response.end())]);
    const { orchestrator } = await boot({
      limits,
      model: { ...model, price: own, fallback: { name: 'other', price: own } },
    });
    const run = await orchestrator.run('Hi');
    expect([run.limit, run.usage.outputTokens, requests.length]).toEqual([limit, 600, 2]);
  });

  it('counts a reply whose hook was still running at a cancel', async () => {
    const { model } = await modelServer([says('la '.repeat(300))]);
    const stop = new AbortController();
    const hooks = [{ afterModel: () => (stop.abort(), new Promise(() => undefined)) }];
    const { orchestrator } = await boot({ model: { ...model, price }, hooks });
    expect((await rejectionOf(orchestrator.run('Hi', { signal: stop.signal }))).run.usage.cost).toBeCloseTo(0.3);
  });

  it('counts a reply that is stopped, and tells every hook of it', async () => {
    const heard: number[] = [];
    const meter = { afterModel: async ({ usage }) => void heard.push(await Promise.resolve(usage.cost)) };
    const model = { ...(await modelServer([begins])).model, price };
    const { orchestrator } = await boot({ model, hooks: [meter, { ...meter }] });
    const stop = new AbortController();
    orchestrator.events$.subscribe(({ type }) => type === 'text_delta' && stop.abort());
    expect((await rejectionOf(orchestrator.run('Hi', { signal: stop.signal }))).run.usage.cost).toBeCloseTo(0.3);
    expect(heard).toEqual([expect.closeTo(0.3), expect.closeTo(0.3)]);
  });

  it.each([
    {
      prompt_tokens: 1_000,
      prompt_tokens_details: { cached_tokens: 0 },
      cache_read_input_tokens: 600,
      cache_creation_input_tokens: 300,
    },
    { prompt_tokens: 100, total_tokens: 100, cache_read_input_tokens: 600, cache_creation_input_tokens: 300 },
  ])("reads a gateway's %j", async (usage) => {
    const { model } = await modelServer([streams(chunk({ content: 'Hi' }, 'stop'), { choices: [], usage })]);
    const run = await (await boot({ model })).orchestrator.run('Hi');
    expect(run.usage).toMatchObject({
      inputTokens: 1_000,
      totalTokens: 1_000,
      cachedTokens: 600,
      cacheWriteTokens: 300,
    });
  });
});

describe('a prompt that is refused', () => {
  it('is sent without its old thinking, and keeps what is thought after that', async () => {
    const look = (signature): any => ({ signature, calls: [['look', '{}']] });
    const { connect, requests } = await nativeServer(anthropic, [
      look('old'),
      failure('Invalid `signature` in `thinking` block.'),
      look('new'),
      { text: 'Done.' },
    ]);
    await (await boot({ model: aiSdkModel(connect()), tools: [read('look')] })).orchestrator.run('Hi');
    const signatures = requests.map(({ body }) =>
      body.messages.flatMap(({ content }) => content.flatMap(({ signature }) => signature ?? [])),
    );
    expect(signatures).toEqual([[], ['old'], [], ['new']]);
  });

  it('is not sent for ever if it has no thinking to leave out', async () => {
    const { model, requests } = await modelServer([failure('Bad signature.')]);
    const { orchestrator } = await boot({ model });
    await rejectionOf(orchestrator.run([{ role: 'user', content: 'Hi', origin: 'web' } as any]));
    expect(requests).toHaveLength(1);
  });

  it('loses the images that the model has seen, and keeps the newest and the one that was asked about', async () => {
    const image = (word) => btoa(word.repeat(3));
    const shot = read('shot', ({ word }) => toolContent([{ type: 'image', data: image(word), mimeType: 'image/png' }]));
    const { model, requests } = await modelServer([
      calls(['shot', { word: 'old' }]),
      calls(['shot', { word: 'new' }]),
      failure('Too big', 413),
      says('Done.'),
    ]);
    const content = [{ type: 'image_url', image_url: { url: `data:image/png;base64,${image('own')}` } }];
    await (await boot({ model, tools: [shot] })).orchestrator.run([{ role: 'user', content }]);
    expect(['own', 'old', 'new'].filter((word) => JSON.stringify(requests[3].body).includes(image(word)))).toEqual([
      'own',
      'new',
    ]);
  });

  it('has the arguments of finished calls shortened', async () => {
    const text = 'word '.repeat(4_000);
    const { model, requests } = await modelServer([
      calls(['save', { id: 7, text }]),
      failure('Input length 9 exceeds the limit'),
      says('Saved.'),
    ]);
    const run = await (await boot({ model, tools: [write('save', () => 1)] })).orchestrator.run('Hi');
    const sent = JSON.parse(requests[2].body.messages[1].tool_calls[0].function.arguments);
    expect([sent.id, sent.text.length < 0.6 * text.length, run.calls[0]!.args.text]).toEqual([7, true, text]);
  });
});

it("keeps a provider's compaction from the user, and sends it back", async () => {
  const prompts: any[] = [];
  const providerMetadata = { anthropic: { type: 'compaction' } };
  const parts = [
    { type: 'text-start', id: '0', providerMetadata },
    { type: 'text-delta', id: '0', delta: 'Margin: 40%.' },
    { type: 'text-end', id: '0' },
    { type: 'text-delta', id: '1', delta: 'Hello.' },
    { type: 'finish', finishReason: { unified: 'stop' } },
  ];
  const doStream = async ({ prompt }) => (prompts.push(prompt), { stream: parts });
  const { orchestrator, listen } = await boot({
    model: aiSdkModel({ specificationVersion: 'v4', provider: 'anthropic', modelId: 'm', doStream }),
  });
  const events = listen();
  const { text, messages } = await orchestrator.run('Hi');
  await orchestrator.run([...messages, { role: 'user', content: 'More' }]);
  expect([text, JSON.stringify(events.filter(({ type }) => type.endsWith('_delta')))]).toEqual([
    'Hello.',
    expect.not.stringContaining('Margin'),
  ]);
  expect(prompts[1][1].content).toMatchObject([
    { text: 'Margin: 40%.', providerOptions: providerMetadata },
    { text: 'Hello.' },
  ]);
});

it('gives the Responses API its phase back through run.messages', async () => {
  const output = [{ type: 'message', phase: 'final_answer', content: [{ type: 'output_text', text: 'Hello.' }] }];
  const { model, requests } = await modelServer([responds(200, { object: 'response', status: 'completed', output })]);
  const { orchestrator } = await boot({ model: { ...model, api: 'responses', stream: false } });
  const { messages } = await orchestrator.run('Hi');
  await orchestrator.run([...JSON.parse(JSON.stringify(messages)), { role: 'user', content: 'More' }]);
  expect(requests[1].body.input[1].phase).toBe('final_answer');
});

it.each([
  ['anthropic.claude-3-5-sonnet-20241022-v2:0', undefined, false],
  ['eu.anthropic.claude-haiku-4-5', undefined, true],
  ['arn:aws:bedrock:us-east-1:1:application-inference-profile/a', true, true],
])('marks the tools of %s for the cache only if it has one', async (name, cache, isMarked) => {
  const { baseURL, requests } = await nativeServer(bedrock, [{ text: 'Hi' }]);
  const model = aiSdkModel(createAmazonBedrock({ baseURL, region: 'us-east-1', apiKey: 'key' })(name), { cache });
  const content = [{ type: 'image_url', image_url: { url: `${baseURL}/photo` } }];
  await (await boot({ model, tools: [read('look')] })).orchestrator.run([{ role: 'user', content }]);
  expect([JSON.stringify(requests[0].body.system ?? []).includes('cachePoint'), requests.length]).toEqual([
    isMarked,
    1,
  ]);
});

it('gives all the offered tools one budget, and leaves the small ones whole', async () => {
  const ref = (n) => ({ $ref: `#/$defs/e${n % 12}` });
  const $defs = Object.fromEntries(
    Array.from({ length: 12 }, (_, n) => [
      `e${n}`,
      fields({ title: 'string', a: ref(n + 1), b: ref(n + 2), c: ref(n + 5) }),
    ]),
  );
  const small = fields({ a: fields({ b: fields({ c: fields({ deep: 'string' }) }) }) });
  const tools = Array.from({ length: 10 }, (_, n) =>
    read(`make${n}`, undefined, { parameters: { ...$defs[`e${n}`], $defs } }),
  );
  const { model, requests } = await modelServer([says('Hi')]);
  await (
    await boot({ model, plans: false, tools: [...tools, read('small', undefined, { parameters: small })] })
  ).orchestrator.run('Hi');
  const sent = requests[0].body.tools.map((tool) => JSON.stringify(tool));
  expect(sent.join('').length).toBeLessThan(125_000);
  expect([sent[0], sent[10]]).toEqual([
    expect.stringContaining('its fields are title, a, b, c'),
    expect.stringContaining('"deep":{'),
  ]);
});

it("refuses an assistant's or a run's apiKey that is undefined", async () => {
  const { model, requests } = await modelServer([says('Hi')]);
  const keyless = { model: { apiKey: undefined } };
  const { orchestrator } = await boot({ model: { ...model, apiKey: 'ours' }, assistants: { tenant: () => keyless } });
  for (const options of [keyless, { assistant: 'tenant' }])
    await expect(orchestrator.run('Hi', options)).rejects.toThrow('model.apiKey is undefined');
  expect(requests).toEqual([]);
});

it.each([409, 424])('asks again after a %i', async (status) => {
  const { model } = await modelServer([responds(status, { message: 'Busy' }, { 'retry-after': '0' }), says('Hello.')]);
  expect((await (await boot({ model })).orchestrator.run('Hi')).text).toBe('Hello.');
});
