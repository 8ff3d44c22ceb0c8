// Many runs over real sockets, some with failing or hanging tools, a failing model or a cancel. Nothing may pile up.
import assert from 'node:assert/strict';
import { createHook } from 'node:async_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { boot } from '../support/library.js';
import { WORKLOADS } from '../support/workloads.js';

const [STAGES, RUNS_A_STAGE, AT_ONCE] = [5, 20_000, 50];

/** Counts the timers that are pending, also those that do not keep the process alive. */
function countTimers() {
  const pending = new Set();
  const hook = createHook({
    init: (id, type) => type === 'Timeout' && pending.add(id),
    destroy: (id) => void pending.delete(id),
  });
  return { pending, hook: hook.enable() };
}

export async function soak({ baseURL }) {
  const tools = WORKLOADS.typical.tools.map(({ schema, handler, ...tool }) => ({
    ...tool,
    parameters: schema,
    resilience: { timeoutMs: 50, retry: { maxAttempts: 2, delayMs: 1 } },
    handler(args, { user, attempt }) {
      if (args.id > 0 || attempt > 1) return handler(args);
      if (user.fault === 'tool throws') throw Object.assign(new Error('Connection lost.'), { code: 'ECONNRESET' });
      if (user.fault === 'cancel in a tool') user.cancel();
      return user.fault === 'tool hangs' ? new Promise(() => undefined) : handler(args);
    },
  }));
  const { orchestrator, close } = await boot({ model: { name: 'typical', baseURL, maxRetries: 0 } }, tools);
  const FAULTS = ['tool throws', 'tool hangs', 'cancel in a tool', 'cancel in a request', 'model fails'];
  const endings = {};

  async function runOne(number) {
    const fault = FAULTS[number % 25];
    const controller = new AbortController();
    const user = { id: number, fault, cancel: () => controller.abort() };
    if (fault === 'cancel in a request') setImmediate(user.cancel);
    const model = fault === 'model fails' ? { name: 'no such script' } : undefined;
    const run = await orchestrator.run('Go.', { user, model, signal: controller.signal }).catch((error) => error.run);
    endings[run.status] = (endings[run.status] ?? 0) + 1;
  }

  async function runMany(count) {
    let started = 0;
    const lane = async () => {
      while (started < count) await runOne(started++);
    };
    await Promise.all(Array.from({ length: AT_ONCE }, lane));
  }

  const table = {};
  for (let stage = 1; stage <= STAGES; stage++) {
    // The hook slows everything, so it watches only the end of each stage.
    await runMany(RUNS_A_STAGE - 500);
    const { pending, hook } = countTimers();
    await runMany(500);
    await sleep(1_500);
    hook.disable();
    globalThis.gc();
    table[stage * RUNS_A_STAGE] = {
      'heap MB': Number((process.memoryUsage().heapUsed / 1e6).toFixed(1)),
      'timers left': pending.size,
      sockets: process.report.getReport().libuv.filter(({ type }) => type === 'tcp').length,
    };
  }
  await close();
  assert.deepEqual(Object.keys(endings).sort(), ['cancelled', 'completed', 'failed']);
  console.log('Runs by their end:', endings);
  console.table(table);
}
