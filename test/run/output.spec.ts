import { IsInt, Min } from 'class-validator';
import { callsTool, memoryStore, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { z } from 'zod';
import { boot, fields, write } from '../support/boot.js';

class Count {
  @IsInt() @Min(1) n!: number;
}

it.each([
  ['a DTO', Count, '{"n":"2"}', Object.assign(new Count(), { n: 2 })],
  ['a list of DTOs', [Count], 'Here:\n```json\n[{"n":2}]\n```', [Object.assign(new Count(), { n: 2 })]],
  ['zod', z.object({ n: z.number(), unit: z.string().default('件') }), '结果是 {"n":2}。', { n: 2, unit: '件' }],
  ['a JSON Schema', { type: 'integer' }, '2', 2],
])('gives the answer as %s', async (_name, output, answer, value) => {
  const { play } = await boot();
  const run = await play([answer], { output });
  expect(run.output).toEqual(value);
  expect(run.output.constructor.name).toBe(value.constructor.name);
  expect(run.model.requests[0].messages[0].content).toContain('JSON Schema');
});

it('lets the model correct itself twice, and then fails', async () => {
  const { play, listen } = await boot();
  const events = listen();
  const run = await play(['{"n":1} or {"n":2}', '{"n":0}', '{"n":3}'], { output: Count });
  expect([run.output.n, run.messages[4].content]).toEqual([3, expect.stringContaining('n must not be less than 1')]);
  expect(events.filter(({ type }) => type === 'text_withdrawn')).toHaveLength(2);
  await expect(play(['a', 'b', '{"n":9007199254740993}'], { output: Count })).rejects.toMatchObject({
    code: 'invalid_output',
    message: expect.stringContaining('too large'),
  });
});

it('still checks the answer of a resumed run', async () => {
  const user = { id: 1 };
  const model = scriptedModel([callsTool('pay'), '{"n":0}', '{"n":1}']);
  const { orchestrator } = await boot({
    model,
    store: memoryStore(),
    tools: [write('pay', undefined, { approval: true })],
  });
  const { id } = await orchestrator.run('Go.', { user, output: Count });
  await orchestrator.resume(id, { user, decisions: [{ callId: 'c1_1', approve: true }] });
  expect((await orchestrator.get(id, { user })).output).toEqual({ n: 1 });
});

it('refuses a map of fields, which is no schema', async () => {
  const { play } = await boot();
  await expect(play([], { output: fields({ n: 'integer' }).properties })).rejects.toThrow(
    'options.output cannot be used',
  );
});
