import { join } from 'node:path';
import { inspect } from 'node:util';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { toolContent } from 'nestjs-tool-orchestrator';
import { aiSdkModel } from 'nestjs-tool-orchestrator/ai-sdk';
import { sqliteStore } from 'nestjs-tool-orchestrator/sqlite';
import { modelContract } from 'nestjs-tool-orchestrator/testing';
import { boot, fields, itKeeps, read, rejectionOf, statusesOf, tempFolder, write } from '../support/boot.js';
import { calls, frame, modelServer, responds, says } from '../support/model-server.js';
import { NATIVE, nativeServer } from '../support/native-providers.js';

const user = { id: 'ann' };
const PICTURE = Buffer.from('picture').toString('base64');
const shot = read('shot', () => toolContent([{ type: 'image', data: PICTURE, mimeType: 'image/png' }]));
const { anthropic, google, bedrock } = NATIVE;

describe.each(Object.entries(NATIVE))('the real %s package', (_name, provider) => {
  it('starts a read early, keeps its signature through a restart, waits out a 429 and shows an image', async () => {
    const hasLooked = Promise.withResolvers<void>();
    const { connect, requests } = await nativeServer(provider, [
      {
        signature: 'c2VhbGVk',
        text: 'One moment.',
        calls: [
          ['look', '{"city":"上海"}'],
          ['refund', '{"amount":5}'],
        ],
        pause: () => hasLooked.promise,
      },
      provider.limited,
      { calls: [['shot', '{"n":1}']] },
      { text: 'Refunded.' },
    ]);
    const file = join(tempFolder(), 'runs.sqlite');
    const tools = [
      read('look', (args) => (hasLooked.resolve(), args)),
      write('refund', undefined, { approval: true }),
      shot,
    ];
    const price = { input: 3, output: 15, cachedInput: 0.3 };
    const start = () =>
      boot({ store: sqliteStore(file), system: 'Be brief.', tools, model: aiSdkModel(connect(), { price }) });

    const first = await start();
    const events = first.listen();
    const { id, approvals } = await first.orchestrator.run('Refund me.', { user });
    await first.close();
    const run = await (
      await start()
    ).orchestrator.resume(id, { user, decisions: [{ callId: approvals[0]!.callId, approve: true }] });

    expect(
      events.flatMap((event) => (/_delta|early/.test(event.type) ? ((event as any).text ?? event.type) : [])),
    ).toEqual(['Hm.', 'One moment.', 'early_start']);
    expect([run.text, statusesOf(run), run.calls[0]!.result]).toEqual([
      'Refunded.',
      ['ok', 'ok', 'ok'],
      { city: '上海' },
    ]);
    expect([requests.length, provider.signed(requests[3].body), provider.image(requests[3].body)]).toEqual([
      4,
      'c2VhbGVk',
      PICTURE,
    ]);
    expect(JSON.stringify(requests[3].body).split(PICTURE)).toHaveLength(2);
    expect(run.usage).toMatchObject({ inputTokens: 3_000, outputTokens: 150, cachedTokens: 2_400 });
    expect(run.usage.cost).toBeCloseTo((3 * (200 * 3 + 800 * 0.3 + 50 * 15)) / 1e6, 9);
  });

  it.each(Object.entries(NATIVE).filter(([, other]) => other !== provider))(
    'falls back to %s, which gets none of its signatures',
    async (_other, other) => {
      const first = await nativeServer(provider, [
        { signature: 'c2VhbGVk', calls: [['pay', '{"n":1}']] },
        responds(503, { message: 'Down' }),
      ]);
      const second = await nativeServer(other, [{ text: 'Paid.' }]);
      const model = aiSdkModel(first.connect(), { maxRetries: 0, fallback: aiSdkModel(second.connect()) });
      const run = await (await boot({ model, tools: [write('pay', () => 'receipt')] })).orchestrator.run('Pay.');
      expect([run.text, statusesOf(run)]).toEqual(['Paid.', ['ok']]);
      expect(JSON.stringify(second.requests[0].body).match(/c2VhbGVk|Hm\.|receipt/g)).toEqual(['receipt']);
    },
  );

  it('gets its signature back through run.messages, and the results in a request for a summary', async () => {
    const { connect, requests } = await nativeServer(provider, [
      { signature: 'c2VhbGVk', calls: [['look', '{"n":1}']] },
      { text: 'So far.' },
    ]);
    const { orchestrator } = await boot({ model: aiSdkModel(connect()), tools: [read('look', () => 'found it')] });
    const run = await orchestrator.run('Look.', { limits: { maxTurns: 1 } });
    await orchestrator.run([...JSON.parse(JSON.stringify(run.messages)), { role: 'user', content: 'Go on.' }]);
    expect([run.text, JSON.stringify(requests[1].body), provider.signed(requests[2].body)]).toEqual([
      'So far.',
      expect.stringContaining('found it'),
      'c2VhbGVk',
    ]);
  });

  it('is asked again with less when the prompt is too long, and not after its filter', async () => {
    const { connect, requests } = await nativeServer(provider, [
      { calls: [['page', '{"n":1}']] },
      provider.tooLong,
      { text: 'I will refund it.', stop: provider.filtered },
    ]);
    const { orchestrator } = await boot({
      model: aiSdkModel(connect()),
      tools: [read('page', () => 'x'.repeat(9_000))],
    });
    expect((await rejectionOf(orchestrator.run('Read.'))).code).toBe('model_rejected');
    expect(requests.map(({ body }) => JSON.stringify(body).includes('x'.repeat(9_000)))).toEqual([false, true, false]);
  });

  it('names a wrong key and a server that is away, with neither key nor prompt in the error', async () => {
    const refuses = responds(401, { message: 'Bad key sk-ant-0123456789' });
    const { connect, close } = await nativeServer(provider, [refuses]);
    const { orchestrator } = await boot({ model: aiSdkModel(connect(), { maxRetries: 0 }) });
    const errors = [await rejectionOf(orchestrator.run('My secret.'))];
    close();
    errors.push(await rejectionOf(orchestrator.run('My secret.')));
    expect(errors.map(({ code }) => code)).toEqual(['model_unauthorized', 'model_unreachable']);
    expect(inspect(errors, { depth: 9 })).not.toMatch(/0123456789|My secret/);
  });
});

describe('Claude', () => {
  const marksOf = (value) => JSON.stringify(value).match(/"cache_control"|"cachePoint"/g)?.length ?? 0;
  async function ask(provider, options = {}) {
    const { connect, requests } = await nativeServer(provider, [{ text: 'Hi.' }]);
    await (
      await boot({ model: aiSdkModel(connect(), options), system: 'Be brief.', tools: [read('a'), read('b')] })
    ).orchestrator.run('Hi');
    return requests[0];
  }

  it('has its tools, its system prompt and the history marked for the cache, unless told not to', async () => {
    const { body } = await ask(anthropic);
    expect([body.tools.map(marksOf), marksOf(body.system), marksOf(body.messages)]).toEqual([[0, 0, 1], 1, 1]);
    const onBedrock = (await ask(bedrock)).body;
    expect([marksOf(onBedrock.system), marksOf(onBedrock.messages)]).toEqual([1, 1]);
    expect([marksOf((await ask(anthropic, { cache: false })).body), marksOf((await ask(google)).body)]).toEqual([0, 0]);
  });

  it('gets the options of aiSdkModel', async () => {
    const providerOptions = { anthropic: { thinking: { type: 'enabled', budgetTokens: 1_024 } } };
    expect(
      await ask(anthropic, { providerOptions, params: { maxOutputTokens: 100 }, headers: { 'x-team': 'shop' } }),
    ).toMatchObject({
      headers: { 'x-team': 'shop' },
      body: { thinking: { type: 'enabled', budget_tokens: 1_024 }, max_tokens: 1_124 },
    });
  });

  it('is offered plain names for odd fields, and the tool gets its own', async () => {
    const fills = (response, { body }) => {
      const [top, city] = Object.keys(body.tools[0].input_schema.properties);
      return anthropic.answer(response, { calls: [['find', JSON.stringify({ [top!]: 3, [city!]: top })]] });
    };
    const { connect } = await nativeServer(anthropic, [fills, { text: 'Done.' }]);
    const find = read('find', undefined, { parameters: fields({ $top: 'integer', 城市: 'string' }) });
    const run = await (
      await boot({ model: aiSdkModel(connect()), tools: [find], plans: false })
    ).orchestrator.run('Find.');
    expect(run.calls[0]!.result).toEqual({ $top: 3, 城市: expect.stringMatching(/^top_x/) });
  });

  it("takes a history with another provider's ids, a late system message and an image", async () => {
    const { connect, requests } = await nativeServer(anthropic, [{ text: 'Hi.' }]);
    const exchange = [
      {
        role: 'assistant',
        content: '',
        tool_calls: [{ id: 'functions.a:0', type: 'function', function: { name: 'a', arguments: '' } }],
      },
      { role: 'tool', tool_call_id: 'functions.a:0', content: '1' },
    ];
    const photo = {
      role: 'user',
      content: [{ type: 'image_url', image_url: { url: `data:image/png;base64,${PICTURE}` } }],
    };
    const { orchestrator } = await boot({ model: aiSdkModel(connect()), tools: [read('a')] });
    await orchestrator.run([photo, ...exchange, ...exchange, { role: 'system', content: 'Be brief.' }] as any);
    expect(requests[0].body.messages[0].content[0].source).toEqual({
      type: 'base64',
      media_type: 'image/png',
      data: PICTURE,
    });
  });

  it.each([
    ['an overload', { type: 'error', error: { type: 'overloaded_error', message: 'Overloaded' } }],
    ['an end', { type: 'ping' }],
  ])('is retried after %s in mid-stream, and runs no call of that reply', async (_name, last) => {
    const events = [
      { type: 'message_start', message: { id: 'm', usage: { input_tokens: 1 } } },
      { type: 'content_block_start', index: 0, content_block: { type: 'tool_use', id: 'a', name: 'pay', input: {} } },
      { type: 'content_block_stop', index: 0 },
      last,
    ];
    const { connect } = await nativeServer(anthropic, [
      (response) => response.end(events.map(frame).join('')),
      { text: 'Hello.' },
    ]);
    const run = await (await boot({ model: aiSdkModel(connect()), tools: [write('pay')] })).orchestrator.run('Hi');
    expect([run.text, run.calls]).toEqual(['Hello.', []]);
  });

  describe('keeps the model contract', () => {
    itKeeps(
      modelContract(async (scenario) => {
        const turn: any =
          scenario === 'fails'
            ? responds(500, {})
            : scenario === 'hangs'
              ? () => undefined
              : { text: scenario.text, calls: scenario.calls.map((call) => [call.name, call.arguments]) };
        return aiSdkModel((await nativeServer(anthropic, [turn])).connect());
      }),
    );
  });
});

it('gives a package that would write an image out as text a message with the image', async () => {
  const { baseURL, requests } = await modelServer([calls(['shot', {}]), says('A picture.')]);
  const model = aiSdkModel(createOpenAICompatible({ name: 'local', baseURL })('small'));
  await (await boot({ model, tools: [shot] })).orchestrator.run('Look.');
  const { messages } = requests[1].body;
  expect([messages.at(-1).content[1].image_url.url, JSON.stringify(messages).split(PICTURE).length]).toEqual([
    `data:image/png;base64,${PICTURE}`,
    2,
  ]);
});

it("counts Claude's cache in the flat usage of AI SDK 5", async () => {
  const usage = { inputTokens: 10, outputTokens: 5, totalTokens: 15, cachedInputTokens: 100 };
  const stream = [
    { type: 'text-delta', id: '0', delta: 'Hi.' },
    {
      type: 'finish',
      finishReason: 'stop',
      usage,
      providerMetadata: { anthropic: { cacheCreationInputTokens: 1_000 } },
    },
  ];
  const model = aiSdkModel({
    specificationVersion: 'v2',
    provider: 'anthropic.messages',
    modelId: 'm',
    doStream: async () => ({ stream }),
  });
  const run = await (await boot({ model })).orchestrator.run('Hi');
  expect(run.usage).toEqual({
    inputTokens: 1_110,
    outputTokens: 5,
    totalTokens: 1_115,
    cachedTokens: 100,
    cacheWriteTokens: 1_000,
  });
});

it('keeps nothing at OpenAI, and does not take a stream of AI SDK 5 that broke off for an answer', async () => {
  const asked: any[] = [];
  const stream = [
    { type: 'text-delta', id: '0', delta: 'I will refu' },
    { type: 'finish', finishReason: 'unknown', usage: {} },
  ];
  const doStream = async (options) => (asked.push(options.providerOptions), { stream });
  const model = aiSdkModel(
    { specificationVersion: 'v2', provider: 'openai.responses', modelId: 'm', doStream },
    { maxRetries: 0 },
  );
  const error = await rejectionOf((await boot({ model })).orchestrator.run('Hi'));
  expect([error.code, asked]).toEqual(['model_bad_reply', [{ openai: { store: false } }]]);
});

it.each([
  [() => aiSdkModel('anthropic/claude' as any), 'must be a language model'],
  [() => aiSdkModel(anthropic.create(undefined), { temperature: 0 } as any), 'temperature is not an option'],
  [() => boot({ model: anthropic.create(undefined) }), 'Wrap it in aiSdkModel()'],
])('names a mistake in the wiring, case %#', async (make, message) => {
  await expect((async () => make())()).rejects.toThrow(message);
});
