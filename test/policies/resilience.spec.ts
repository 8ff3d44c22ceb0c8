import { jest } from '@jest/globals';
import { Injectable, InternalServerErrorException, NotFoundException } from '@nestjs/common';
import { Resilient, Tool, ToolError } from 'nestjs-tool-orchestrator';
import { callsTool } from 'nestjs-tool-orchestrator/testing';
import { boot, write, read, statusesOf } from '../support/boot.js';
import { advance, elapse, freezeTime, never, sleep } from '../support/time.js';

const httpError = (status, headers = {}) => Object.assign(new Error('secret'), { response: { status, headers } });
const throwing = (error) => jest.fn(() => Promise.reject(error));

async function bootTool(handler, resilience = {}, others: any[] = []) {
  const app = await boot({ tools: [read('t', handler, { resilience }), ...others] });
  freezeTime();
  return { ...app, once: (args?) => elapse(app.call('t', args)) };
}

describe('timeout and retry', () => {
  it('gives each of three attempts 10 s and its own signal', async () => {
    const contexts: any[] = [];
    const { once, listen } = await bootTool((_args, call) => contexts.push(call) && never());
    const events = listen();
    const call = await once();
    expect(call).toMatchObject({ status: 'failed', attempts: 3, error: { code: 'timeout' } });
    expect(contexts.map(({ attempt, signal }) => [attempt, signal.aborted])).toEqual([
      [1, true],
      [2, true],
      [3, true],
    ]);

    const [first, second] = events.filter((event) => event.type === 'retrying').map(({ delayMs }) => delayMs);
    expect([first >= 100 && first <= 150, second >= 200 && second <= 300]).toEqual([true, true]);
    expect(call.endedAt).toBe(30_000 + first + second);
  });

  it('gives a retry the arguments that the first attempt got', async () => {
    const { once } = await bootTool((args, { attempt }) => (attempt === 1 ? Promise.reject(args.list.pop()) : args));
    expect(await once({ list: [1] })).toMatchObject({ attempts: 2, result: { list: [1] } });
  });

  it.each([
    [new ToolError('No stock.'), 1, 'business_error', 'No stock.'],
    [new NotFoundException('No order.'), 1, 'business_error', 'No order.'],
    [httpError(404), 1, 'business_error', 'The service refused the request (HTTP 404).'],
    [httpError(408), 3, 'internal', 'The tool failed unexpectedly.'],
    [httpError(429), 3, 'internal', 'The tool failed unexpectedly.'],
    [new InternalServerErrorException('secret'), 3, 'internal', 'The tool failed unexpectedly.'],
    [undefined, 3, 'internal', 'The tool failed unexpectedly.'],
  ])('makes of %p %i attempts and a %s', async (error, attempts, code, message) => {
    const { once } = await bootTool(throwing(error));
    expect(await once()).toMatchObject({ status: 'failed', attempts, error: { code, message } });
  });

  it("keeps an unexpected error's words for the log", async () => {
    const { play, logs, listen } = await bootTool(throwing(new Error('password=hunter2')), { retry: false });
    const events = listen();
    const run = await elapse(play([callsTool('t')]));
    expect(JSON.stringify([run, events])).not.toContain('hunter2');
    expect(logs.join()).toMatch(/hunter2[^]*resilience\.spec\.ts/);
  });

  it('honours Retry-After, and gives up at once if that is past the longest wait', async () => {
    const { once } = await bootTool(
      ({ wait }, { attempt }) => attempt > 1 || Promise.reject(httpError(429, { 'Retry-After': wait })),
    );
    expect(await once({ wait: '5' })).toMatchObject({ status: 'ok', endedAt: 5_000 });
    expect(await once({ wait: '3600' })).toMatchObject({ status: 'failed', endedAt: 5_000 });
  });

  it('merges options field by field, method over class over module', async () => {
    @Injectable()
    @Resilient({ timeoutMs: 50, retry: { maxAttempts: 9 } })
    class Slow {
      @Tool({ effect: 'read' })
      @Resilient({ retry: { maxAttempts: 2 } })
      hang() {
        return never();
      }
    }
    const { call } = await boot({
      providers: [Slow],
      resilience: { timeoutMs: 1, retry: { delayMs: 0 }, fallback: 'x' },
    });
    freezeTime();
    const { attempts, result, endedAt } = await elapse(call('hang'));
    expect([attempts, result, Math.floor(endedAt / 10)]).toEqual([2, 'x', 10]);
  });
});

describe('the breaker', () => {
  const flaky = ({ down }) => (down ? Promise.reject(new Error('down')) : sleep(10));

  it('opens after 10 failures, lasts across runs, and lets one probe through after 30 s', async () => {
    const { once, registry, play } = await bootTool(flaky, { retry: false });
    for (let n = 0; n < 10; n++) expect((await once({ down: true })).attempts).toBe(1);
    expect(await once()).toMatchObject({ attempts: 0, error: { code: 'circuit_open' } });
    expect(registry.list()[0].breaker).toBe('open');

    await advance(30_000);
    expect((await once({ down: true })).attempts).toBe(1);
    expect((await once()).attempts).toBe(0);
    await advance(30_000);
    expect(statusesOf(await elapse(play([[callsTool('t'), callsTool('t')]])))).toEqual(['ok', 'failed']);
    expect(registry.list()[0].breaker).toBe('closed');
  });

  it('does not count business errors', async () => {
    const { once } = await bootTool(throwing(new ToolError('No.')), { breaker: { minCalls: 1 } });
    await once();
    expect((await once()).error.code).toBe('business_error');
  });

  it('is not closed by a cancelled probe', async () => {
    const { once, call, registry } = await bootTool(flaky, { retry: false, breaker: { minCalls: 1, openMs: 100 } });
    await once({ down: true });
    await once({ down: true });
    await advance(100);
    const controller = new AbortController();
    setTimeout(() => controller.abort(), 5);
    await expect(elapse(call('t', {}, { signal: controller.signal }))).rejects.toThrow('cancelled');
    expect(registry.list()[0].breaker).toBe('half_open');
    expect((await once()).status).toBe('ok');
  });

  it('splits by key', async () => {
    const { once } = await bootTool(flaky, { retry: false, breaker: { minCalls: 1, key: ({ tenant }) => tenant } });
    await once({ tenant: 'a', down: true });
    await once({ tenant: 'a', down: true });
    expect([(await once({ tenant: 'a' })).status, (await once({ tenant: 'b' })).status]).toEqual(['failed', 'ok']);
  });
});

describe('a fallback', () => {
  it('is marked to the model, and so is a read that ran on it', async () => {
    const { play } = await bootTool(throwing(new Error('down')), { fallback: ({ id }) => ({ id }) }, [read('echo')]);
    const { answers } = await elapse(play([[callsTool('t', { id: 1 }), callsTool('echo', { v: '${t.result.id}' })]]));
    expect(answers).toMatchObject([
      { status: 'fallback', result: { id: 1 }, note: expect.stringContaining('not real data') },
      { status: 'ok', result: { v: 1 }, note: expect.stringContaining('fallback') },
    ]);
  });

  it('never hides a business error', async () => {
    const { once } = await bootTool(throwing(new ToolError('No.')), { fallback: [] });
    expect((await once()).status).toBe('failed');
  });

  it.each([never, throwing(new Error('also down'))])('that hangs or fails leaves the first error', async (fallback) => {
    const { once } = await bootTool(never, { retry: false, fallback });
    expect(await once()).toMatchObject({ status: 'failed', error: { code: 'timeout' } });
  });
});

describe('rate limits and pools', () => {
  const startsOf = async (play, reply) => (await elapse<any>(play([reply]))).calls.map(({ startedAt }) => startedAt);

  it('queues past a rate limit, which a name shares between tools', async () => {
    const resilience = { rateLimit: { calls: 2, perMs: 1_000, name: 'api' } };
    const { play } = await bootTool(() => 1, resilience, [read('u', () => 1, { resilience })]);
    expect(
      await startsOf(
        play,
        ['t', 'u', 't', 'u', 't'].map((name) => callsTool(name)),
      ),
    ).toEqual([0, 0, 1_000, 1_000, 2_000]);
  });

  it('splits a pool by key', async () => {
    const { play } = await bootTool(() => sleep(100), { concurrency: { limit: 1, key: ({ id }) => id } });
    expect(
      await startsOf(
        play,
        [1, 1, 2].map((id) => callsTool('t', { id })),
      ),
    ).toEqual([0, 100, 0]);
  });

  it('holds a slot until the method really ends', async () => {
    const { play } = await bootTool(() => sleep(500), { timeoutMs: 100, retry: false, concurrency: { limit: 1 } });
    expect(await startsOf(play, [callsTool('t'), callsTool('t')])).toEqual([0, 500]);
  });

  it('ends a wait after 60 s', async () => {
    const { once } = await bootTool(never, { retry: false, concurrency: { limit: 1 } });
    await once();
    expect(await once()).toMatchObject({ attempts: 0, endedAt: 70_000, error: { code: 'wait_timeout' } });
  });

  it('refuses one name with two sizes', async () => {
    const pooled = (name, limit) => read(name, undefined, { resilience: { concurrency: { limit, name: 'db' } } });
    await expect(boot({ tools: [pooled('a', 1), pooled('b', 2)] })).rejects.toThrow('Make them equal');
  });
});

it.each([
  ['spread', (context) => ({ ...context })],
  ['extended', (context) => Object.create(context)],
  ['proxied', (context) => new Proxy(context, {})],
])('keeps the signal and the calls in a context that is %s', async (_name, derive) => {
  const look = (_args, context) => [derive(context).signal.aborted, derive(context).calls];
  const { call } = await boot({ tools: [read('look', look)] });
  expect((await call('look')).result).toEqual([false, []]);
});

it.each([
  [false, 1],
  [true, 3],
])('awaits a retry.when that resolves with %p', async (verdict, attempts) => {
  const resilience = { retry: { delayMs: 0, when: async () => verdict } };
  const { call } = await boot({ tools: [write('pay', () => Promise.reject(new Error('reset')), { resilience })] });
  expect(await call('pay')).toMatchObject({ status: 'unknown', attempts });
});
