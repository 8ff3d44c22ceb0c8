import assert from 'node:assert/strict';

/** One test, for any runner: `for (const { name, run } of tests) it(name, run, 30_000)`. */
export interface ContractTest {
  name: string;
  run: () => Promise<void>;
}

/** Compares as JSON: a field that is `undefined` counts as absent, and jest's sandbox has prototypes of its own. */
export function assertSame(actual: unknown, expected: unknown): void {
  assert.deepEqual(JSON.parse(JSON.stringify([actual])), JSON.parse(JSON.stringify([expected])));
}
