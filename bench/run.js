// Runs the cases that are named, or all of them. `--chart <file>` also draws the main rows.
import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { criticalPath } from './cases/critical-path.js';
import { limits } from './cases/limits.js';
import { OURS, SIDE_BY_SIDE } from './cases/side-by-side.js';
import { soak } from './cases/soak.js';
import { workers } from './cases/workers.js';
import { chartOf, figure } from './support/chart.js';
import { startMockModel } from './support/mock-model.js';

const CASES = { ...SIDE_BY_SIDE, graphs: criticalPath, workers, soak, limits };
const { values: options, positionals } = parseArgs({ allowPositionals: true, options: { chart: { type: 'string' } } });
const names = positionals.length ? positionals : Object.keys(CASES);
const unknown = names.find((name) => !Object.hasOwn(CASES, name));
if (unknown) {
  console.error(`There is no case "${unknown}". The cases are: ${Object.keys(CASES).join(', ')}.`);
  process.exit(1);
}

console.log(`Node ${process.versions.node}, ${availableParallelism()} cores of ${cpus()[0].model}`);
const mock = await startMockModel();
const rows = [];
for (const name of names) {
  console.log(`\n[${name}]`);
  rows.push(...((await CASES[name](mock)) ?? []));
}
mock.stop();

if (rows.length > 0) {
  const line = (cells) => console.log(`| ${cells.join(' | ')} |`);
  const head = ['Case', ...Object.keys(rows[0].values), 'Ours ÷ best peer'];
  console.log();
  line(head);
  line(head.map(() => '---'));
  for (const { label, values, ratio } of rows) line([label, ...[...Object.values(values), ratio].map(figure)]);
  const main = rows.filter(({ label }) => /CPU|a second|kB/.test(label));
  if (options.chart) writeFileSync(options.chart, chartOf(main, OURS));
}
