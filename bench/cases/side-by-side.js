// The cases that every library runs.
import { startContender } from '../support/contender.js';
import { median } from '../support/measure.js';

export const OURS = 'this library';
export const FLOOR = 'node:http loop';
const FILES = {
  [FLOOR]: 'floor',
  [OURS]: 'ours',
  runTools: 'run-tools',
  'OpenAI Agents': 'openai-agents',
  'AI SDK': 'ai-sdk',
  LangChain: 'langchain',
  Mastra: 'mastra',
};

/** The medians of each library, over rounds that they take in turns. A library that fails has only an `error`. */
async function race(mock, workload, { warmUp, leadIn, round, rounds, names = Object.keys(FILES) }) {
  const entries = await Promise.all(
    names.map(async (name) => ({ name, samples: [], ...(await startContender(FILES[name], workload, mock.baseURL)) })),
  );
  for (const options of [warmUp, ...Array(rounds).fill(round)].filter(Boolean)) {
    for (const entry of entries.filter(({ error }) => !error)) {
      // V8 drops compiled code while a process idles, and a round would measure its return.
      if (leadIn && options !== warmUp) await entry.round(leadIn);
      await mock.takeCounts();
      const { error, runs, ...sample } = await entry.round(options);
      const { requests, bytes } = await mock.takeCounts();
      entry.error = error;
      if (options !== warmUp) entry.samples.push({ ...sample, requests: requests / runs, kB: bytes / runs / 1_000 });
    }
  }
  await Promise.all(entries.map(({ stop }) => stop()));

  const summary = ({ name, error, samples }) => {
    if (error && (name === OURS || name === FLOOR)) throw new Error(`${name} failed in ${workload}: ${error}`);
    if (error) console.log(`${name} failed in ${workload}: ${error.slice(0, 200)}`);
    const medians = () => Object.keys(samples[0]).map((key) => [key, median(samples.map((sample) => sample[key]))]);
    return [name, error ? { error } : Object.fromEntries(medians())];
  };
  return Object.fromEntries(entries.map(summary));
}

function row(label, results, field, best = Math.min) {
  const values = Object.fromEntries(Object.entries(results).map(([name, result]) => [name, result[field]]));
  const { [OURS]: ours, [FLOOR]: _floor, ...peers } = values;
  return { label, values, ratio: ours / best(...Object.values(peers).filter(Number.isFinite)) };
}

const timed = (warmUpMs) => ({
  warmUp: { forMs: warmUpMs },
  leadIn: { forMs: 5_000 },
  round: { forMs: 2_000 },
  rounds: 3,
});

export const SIDE_BY_SIDE = {
  async cpu(mock) {
    const results = await race(mock, 'typical', timed(12_000));
    return [row('20 tools, 8 calls: CPU ms a run', results, 'cpuMs')];
  },
  async load(mock) {
    const results = await race(mock, 'loaded', {
      warmUp: { atOnce: 200, forMs: 3_000 },
      leadIn: { atOnce: 200, forMs: 2_000 },
      round: { atOnce: 1_000 },
      rounds: 3,
    });
    return [
      row('1,000 runs at once: runs a second', results, 'perSecond', Math.max),
      row('the same: p99 ms', results, 'p99'),
      row('the same: peak MB', results, 'peakMB'),
    ];
  },
  async calls(mock) {
    const many = await race(mock, 'calls1000', timed(4_000));
    return [row('1,000 calls in a turn: CPU ms', many, 'cpuMs')];
  },
  async growth(mock) {
    const cpuFor = async (workload) => (await race(mock, workload, { ...timed(10_000), names: [OURS] }))[OURS].cpuMs;
    const [few, many] = [await cpuFor('calls100'), await cpuFor('calls1000')];
    console.log(`CPU of 100 calls ${few.toFixed(1)} ms, of 1,000 ${many.toFixed(1)} ms: ${(many / few).toFixed(1)}x`);
  },
  async chain(mock) {
    const results = await race(mock, 'chain', { warmUp: {}, round: {}, rounds: 1 });
    return [row('chain of 4: requests', results, 'requests'), row('the same: ms', results, 'ms')];
  },
  async 'fan-out'(mock) {
    return [row('200 records: prompt kB', await race(mock, 'fanOut', { round: {}, rounds: 1 }), 'kB')];
  },
};
