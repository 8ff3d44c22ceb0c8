// Early starts against the same stream without them, and how the cost of a plan grows with its size.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { filter } from 'rxjs';
import { boot, openAiModel, runsPlan, scriptedModel } from '../support/library.js';
import { interleave } from '../support/measure.js';

const CHUNKS = 20;
const piecesOf = (whole) =>
  Array.from({ length: CHUNKS }, (_, n) => whole.slice((n * whole.length) / CHUNKS, ((n + 1) * whole.length) / CHUNKS));
const sixCalls = [1_200, 50, 50, 50, 50, 50].flatMap((ms, index) =>
  piecesOf(JSON.stringify({ ms, note: 'x'.repeat(40) })).map((piece, n) => ({
    tool_calls: [
      {
        index,
        ...(n === 0 && { id: `call_${index}` }),
        function: { ...(n === 0 && { name: 'wait' }), arguments: piece },
      },
    ],
  })),
);

async function streamReply(request, response) {
  const isFirst = JSON.parse(await text(request)).messages.length === 1;
  await sleep(300);
  for (const delta of isFirst ? sixCalls : piecesOf('word '.repeat(CHUNKS)).map((content) => ({ content }))) {
    response.write(`data: ${JSON.stringify({ choices: [{ delta }] })}\n\n`);
    await sleep(10);
  }
  response.end('data: [DONE]\n\n');
}
const server = createServer((request, response) => void streamReply(request, response));
await once(server.listen(0, '127.0.0.1'), 'listening');

const tool = (name, effect, handler) => ({ name, effect, parameters: { type: 'object' }, handler });
const { orchestrator, close } = await boot({ limits: { maxCalls: 20_000 } }, [
  tool('wait', 'read', ({ ms }) => sleep(ms)),
  tool('range', 'read', ({ size }) => Array.from({ length: size }, (_, n) => ({ n }))),
  tool('echo', 'read', (args) => args),
  tool('save', 'write', (args) => args),
]);

async function runChecked(model, calls) {
  const run = await orchestrator.run('Go.', { model });
  assert.equal(run.calls.filter(({ status }) => status === 'ok').length, calls);
}

const early = openAiModel({ name: 'mock', baseURL: `http://127.0.0.1:${server.address().port}/v1` });
const late = { stream: (...args) => early.stream(...args).pipe(filter(({ type }) => type !== 'call_delta')) };
const [withEarly, without] = await interleave(
  [early, late].map((model) => () => runChecked(model, 6)),
  3,
);
console.log(
  `Six streamed calls: ${withEarly.toFixed(0)} ms with early starts, ${without.toFixed(0)} ms without: ${(withEarly / without).toFixed(2)}`,
);

const steps = (size, stepAt) =>
  Array.from({ length: size }, (_, n) => ({ id: `s${n}`, tool: 'echo', args: { n }, ...stepAt(n) }));
const overRange = (name) => (size) => [
  { id: 'list', tool: 'range', args: { size: size - 1 } },
  { tool: name, forEach: '${list.result}', args: { n: '${item.n}' } },
];
const SHAPES = {
  wide: (size) => steps(size, () => ({})),
  deep: (size) => steps(size, (n) => n && { args: { n: `\${s${n - 1}.result.n}` } }),
  'reads and writes': (size) => steps(size, (n) => n % 2 && { tool: 'save' }),
  'forEach of reads': overRange('echo'),
  'forEach of writes': overRange('save'),
};
for (const [name, planOf] of Object.entries(SHAPES)) {
  const jobs = [1_000, 10_000].map((size) => {
    const reply = runsPlan(planOf(size));
    return () => runChecked(scriptedModel([reply, 'Done.']), size);
  });
  const [small, large] = await interleave(jobs, 7);
  console.log(
    `${name}: 1,000 steps ${small.toFixed(0)} ms, 10,000 steps ${large.toFixed(0)} ms: ${(large / small).toFixed(1)}x`,
  );
}
await close();
server.close();
