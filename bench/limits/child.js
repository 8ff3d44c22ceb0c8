// One case of `npm run bench -- limits`. A case sets itself up, and returns the function to measure.
import { FLOODS } from './floods.js';
import { GROWTH } from './growth.js';
import { INPUTS } from './inputs.js';
import { heapMb, removeFolders } from './support.js';

const [name, scale, url] = process.argv.slice(2);

async function measure(work) {
  gc();
  let [last, stallMs, peakMb] = [performance.now(), 0, 0];
  const look = () => {
    stallMs = Math.max(stallMs, performance.now() - last);
    peakMb = Math.max(peakMb, heapMb());
    last = performance.now();
  };
  const [start, watch] = [last, setInterval(look, 1)];
  const result = await work();
  look();
  clearInterval(watch);
  const report = typeof result === 'function' ? await result() : result;
  const figures = { ms: Number((last - start).toFixed(1)), stallMs: Math.round(stallMs), heapMb: Math.round(peakMb) };
  return { ...figures, ...(typeof report === 'object' ? report : { outcome: report }) };
}

let figures;
if (name in GROWTH) {
  // The first rounds warm the code up, which would otherwise flatter the ratio.
  const rounds = [];
  for (const size of [1, 1, 1, +scale, +scale, +scale]) rounds.push(await measure(await GROWTH[name](size)));
  figures = rounds.slice(3).sort((a, b) => a.ms - b.ms)[1];
} else figures = await measure(await { ...INPUTS, ...FLOODS }[name](url));
removeFolders();
process.stdout.write(JSON.stringify(figures), () => process.exit());
