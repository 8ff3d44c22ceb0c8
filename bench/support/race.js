import { startContender } from './contender.js';
import { median } from './measure.js';

export const OURS = 'this library';

/** The medians of each library, over rounds that they take in turns. A library that fails has only an `error`. */
export async function race(mock, workload, files, { warmUp, leadIn, round, rounds }) {
  const entries = await Promise.all(
    Object.entries(files).map(async ([name, file]) => ({
      name,
      samples: [],
      ...(await startContender(file, workload, mock.baseURL)),
    })),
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
    if (error && name === OURS) throw new Error(`${name} failed in ${workload}: ${error}`);
    if (error) console.log(`${name} failed in ${workload}: ${error.slice(0, 200)}`);
    const medians = () => Object.keys(samples[0]).map((key) => [key, median(samples.map((sample) => sample[key]))]);
    return [name, error ? { error } : Object.fromEntries(medians())];
  };
  return Object.fromEntries(entries.map(summary));
}
