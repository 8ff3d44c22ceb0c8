import fc from 'fast-check';
import { callsTool, memoryStore, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { boot, idempotent, read, statusesOf, write } from './support/boot.js';
import { until } from './support/time.js';

const user = { id: 'u1' };

async function bootChat(tools: any[] = [], options = {}) {
  const app = await boot({ store: memoryStore(), model: scriptedModel(Array(9).fill('Done.')), tools, ...options });
  async function say(input, turns, more = {}) {
    const model = scriptedModel(turns);
    const run = await app.orchestrator.run(input, { user, conversationId: 'c', model, ...more });
    return { ...run, sent: model.requests[0].messages as any[] };
  }
  return { ...app, say };
}
const contentsOf = (messages) => messages.map(({ content }) => content);

it('holds the history on the server, for its user alone', async () => {
  const { say, orchestrator } = await bootChat();
  await say('one', ['1']);
  expect(contentsOf((await say('two', ['2'])).sent)).toEqual(['one', '1', 'two']);
  expect(contentsOf((await orchestrator.getConversation('c', { user })).messages)).toEqual(['one', '1', 'two', '2']);

  const other = { user: { id: 'u2' } };
  await expect(orchestrator.getConversation('c', other)).rejects.toMatchObject({ code: 'not_found' });
  expect(contentsOf((await say('mine', ['x'], other)).sent)).toEqual(['mine']);
  await expect(say('x', [], { user: undefined })).rejects.toThrow('needs a user with an id');
});

it('takes one run at a time', async () => {
  const { say, listen } = await bootChat();
  const events = listen();
  const { promise, resolve } = Promise.withResolvers();
  const first = say('one', [() => promise]);
  await until(() => events.length);
  await expect(say('two', [])).rejects.toMatchObject({ code: 'conversation_busy' });
  resolve('1');
  await first;
});

it('denies what still waits when a new message comes', async () => {
  const { say, orchestrator } = await bootChat([write('pay', undefined, { approval: true })]);
  const parked = await say('Pay.', [callsTool('pay')]);
  const { sent } = await say('No, wait.', ['OK.']);
  expect(sent[2].content).toContain('"denied"');
  expect(statusesOf(await orchestrator.get(parked.id, { user }))).toEqual(['denied']);
  await expect(
    orchestrator.resume(parked.id, { user, decisions: [{ callId: 'c1_1', approve: true }] }),
  ).rejects.toThrow('already denied');
});

it('asks before a write that was unknown runs again, however long ago that was', async () => {
  let payments = 0;
  const { say, orchestrator } = await bootChat([write('pay', () => payments++ || Promise.reject(new Error('reset')))], {
    limits: { maxHistoryChars: 100 },
  });
  await say('Pay.', [callsTool('pay'), 'Unsure.']);
  for (let n = 0; n < 25; n++) await say('Hello.', ['Hi.']);
  const parked = await say('Pay.', [callsTool('pay')]);
  expect([parked.approvals, payments]).toMatchObject([[{ mayRepeat: true }], 1]);

  await orchestrator.resume(parked.id, {
    user,
    decisions: [{ callId: 'c1_1', approve: true }],
    model: scriptedModel(['Paid.']),
  });
  expect(statusesOf(await say('Pay again.', [callsTool('pay'), 'Paid.']))).toEqual(['ok']);
});

it('sends an idempotent write that was unknown with its old key', async () => {
  const keys: string[] = [];
  const handler = (_args, { idempotencyKey }) => keys.push(idempotencyKey) > 1 || Promise.reject(new Error('reset'));
  const { say } = await bootChat([idempotent('pay', handler, { resilience: { retry: false } })]);
  for (let n = 0; n < 3; n++) await say('Pay.', [callsTool('pay'), 'Done.']);
  expect(keys.map((key) => key === keys[0])).toEqual([true, true, false]);
});

it('cuts a long history to its size, and never between a call and its answer', async () => {
  const { say } = await bootChat([read('fill', ({ size }) => 'x'.repeat(size))]);
  const runs = fc.array(fc.array(fc.array(fc.nat(400), { minLength: 1, maxLength: 3 }), { maxLength: 3 }), {
    minLength: 1,
    maxLength: 5,
  });
  let count = 0;
  const property = fc.asyncProperty(runs, fc.integer({ min: 200, max: 4_000 }), async (sizes, maxHistoryChars) => {
    const options = { conversationId: `c${count++}`, limits: { maxHistoryChars } };
    for (const turns of sizes)
      await say('Go.', [...turns.map((reply) => reply.map((size) => callsTool('fill', { size }))), 'Last.'], options);
    const history = (await say('Next.', ['Done.'], options)).sent.slice(0, -1);

    expect(JSON.stringify(history).length).toBeLessThanOrEqual(maxHistoryChars);
    expect([history[0].role, history.at(-1).content]).toEqual(['user', 'Last.']);
    expect(history.flatMap((message) => message.tool_call_id ?? [])).toEqual(
      history.flatMap((message) => message.tool_calls ?? []).map(({ id }) => id),
    );
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

it('deletes old runs only when asked', async () => {
  const { say, orchestrator } = await bootChat();
  await say('one', ['1']);
  expect([
    await orchestrator.deleteOldRuns({ olderThanMs: 60_000 }),
    await orchestrator.deleteOldRuns({ olderThanMs: 0 }),
  ]).toEqual([0, 1]);
  await expect(orchestrator.deleteOldRuns({} as any)).rejects.toThrow('olderThanMs must be');
});
