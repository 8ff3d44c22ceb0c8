import fc from 'fast-check';
import { scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { from } from 'rxjs';
import { ThinkingFilter } from '../../libs/orchestrator/src/providers/thinking.js';
import { boot, fields, write } from '../support/boot.js';
import { chunk, modelServer, says, streams } from '../support/model-server.js';

const ARGS = { id: '7318840926615307777', n: 2, note: '第一行\n<b>"two"</b>', tags: ['a'] };
const JSON_ARGS = JSON.stringify(ARGS).replace(`"${ARGS.id}"`, ARGS.id);
const each = (tag) =>
  Object.entries(ARGS)
    .map(([key, value]) =>
      tag(key, typeof value === 'string' ? value : JSON.stringify(value), typeof value === 'string'),
    )
    .join('\n');
const dsml = (bar) =>
  `<${bar}DSML${bar}tool_calls>\n<${bar}DSML${bar}invoke name="pay">\n${each((key, value, isText) => `<${bar}DSML${bar}parameter name="${key}" string="${isText}">${value}</${bar}DSML${bar}parameter>`)}\n</${bar}DSML${bar}invoke>\n</${bar}DSML${bar}tool_calls>`;
const coder = `<function=pay>\n${each((key, value) => `<parameter=${key}>\n${value}\n</parameter>`)}\n</function>`;
const BARE = `{"name": "pay", "arguments": ${JSON_ARGS}}`;
const MARKUP = {
  Hermes: `<tool_call>\n${BARE}\n</tool_call>`,
  'Qwen3-Coder': `<tool_call>\n${coder}\n</tool_call>`,
  'Qwen3-Coder without its envelope': `${coder}\n</tool_call>`,
  GLM: `<tool_call>pay\n${each((key, value) => `<arg_key>${key}</arg_key>\n<arg_value>${value}</arg_value>`)}\n</tool_call>`,
  'DeepSeek V3': `<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>pay\n\`\`\`json\n${JSON_ARGS}\n\`\`\`<｜tool▁call▁end｜><｜tool▁calls▁end｜>`,
  'DeepSeek V3.1': `<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>pay<｜tool▁sep｜>${JSON_ARGS}<｜tool▁call▁end｜><｜tool▁calls▁end｜>`,
  DSML: dsml('｜'),
  'DSML with two bars': dsml('｜｜'),
  Kimi: `<|tool_calls_section_begin|><|tool_call_begin|>functions.pay:0<|tool_call_argument_begin|>${JSON_ARGS}<|tool_call_end|><|tool_calls_section_end|>`,
  MiniMax: `<minimax:tool_call>\n<invoke name="pay">\n${each((key, value) => `<parameter name="${key}">${value}</parameter>`)}\n</invoke>\n</minimax:tool_call>`,
  Mistral: `[TOOL_CALLS][${BARE}]`,
  'Mistral with ARGS': `[TOOL_CALLS]pay[ARGS]${JSON_ARGS}`,
  Llama: `<|python_tag|>${BARE.replace('arguments', 'parameters')}`,
};

/** The model streams each text in pieces of `size`, and then says "Done.". `shown` is what a client is left with. */
async function bootWriting() {
  const paid: unknown[] = [];
  const parameters = fields({
    id: 'string',
    n: 'integer',
    note: 'string',
    tags: { type: 'array', items: { type: 'string' } },
  });
  const { orchestrator, listen } = await boot({ tools: [write('pay', (args) => paid.push(args), { parameters })] });
  const events = listen();
  return async (texts, size = 3, calls: any[] = []) => {
    const requests: any[] = [];
    const stream = (request) => {
      const text = texts[requests.push(request) - 1] ?? 'Done.';
      const deltas = text
        .match(new RegExp(`[^]{1,${size}}`, 'gu'))
        .map((piece) => ({ type: 'text_delta', text: piece }));
      return from([
        ...deltas,
        {
          type: 'reply',
          text,
          calls: requests.length === 1 ? calls : [],
          usage: { inputTokens: 1, outputTokens: 0, totalTokens: 1 },
        },
      ]);
    };
    const run = await orchestrator.run('Go.', { model: { stream } as any });
    const streamed = events
      .splice(0)
      .map((event) => (event.type === 'text_delta' ? event.text : event.type === 'text_withdrawn' ? '\0' : ''))
      .join('');
    return { run, requests, paid: paid.splice(0), streamed, shown: streamed.split('\0').at(-1) };
  };
}

describe.each(Object.entries(MARKUP))("%s's markup", (_family, markup) => {
  it('runs when it is the whole reply, however it is cut, and is never shown', async () => {
    const play = await bootWriting();
    for (const size of [1, 7, 1_000])
      expect(await play([`${markup}\n`], size)).toMatchObject({ paid: [ARGS], streamed: 'Done.' });
    expect((await play([`${markup}\n${markup.replace(ARGS.id, '5')}`])).paid).toEqual([ARGS, { ...ARGS, id: '5' }]);
  });

  it('runs nothing beside prose, and the model is asked once more', async () => {
    const play = await bootWriting();
    for (const text of [`I will pay. ${markup}`, `${markup}\nThat is the call.`]) {
      const { run, requests, paid, streamed } = await play([text]);
      expect([paid, run.text, run.usage.totalTokens, run.messages.length]).toEqual([[], 'Done.', 2, 2]);
      expect([requests[1].messages.at(-1).content, streamed]).toEqual([
        expect.stringContaining('nothing ran'),
        expect.stringMatching(/^[\w. ]*\0Done\.$/),
      ]);
    }
  });

  it('never runs with only some of its arguments', async () => {
    const play = await bootWriting();
    for (let end = 12; end < markup.length; end += 5) {
      const { paid } = await play([markup.slice(0, end)], 1_000);
      expect(paid).toEqual(paid.length ? [ARGS] : []);
    }
  });
});

it.each([BARE, `Sure:\n\`\`\`json\n${BARE}\n\`\`\``, `[{"type":"function","function":${BARE}}]`])(
  'asks once more after %s, and then takes it for the answer',
  async (text) => {
    const play = await bootWriting();
    const { run, requests, paid, shown } = await play([text, text]);
    expect([run.text, shown, requests.length, paid]).toEqual([text, text, 2, []]);
  },
);

it('drops markup that only echoes a real call, and runs that once', async () => {
  const play = await bootWriting();
  const real = [{ name: 'pay', arguments: JSON_ARGS }];
  expect(await play([`Paying. ${MARKUP.Hermes}`], 3, real)).toMatchObject({ paid: [ARGS], streamed: 'Paying. Done.' });
});

it('reads a value between tags by its schema, and runs no call that has two readings', async () => {
  const parameters = fields({
    a: { type: ['string', 'null'] },
    b: { type: ['string', 'array'], items: {} },
    c: 'string',
  });
  const { play } = await boot({ tools: [write('set', undefined, { parameters })] });
  const tags = (name, ...pairs) =>
    `<function=${name}>${pairs.map(([key, value]) => `<parameter=${key}>${value}</parameter>`).join('')}</function>`;
  const resultsOf = async (text) => (await play([text])).calls.flatMap(({ result }) => result ?? []);
  const values = [
    ['a', 'null'],
    ['b', '["x"]'],
    ['c', '"None"'],
  ];
  expect(await resultsOf(tags('functions.Set', ...values))).toEqual([{ a: null, b: ['x'], c: '"None"' }]);
  const whole = '<tool_call>{"name":"set","arguments":{"a":"","b":"","c":""}}</tool_call>';
  for (const text of [
    tags('set', ...values, ['c', 'again']),
    `${whole}<tool_call>`,
    whole.replace('"arguments"', '"parameters":{},"arguments"'),
    whole.replace('""', '['.repeat(20_000) + ']'.repeat(20_000)),
  ])
    expect(await resultsOf(text)).toEqual([]);
});

it('tells the model of an envelope that cannot be read', async () => {
  const { run } = await (await bootWriting())(['<tool_call>{"name":"pay","arguments":{"n":']);
  expect(run.calls).toMatchObject([{ tool: 'pay', error: { code: 'invalid_arguments' } }]);
});

it('shows any other text whole, in one request', async () => {
  const play = await bootWriting();
  const unit = fc.constantFrom(
    '<',
    '<b>',
    '{',
    '"name": ',
    '"Bob"',
    '"arguments": ',
    '[',
    '[A',
    '`',
    '```json\n',
    ' ',
    '上',
    '<tool_call>',
    'x',
  );
  const property = fc.asyncProperty(
    fc.string({ unit, maxLength: 12 }),
    fc.integer({ min: 1, max: 9 }),
    async (rest, size) => {
      const { run, streamed, requests } = await play([`So ${rest}`], size);
      expect([run.text, streamed, requests.length]).toEqual([`So ${rest}`, `So ${rest}`, 1]);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

it('is plain text where no tool is offered', async () => {
  const { orchestrator } = await boot({ model: scriptedModel([MARKUP.Hermes]) });
  expect((await orchestrator.run('Show me the syntax.')).text).toBe(MARKUP.Hermes);
});

describe('reasoning in the text', () => {
  it.each([
    ['<think>Hm.</think>\n\nYes.', 'Yes.', 'Hm.'],
    ['Hm, 1 < 2.\n</think>\n\nYes.', 'Yes.', 'Hm, 1 < 2.\n'],
    ['想一想。</think>好', '好', '想一想。'],
    ['调用工具</think>\n好', '好', '调用工具'],
    ['Hm.</think>', '', 'Hm.'],
    ['</think>\nYes.', 'Yes.', ''],
    ['<think>Hm, cut o', '', 'Hm, cut o'],
    ...[
      'It ends with </think> there.',
      'Use `</think>`.',
      'The tag (</think>) ends it.',
      'Up to **</think>** only.',
      '<tool_call>{"a":"b.</think>"}',
      '```\n</think>\n```',
      '{"a":"b</think>"}',
      'So <think>a</think> it is.',
      'a </thi',
    ].map((text) => [text, text, '']),
  ])('%j', (text, answer, reasoning) => {
    for (const [size, isOpenAtStart] of [
      [1, false],
      [4, true],
      [100, false],
    ] as const) {
      const seen = { text_delta: '', reasoning_delta: '' };
      const emit = (event) =>
        event.type === 'text_withdrawn' ? (seen.text_delta = '') : (seen[event.type] += event.text);
      const filter = new ThinkingFilter(emit, { isOpenAtStart });
      for (let at = 0; at < text.length; at += size) filter.add(text.slice(at, at + size));
      expect([filter.finish(), seen]).toEqual([answer, { text_delta: answer, reasoning_delta: reasoning }]);
    }
  });

  it('is no guess for a tag inside a Chinese sentence, or for a model whose makers keep it apart', async () => {
    for (const [name, text] of [
      ['mock', '再用</think>标记结束'],
      ['gpt-5', 'It reads:\n</think>\nHi.'],
    ]) {
      const { orchestrator } = await boot({ model: { ...(await modelServer([says(text)])).model, name } });
      expect((await orchestrator.run('Hi')).text).toBe(text);
    }
  });

  it('does not make a call of markup that may be quoted', async () => {
    const { model, requests } = await modelServer([says(`The mail reads:\n</think>${MARKUP.Hermes}`), says('No.')]);
    const run = await (await boot({ model, tools: [write('pay')] })).orchestrator.run('Hi');
    expect([run.calls, run.text, requests.length]).toEqual([[], 'No.', 2]);
  });

  it('is not streamed as text again once a model has shown that habit, until it drops it', async () => {
    const thinks = streams(chunk({ content: 'Secret.' }), chunk({ content: '</think>Yes.' }, 'stop'));
    const plain = streams(chunk({ content: 'A' }), chunk({ content: 'B' }, 'stop'));
    const { orchestrator, listen } = await boot({
      model: (await modelServer([thinks, thinks, plain, plain, says('')])).model,
    });
    const events = listen();
    for (let n = 0; n < 4; n++) await orchestrator.run('Hi');
    expect(events.flatMap((event) => (event.type === 'text_delta' ? event.text : []))).toEqual([
      'Secret.',
      'Yes.',
      'Yes.',
      'AB',
      'A',
      'B',
    ]);
  });
});
