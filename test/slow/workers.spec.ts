import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { jest } from '@jest/globals';
import { WorkerPool } from 'nestjs-tool-orchestrator';
import { boot, read, rejectionOf, statusesOf, write } from '../support/boot.js';
import { advance, freezeTime } from '../support/time.js';

const FILE = resolve('test/fixtures/worker-tasks.js');
const ONCE = { resilience: { retry: false } };

async function bootWorkers(spinning = {}, declare = read) {
  const counter = new Int32Array(new SharedArrayBuffer(4));
  const inWorker = (name, input?) => (args, call) => pool.run(FILE, input ?? args, call, name);
  const booted = await boot({
    workers: { maxThreads: 1 },
    tools: [
      read('shout', inWorker('default'), ONCE),
      read('fail', inWorker('fail'), ONCE),
      read('crash', inWorker('crash'), ONCE),
      read('missing', inWorker('missing'), ONCE),
      read('echo'),
      declare('spin', inWorker('spin', { counter }), spinning),
    ],
  });
  const pool = booted.app.get(WorkerPool);
  const untilSpinning = async () => {
    while (Atomics.load(counter, 0) === 0) await sleep(10);
  };
  const untilStill = async () => {
    for (let before; before !== Atomics.load(counter, 0); await sleep(200)) before = Atomics.load(counter, 0);
  };
  return { ...booted, pool, counter, untilSpinning, untilStill };
}

test('a task runs in another thread, named by a path or a URL', async () => {
  const { call, pool } = await bootWorkers();
  const { result } = await call('shout', { text: 'hi 你好' });
  expect(result.text).toBe('HI 你好');
  expect(result.threadId).toBeGreaterThan(0);
  expect(await pool.run(pathToFileURL(FILE), { text: 'a' }, new AbortController())).toEqual({ ...result, text: 'A' });
});

test.each([
  ['read', read, 'failed'],
  ['write', write, 'unknown'],
])('a timeout ends the busy loop of a %s, and the pool goes on', async (_effect, declare, status) => {
  const spinning = { resilience: { timeoutMs: 2_000, retry: false } };
  const { call, counter, untilStill } = await bootWorkers(spinning, declare);
  await call('shout', { text: 'The thread has started.' });
  freezeTime(Date.now());
  const spin = call('spin');
  while (Atomics.load(counter, 0) === 0) await advance(0);
  const waiting = call('shout', { text: 'a' });
  await advance(2_000);
  jest.useRealTimers();
  const [spun, queued] = await Promise.all([spin, waiting]);
  expect(spun).toMatchObject({ status, error: { code: 'timeout' } });
  expect(queued.result.text).toBe('A');
  expect(Atomics.load(counter, 0)).not.toBe(0);
  await untilStill();
});

test('other tools run beside a busy loop, and a cancel ends it', async () => {
  const { orchestrator, call, untilSpinning, untilStill } = await bootWorkers();
  const controller = new AbortController();
  const running = rejectionOf(orchestrator.runPlan({ steps: [{ tool: 'spin' }] }, { signal: controller.signal }));
  await untilSpinning();
  expect((await call('echo', { a: 1 })).result).toEqual({ a: 1 });
  controller.abort();
  expect((await running).code).toBe('cancelled');
  await untilStill();
});

test('shutdown ends the threads', async () => {
  const { pool, counter, close, untilSpinning, untilStill } = await bootWorkers();
  const ended = rejectionOf(pool.run(FILE, { counter }, new AbortController(), 'spin'));
  await untilSpinning();
  await close();
  expect((await ended).message).toMatch(/terminating/i);
  await untilStill();
});

test('a task that throws, exits or does not exist fails alone, and its words go only to the log', async () => {
  const { orchestrator, logs } = await bootWorkers();
  const steps = [{ tool: 'fail' }, { tool: 'crash' }, { tool: 'missing' }, { tool: 'shout', args: { text: 'a' } }];
  const run = await orchestrator.runPlan({ steps });
  expect(statusesOf(run)).toEqual(['failed', 'failed', 'failed', 'ok']);
  expect(JSON.stringify(run)).not.toContain('hunter2');
  expect(logs.join()).toContain('hunter2');
});

test('a relative path and a wrong pool size are refused', async () => {
  const { pool } = await bootWorkers();
  await expect(pool.run('../tasks.js', {}, new AbortController())).rejects.toThrow('an absolute path or a file: URL');
  await expect(boot({ workers: { maxThreads: 0 } })).rejects.toThrow('workers.maxThreads');
});
