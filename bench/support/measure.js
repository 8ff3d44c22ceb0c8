export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** Wall time and this process's CPU time, in milliseconds. */
export async function measure(work) {
  globalThis.gc?.();
  const [start, cpu] = [performance.now(), process.cpuUsage()];
  await work();
  const { user, system } = process.cpuUsage(cpu);
  return { ms: performance.now() - start, cpuMs: (user + system) / 1_000 };
}

/** The median of each job, taken in turns so that drift hits them all alike. The first round only warms up. */
export async function interleave(jobs, rounds, field = 'ms') {
  const samples = jobs.map(() => []);
  for (let round = 0; round <= rounds; round++) {
    for (const [index, job] of jobs.entries()) samples[index].push((await measure(job))[field]);
  }
  return samples.map((times) => median(times.slice(1)));
}

/** The milliseconds of each job, which runs this many times in a round. */
export async function timeOfEach(times, ...jobs) {
  const repeated = jobs.map((job) => async () => {
    for (let n = 0; n < times; n++) await job();
  });
  return (await interleave(repeated, 9)).map((ms) => ms / times);
}
