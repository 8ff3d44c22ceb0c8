import { parsePath, readPath } from './path.js';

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
const read = (path) => readPath(DATA as any, parsePath(path));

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
  ['.orders.length', 'no key "length"'],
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
