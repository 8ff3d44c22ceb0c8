// Sends each gold plan as one run_plan, against mock tools, and checks the arguments that every call received.
// The folder has <set>.jsonl, with { id, query, calls, schemaIssues? },
// and <set>.tools.jsonl, with { name, description, parameters, output }.
import { isDeepStrictEqual } from 'node:util';
import { readDataFolder } from '../support/data.js';
import { boot, runsPlan, scriptedModel } from '../../bench/support/library.js';

const REFERENCE = /\$\{(call_\d+)\.result([^}]*)\}/g;
let serial = 0;

/** Each mock value is different, so that an argument from the wrong call or field shows. */
function mockOf(schema = {}) {
  if (schema.properties)
    return Object.fromEntries(Object.entries(schema.properties).map(([key, field]) => [key, mockOf(field)]));
  if (schema.enum) return schema.enum[0];
  const makers = {
    array: () => [mockOf(schema.items), mockOf(schema.items)],
    object: () => ({ key: ++serial }),
    integer: () => ++serial,
    number: () => ++serial + 0.5,
    boolean: () => true,
  };
  // Text is a date, since some parameters that take a result's text ask for that format.
  return makers[schema.type]?.() ?? new Date(++serial * 86_400_000).toISOString().slice(0, 10);
}

/** Resolves references without the library. */
function expectedValue(value, results) {
  if (Array.isArray(value)) return value.map((item) => expectedValue(item, results));
  if (value && typeof value === 'object') {
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, expectedValue(item, results)]));
  }
  if (typeof value !== 'string') return value;
  const valueAt = (id, path) => (path.match(/[^.[\]]+/g) ?? []).reduce((at, key) => at[key], results[id]);
  const [first] = value.matchAll(REFERENCE);
  if (first?.[0] === value) return valueAt(first[1], first[2]);
  return value.replace(REFERENCE, (_, id, path) => {
    const found = valueAt(id, path);
    return typeof found === 'string' ? found : JSON.stringify(found);
  });
}

/** The value in the schema's type. Throws where that would lose something. */
function converted(value, schema = {}) {
  const actual = Array.isArray(value)
    ? 'array'
    : Number.isInteger(value) && schema.type === 'integer'
      ? 'integer'
      : typeof value;
  if (value === null) return value;
  if (schema.type === 'string' && (actual === 'number' || actual === 'boolean')) return String(value);
  if (schema.type && schema.type !== actual) throw new Error(`${actual} to ${schema.type}`);
  if (actual === 'array') return value.map((item) => converted(item, schema.items));
  if (actual !== 'object') return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, item]) => [key, converted(item, schema.properties?.[key])]),
  );
}

function depthOf(calls) {
  const depths = {};
  for (const { id, args } of calls) {
    depths[id] = 1 + Math.max(0, ...Array.from(JSON.stringify(args).matchAll(REFERENCE), ([, other]) => depths[other]));
  }
  return Math.max(...Object.values(depths));
}

function verdictOn(plan, run, tools, received) {
  const results = Object.fromEntries(run.calls.map(({ step, result }) => [step, result]));
  for (const { id, tool, args } of plan.calls) {
    const call = run.calls.find(({ step }) => step === id) ?? run.calls[0];
    let expected;
    try {
      expected = converted(expectedValue(args, results), tools.get(tool).parameters);
    } catch (error) {
      return call.error?.code === 'invalid_arguments' && call.attempts === 0 ? `refused: ${error.message}` : 'wrong';
    }
    if (!isDeepStrictEqual(received.get(call.id), expected)) {
      console.log(`${plan.id} ${id}: ${call.error?.message ?? JSON.stringify(received.get(call.id))}`);
      return 'wrong';
    }
  }
  return run.turns === 2 ? 'right, in 2 requests' : 'wrong';
}

const files = readDataFolder();
const verdicts = [];
const loopRequests = [];
for (const [name, plans] of [...files].filter(([file]) => !file.endsWith('.tools'))) {
  const tools = new Map(files.get(`${name}.tools`).map((tool) => [tool.name, tool]));
  for (const plan of plans) {
    loopRequests.push(depthOf(plan.calls) + 1);
    if (plan.schemaIssues) continue;
    const received = new Map();
    const definitions = Array.from(
      new Set(plan.calls.map(({ tool }) => tools.get(tool))),
      ({ name, description, parameters, output }) => {
        const handler = (args, { callId }) => received.set(callId, args) && mockOf(output);
        return { name, description, parameters, returns: output, effect: 'read', handler };
      },
    );
    const { orchestrator, close } = await boot({ model: scriptedModel([runsPlan(plan.calls), 'Done.']) }, definitions);
    verdicts.push(verdictOn(plan, await orchestrator.run(plan.query), tools, received));
    await close();
  }
}

console.log(`${verdicts.length} plans without schemaIssues, of ${loopRequests.length}:`);
for (const [verdict, all] of Map.groupBy(
  verdicts.sort((a, b) => b.localeCompare(a)),
  String,
))
  console.log(`${String(all.length).padStart(5)} ${verdict}`);
const mean = loopRequests.reduce((sum, count) => sum + count) / loopRequests.length;
console.log(
  `A parallel-calling loop needs ${mean.toFixed(2)} requests on average (the depth of each gold plan, plus one).`,
);
process.exitCode = verdicts.includes('wrong') ? 1 : 0;
