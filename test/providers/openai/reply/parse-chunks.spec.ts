import fc from 'fast-check';
import { chunkParser } from '../../../../libs/orchestrator/src/providers/openai/reply/parse-chunks.js';

const token = fc.oneof(
  fc.constantFrom('', 'a', '订单', '"', '\\', '\n', '","role":"user', '"content":"x"', 'x'.repeat(300), null, 7),
  fc.string({ unit: 'binary' }),
);
/** Servers' forms of a chunk. Some hold a token twice, or another field of the same name. */
const FORMS = [
  (content) => ({ choices: [{ delta: { content } }] }),
  (content) => ({ choices: [{ delta: { content, role: 'assistant' } }] }),
  (text) => ({ choices: [{ delta: { content: null, reasoning_content: text } }] }),
  (text, other) => ({ choices: [{ delta: { content: text, reasoning: other } }] }),
  (text) => ({ choices: [{ delta: { reasoning: text, reasoning_details: [{ text }] } }] }),
  (text, other) => ({ choices: [{ delta: { tool_calls: [{ index: +!other, function: { arguments: text } }] } }] }),
  (text, other) => ({
    choices: [{ delta: { tool_calls: [text, other].map((one) => ({ function: { arguments: one } })) } }],
  }),
  (text, other) => ({ choices: [{ message: { content: text }, delta: { content: other } }] }),
  (text) => ({ choices: [{ message: { content: text }, delta: { content: 'same' } }] }),
  (content) => ({ choices: [{ delta: { content: 'same' } }], other: { content } }),
  (content, obfuscation) => ({ choices: [{ delta: { content } }], obfuscation }),
];
const asPython = (json) => json.replace(/[^ -~]/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`);
const STYLES = [String, asPython, (json) => json.replace('"content":', '"content" :')];

it('gives every chunk of a stream as JSON.parse would', () => {
  const stretch = fc.tuple(fc.constantFrom(...FORMS), fc.nat(1), token, fc.array(token, { maxLength: 5 }));
  fc.assert(
    fc.property(fc.array(stretch), fc.constantFrom(...STYLES), (stretches, inStyle) => {
      const parse = chunkParser();
      for (const [form, created, other, tokens] of stretches) {
        for (const one of tokens) {
          const chunk = form(one, other);
          const json = JSON.stringify({ id: 'c', created, ...chunk });
          const { id: _id, created: _created, ...parsed }: any = parse(inStyle(json));
          expect(parsed).toEqual(chunk);
        }
      }
    }),
    { seed: 23, numRuns: 500 },
  );
});

it('refuses a chunk that is broken only in its token', () => {
  const parse = chunkParser();
  parse('{"choices":[{"delta":{"content":"a"}}]}');
  expect(() => parse('{"choices":[{"delta":{"content":"a\\"}}]}')).toThrow('cannot be read');
});
