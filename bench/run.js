// Runs the cases that are named, or all of them. `--chart <file>` also draws the main rows.
// PEERS and ONLY are patterns that choose libraries and rows.
import { writeFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';
import { parseArgs } from 'node:util';
import { bill } from './cases/bill.js';
import { criticalPath } from './cases/critical-path.js';
import { ENGINE } from './cases/engine.js';
import { features } from './cases/features.js';
import { interfaces } from './cases/interfaces.js';
import { limits } from './cases/limits.js';
import { lists } from './cases/lists.js';
import { requests } from './cases/requests.js';
import { SIDE_BY_SIDE } from './cases/side-by-side.js';
import { soak } from './cases/soak.js';
import { workers } from './cases/workers.js';
import { chartOf, figure } from './support/chart.js';
import { startMockModel } from './support/mock-model.js';
import { OURS } from './support/race.js';

const CASES = {
  bill,
  ...SIDE_BY_SIDE,
  interfaces,
  requests,
  features,
  lists,
  ...ENGINE,
  graphs: criticalPath,
  workers,
  soak,
  limits,
};
// These print their own figures, and run only when they are named.
const SCRIPTS = ['cluster', 'plans', 'routing', 'store'];
const { values: options, positionals } = parseArgs({
  allowPositionals: true,
  options: { chart: { type: 'string' }, data: { type: 'string' } },
});
const names = positionals.length ? positionals : Object.keys(CASES);
const unknown = names.find((name) => !Object.hasOwn(CASES, name) && !SCRIPTS.includes(name));
if (unknown) {
  console.error(`There is no case "${unknown}". The cases are: ${[...Object.keys(CASES), ...SCRIPTS].join(', ')}.`);
  process.exit(1);
}

console.log(`Node ${process.versions.node}, ${availableParallelism()} cores of ${cpus()[0].model}`);
const mock = await startMockModel();
const rows = [];
for (const name of names) {
  console.log(`\n[${name}]`);
  if (SCRIPTS.includes(name)) await import(`./cases/${name}.js`);
  else rows.push(...((await CASES[name](mock, options)) ?? []));
}
mock.stop();

function printTable(head, lines) {
  console.log();
  for (const cells of [head, head.map(() => '---'), ...lines]) console.log(`| ${cells.join(' | ')} |`);
}

const { true: ofAll, false: pairs } = Object.groupBy(rows, (row) => 'values' in row);
if (ofAll) {
  printTable(
    ['Case', ...Object.keys(ofAll[0].values), 'Ours ÷ best peer'],
    ofAll.map(({ label, values, ratio }) => [label, ...[...Object.values(values), ratio].map(figure)]),
  );
  const main = ofAll.filter(({ label }) => /CPU|streamed runs.*a second|kB/.test(label));
  if (options.chart) writeFileSync(options.chart, chartOf(main, OURS));
}
if (pairs) {
  printTable(
    ['Case', 'This library', 'Against', 'Its figure', 'Ratio'],
    pairs.map(({ label, ours, against, theirs }) => [
      label,
      figure(ours),
      against,
      figure(theirs),
      figure(ours / theirs),
    ]),
  );
}
