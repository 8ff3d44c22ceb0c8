// An AI SDK provider's model under this library and under the AI SDK itself, and the cost of a run late in a long conversation.
import assert from 'node:assert/strict';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createAnthropic } from '@ai-sdk/anthropic';
import { stepCountIs, streamText, tool } from 'ai';
import { of } from 'rxjs';
import { z } from 'zod';
import { aiSdkModel } from '../dist/esm/providers/ai-sdk/index.js';
import { sqliteStore } from '../dist/esm/stores/sqlite/index.js';
import { boot } from './support/library.js';
import { interleave, measure, median } from './support/measure.js';

const times = (count, make) => Array.from({ length: count }, (_, n) => make(n));

/** Answers in this process, so that only the package's parsing and the library's work are timed. */
function claude(callCount) {
  const frames = (blocks, stop_reason) =>
    [
      { type: 'message_start', message: { id: 'm', usage: { input_tokens: 10 } } },
      ...blocks.flatMap(([content_block, deltas], index) => [
        { type: 'content_block_start', index, content_block },
        ...deltas.map((delta) => ({ type: 'content_block_delta', index, delta })),
        { type: 'content_block_stop', index },
      ]),
      { type: 'message_delta', delta: { stop_reason }, usage: { output_tokens: 5 } },
      { type: 'message_stop' },
    ]
      .map((event) => `data: ${JSON.stringify(event)}\n\n`)
      .join('');
  const pieces = (n) => ['{"id":', `${n}}`].map((partial_json) => ({ type: 'input_json_delta', partial_json }));
  const calls = frames(
    times(callCount, (n) => [{ type: 'tool_use', id: `c${n}`, name: `get${n % 20}`, input: {} }, pieces(n)]),
    'tool_use',
  );
  const answer = frames(
    [[{ type: 'text', text: '' }, times(30, () => ({ type: 'text_delta', text: 'word ' }))]],
    'end_turn',
  );
  const fetch = async (_url, { body }) => new Response(body.includes('tool_result') ? answer : calls);
  return createAnthropic({ apiKey: 'mock', fetch })('claude-sonnet-4-6');
}

for (const [callCount, runs] of [
  [8, 200],
  [500, 5],
]) {
  const [model, schema] = [claude(callCount), z.object({ id: z.number() })];
  let entered = 0;
  const handler = ({ id }) => ({ id, count: ++entered });
  const names = times(20, (n) => `get${n}`);
  const app = await boot(
    { model: aiSdkModel(model) },
    names.map((name) => ({ name, effect: 'read', parameters: schema, handler })),
  );
  const tools = Object.fromEntries(names.map((name) => [name, tool({ inputSchema: schema, execute: handler })]));
  const batch = (ask) => async () => {
    entered = 0;
    for (let n = 0; n < runs; n++) assert.equal((await ask()).length, 150);
    assert.equal(entered, runs * callCount);
  };
  const drain = async (text) => {
    const offered = names.map((name) => ({ type: 'function', name, inputSchema: { type: 'object' } }));
    const { stream } = await model.doStream({
      prompt: [{ role: 'user', content: [{ type: 'text', text }] }],
      tools: offered,
    });
    await Array.fromAsync(stream);
  };
  const packageAlone = async () => {
    for (let n = 0; n < runs; n++) for (const text of ['Go.', 'tool_result']) await drain(text);
  };
  const [floor, ours, theirs] = await interleave(
    [
      packageAlone,
      batch(async () => (await app.orchestrator.run('Go.')).text),
      batch(() => streamText({ model, prompt: 'Go.', tools, stopWhen: stepCountIs(8) }).text),
    ],
    5,
    'cpuMs',
  );
  console.log(
    `${callCount} calls, CPU a run: ${(ours / runs).toFixed(2)} ms, the AI SDK ${(theirs / runs).toFixed(2)} ms: ${(ours / theirs).toFixed(2)}x. The package alone: ${(floor / runs).toFixed(2)} ms`,
  );
  await app.close();
}

const folder = mkdtempSync(join(tmpdir(), 'models-bench-'));
const model = { stream: () => of({ type: 'reply', text: 'x'.repeat(400), calls: [] }) };
const { orchestrator, close } = await boot({ model, store: sqliteStore(join(folder, 'runs.sqlite')) }, []);
const cpu = [];
for (let batch = 0; batch < 10; batch++) {
  const { cpuMs } = await measure(async () => {
    for (let n = 0; n < 200; n++) await orchestrator.run('y'.repeat(200), { user: { id: 1 }, conversationId: 'c' });
  });
  cpu.push(cpuMs / 200);
}
const [early, late] = [median(cpu.slice(1, 4)), median(cpu.slice(-3))];
console.log(
  `CPU a run in a conversation: ${early.toFixed(2)} ms for runs 200 to 800, ${late.toFixed(2)} ms for 1,400 to 2,000: ${(late / early).toFixed(2)}x`,
);
await close();
rmSync(folder, { recursive: true });
