import { Readable } from 'node:stream';
import fc from 'fast-check';
import { callsInMarkup } from '../../../../libs/orchestrator/src/model/markup.js';
import { ChatReader } from '../../../../libs/orchestrator/src/providers/openai/reply/chat-reader.js';
import { readBody } from '../../../../libs/orchestrator/src/providers/openai/reply/read-body.js';

function read(text, sizes = [Infinity]) {
  const bytes = Buffer.from(text);
  const pieces: Buffer[] = [];
  for (let at = 0, n = 0; at < bytes.length; n++) pieces.push(bytes.subarray(at, (at += sizes[n % sizes.length])));
  return readBody(Readable.from(pieces), new ChatReader(() => undefined, { isOpenAtStart: false }), {
    maxBytes: 1e6,
    onActivity() {},
  });
}

const streamOf = (deltas, finish_reason = 'stop') =>
  [...deltas.map((delta) => ({ delta })), { finish_reason }]
    .map((choice) => `data: ${JSON.stringify({ choices: [choice] })}\n\n`)
    .join('');

const words = fc.string({
  unit: fc.constantFrom('{', '}', '"', '\\', '`', ' ', 'a', '0', '上', '😀', '{}', '</tool_call>'),
});
const call = fc.record({
  name: fc.constantFrom('get_weather', 'get_order'),
  args: fc.record({ text: words, nested: fc.array(fc.record({ text: words }), { maxLength: 2 }) }),
  size: fc.integer({ min: 1, max: 40 }),
  wrapping: fc.constantFrom('none', 'none', 'fence', 'twice', 'brace', 'object'),
  resend: fc.constantFrom('none', 'none', 'snapshots', 'again', 'placeholder'),
});
const quirks = fc.record({
  index: fc.constantFrom('own', 'zero', 'missing', 'late'),
  id: fc.constantFrom('first', 'always', 'blank', 'missing', 'shared'),
  name: fc.constantFrom('first', 'always', 'split', 'blank'),
  isInterleaved: fc.boolean(),
  isLeaked: fc.constantFrom(false, false, false, false, true),
  lineEnd: fc.constantFrom('\n', '\r\n'),
  noise: fc.constantFrom('', ': ping\n\n', 'data: {"choices":[]}\n\n', 'data: {"choices":[{"finish_reason":""}]}\n\n'),
  ending: fc.constantFrom('', 'data: [DONE]\n\n'),
});

const chop = (text, size) => text.match(new RegExp(`[^]{1,${size}}`, 'gu'));

function piecesOf({ args, size, wrapping, resend }) {
  const json = JSON.stringify(args);
  if (wrapping === 'object') return [args];
  const text = { none: json, fence: `\`\`\`json\n${json}\n\`\`\``, twice: JSON.stringify(json), brace: `${json}}` }[
    wrapping
  ];
  const pieces = chop(text, size);
  // Snapshots with a stray brace can join into other valid JSON, and then nothing shows that they were snapshots.
  if (resend === 'snapshots' && wrapping !== 'brace') return pieces.map((_, n) => pieces.slice(0, n + 1).join(''));
  return [...(resend === 'placeholder' ? ['{}'] : []), ...pieces, ...(resend === 'again' ? [text] : [])];
}

function deltasOf(one, position, { index, id, name }) {
  const ownId = { missing: undefined, shared: 'same' }[id] ?? (id === 'missing' ? undefined : `id${position}`);
  const heads = name === 'split' ? [one.name.slice(0, 5), one.name.slice(5)] : [one.name];
  const parts = [
    ...heads.map((head) => ({ name: head })),
    ...piecesOf(one).map((piece) => ({ name: { always: one.name, blank: '' }[name], arguments: piece })),
  ];
  return parts.map((part, n) => ({
    index: { own: position, zero: 0, late: position + 1 }[index],
    id: n === 0 || id === 'always' ? ownId : id === 'blank' ? '' : undefined,
    function: part,
  }));
}

it('gets the same calls from any cut of any mix of quirks', async () => {
  const sizes = fc.array(fc.integer({ min: 1, max: 200 }), { minLength: 1 });
  const property = fc.asyncProperty(
    fc.array(call, { minLength: 1, maxLength: 3 }),
    quirks,
    sizes,
    async (drawn, quirk, cuts) => {
      const hasIndexes = quirk.index === 'own' || quirk.index === 'late';
      const hasIds = quirk.id !== 'missing' && quirk.id !== 'shared';
      // With neither, only different names tell calls apart.
      const calls = drawn.map((one, n) => (hasIndexes || hasIds ? one : { ...one, name: `t${n}_${one.name}` }));
      const lists = calls.map((one, position) => deltasOf(one, position, quirk).map((delta, n) => ({ delta, n })));
      const canInterleave = quirk.isInterleaved && (hasIndexes || quirk.id === 'always');
      const ordered = canInterleave ? lists.flat().sort((a, b) => a.n - b.n) : lists.flat();
      const envelopes = calls
        .map(({ name, args }) => `<tool_call>\n${JSON.stringify({ name, arguments: args })}\n</tool_call>`)
        .join('\n');
      const deltas = quirk.isLeaked
        ? chop(envelopes, calls[0].size).map((content) => ({ content }))
        : ordered.map(({ delta }) => ({ tool_calls: [delta] }));

      const text = (streamOf(deltas).replaceAll('\n\n', `\n\n${quirk.noise}`) + quirk.ending).replaceAll(
        '\n',
        quirk.lineEnd,
      );
      const reply = await read(text, cuts);
      expect(
        (callsInMarkup(reply.text, []) ?? reply.calls).map((got) => [got.name, JSON.parse(got.arguments)]),
      ).toEqual(calls.map(({ name, args }) => [name, args]));
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 1_500 });
});

const whole = (name, args) => ({ tool_calls: [{ index: 0, function: { name, arguments: args } }] });
const callsOf = async (deltas, finish?) =>
  (await read(streamOf(deltas, finish))).calls.map((one) => `${one.name} ${one.arguments}`);

it('tells calls with no index and no id apart by their arguments, and never doubles one', async () => {
  expect(
    await callsOf([whole('pay', '{"n":1}'), whole('pay', '{"n":2}'), whole('pay', '{"n":2}'), whole('pay', '')]),
  ).toEqual(['pay {"n":1}', 'pay {"n":2}']);
});

it.each([['{"n":1},"m":2}'], ['{"n":1}{}'], ['{"n":1'], ['Sure: {"n":1}']])('makes no guess at %s', async (text) => {
  expect(await callsOf([whole('pay', text)])).toEqual([`pay ${text}`]);
});

it('does not take a cut-off placeholder for the arguments', async () => {
  expect(await callsOf([whole('pay', '{}')], 'length')).toEqual(['pay ']);
});

it('keeps long digits in arguments that are an object', async () => {
  const body =
    '{"choices":[{"message":{"tool_calls":[{"function":{"name":"t","arguments":{"id":7318840926615307777}}}]}}]}';
  expect((await read(body)).calls).toMatchObject([{ arguments: '{"id":7318840926615307777}' }]);
});
