import { setTimeout as sleep, setImmediate as turn } from 'node:timers/promises';
import { lastValueFrom } from 'rxjs';
import { boot } from '../support/library.js';
import { heapMb, keptMb, modelCalling, storeAt, tally, write } from './support.js';

const REPLY_MS = 200;
const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
const shopOn = (store, capacity) =>
  boot({ store, capacity, model: modelCalling('pay', REPLY_MS), loadUser: (id) => ({ id }) }, [write('pay')]);

/** Five times as many runs as may run and wait, in each of five waves. */
async function overload(store) {
  const capacity = { runs: 200, waiting: 400 };
  const { orchestrator } = await shopOn(store, capacity);
  let slowestRefusalMs = 0;
  const run = (n, start = performance.now()) =>
    orchestrator.run('Go.', { user: { id: n % 50 } }).then(
      ({ status }) => status,
      ({ code }) => ((slowestRefusalMs = Math.max(slowestRefusalMs, performance.now() - start)), code),
    );
  const wave = async () => {
    const runs = [];
    for (let n = 0; n < 5 * (capacity.runs + capacity.waiting); n++) if (runs.push(run(n)) % 20 === 0) await turn();
    return tally(await Promise.all(runs));
  };
  await wave();
  const before = keptMb();
  return async () => {
    const outcomes = [await wave(), await wave(), await wave(), await wave()];
    return () => {
      const grownMb = keptMb() - before;
      return {
        outcome: `${outcomes.at(-1)}; slowest refusal ${Math.round(slowestRefusalMs)} ms; heap ${grownMb < 0 ? '' : '+'}${grownMb.toFixed(1)} MB after four more waves`,
        isMet:
          outcomes.every((one) => /^\d+ completed, \d+ overloaded$/.test(one)) &&
          slowestRefusalMs < 50 &&
          grownMb < heapMb() / 10,
      };
    };
  };
}

/** With the default capacity, one user starts 2,000 runs at once while another runs one at a time. */
async function quietUser(store) {
  const { orchestrator } = await shopOn(store);
  const [user, busy] = [{ id: 'quiet' }, { user: { id: 'busy' } }];
  const inBackground = async () =>
    lastValueFrom(orchestrator.watch((await orchestrator.runInBackground('Go.', { user })).id, { user }));
  const ways = [() => orchestrator.run('Go.', { user }), ...(store ? [inBackground] : [])];
  const msOf = async (way, start = performance.now()) => (await way(), performance.now() - start);
  const timesOf = async (way) => [await msOf(way), await msOf(way), await msOf(way), await msOf(way), await msOf(way)];
  const usual = (await Promise.all(ways.map(timesOf))).map(median);
  return async () => {
    for (let n = 0; n < 2_000; n++) {
      (store ? orchestrator.runInBackground('Go.', busy) : orchestrator.run('Go.', busy)).catch(() => undefined);
      if (n % 100 === 0) await turn();
    }
    await sleep(10);
    const ratios = (await Promise.all(ways.map(timesOf))).map((all, index) => Math.max(...all) / usual[index]);
    const [foreground, background] = ratios.map((ratio) => ratio.toFixed(2));
    return {
      outcome: `the quiet user's slowest run took ${foreground} times its usual time${background ? `, and ${background} in the background` : ''}`,
      isMet: Math.max(...ratios) <= 2,
    };
  };
}

export const FLOODS = Object.fromEntries(
  ['without a store', 'on SQLite', 'on Postgres'].flatMap((where, index) => [
    [`five times the capacity, ${where}`, (url) => overload(index ? storeAt(url) : undefined)],
    [`one user's 2,000 runs, ${where}`, (url) => quietUser(index ? storeAt(url) : undefined)],
  ]),
);
