import { IsDateString, IsOptional } from 'class-validator';
import { callsTool } from 'nestjs-tool-orchestrator/testing';
import { boot, fields, read } from '../support/boot.js';

async function send(schema, valueText) {
  const parameters = fields({ v: schema }, { required: [] });
  const { play } = await boot({ tools: [read('t', undefined, { parameters })] });
  return (await play([callsTool('t', `{"v":${valueText}}`)])).answers[0];
}

const integers = { type: 'array', items: { type: 'integer' } };

describe('a repair that loses nothing is applied', () => {
  it.each([
    ['integer', '"3"', 3],
    ['integer', '3.0', 3],
    ['number', '" -1.5e2 "', -150],
    ['number', '6.02e23', 6.02e23],
    ['boolean', '"false"', false],
    ['string', '12345', '12345'],
    ['string', '12345678901234567890', '12345678901234567890'],
    ['string', '1.50', '1.50'],
    ['string', '"[1]"', '[1]'],
    ['string', 'null', undefined],
    ['integer', '""', undefined],
    [{ enum: ['a', 'b'] }, '""', undefined],
    [{ type: 'string', pattern: '^a' }, '""', undefined],
    [{ type: 'string', format: 'date' }, '""', undefined],
    ['string', '""', ''],
    [{ enum: ['', 'b'] }, '""', ''],
    [
      {},
      `{'a': [True, False, None], 'b': 'say "hi"', 'c': 'it\\'s True',}`,
      { a: [true, false, null], b: 'say "hi"', c: "it's True" },
    ],
    ['string', '"one\ntwo\tthree"', 'one\ntwo\tthree'],
    [{}, '｛“城市”：“上海，浦东”，n：［1，2］｝', { 城市: '上海，浦东', n: [1, 2] }],
    [fields({ a: 'string' }), "{'a': 12345678901234567890}", { a: '12345678901234567890' }],
    [integers, '"[1, 2,]"', [1, 2]],
    [{ type: ['string', 'null'] }, 'null', null],
    [{ type: ['string', 'integer'] }, '"3"', '3'],
    [integers, '"[1, \\"2\\"]"', [1, 2]],
    [fields({ a: 'integer' }), '"{\\"a\\":\\"1\\"}"', { a: 1 }],
  ])('%j from %s', async (schema, text, v) => {
    expect(await send(schema, text)).toEqual({ v });
  });
});

describe('anything that needs a guess is refused', () => {
  it.each([
    ['integer', '9007199254740993', 'v is too large'],
    ['number', '"12345678901234567890"', 'v is too large'],
    [{}, '12345678901234567890', 'v is too large'],
    ['integer', '1.5', 'v must be an integer'],
    ['integer', '1.00000000000000000001', 'v must be an integer'],
    ['integer', '"007"', 'v must be an integer'],
    [{ type: ['integer', 'null'] }, '""', 'v must be an integer'],
    [{ type: 'string', format: 'email' }, '""', 'v must match format'],
    [integers, '[""]', 'v[0] must be an integer'],
    ['integer', '1 000', 'one complete JSON object'],
    ['integer', '1，000', 'one complete JSON object'],
    ['integer', 'NaN', 'one complete JSON object'],
    ['string', "'it's'", 'one complete JSON object'],
    ['string', 'Paris', 'one complete JSON object'],
    ['string', '"C:\\dir"', 'one complete JSON object'],
    ['string', '“他说“好”', 'one complete JSON object'],
    [integers, '[1,,2]', 'one complete JSON object'],
    [integers, '[,]', 'one complete JSON object'],
    ['number', '"1,000"', 'v must be a number'],
    ['boolean', '1', 'v must be a boolean'],
    [integers, '1', 'v must be a list'],
    [integers, '[1,"x"]', 'v[1] must be an integer'],
    [{ enum: ['a', 'b'] }, '"c"', 'v must be one of: "a", "b"'],
    ['string', '"cut', 'one complete JSON object'],
    [{}, `${'['.repeat(100)}${']'.repeat(100)}`, 'nested more than 64'],
  ])('%j from %s', async (schema, text, message) => {
    expect((await send(schema, text)).error).toEqual({
      code: 'invalid_arguments',
      message: expect.stringContaining(message),
    });
  });
});

it('takes empty arguments as none, unless the reply was cut off', async () => {
  const { play } = await boot({ tools: [read('t')] });
  const { answers } = await play([callsTool('t', ''), { ...callsTool('t', ''), truncated: true }]);
  expect(answers[0]).toEqual({});
  expect(answers[1].error.message).toContain('cut off');
});

it('keeps "__proto__" as data', async () => {
  const { play } = await boot({ tools: [read('t', (args) => [Object.keys(args), args.isAdmin ?? null])] });
  expect((await play([callsTool('t', '{"__proto__":{"isAdmin":true}}')])).answers).toEqual([[['__proto__'], null]]);
});

it('records the arguments that were sent, though the method changes its own', async () => {
  const { call } = await boot({ tools: [read('t', (args) => args.list.pop())] });
  expect(await call('t', { list: [1] })).toMatchObject({ args: { list: [1] }, result: 1 });
});

it('holds to unevaluatedProperties in a schema of an old draft', async () => {
  const $schema = 'http://json-schema.org/draft-07/schema#';
  const parameters = { $schema, type: 'object', allOf: [{ properties: { a: {} } }], unevaluatedProperties: false };
  const { call } = await boot({ tools: [{ name: 't', parameters, handler: () => 1 }] });
  await expect(call('t', { a: 1, b: 2 })).rejects.toThrow('b is not a known field');
});

it("takes draft 4's id in a schema, and a blank for an optional date", async () => {
  class Period {
    @IsOptional() @IsDateString() since?: string;
  }
  const old = { id: 'http://example.test/old', type: 'object', properties: { id: { id: '#/id', type: 'integer' } } };
  const { call } = await boot({
    tools: [read('old', undefined, { parameters: old }), read('list', undefined, { parameters: Period })],
  });
  const calls = [
    await call('old', { id: 1 }),
    await call('list', { since: '' }),
    await call('list', { since: '2027-01-02' }),
  ];
  expect(calls.map(({ result }) => result)).toEqual([{ id: 1 }, {}, { since: '2027-01-02' }]);
});
