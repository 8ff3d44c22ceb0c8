import { readdirSync, readFileSync } from 'node:fs';
import { setImmediate as breathe } from 'node:timers/promises';
import { boot, fields, read, write } from '../support/boot.js';
import { modelServer, responds } from '../support/model-server.js';

const fixturesIn = (folder) =>
  readdirSync(`test/fixtures/${folder}`).map((file) => [
    file.replace('.json', ''),
    JSON.parse(readFileSync(`test/fixtures/${folder}/${file}`, 'utf8')),
  ]);

const replay =
  ({ sse, json, status = 200, headers, cut, rechunk_bytes: size }) =>
  async (response, seen) => {
    seen.at = Date.now();
    if (!sse) return responds(status, json, headers)(response);
    const bytes = Buffer.from(sse.join(''));
    const pieces = size
      ? Array.from({ length: Math.ceil(bytes.length / size) }, (_, n) => bytes.subarray(n * size, (n + 1) * size))
      : sse;
    for (const piece of pieces) await new Promise((resolve) => response.write(piece, resolve)).then(() => breathe());
    return cut ? response.destroy() : response.end();
  };

function viewOf(requests, run) {
  const assistants = (n = 2) => requests[n - 1].body.messages.filter(({ role }) => role === 'assistant');
  const answers = (n = 2) => requests[n - 1].body.messages.filter(({ role }) => role === 'tool');
  const calls = (n = 2) => assistants(n).at(-1).tool_calls;
  return {
    requests,
    run,
    assistants,
    answers,
    calls,
    ids: (n?) => calls(n).map(({ id }) => id),
    names: () => calls().map((call) => call.function.name),
    errorOf: (id) => JSON.parse(answers().find((answer) => answer.tool_call_id === id).content).error?.message,
    signatures: () =>
      assistants(3).flatMap((message) =>
        message.tool_calls.map((call) => call.extra_content?.google.thought_signature),
      ),
  };
}

const has = (text) => expect.stringContaining(text);
const isRepeatOfFirst = ({ requests }) =>
  requests.map(({ body }) => JSON.stringify(body) === JSON.stringify(requests[0].body));

// Each case's own `next_request` checks, as what to look at and what it must be. The mock checks the general rules.
const CHECKS: Record<string, [(view: ReturnType<typeof viewOf>) => unknown, unknown]> = {
  'args-as-object': [({ run }) => run.messages.at(-1), { role: 'assistant', content: '无锡未来五天晴。' }],
  'args-big-integers': [
    (v) => [v.errorOf('call_b1'), /731884092661530[78]000|9007199254740996/.test(JSON.stringify(v.requests))],
    [has('quantity'), false],
  ],
  'args-empty': [
    (v) => [...v.calls().map((call) => call.function.arguments), v.errorOf('call_e1')],
    ['{}', '{}', has('city')],
  ],
  'args-null-values': [(v) => v.errorOf('call_l1'), has('order_id')],
  'args-truncated-by-length': [(v) => v.errorOf('call_t0'), has('cut off')],
  'args-two-different-objects': [(v) => v.errorOf('call_c0'), has('one complete JSON object')],
  'args-values-as-strings': [(v) => v.ids().map(v.errorOf), [undefined, undefined]],
  'call-leaked-into-content': [(v) => [v.names(), v.assistants()[0].content], [['get_weather'], null]],
  'deltas-interleaved': [(v) => v.ids(), ['call_i0', 'call_i1']],
  'echo-reasoning-content': [
    (v) => [...v.assistants(), ...v.assistants(3)].map((message) => [message.reasoning_content, message.content]),
    [
      ['先取城市名单，再查天气。', null],
      ['先取城市名单，再查天气。', null],
      ['', null],
    ],
  ],
  'echo-reasoning-details': [
    (v) => [v.assistants()[0].reasoning_details, 'reasoning_content' in v.assistants()[0]],
    [
      [
        {
          type: 'reasoning.text',
          format: 'anthropic-claude-v1',
          index: 0,
          text: 'I need the order record.',
          signature: 'c2lnLWRldg==',
        },
      ],
      false,
    ],
  ],
  'echo-thought-signature': [
    (v) => [v.calls(), v.signatures()],
    [
      [expect.objectContaining({ extra_content: expect.anything() }), expect.anything()],
      ['Zml4dHVyZS1vbmU+/w==', undefined, 'Zml4dHVyZS10d28='],
    ],
  ],
  'http-429-retry-after': [(v) => [isRepeatOfFirst(v)[1], v.requests[1].at - v.requests[0].at >= 1_000], [true, true]],
  'id-blank-on-continuation': [(v) => [v.ids(), v.names()], [['call_q5'], ['get_weather']]],
  'id-missing': [(v) => v.ids(), Array(2).fill(expect.stringMatching(/^[A-Za-z0-9]{9}$/))],
  'id-reused-across-turns': [
    (v) => [v.ids(), v.answers(3).map(({ content }) => content)],
    [['get_weather:0'], [has('兰州'), has('西宁')]],
  ],
  'index-missing': [(v) => v.ids(), ['fc-101', 'fc-102']],
  'index-starts-above-zero': [(v) => v.assistants()[0].content, 'Looking it up.'],
  'name-decorated': [(v) => v.names(), ['get_weather', 'get_order', 'list_cities']],
  'name-repeated-or-split': [(v) => v.names(), ['get_weather', 'get_order']],
  'name-unknown': [(v) => v.errorOf('call_u0'), expect.stringMatching(/Unknown tool.*get_weather, get_order/)],
  'stream-cut': [isRepeatOfFirst, [true, true]],
  'stream-error-object': [
    (v) => [isRepeatOfFirst(v), v.run.error.message],
    [[true, true], has('fixture backend went away')],
  ],
  'stream-utf8-split': [(v) => JSON.stringify(v.requests).includes('\ufffd'), false],
};

it.each(fixturesIn('wire'))('%s', async (name, { turns, expect: expected }) => {
  const executed: any[] = [];
  const tool = (kind, toolName, parameters) =>
    kind(toolName, (args) => executed.push({ tool: toolName, args }) && args, { parameters });
  const items = { type: 'array', items: fields({ sku: 'string', quantity: 'integer' }) };
  const tools = [
    tool(read, 'get_weather', fields({ city: 'string', days: 'integer' }, { required: ['city'] })),
    tool(read, 'get_order', fields({ order_id: 'string' })),
    tool(read, 'list_cities', fields({})),
    tool(write, 'create_order', fields({ items, note: 'string' }, { required: ['items'] })),
  ];
  const { model, requests } = await modelServer(turns.map(replay));
  const { orchestrator } = await boot({
    model: { ...model, stream: turns.some(({ sse }) => sse), maxRetries: 1 },
    tools,
  });
  const run = await orchestrator.run('Go.').catch((error) => error.run);

  expect([run.status, run.text, executed.length]).toEqual([
    expected.status,
    expected.text ?? '',
    expected.executed.length,
  ]);
  expect(executed).toEqual(expect.arrayContaining(expected.executed));
  const view = viewOf(requests, run);
  const counts = expected.next_request.flatMap((check) => [
    ...check.matchAll(/^Request (\d): the last assistant message has exactly (\d)/g),
  ]);
  expect(counts.map(([, n]) => view.calls(Number(n)).length)).toEqual(counts.map(([, , count]) => Number(count)));
  const [look = () => undefined, wanted] = CHECKS[name] ?? [];
  expect(look(view)).toEqual(wanted);
});

it.each(fixturesIn('live'))('reads the recorded replies of %s', async (_name, { api, stream, text, bodies }) => {
  const { model } = await modelServer(bodies.map((body) => (response) => response.end(body)));
  const { orchestrator } = await boot({ model: { ...model, api, stream }, tools: [read('get_orders')] });
  const run = await orchestrator.run('Go.');
  expect(run).toMatchObject({ text, calls: [{ tool: 'get_orders', args: { phone: '13800138000' } }] });
  expect(run.usage.totalTokens).toBeGreaterThan(0);
});
