import fc from 'fast-check';
import { query } from 'json-p3';
import { atOnce } from '../../../libs/orchestrator/src/util/pace.js';
import { parsePath } from '../../../libs/orchestrator/src/schema/path/parse.js';
import { readPath } from '../../../libs/orchestrator/src/schema/path/read.js';
import { select } from '../../../libs/orchestrator/src/schema/path/select.js';

const DATA = {
  orders: [
    { id: 1, status: 'late', paid: true },
    { id: 2, status: 'done', paid: false },
    { id: 3, status: 'late', paid: true, note: "a]'}" },
  ],
  none: [],
  'Exchange Rate': 7.1,
  'x-y': { 城市: '上海' },
};
const read = (path) => atOnce(readPath(DATA as any, parsePath(path)));

it.each([
  ['', DATA],
  ['.orders[0].id', 1],
  ['.orders[-1].id', 3],
  ['.orders[*].id', [1, 2, 3]],
  ['.orders[:2].id', [1, 2]],
  ['.orders[*].note', ["a]'}"]],
  [".orders[?@.status=='late'].id", [1, 3]],
  ['.orders[?(@.status === "late" && @.id > 1)].id', [3]],
  [".orders[?@.status=='late'][1].id", 3],
  [".orders[?@.status=='lost']", []],
  [`.orders[?@.note=="a]'}"].id`, [3]],
  ['.none[*].id', []],
  ['.Exchange Rate', 7.1],
  ['.x-y.城市', '上海'],
  ['..id', [1, 2, 3]],
])('reads %s', (path, value) => {
  expect(read(path)).toEqual(value);
});

it.each([
  ['.order', 'The keys are: orders, none'],
  ['.orders.id', 'a list of 3'],
  ['.orders.length', '.length is not supported'],
  ['.orders[3]', 'no element [3]'],
  ['.orders[*].uid', 'The keys are: id, status, paid, note'],
  [".orders[?@.state=='late']", 'no key "state"'],
  [".orders[?@.id=='1']", 'compares a number with a string'],
  ['.orders[?@.paid]', '==true'],
  [".orders[?@.status=='lost'][0]", 'That list is empty'],
  [".orders[?match(@.status,'(a+)+')]", 'is not JSONPath'],
  ['.orders[?@.id==$.orders[0].id]', 'only at its own element'],
  ['.orders[0', 'never closed'],
  ['.__proto__', 'no key'],
])('refuses %s', (path, message) => {
  expect(() => read(path)).toThrow(message);
});

it('refuses a filter that looks at too much of one element', () => {
  const path = parsePath(`[?${Array(30).fill('count(@[*])<0').join('||')}]`);
  expect(() => atOnce(readPath([Array(100_000).fill(0)], path))).toThrow('of one element');
});

it("selects what json-p3's own evaluator does", () => {
  const { json } = fc.letrec((tie) => ({
    json: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(null, true, false, 0, 1, 2, '', 'a', 'b'),
      fc.array(tie('json'), { maxLength: 5 }),
      fc.dictionary(fc.constantFrom('a', 'b'), tie('json'), { noNullPrototype: true }),
    ),
  }));
  const bound = fc.option(fc.integer({ min: -6, max: 6 }), { nil: '' });
  const operand = fc.constantFrom(
    '@',
    '@.a',
    '@.b',
    '@[0]',
    '@[-1].a',
    '1',
    "'a'",
    'null',
    'true',
    'length(@)',
    'count(@.*)',
    'value(@.*)',
  );
  const test = fc.oneof(
    fc.tuple(operand, fc.constantFrom('==', '!=', '<', '<=', '>', '>='), operand).map((parts) => parts.join('')),
    fc.constantFrom('@.a', '!@.b', '@[*]', '@[?@==1]', '@[1:]'),
  );
  const selector = fc.oneof(
    fc.constantFrom("'a'", '*', '0', '-1', '7', "0,'b',0"),
    fc.tuple(bound, bound, bound).map((parts) => parts.join(':')),
    test.map((one) => `?${one}`),
    fc.tuple(test, fc.constantFrom('&&', '||'), test).map(([one, operator, other]) => `?!(${one})${operator}${other}`),
  );
  const property = fc.property(fc.array(json), fc.constantFrom('', '..'), selector, (value: any, dots, written) => {
    const path = `${dots}[${written}]`;
    expect(atOnce(select([value], parsePath(path)[0]))).toEqual(query(`$${path}`, value).values());
  });
  fc.assert(property, { seed: 17, numRuns: 3_000 });
});
