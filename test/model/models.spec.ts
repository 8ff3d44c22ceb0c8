import { jest } from '@jest/globals';
import { ModelError, openAiModel, toolContent, ToolError } from 'nestjs-tool-orchestrator';
import { callsTool, memoryStore, runsPlan, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { concat, NEVER, of, throwError } from 'rxjs';
import { boot, fields, read, rejectionOf, statusesOf, write } from '../support/boot.js';
import { post } from '../support/http.js';
import { calls, chunk, modelServer, responds, says, streams } from '../support/model-server.js';
import { elapse, freezeTime } from '../support/time.js';

const user = { id: 'ann' };
const reply = (text, more = {}) => ({ type: 'reply', text, calls: [], ...more });
const usage = (inputTokens, outputTokens, more = {}) => ({
  inputTokens,
  outputTokens,
  totalTokens: inputTokens + outputTokens,
  ...more,
});
const textsOf = (events) =>
  events.flatMap(({ type, text }) => (type === 'text_delta' ? text : type === 'text_withdrawn' ? '<-' : []));
const down = responds(503, { error: { message: 'Down' } }, { 'retry-after-ms': '1' });

/** A user's model that gives these streams in order, and then the last one again. */
function ownModel(streamsOf, settings = {}) {
  const stream = jest.fn(() => streamsOf[Math.min(stream.mock.calls.length, streamsOf.length) - 1]);
  return { stream, ...settings } as any;
}

describe("a model of the user's", () => {
  const broken = concat(
    of({ type: 'text_delta', text: 'Hel' }),
    throwError(() => new ModelError('model_unavailable', 'Gone.')),
  );

  it('is retried after a failure, a stall and an empty reply, and its text is withdrawn', async () => {
    const model = ownModel([broken, NEVER, of(reply('')), of(reply('Hello.'))], { timeoutMs: 1_000, maxRetries: 3 });
    const { orchestrator, listen } = await boot({ model });
    const events = listen();
    freezeTime();
    expect([(await elapse(orchestrator.run('Hi'))).text, textsOf(events)]).toEqual(['Hello.', ['Hel', '<-']]);
  });

  it('gives way to its fallback after any error, which is not retried unless it may pass', async () => {
    const model = ownModel([throwError(() => new Error('A bug.'))], { fallback: scriptedModel(['Spare.']) });
    const { orchestrator } = await boot({ model });
    expect([(await orchestrator.run('Hi')).text, model.stream.mock.calls.length]).toEqual(['Spare.', 1]);
  });

  it('holds all its runs for a Retry-After', async () => {
    const limited = new ModelError('model_rate_limited', 'Later.', { retryAfterMs: 120_000 });
    const model = ownModel([throwError(() => limited)]);
    const { orchestrator } = await boot({ model });
    for (const _ of [1, 2]) await expect(orchestrator.run('Hi')).rejects.toMatchObject({ code: 'model_rate_limited' });
    expect(model.stream).toHaveBeenCalledTimes(1);
  });

  it("takes a run's settings, but not a name or a key, which would go to OpenAI", async () => {
    const { orchestrator } = await boot({ model: scriptedModel([{ text: 'Hi.', usage: usage(1_000_000, 0) }]) });
    await expect(orchestrator.run('Hi', { model: { name: 'small', apiKey: 'key' } })).rejects.toThrow(
      'Give a whole model',
    );
    expect((await orchestrator.run('Hi', { model: { price: { input: 2, output: 0 } } })).usage.cost).toBe(2);
  });

  it.each([
    [{ maxRetries: -1 }, 'model.maxRetries must be'],
    [{ price: { input: 1 } }, 'model.price.output must be'],
    [{ fallback: { name: 'other' } }, 'model.fallback needs a baseURL'],
  ])('is refused at boot with %j', async (settings, message) => {
    await expect(boot({ model: ownModel([], settings) })).rejects.toThrow(message);
  });
});

describe('openAiModel', () => {
  const wrapped = (inner) => ({ ...inner, stream: (request, signal) => inner.stream(request, signal) });

  it('is retried once over when wrapped, and keeps its fallback on the same server', async () => {
    const { model, requests } = await modelServer([down, down, says('Spare.')]);
    const { orchestrator } = await boot({
      model: wrapped(openAiModel({ ...model, maxRetries: 1, fallback: { name: 'spare' } })),
    });
    expect([(await orchestrator.run('Hi')).text, requests.map(({ body }) => body.model)]).toEqual([
      'Spare.',
      ['mock', 'mock', 'spare'],
    ]);
  });

  it('gets its reasoning back through a wrapper that has only a stream', async () => {
    const thinks = streams(
      chunk(
        { reasoning_content: 'Hm.', tool_calls: [{ id: 'a', function: { name: 'look', arguments: '{}' } }] },
        'tool_calls',
      ),
    );
    const { model, requests } = await modelServer([thinks, says('Done.')]);
    const { orchestrator } = await boot({
      model: { stream: wrapped(openAiModel(model)).stream },
      tools: [read('look')],
    });
    await orchestrator.run('Hi');
    expect(requests[1].body.messages[1]).toMatchObject({ reasoning_content: 'Hm.', tool_calls: [{ id: 'a' }] });
  });
});

describe('a price', () => {
  const price = { input: 2, output: 10, cachedInput: 0.5, cacheWrite: 4 };
  const looks = { ...callsTool('look'), usage: usage(100_000, 10_000) };

  it('gives the cost of each kind of token, and of each model at its own price', async () => {
    const cached = usage(1_000_000, 100_000, { cachedTokens: 600_000, cacheWriteTokens: 100_000 });
    const fallback = scriptedModel([{ text: 'Done.', usage: usage(1_000_000, 0) }], { price: { input: 7, output: 0 } });
    const model = scriptedModel([{ ...looks, usage: cached }, new ModelError('model_unavailable', 'Gone.')], {
      price,
      fallback,
    });
    const { orchestrator } = await boot({ model, tools: [read('look')] });
    expect((await orchestrator.run('Hi')).usage.cost).toBeCloseTo(0.6 + 0.3 + 0.4 + 1 + 7);
  });

  it('counts empty replies, and estimates where a server reports nothing', async () => {
    const { orchestrator } = await boot();
    const model = ownModel([of(reply('', { usage: usage(1_000_000, 0) })), of(reply('x'.repeat(3_000)))], { price });
    expect((await orchestrator.run('Hi', { model })).usage.cost).toBeCloseTo(2.01, 3);
  });

  it('counts replies that could not be used, also for a hook', async () => {
    const afterModel = jest.fn();
    const filtered = new ModelError('model_rejected', 'Filtered.', { usage: usage(1_000_000, 0) });
    const { orchestrator } = await boot({ model: scriptedModel([filtered], { price }), hooks: [{ afterModel }] });
    expect((await rejectionOf(orchestrator.run('Hi'))).run.usage.cost).toBe(2);
    expect(afterModel.mock.calls).toMatchObject([[{ text: '', usage: { cost: 2 } }, {}]]);
  });

  it('does not ask again past maxCost about a call that was written as text', async () => {
    const model = scriptedModel([{ text: '{"name":"look","arguments":{}}', usage: looks.usage }], { price });
    const { orchestrator } = await boot({ model, tools: [read('look')], limits: { maxCost: 0.1 } });
    expect(await orchestrator.run('Hi')).toMatchObject({ limit: 'maxCost', usage: { cost: 0.3 } });
  });

  it('lets maxCost end a run, with no further request', async () => {
    const model = scriptedModel([looks, looks], { price });
    const { orchestrator } = await boot({ model, tools: [read('look')], limits: { maxCost: 0.5 } });
    const run = await orchestrator.run('Hi');
    expect([run.status, run.limit, run.usage.cost, statusesOf(run)]).toEqual([
      'limit_reached',
      'maxCost',
      0.6,
      ['ok', 'ok'],
    ]);
  });

  it('is needed for maxCost: of the fallback too, and of a model that replaces the priced one', async () => {
    const [limits, model] = [{ maxCost: 1 }, { name: 'a', baseURL: 'http://127.0.0.1:9/v1', price }];
    await expect(boot({ limits, model: scriptedModel([]) })).rejects.toThrow('needs model.price');
    await expect(boot({ limits, model: { ...model, fallback: { name: 'b' } } })).rejects.toThrow(
      'needs model.fallback.price',
    );
    await expect(boot({ limits, model, assistants: { big: { model: { name: 'b' } } } })).rejects.toThrow(
      'assistants.big.model.price',
    );
    const { orchestrator, call } = await boot({ limits, model, tools: [read('look')] });
    await expect(orchestrator.run('Hi', { model: { name: 'b' } })).rejects.toMatchObject({
      code: 'invalid_configuration',
    });
    expect((await call('look')).status).toBe('ok');
  });

  it.each([false, true])('is shown to a client only with expose (%s)', async (expose) => {
    const model = scriptedModel([{ text: 'Done.', usage: usage(1_000_000, 0) }], { price });
    const { url } = await boot({ model, platform: 'express', http: { public: true, expose } });
    const run: any = await (await post(`${url}/runs`, { input: 'Hi' })).json();
    expect(run.usage).toEqual(usage(1_000_000, 0, expose ? { cost: 2 } : {}));
  });
});

describe("a tool's own answer", () => {
  const track = read('track', ({ id }) => ({ day: id ? 'Friday' : undefined }), {
    answer: ({ day }, { id }) => day && `${id} comes on ${day}.`,
  });

  it('ends the run with no further request, and reaches listeners and the conversation', async () => {
    const model = scriptedModel([[callsTool('track', { id: 'A' }), callsTool('track', { id: 'B' })], 'Welcome.']);
    const { orchestrator, listen } = await boot({
      model,
      tools: [track],
      store: memoryStore(),
      limits: { maxTurns: 1 },
    });
    const [events, text] = [listen(), 'A comes on Friday.\n\nB comes on Friday.'];
    const run = await orchestrator.run('When?', { user, conversationId: 'c' });
    expect([run.status, run.text, run.turns, textsOf(events)]).toEqual(['completed', text, 1, [text]]);
    await orchestrator.run('Thanks.', { user, conversationId: 'c' });
    expect(model.requests[1]!.messages.at(-2)).toEqual({ role: 'assistant', content: text });
  });

  it('serves the steps of a plan, and a call that was approved', async () => {
    const pay = write('pay', undefined, { approval: true, answer: async () => 'Paid.' });
    const model = scriptedModel([
      runsPlan([{ tool: 'track', forEach: ['A'], args: { id: '${item}' } }, { tool: 'pay' }]),
    ]);
    const { orchestrator } = await boot({ model, tools: [track, pay], store: memoryStore() });
    const { id, approvals } = await orchestrator.run('Go.', { user });
    const run = await orchestrator.resume(id, { user, decisions: [{ callId: approvals[0]!.callId, approve: true }] });
    expect(run.text).toBe('A comes on Friday.\n\nPaid.');
  });

  const fails = () => Promise.reject(new Error('Down.'));
  it.each([
    ['gives none', track],
    ['has none', read('other')],
    ['fails', read('other', () => Promise.reject(new ToolError('No.')), { answer: () => 'Fine.' })],
    ['falls back', read('other', fails, { answer: () => 'Fine.', resilience: { retry: false, fallback: () => 1 } })],
    ['throws in its answer', read('other', undefined, { answer: fails })],
  ])('is left to the model if another call %s', async (_name, other) => {
    const { play } = await boot({ tools: [...new Set([track, other])] });
    expect((await play([[callsTool('track', { id: 'A' }), callsTool(other.name)]])).text).toBe('Done.');
  });
});

describe('only empty replies after a write', () => {
  const tools = [write('remember'), read('broken', () => Promise.reject(new ToolError('No.')))];
  it.each([
    [[{ text: 'It comes on Friday.' }], 'It comes on Friday.'],
    [[], 'The model gave no answer. Calls made: remember: ok.'],
    [
      [{ text: 'Both are done.' }, callsTool('broken')],
      'The model gave no answer. Calls made: remember: ok, broken: failed.',
    ],
  ])('complete the run, beside %j', async (rest: any, text) => {
    const { play } = await boot({ tools });
    expect(await play([[callsTool('remember'), ...rest], ''])).toMatchObject({ status: 'completed', text });
  });
});

describe('an image in a result', () => {
  const data = Buffer.from('picture'.repeat(10_000)).toString('base64');
  const image = { type: 'image_url', image_url: { url: `data:image/png;base64,${data}` } };
  const content = () =>
    toolContent([
      { type: 'image', data: Buffer.from(data, 'base64'), mimeType: 'image/png' },
      { type: 'text', text: 'The basket' },
    ]);
  const proseOf = (messages) => JSON.stringify(messages, (key, value) => (key === 'image_url' ? undefined : value));

  it.each([
    ['alone', content, callsTool('shot')],
    ["in an interceptor's envelope", () => ({ code: 0, data: content() }), callsTool('shot')],
    ['in a forEach', content, runsPlan([{ tool: 'shot', forEach: [1] }])],
    [
      'from an MCP server',
      () => ({ mcpContent: [...content().toolContent, { type: 'audio', data, mimeType: 'audio/wav' }] }),
      callsTool('shot'),
    ],
  ])('is shown as one, and never as text: %s', async (_name, handler, turn) => {
    const model = scriptedModel([turn, 'Done.']);
    const { orchestrator } = await boot({ model, tools: [read('shot', handler)] });
    await orchestrator.run('Look.');
    const { messages } = model.requests[1]!;
    expect(messages.at(-1)!.content).toEqual([{ type: 'text', text: expect.stringContaining('The basket') }, image]);
    expect(proseOf(messages)).not.toContain(data.slice(0, 50));
  });

  it('follows the results on Chat Completions, and becomes a note for the rest of a run that is refused it', async () => {
    const refuses = responds(400, { error: { message: 'unknown variant `image_url`, expected `text`' } });
    const { model, requests } = await modelServer([calls(['shot', {}]), refuses, calls(['shot', {}]), says('Done.')]);
    const { orchestrator } = await boot({ model, tools: [read('shot', content)] });
    expect((await orchestrator.run('Look.')).text).toBe('Done.');
    const sent = requests.map(({ body }) => body.messages);
    expect([sent[1].map(({ role }) => role).join(' '), sent[1].at(-1).content[1]]).toEqual([
      'user assistant tool assistant user',
      image,
    ]);
    expect(sent[3].at(-1).content).toMatch(/The basket[^]*cannot be shown/);
    expect(JSON.stringify(sent.slice(2))).not.toContain(data.slice(0, 50));
  });

  it.each([
    [{ type: 'image', data: 'https://example.com/a.png', mimeType: 'image/png' }, 'bytes'],
    [{ type: 'image', data: 'QUJD', mimeType: 'png' }, 'mimeType'],
    [{ type: 'video' }, 'must be'],
  ])('is refused as %j', (part: any, message) => expect(() => toolContent([part])).toThrow(message));
});

describe('a prompt that is too long', () => {
  const page = read('page', ({ n }) => ({ n, text: `${'word '.repeat(3_400)}card 4111` }));
  const window = (chars, replies) => (request) => {
    if (JSON.stringify(request.messages).length > chars) throw new Error('prompt is too long');
    return replies.shift();
  };

  it.each([
    ['native calls', (n) => callsTool('page', { n }, 'same_id')],
    ['plans', (n) => runsPlan([{ id: `p${n}`, tool: 'page', args: { n } }])],
  ])('has the older results of %s passed by reference, which still resolves', async (_name, pageOf) => {
    const replies: any[] = [1, 2, 3].map(pageOf);
    const fits = window(45_000, replies);
    const turn = (request) => {
      const [reference] = /\$\{\w+\.result/.exec(JSON.stringify(request.messages)) ?? [];
      if (reference && !saved.mock.calls.length) replies.push(callsTool('save', { n: `${reference}.n}` }), 'Done.');
      return fits(request);
    };
    const saved = jest.fn();
    const model = scriptedModel(Array(6).fill(turn), { fallback: scriptedModel([]) });
    const { orchestrator } = await boot({ model, tools: [page, write('save', ({ n }) => saved(n))] });
    const run = await orchestrator.run('Read it.');
    expect([run.text, saved.mock.calls, model.requests.length]).toEqual(['Done.', [[1]], 6]);
    const sizesOf = ({ messages }) =>
      messages.filter(({ role }) => role === 'tool').map(({ content }) => content.length > 17_000);
    expect([sizesOf(model.requests[4]!), sizesOf(run)]).toEqual([
      [false, false, true],
      [true, true, true, false],
    ]);
  });

  it('is shortened after the hooks, so that what they masked stays so', async () => {
    const secret = read('secret', () => ({ card: '4111', rest: 'x'.repeat(9_000) }));
    const beforeModel = ({ messages }) => ({
      messages: JSON.parse(JSON.stringify(messages).replaceAll('4111', '****')),
    });
    const model = scriptedModel(Array(5).fill(window(2_000, [callsTool('secret'), 'Done.'])));
    const { orchestrator } = await boot({ model, tools: [secret], hooks: [{ beforeModel }] });
    expect((await orchestrator.run('Go.')).text).toBe('Done.');
    expect(model.requests.at(-1)!.messages.at(-1)!.content).toMatch(/tooLarge.*"card":"\*\*\*\*"/);
  });

  it('goes to the fallback, or fails, when there is nothing to shorten', async () => {
    const { orchestrator } = await boot();
    const small = (settings?) => scriptedModel([window(10, [])], settings);
    expect(
      (await orchestrator.run('Hello there.', { model: small({ fallback: scriptedModel(['Large.']) }) })).text,
    ).toBe('Large.');
    expect((await rejectionOf(orchestrator.run('Hello there.', { model: small() }))).code).toBe('model_rejected');
  });
});

it('does not drop a filter because a result was blank', async () => {
  const purge = write('purge', undefined, { parameters: fields({ status: { enum: ['old'] } }, { required: [] }) });
  const { orchestrator } = await boot({ tools: [read('get', () => ({ status: '' })), read('echo'), purge] });
  const blank = '${a.result.status}';
  const steps: any = [
    { id: 'a', tool: 'get' },
    { tool: 'echo', args: { v: blank }, when: [{ left: blank, op: '==', right: '' }] },
    { tool: 'purge', args: { status: blank } },
  ];
  const { calls: made } = await orchestrator.runPlan({ steps });
  expect([made[1]!.result, made[2]!.error?.code]).toEqual([{ v: '' }, 'invalid_arguments']);
});
