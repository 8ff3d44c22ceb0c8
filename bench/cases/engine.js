// The engine alone, with a scripted model in the same process, against a stated floor or against itself.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { of } from 'rxjs';
import { z } from 'zod';
import { sqliteStore } from '../../dist/esm/store/sqlite/index.js';
import { boot } from '../support/library.js';
import { interleave, median, timeOfEach } from '../support/measure.js';

const listOf = (count, make) => Array.from({ length: count }, (_, n) => make(n));
const repeated = (times, job) => async () => {
  for (let n = 0; n < times; n++) await job();
};
const cpuOfEach = async (times, ...jobs) =>
  (
    await interleave(
      jobs.map((job) => repeated(times, job)),
      7,
      'cpuMs',
    )
  ).map((ms) => ms / times);

const parameters = z.object({ id: z.number() });
const tool = (name, effect, handler) => ({ name, effect, parameters, handler });

function modelThatCalls(names, text = 'Done.') {
  const calls = names.map((name, id) => ({ name, arguments: JSON.stringify({ id }) }));
  const reply = ({ messages }) =>
    calls.length && messages.at(-1).role === 'user' ? { text: '', calls } : { text, calls: [] };
  return { stream: (request) => of({ type: 'reply', ...reply(request) }) };
}

async function inFolder(work) {
  const folder = mkdtempSync(join(tmpdir(), 'bench-'));
  return work((name) => sqliteStore(join(folder, name))).finally(() => rmSync(folder, { recursive: true }));
}

async function resultsOf(label, rows) {
  const model = modelThatCalls(listOf(8, () => 'list'));
  const { orchestrator, close } = await boot({ model }, [tool('list', 'read', () => rows)]);
  const [ours, theirs] = await cpuOfEach(
    100,
    async () => assert.equal((await orchestrator.run('Go.')).calls[7].result.length, rows.length),
    () => listOf(8, () => JSON.stringify(rows)),
  );
  await close();
  return { label: `${label}: CPU ms`, ours, against: 'one JSON.stringify of each', theirs };
}

class Entity {}

async function results() {
  const rows = listOf(1_000, (id) => ({
    id,
    customer: `Customer ${id}`,
    city: 'Shanghai',
    total: id * 1.5,
    isPaid: id % 3 > 0,
  }));
  const entities = rows.map((row) => Object.assign(new Entity(), row));
  return [
    await resultsOf('eight results of 1,000 rows', rows),
    await resultsOf('the same, as class instances', entities),
  ];
}

const sqlite = () =>
  inFolder(async (storeAt) => {
    const model = modelThatCalls([...listOf(7, () => 'look'), 'pay']);
    const tools = [tool('look', 'read', (args) => args), tool('pay', 'write', (args) => args)];
    const apps = [await boot({ model, store: storeAt('runs') }, tools), await boot({ model }, tools)];
    const runOn =
      ({ orchestrator }) =>
      async (id = 1) =>
        assert.equal((await orchestrator.run('Go.', { user: { id } })).calls[7].status, 'ok');
    const [ours, theirs] = await cpuOfEach(1_000, ...apps.map(runOn));
    const [ms, bareMs] = await timeOfEach(
      20,
      ...apps.map((app) => () => Promise.all(listOf(50, (id) => runOn(app)(id)))),
    );
    for (const { close } of apps) await close();
    return [
      { label: '7 reads and a write, on SQLite: CPU ms', ours, against: 'the same without a store', theirs },
      { label: '50 such runs at once: ms', ours: ms, against: 'the same without a store', theirs: bareMs },
    ];
  });

const conversation = () =>
  inFolder(async (storeAt) => {
    const { orchestrator, close } = await boot({ model: modelThatCalls([], 'x'.repeat(400)), store: storeAt('runs') });
    const say = (conversationId) => orchestrator.run('y'.repeat(200), { user: { id: 1 }, conversationId });
    await repeated(2_000, () => say('long'))();
    let count = 0;
    const [ours, theirs] = await cpuOfEach(
      200,
      () => say('long'),
      () => say(`short ${Math.floor(count++ / 5)}`),
    );
    await close();
    return [{ label: 'a message in a stored conversation of 2,000: CPU ms', ours, against: 'in one of 5', theirs }];
  });

const doubts = () =>
  inFolder(async (storeAt) => {
    let id = 0;
    const calls = () => listOf(10, () => ({ name: 'wire', arguments: JSON.stringify({ id: ++id }) }));
    const stream = ({ messages }) =>
      of({ type: 'reply', text: 'Done.', calls: messages.at(-1).content === 'Wire.' ? calls() : [] });
    const wire = { ...tool('wire', 'write', () => Promise.reject(new Error('reset'))), resilience: { breaker: false } };
    const { orchestrator, close } = await boot({ model: { stream }, store: storeAt('runs') }, [wire]);
    const say = (text, count) => orchestrator.run(text, { user: { id: 1 }, conversationId: `${count}` });
    const counts = [1_500, 150];

    for (const count of counts)
      for (let made = 0; made < count;)
        made += (await say('Wire.', count)).calls.filter(({ status }) => status === 'unknown').length;
    const [ours, theirs] = await cpuOfEach(20, ...counts.map((count) => () => say('Hello.', count)));
    await close();
    return [{ label: 'a message after 1,500 unknown writes: CPU ms', ours, against: 'after 150', theirs }];
  });

/** The median of what each script prints, each time in a new process that has loaded Nest. */
function inNewProcesses(...scripts) {
  const nest = "await import('reflect-metadata'); await import('@nestjs/common'); await import('@nestjs/core');";
  const time = (script) => {
    const source = `${nest} const start = performance.now(); ${script}; console.log(performance.now() - start);`;
    return Number(execFileSync(process.execPath, ['--input-type=module', '-e', source], { cwd: import.meta.dirname }));
  };
  const rounds = listOf(7, () => scripts.map(time));
  return scripts.map((_, index) => median(rounds.map((round) => round[index])));
}

function importing() {
  const [ours, theirs] = inNewProcesses("await import('../../dist/esm/index.js')", "await import('ai')");
  return [{ label: 'importing the package: ms', ours, against: 'importing ai', theirs }];
}

function booting() {
  const tools = `const { z } = await import('zod');
    const tools = Array.from({ length: 5_000 }, (_, n) => ({ name: 'tool' + n, description: 'Looks up record ' + n, effect: 'read',
      schema: z.object({ id: z.number(), ['query' + n]: z.string() }), handler: () => n }))`;
  const create = (file) =>
    `${tools}; await (await import('../contenders/${file}.js')).create({ baseURL: 'http://127.0.0.1', model: 'mock', tools })`;
  const [ours, theirs] = inNewProcesses(create('ours'), create('run-tools'));
  return [
    { label: 'import and boot with 5,000 zod tools: ms', ours, against: 'runTools, which only converts them', theirs },
  ];
}

export const ENGINE = { results, sqlite, conversation, doubts, import: importing, boot: booting };
