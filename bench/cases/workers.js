// How long the event loop stalls while tools compute, with and without the worker pool.
import assert from 'node:assert/strict';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { boot, WorkerPool } from '../support/library.js';
import spin from './busy-loop.js';

export async function workers() {
  const file = new URL('busy-loop.js', import.meta.url);
  const tool = (name, handler) => ({ name, effect: 'read', parameters: { type: 'object' }, handler });
  const { orchestrator, app, close } = await boot({}, [
    tool('on_the_loop', spin),
    tool('in_a_worker', (args, call) => app.get(WorkerPool).run(file, args, call)),
  ]);
  for (const name of ['on_the_loop', 'in_a_worker']) {
    const steps = [200, 201, 202, 203].map((ms) => ({ tool: name, args: { ms } }));
    await orchestrator.runPlan({ steps });
    const delay = monitorEventLoopDelay({ resolution: 1 });
    delay.enable();
    await sleep(10);
    const { calls } = await orchestrator.runPlan({ steps });
    await sleep(10);
    delay.disable();
    assert.ok(calls.every(({ status }) => status === 'ok'));
    console.log(`Four tools of 200 ms ${name}: the event loop stalls for at most ${(delay.max / 1e6).toFixed(0)} ms.`);
  }
  await close();
}
