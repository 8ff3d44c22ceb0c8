// One library with one workload, in a process of its own. It refuses to report runs that did not do the whole job.
import assert from 'node:assert/strict';
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { measure } from './measure.js';
import { SCRIPTS } from './scripts.js';
import { WORKLOADS } from './workloads.js';

const NO_TELEMETRY = {
  OPENAI_AGENTS_DISABLE_TRACING: '1',
  LANGSMITH_TRACING: 'false',
  LANGCHAIN_TRACING_V2: 'false',
  MASTRA_TELEMETRY_DISABLED: '1',
  DO_NOT_TRACK: '1',
};

/** `file` is a module under `bench`, with `#name` if its export is not `create`. */
export async function startContender(file, workload, baseURL) {
  // Nothing else of the environment goes along, so no key or proxy can turn a library to another host.
  const child = fork(import.meta.filename, [file, workload, baseURL], { env: NO_TELEMETRY, execArgv: [] });
  const died = once(child, 'exit').then(([code]) => [{ error: `exited with ${code}` }]);
  const answer = async () => (await Promise.race([once(child, 'message'), died]))[0];
  const { error } = await answer();
  if (error) throw new Error(`${file} ${error}`);
  return {
    /** Starts `atOnce` runs together, again and again until `forMs` have passed. */
    round: (options) => (child.send(options), answer()),
    stop: () => (child.kill(), died),
  };
}

function keepToLoopback() {
  const { fetch } = globalThis;
  globalThis.fetch = (target, init) => {
    const url = String(target.url ?? target);
    return url.startsWith('http://127.0.0.1:')
      ? fetch(target, init)
      : Promise.reject(new Error(`${url} is not on loopback.`));
  };
}

async function bootEmptyNest() {
  await import('reflect-metadata');
  const [{ Module }, { NestFactory }] = await Promise.all([import('@nestjs/common'), import('@nestjs/core')]);
  class App {}
  Module({})(App);
  await NestFactory.createApplicationContext(App, { logger: false });
}

async function serve(file, workload, baseURL) {
  keepToLoopback();
  const { tools, calls, stream = true } = WORKLOADS[workload];
  const answer = SCRIPTS[workload].turns.at(-1).text;
  let made = 0;
  const counted = tools.map((tool) => ({ ...tool, handler: async (args) => (made++, tool.handler(args)) }));
  const model = file === 'contenders/ours' && SCRIPTS[`${workload}-plan`] ? `${workload}-plan` : workload;
  const [path, name = 'create'] = file.split('#');
  // A user of any library has Nest in the process too.
  if (file !== 'contenders/ours') await bootEmptyNest();
  const ask = await (await import(`../${path}.js`))[name]({ baseURL, model, tools: counted, stream });

  async function round({ atOnce = 1, forMs = 0 }) {
    const times = [];
    made = 0;
    const { ms, cpuMs } = await measure(async () => {
      const end = performance.now() + forMs;
      do {
        const start = performance.now();
        const runOnce = async () => {
          assert.equal(await ask('Look up the late orders.'), answer);
          times.push(performance.now() - start);
        };
        await Promise.all(Array.from({ length: atOnce }, runOnce));
      } while (performance.now() < end);
    });
    const runs = times.length;
    assert.equal(made, runs * calls);
    const p99 = times.sort((a, b) => a - b)[Math.ceil(runs * 0.99) - 1];
    const peakMB = process.resourceUsage().maxRSS / 1_024;
    return { runs, cpuMs: cpuMs / runs, ms: ms / runs, perSecond: (runs / ms) * 1_000, p99, peakMB };
  }

  const report = (result) => process.send(result);
  process.on('message', (options) => void round(options).then(report, ({ message }) => report({ error: message })));
  process.on('disconnect', () => process.exit());
  report({});
}

if (process.argv[1] === import.meta.filename) await serve(...process.argv.slice(2));
