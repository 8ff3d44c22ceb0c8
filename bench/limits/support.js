import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { map, timer } from 'rxjs';
import { postgresStore } from '../../dist/esm/store/postgres/index.js';
import { sqliteStore } from '../../dist/esm/store/sqlite/index.js';

export const user = { id: 'u1' };
export const heapMb = () => process.memoryUsage().heapUsed / 1e6;
export const keptMb = () => (gc(), heapMb());
export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

export const read = (name, handler = () => true, more = {}) => ({
  name,
  effect: 'read',
  parameters: { type: 'object' },
  handler,
  ...more,
});
export const write = (name, handler, more = {}) => read(name, handler, { effect: 'write', ...more });

/** About 80 bytes each, as JSON. */
export const rowsOf = (count) =>
  times(count, (id) => ({ id, status: id % 2 ? 'late' : 'done', name: `Customer ${id}`, total: id / 4, tags: ['a'] }));

const folders = [];
export const newFile = () => join(folders[folders.push(mkdtempSync(join(tmpdir(), 'limits-'))) - 1], 'runs.sqlite');
export const removeFolders = () => folders.forEach((folder) => rmSync(folder, { recursive: true }));
export const storeAt = (url) => (url ? postgresStore(url) : sqliteStore(newFile()));

/** Calls `tool` and then answers, taking `ms` for each reply. */
export const modelCalling = (tool, ms) => ({
  stream: ({ messages }) =>
    timer(ms).pipe(
      map(() =>
        messages.length > 1
          ? { type: 'reply', text: 'Done.', calls: [] }
          : { type: 'reply', text: '', calls: [{ name: tool, arguments: '{}' }] },
      ),
    ),
});

export const tally = (words) =>
  Array.from(
    Map.groupBy(words, (word) => word),
    ([word, all]) => `${all.length} ${word}`,
  ).join(', ');

/** How the calls of a run ended. A case that did not do its work must not pass for a quick one. */
export function expecting(expected, { calls }) {
  const outcome = tally(calls.map(({ status, error }) => error?.code ?? status));
  assert.match(outcome, expected);
  return outcome;
}
