// The cases that every library runs.
import { OURS, race } from '../support/race.js';

const FLOOR = 'node:http loop';
const LIBRARIES = {
  [FLOOR]: 'contenders/floor',
  [OURS]: 'contenders/ours',
  runTools: 'contenders/run-tools',
  'OpenAI Agents': 'contenders/openai-agents',
  'AI SDK': 'contenders/ai-sdk',
  LangChain: 'contenders/langchain',
  Mastra: 'contenders/mastra',
};
const peers = new RegExp(process.env.PEERS ?? '');
const FILES = Object.fromEntries(
  Object.entries(LIBRARIES).filter(([name]) => name === FLOOR || name === OURS || peers.test(name)),
);

const raceAll = (mock, workload, options) => race(mock, workload, FILES, options);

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

async function underLoad(mock, workload, label) {
  const results = await raceAll(mock, workload, {
    warmUp: { atOnce: 200, forMs: 3_000 },
    leadIn: { atOnce: 200, forMs: 2_000 },
    round: { atOnce: 1_000 },
    rounds: 3,
  });
  return [
    row(`${label}: runs a second`, results, 'perSecond', Math.max),
    row('the same: p99 ms', results, 'p99'),
    row('the same: peak MB', results, 'peakMB'),
  ];
}

export const SIDE_BY_SIDE = {
  async cpu(mock) {
    const results = await raceAll(mock, 'typical', timed(12_000));
    return [row('20 tools, 8 calls: CPU ms a run', results, 'cpuMs')];
  },
  load: (mock) => underLoad(mock, 'loaded', '1,000 streamed runs at once'),
  'load-whole': (mock) => underLoad(mock, 'whole', '1,000 runs at once, not streamed'),
  async calls(mock) {
    const many = await raceAll(mock, 'calls1000', timed(4_000));
    return [row('1,000 calls in a turn: CPU ms', many, 'cpuMs')];
  },
  async growth(mock) {
    const cpuFor = async (workload) => (await race(mock, workload, { [OURS]: FILES[OURS] }, timed(10_000)))[OURS].cpuMs;
    const [few, many] = [await cpuFor('calls100'), await cpuFor('calls1000')];
    console.log(`CPU of 100 calls ${few.toFixed(1)} ms, of 1,000 ${many.toFixed(1)} ms: ${(many / few).toFixed(1)}x`);
  },
  async chain(mock) {
    const results = await raceAll(mock, 'chain', { warmUp: {}, round: {}, rounds: 1 });
    return [row('chain of 4: requests', results, 'requests'), row('the same: ms', results, 'ms')];
  },
  async 'fan-out'(mock) {
    return [row('200 records: prompt kB', await raceAll(mock, 'fanOut', { round: {}, rounds: 1 }), 'kB')];
  },
};
