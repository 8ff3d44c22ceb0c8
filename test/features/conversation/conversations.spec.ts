import { jest } from '@jest/globals';
import fc from 'fast-check';
import { ModelError, StoreError } from 'nestjs-tool-orchestrator';
import { callsTool, memoryStore, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { boot, idempotent, read, statusesOf, write } from '../../support/boot.js';
import { never, until } from '../../support/time.js';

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
    let sent;
    for (const turns of [...sizes, []]) {
      const replies = [...turns.map((reply) => reply.map((size) => callsTool('fill', { size }))), 'Last.'];
      const turn = ({ messages, tools }) => (tools.length ? ((sent = messages), replies.shift()!) : 'y'.repeat(5_000));
      await say('Go.', Array(30).fill(turn), options);
    }
    const history = sent.slice(0, -1);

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

describe('what a provider refuses, or is large,', () => {
  const owner = { user: { id: 'ann' }, conversationId: 'c' };
  const photo = (name, bytes = 46_000) => ({
    role: 'user',
    content: [
      { type: 'text', text: name },
      { type: 'image_url', image_url: { url: `data:image/png;base64,${'A'.repeat(bytes * 1.4)}` } },
    ],
  });

  /** The provider refuses a request that matches `server.refuses`. Its model calls the tool that a message names. */
  async function talking() {
    const server = { refuses: /FLAGGED/, isDown: false };
    const turn = ({ messages }) => {
      if (server.isDown) return new ModelError('model_unavailable', 'Down.', { isRetryable: false });
      if (server.refuses.test(JSON.stringify(messages))) return new ModelError('model_rejected', 'Content risk.');
      const { content } = messages.at(-1);
      return content === 'pay' ? callsTool(content) : 'Fine.';
    };
    const model = scriptedModel(Array(40).fill(turn));
    const tools = [write('pay', () => 'FLAGGED receipt')];
    const { orchestrator } = await boot({ store: memoryStore(), model, tools });
    const say = (input): Promise<string> =>
      orchestrator.run(typeof input === 'string' ? input : [input], owner).then(
        ({ status }) => status,
        ({ code }) => code,
      );
    await say('My name is Ann.');
    return { orchestrator, server, model, say, sent: () => JSON.stringify(model.requests.at(-1)!.messages) };
  }

  it.each([
    ['a message', 'Summarise FLAGGED.', 'My name is Ann.'],
    ['an image', photo('FLAGGED'), 'My name is Ann.'],
    ['a result', 'pay', 'pay: ok'],
  ])('is not sent again: %s', async (_name, input, kept) => {
    const { say, sent, model, orchestrator } = await talking();
    expect(await say(input)).toBe('model_rejected');
    const before = model.requests.length;
    expect([await say('Next.'), model.requests.length - before]).toEqual(['completed', 1]);
    expect(sent()).toContain(kept);
    expect(JSON.stringify(await orchestrator.getConversation('c', owner))).toContain('FLAGGED');
  });

  it('costs one more request, once, if it was first sent while the provider was down', async () => {
    const { say, sent, server, model } = await talking();
    server.isDown = true;
    await say('Summarise FLAGGED.');
    server.isDown = false;
    expect([await say('Next.'), await say('More.'), model.requests.length]).toEqual(['completed', 'completed', 5]);
    expect(sent()).toMatch(/My name is Ann.*Next.*More/);
  });

  it("is left out after one refusal, if it is the model's own answer", async () => {
    const { say, sent, server } = await talking();
    server.refuses = /Ann\."\},\{"role":"assistant","content":"Fine/;
    expect([await say('One.'), await say('Two.'), await say('Three.')]).toEqual([
      'model_rejected',
      'completed',
      'completed',
    ]);
    expect(sent()).toMatch(/Ann.*Two.*Three/);
  });

  it('is left out if a later model takes no images', async () => {
    const { say, sent, server } = await talking();
    await say(photo('My cat.'));
    server.refuses = /image_url/;
    expect([await say('Next.'), sent()]).toEqual(['completed', expect.stringMatching(/Ann.*My cat/)]);
  });

  it('hides nothing as photos, of which the last three are sent', async () => {
    const { say, sent } = await talking();
    for (const n of [1, 2, 3, 4, 5]) await say(photo(`Photo ${n}.`));
    await say('Next.');
    expect([sent().match(/data:image/g)!.length, sent()]).toEqual([3, expect.stringMatching(/Ann.*Photo 1.*Photo 5/)]);
  });

  it.each([45_000, 59_900, 500_000])('hides nothing as texts of %i characters', async (chars) => {
    const { say, sent } = await talking();
    for (const letter of 'xyz') await say(letter.repeat(chars));
    await say('Next.');
    expect(sent()).toMatch(/Ann.*xxx.*yyy.*zzz.*Next/);
    expect(sent().length).toBeLessThan(60_100);
  });

  it('does not lose the unknown write of a run that could not read its conversation', async () => {
    const store = memoryStore();
    const tools = [write('lose', never, { resilience: { timeoutMs: 20 } })];
    // The first process dies in the write: its facts so far are all that the next one finds.
    const first = await boot({ store, tools, model: scriptedModel([callsTool('lose'), 'Fine.']) });
    const { id } = await first.orchestrator.run('lose', owner);
    const facts = await store.facts(id, 0);
    const crashed = memoryStore();
    const { run } = await crashed.create(
      { id, userId: 'ann', conversationId: 'c' },
      facts.slice(
        0,
        facts.findIndex(({ type }) => type === 'call_settled'),
      ),
    );
    await Promise.all([crashed.requestCancel(id), crashed.release(run)]);
    jest.spyOn(crashed, 'conversation').mockRejectedValueOnce(new StoreError('store_corrupt', 'Unreadable.'));

    const next = await boot({ store: crashed, tools, model: scriptedModel([callsTool('lose')]) });
    await until(async () => (await crashed.find(id))!.status !== 'running');
    expect((await next.orchestrator.run('lose', owner)).approvals).toMatchObject([{ mayRepeat: true }]);
  });
});
