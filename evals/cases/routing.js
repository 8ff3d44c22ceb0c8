// The share of queries with every gold tool in the top 5, 10 and 20, without examples and with them.
// The weights of examples were tuned on one half of the queries, which also gives the examples. This scores the other half.
// --hybrid adds all-MiniLM-L6-v2, or the embedder at EMBEDDER_BASE_URL that is named EMBEDDER_NAME.
// The folder has <set>.tools.jsonl, and <set>.queries.jsonl with { id, query, gold }. EXAMPLES is the most for one tool.
import { hash } from 'node:crypto';
import { readDataFolder } from '../support/data.js';
import { boot } from '../../bench/support/library.js';

const DEPTHS = [5, 10, 20];
const MOST_EXAMPLES = Number(process.env.EXAMPLES ?? 8);
const files = readDataFolder();
const { EMBEDDER_BASE_URL: baseURL, EMBEDDER_NAME: name } = process.env;
const embedder = !process.argv.includes('--hybrid')
  ? undefined
  : baseURL
    ? { baseURL, name }
    : (await import('../support/local-embedder.js')).embedder;

const isTunedOn = ({ id }) => parseInt(hash('sha256', String(id)).slice(0, 8), 16) % 2 === 0;
const sets = [...files.keys()].flatMap((file) => /(.*)\.queries$/.exec(file)?.[1] ?? []);
const catalogueOf = (set) => (files.has(`${set}.tools`) ? set : set.split('-')[0]);

async function sharesOf(tools, queries) {
  const { orchestrator, close } = await boot({ routing: { embedder } }, tools);
  const worstRanks = [];
  for (const { query, gold } of queries) {
    const names = await orchestrator.selectTools(query);
    worstRanks.push(Math.max(...gold.map((tool) => names.indexOf(tool) + 1 || Infinity)));
  }
  await close();
  return DEPTHS.map((depth) => (100 * worstRanks.filter((rank) => rank <= depth).length) / queries.length);
}

const rows = {};
for (const set of sets) {
  const tools = files.get(`${catalogueOf(set)}.tools`).map(({ returns, ...tool }) => ({
    ...tool,
    returns: Array.isArray(returns) ? { properties: Object.fromEntries(returns.map((field) => [field, {}])) } : returns,
    handler() {},
  }));
  const scored = files.get(`${set}.queries`).filter((query) => !isTunedOn(query));
  const texts = new Set(scored.map(({ query }) => query));
  const spare = sets
    .filter((other) => catalogueOf(other) === catalogueOf(set))
    .flatMap((other) => files.get(`${other}.queries`));
  const examples = Map.groupBy(
    spare.filter((one) => isTunedOn(one) && one.gold.length === 1 && !texts.has(one.query)),
    ({ gold }) => gold[0],
  );
  const withExamples = tools.map((tool) => ({
    ...tool,
    examples: examples
      .get(tool.name)
      ?.slice(0, MOST_EXAMPLES)
      .map(({ query }) => query),
  }));
  rows[set] = [...(await sharesOf(tools, scored)), ...(await sharesOf(withExamples, scored))];
}

const all = Object.values(rows);
rows.mean = all[0].map((_, column) => all.reduce((sum, row) => sum + row[column], 0) / all.length);
console.log(''.padEnd(16) + 'without examples'.padStart(24) + 'with examples'.padStart(24));
console.log(''.padEnd(16) + [...DEPTHS, ...DEPTHS].map((depth) => `top ${depth}`.padStart(8)).join(''));
for (const [set, row] of Object.entries(rows))
  console.log(set.padEnd(16) + row.map((share) => share.toFixed(1).padStart(8)).join(''));
