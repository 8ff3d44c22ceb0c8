// The process that is killed at every commit at once. Each run's store stops answering just before or just after one
// commit of its own, and when every run has got that far, the process kills itself.
import { appendFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { boot } from '../../bench/support/library.js';
import { readLedger } from '../cluster/support/instance.js';

const { scenario: name, place, ledger, isSecond } = JSON.parse(process.argv[2]);
const scenario = await import(`./${name}.js`);
const store = place.startsWith('postgres')
  ? (await import('../../dist/esm/store/postgres/index.js')).postgresStore(place)
  : (await import('../../dist/esm/store/sqlite/index.js')).sqliteStore(place);

const trials = new Map();
const runs = new Map();
const [create, append] = [store.create.bind(store), store.append.bind(store)];
store.create = (run, facts) => (runs.set(run.id, trials.get(run.userId)), create(run, facts));
store.append = async (commit) => {
  const trial = runs.get(commit.id);
  const isStop = (side) =>
    trial.points++ === trial.stopAt ||
    commit.facts.some(({ type, tool }) => `${side} ${type} ${tool}` === trial.stopAt);
  const passPoint = (side) => trial && isStop(side) && new Promise(() => trial.stop());
  await passPoint('before');
  const isAdded = await append(commit);
  await passPoint('after');
  return isAdded;
};
// A commit that never ends must not keep the other runs from theirs.
Object.defineProperty(store, 'concurrency', { value: 100_000 });

const entries = readLedger(ledger);
const note = (entry) => (entries.push(entry), appendFileSync(ledger, `${JSON.stringify(entry)}\n`));
const world = { note, entries };
const { orchestrator, close } = await boot(
  { store, capacity: { runs: 100_000 }, ...scenario.options },
  scenario.tools(world),
);
world.orchestrator = orchestrator;

/** Gives the number of points at which it could have been stopped. */
async function play(index, stopAt) {
  const user = { id: `${index} ${stopAt}` };
  const { promise: stopped, resolve: stop } = Promise.withResolvers();
  const trial = { points: 0, stopAt, stop };
  trials.set(user.id, trial);
  note({ trial: user.id, index });
  await Promise.race([stopped, scenario.play(scenario.cases[index], user, world)]);
  return trial.points;
}

if (isSecond) {
  const runs = [];
  const finish = async ({ trial, index }) => {
    const user = { id: trial };
    const [{ id }] = await orchestrator.listRuns({ user });
    const atRest = async () => {
      for (; ; await sleep(200)) {
        const run = await orchestrator.get(id, { user });
        if (run.status !== 'running') return run;
      }
    };
    runs.push({ index, run: await scenario.finish(scenario.cases[index], user, world, atRest) });
  };
  await Promise.all(entries.flatMap((entry) => (entry.trial ? finish(entry) : [])));
  await close();
  process.send(runs, () => process.exit());
} else {
  const counts = await Promise.all(scenario.cases.map((_case, index) => play(index, -1)));
  // Facts are committed in batches, so the same run can take a few more commits the next time.
  const stopsAmong = (count) => [...Array(count + 4).keys(), ...(scenario.stops ?? [])];
  await Promise.all(counts.flatMap((count, index) => stopsAmong(count).map((at) => play(index, at))));
  process.kill(process.pid, 'SIGKILL');
}
