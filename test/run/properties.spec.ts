import { getEventListeners } from 'node:events';
import { jest } from '@jest/globals';
import fc from 'fast-check';
import { ToolError } from 'nestjs-tool-orchestrator';
import { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { boot, idempotent, read, write } from '../support/boot.js';
import { advance, elapse, freezeTime, sleep } from '../support/time.js';

const node = fc.record({
  tool: fc.constantFrom('read', 'read', 'pooled', 'write', 'idempotent'),
  ms: fc.integer({ min: 0, max: 110 }),
  fate: fc.constantFrom('ok', 'ok', 'ok', 'ok', 'flaky', 'error', 'refusal'),
  edges: fc.array(fc.nat(30), { maxLength: 2 }),
});
const scenario = fc.record({
  nodes: fc.array(node, { minLength: 1, maxLength: 12, size: 'max' }),
  maxParallel: fc.integer({ min: 1, max: 6 }),
  cancelAt: fc.option(fc.nat(400), { freq: 2 }),
});

async function bootWorld() {
  const entries: any[] = [];
  const handler = async ({ n, ms, fate }, { attempt, idempotencyKey, callId }) => {
    entries.push({ n, key: idempotencyKey, callId, at: Date.now() });
    await sleep(ms);
    if (fate === 'refusal') throw new ToolError('No.');
    if (fate === 'error' || (fate === 'flaky' && attempt === 1)) throw new Error('down');
    return n;
  };
  const pooled = { concurrency: { limit: 2 }, rateLimit: { calls: 3, perMs: 50 }, fallback: -1 };
  const app = await boot({
    resilience: { timeoutMs: 100, retry: { delayMs: 0 }, breaker: false },
    tools: [
      read('read', handler),
      read('pooled', handler, { resilience: pooled }),
      write('write', handler),
      idempotent('idempotent', handler),
    ],
  });
  freezeTime();
  return { ...app, entries, events: app.listen() };
}

/** Runs to the end, cancelled or not, and checks what must hold for every run. */
async function runChecked({ entries, events }, { cancelAt, maxParallel }, start) {
  entries.length = events.length = 0;
  const controller = new AbortController();
  const cancelTime = Date.now() + (cancelAt ?? Infinity);
  const cancel = cancelAt === null ? undefined : setTimeout(() => controller.abort(), cancelAt);
  const run: any = await elapse(
    start({ signal: controller.signal, limits: { maxParallel } }).catch((error) => error.run ?? Promise.reject(error)),
  );
  clearTimeout(cancel);
  const entered = entries.length;
  await advance(110);

  expect([jest.getTimerCount(), getEventListeners(controller.signal, 'abort').length, entries.length]).toEqual([
    0,
    0,
    entered,
  ]);
  expect(entries.filter(({ at }) => at > cancelTime)).toEqual([]);
  const indexOf = (type, id) => events.findIndex((event) => event.type === type && event.id === id);
  for (const call of run.calls) {
    expect(
      events.filter(({ type, id, answeredBy }) => type === 'call_settled' && id === call.id && !answeredBy),
    ).toHaveLength(1);
    expect(entries.filter(({ callId }) => callId === call.id)).toHaveLength(call.attempts);
  }
  return { run, startedAfter: (id, other) => indexOf('call_started', id) > indexOf('call_settled', other) };
}

it('random replies, each sent twice, keep every rule', async () => {
  const world = await bootWorld();
  const seen = new Set();
  const property = fc.asyncProperty(scenario, async (drawn) => {
    // Edges may point anywhere, so some replies hold cycles.
    const nodes = drawn.nodes.map((one, n, all) => ({
      ...one,
      n,
      edges: one.edges.map((edge) => (edge > 26 ? edge % all.length : n && edge % n)).filter((edge) => edge !== n),
    }));
    const reply = nodes.map(({ tool, edges, ...args }) =>
      callsTool(tool, { ...args, uses: edges.map((edge) => `\${tool_${edge + 1}.result}`) }),
    );
    const model = scriptedModel([reply, reply, 'Done.']);
    const { run, startedAfter } = await runChecked(world, drawn, (options) =>
      world.orchestrator.run('Go.', { model, ...options }),
    );

    const asked = run.messages.flatMap((message) => message.tool_calls ?? []).map(({ id }) => id);
    expect(run.messages.filter(({ role }) => role === 'tool').map((message) => message.tool_call_id)).toEqual(asked);
    expect(run.calls).toHaveLength(asked.length);
    run.calls.forEach((call, index) => {
      seen.add(call.repeatOf ? 'repeat' : call.status);
      const first = index - (index % nodes.length);
      const needed = call.attempts ? nodes[index - first].edges.map((edge) => run.calls[first + edge]) : [];
      expect(needed.filter((other) => !startedAfter(call.id, other.id) || other.result === undefined)).toEqual([]);
    });
    for (const { n, tool, fate, ms } of nodes.filter((one) => one.fate !== 'refusal' || one.ms >= 100)) {
      const entries = world.entries.filter((entry) => entry.n === n);
      const effects =
        tool === 'write' ? entries.length : tool === 'idempotent' ? new Set(entries.map(({ key }) => key)).size : 0;
      expect({ n, fate, ms, repeated: effects > 1 }).toMatchObject({ repeated: false });
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 250 });
  expect(seen).toEqual(new Set(['ok', 'fallback', 'failed', 'skipped', 'unknown', 'repeat']));
});

it('random plans behave as if they ran in the order listed', async () => {
  const world = await bootWorld();
  const isWrite = ({ tool }) => tool === 'write' || tool === 'idempotent';
  const property = fc.asyncProperty(scenario, async (drawn) => {
    const steps = drawn.nodes.map(({ tool, edges, ...args }, n) => ({
      id: `s${n}`,
      tool,
      args: { ...args, n, uses: n ? edges.map((edge) => `\${s${edge % n}.result}`) : [] },
    }));
    const { run, startedAfter } = await runChecked(world, drawn, (options) =>
      world.orchestrator.runPlan({ steps }, options),
    );
    expect(run.calls).toHaveLength(steps.length);
    for (const [index, call] of run.calls.entries()) {
      const earlier = call.attempts ? run.calls.slice(0, index) : [];
      const mustPrecede = earlier.filter((other) => isWrite(call) || (isWrite(other) && other.attempts));
      expect(mustPrecede.filter((other) => !startedAfter(call.id, other.id))).toEqual([]);
      expect(earlier.filter((other) => isWrite(call) && other.result === undefined)).toEqual([]);
    }
  });
  await fc.assert(property, { seed: 2, numRuns: 250 });
});
