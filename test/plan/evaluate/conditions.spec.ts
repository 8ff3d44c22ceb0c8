import fc from 'fast-check';
import { noteSize } from '../../../libs/orchestrator/src/util/sizes.js';
import { WrittenNumber } from '../../../libs/orchestrator/src/schema/arguments/parse-arguments.js';
import { holds } from '../../../libs/orchestrator/src/plan/evaluate/conditions.js';

it.each<any[]>([
  ['10', '>', '9', true],
  ['10.0', '==', 10, true],
  [-2, '<', '-1.5', true],
  [0.05, '<', '5e-1', true],
  ['-0', '==', 0, true],
  ['12345678901234567890', '==', '12345678901234567891', false],
  ['12345678901234567890', '==', new WrittenNumber('12345678901234567890'), true],
  ['007', '==', '7', false],
  ['2027-01-01T08:00:00+08:00', '==', '2027-01-01', false],
  ['2027-01-01T08:00:00+08:00', '<=', '2027-01-01', true],
  ['1.10', '==', '1.1', false],
  ['12e3', 'in', ['12000'], false],
  [['1.0'], 'contains', '1', false],
  ['2027-01-01T01:00:00+08:00', '<', '2026-12-31 23:00', true],
  ['a', '<=', 'b', true],
  ['late', '!=', '5', true],
  [null, '==', 0, false],
  [{ a: 1, b: [1.5] }, '==', { b: [new WrittenNumber('1.50')], a: 1 }, true],
  ['2', 'in', [1, 2], true],
  ['x', 'in', [], false],
  ['包裹丢失', 'contains', '丢失', true],
  [[null, 'a'], 'contains', 'b', false],
  [{}, 'empty', undefined, true],
  [null, 'empty', undefined, true],
  [[0], 'not_empty', undefined, true],
  [3, 'not_empty', undefined, true],
])('%j %s %j is %j', (left, op, right, verdict) => {
  expect(holds(op, left, right)).toBe(verdict);
});

it.each<any[]>([
  ['abc', '>', 1],
  ['abc', '!=', 1],
  ['10', '<', 'abc'],
  ['2027-01-01', '<', 'tomorrow'],
  [true, '==', 'true'],
  [null, '<', 1],
  [[1], '>', 0],
  ['a', 'in', [{ id: 'a' }]],
  [5, 'contains', 5],
  [false, 'not_empty', undefined],
  [0, 'empty', undefined],
])('%j %s %j has no verdict', (left, op, right) => {
  expect(() => holds(op, left, right)).toThrow('Cannot evaluate');
});

it('finds in a long list just what it finds in a short one', () => {
  const value = fc.constantFrom<unknown>(
    null,
    true,
    false,
    0,
    1,
    1.5,
    '1',
    '1.0',
    '1.50',
    'a',
    '',
    '12345678901234567891',
    [1],
    [2],
    { a: 1 },
  );
  const verdictOf = (part, list) => {
    try {
      return holds('in', part, list);
    } catch {
      return 'refused';
    }
  };
  const property = fc.property(value, fc.array(value, { minLength: 1, maxLength: 4 }), (part, list) => {
    const long = [...list];
    noteSize(long, 1e6);
    expect(verdictOf(part, long)).toBe(verdictOf(part, list));
  });
  fc.assert(property, { seed: 17, numRuns: 3_000 });
});
