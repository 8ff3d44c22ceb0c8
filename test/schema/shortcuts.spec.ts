import { Exclude } from 'class-transformer';
import fc from 'fast-check';
import { parseJson, WrittenNumber } from '../../libs/orchestrator/src/schema/arguments/parse-arguments.js';
import { toJson } from '../../libs/orchestrator/src/schema/results/to-json.js';

const seeded = { seed: 23, numRuns: 2_000 };

it('keeps the digits of every number that JavaScript would write back otherwise', () => {
  const written = fc
    .stringMatching(/^-?(?:0|[1-9]\d{0,18})(?:\.0{0,8}\d{1,18})?(?:[eE]-?\d)?$/)
    .filter((text) => text !== '-0');
  fc.assert(
    fc.property(written, (text) => {
      const [value] = parseJson(`[${text}]`);
      expect(value instanceof WrittenNumber ? value.digits : String(value)).toBe(text);
    }),
    seeded,
  );
});

it('gives a plain result as a round trip through JSON would', () => {
  const key = fc.oneof(fc.string(), fc.constant('__proto__'));
  const values = fc.anything({ key, withDate: true, withSparseArray: true, stringUnit: 'binary' });
  fc.assert(
    fc.property(values, (value) =>
      expect(toJson(value, Infinity)).toEqual(JSON.parse(JSON.stringify(value) ?? 'null')),
    ),
    seeded,
  );
});

it.each([['\u0001'.repeat(100)], [{ ['键'.repeat(100)]: 1 }], [Array(50).fill(1 / 3)]])(
  'holds a result to its limit by its real size, case %#',
  (value) => {
    const bytes = Buffer.byteLength(JSON.stringify(value));
    expect(toJson(value, bytes)).toEqual(value);
    expect(() => toJson(value, bytes - 1)).toThrow('over the limit');
  },
);

it('gives an instance its own fields, and still hides what a class within it excludes', () => {
  class Account {
    id = 1;
    @Exclude() password = 'secret';
  }
  class Order {
    constructor(readonly account?: Account) {}
    total = 2;
  }
  Object.assign(Order.prototype, { inherited: true });
  expect(toJson([new Order()], Infinity)).toStrictEqual([{ total: 2 }]);
  expect(toJson([new Order(new Account())], Infinity)).toEqual([{ total: 2, account: { id: 1 } }]);
});
