// Runs each hostile input, and each input that could grow faster than its job, in a child with a capped heap.
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { startPostgres } from '../../test/cluster/support/postgres-server.js';
import { FLOODS } from '../limits/floods.js';
import { GROWTH } from '../limits/growth.js';
import { INPUTS } from '../limits/inputs.js';

const [MOST_STALL_MS, MOST_GROWTH] = [250, 15];
// V8 keeps the code of each validator for a while, which would look like a leak.
const NODE = [
  '--no-compilation-cache',
  '--max-old-space-size=1024',
  '--expose-gc',
  '--no-warnings',
  join(import.meta.dirname, '../limits/child.js'),
];

export async function limits() {
  const chosen = (cases) => Object.keys(cases).filter((name) => new RegExp(process.env.ONLY ?? '', 'i').test(name));
  const postgres = await startPostgres();
  const run = async (name, scale = 1) => {
    const url = name.includes('Postgres') ? await postgres.newDatabase() : '';
    return promisify(execFile)(process.execPath, [...NODE, name, scale, url], { timeout: 300_000 }).then(
      ({ stdout }) => JSON.parse(stdout),
      ({ signal, stderr }) => ({ failure: signal ?? stderr.trim().split('\n').slice(0, 12).join(' ') }),
    );
  };
  const line = (isMet, ...cells) => {
    if (!isMet) process.exitCode = 1;
    console.log(`| ${cells.join(' | ')}${isMet ? '' : ' **missed**'} |`);
  };

  try {
    console.log('| Input | ms | Longest stall, ms | Peak heap, MB | Outcome |\n| --- | --- | --- | --- | --- |');
    for (const name of chosen({ ...INPUTS, ...FLOODS })) {
      const { ms, stallMs, heapMb, outcome, isMet = true, failure } = await run(name);
      line(isMet && stallMs < MOST_STALL_MS, name, ms, stallMs, heapMb, failure ?? outcome);
    }
    console.log(
      '\n| Growth | ms | At 10 times the size | Longest stall, ms | Ratio |\n| --- | --- | --- | --- | --- |',
    );
    for (const name of chosen(GROWTH)) {
      const [small, large] = [await run(name), await run(name, 10)];
      const ratio = large.ms / small.ms;
      const failure = small.failure ?? large.failure;
      line(
        ratio <= MOST_GROWTH && large.stallMs < MOST_STALL_MS,
        name,
        small.ms,
        large.ms,
        large.stallMs,
        failure ?? ratio.toFixed(1),
      );
    }
  } finally {
    await postgres.remove();
  }
}
