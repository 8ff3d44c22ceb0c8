// The share of queries with every gold tool in the top 5, 10 and 20. --hybrid adds all-MiniLM-L6-v2.
import { readDataFolder } from './support/data.js';
import { boot } from './support/library.js';

const DEPTHS = [5, 10, 20];
const files = readDataFolder();
const { embedder } = process.argv.includes('--hybrid') ? await import('./support/local-embedder.js') : {};

const rows = {};
for (const [file, queries] of [...files].filter(([name]) => name.endsWith('.queries'))) {
  const set = file.replace('.queries', '');
  const tools = (files.get(`${set}.tools`) ?? files.get(`${set.split('-')[0]}.tools`)).map(({ returns, ...tool }) => ({
    ...tool,
    returns: Array.isArray(returns) ? { properties: Object.fromEntries(returns.map((field) => [field, {}])) } : returns,
    handler() {},
  }));
  const { orchestrator, close } = await boot({ routing: { embedder } }, tools);
  const worstRanks = [];
  for (const { query, gold } of queries) {
    const names = await orchestrator.selectTools(query);
    worstRanks.push(Math.max(...gold.map((name) => names.indexOf(name) + 1 || Infinity)));
  }
  await close();
  rows[set] = DEPTHS.map((depth) => (100 * worstRanks.filter((rank) => rank <= depth).length) / queries.length);
}

const sets = Object.values(rows);
rows.mean = DEPTHS.map((_, column) => sets.reduce((sum, row) => sum + row[column], 0) / sets.length);
console.log(''.padEnd(16) + DEPTHS.map((depth) => `top ${depth}`.padStart(8)).join(''));
for (const [set, row] of Object.entries(rows))
  console.log(set.padEnd(16) + row.map((share) => share.toFixed(1).padStart(8)).join(''));
