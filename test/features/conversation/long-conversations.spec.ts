import { join } from 'node:path';
import { jest } from '@jest/globals';
import { ModelError } from 'nestjs-tool-orchestrator';
import { sqliteStore } from 'nestjs-tool-orchestrator/sqlite';
import { callsTool, memoryStore } from 'nestjs-tool-orchestrator/testing';
import { defer } from 'rxjs';
import { boot, read, rejectionOf, tempFolder, write } from '../../support/boot.js';

const owner = { user: { id: 'ann' }, conversationId: 'c' };
const FACT = 'I am allergic to peanuts.';
const filler = (n, chars = 300) => `Message ${n}. `.padEnd(chars, 'x');

/** Its summaries keep the fact if their request has it. A request without tools is for a summary. */
async function bootTalking({ window = Infinity, ...options }: any = {}) {
  const seen: any = { prompts: [], summaries: [], reply: () => ({ text: 'Noted.' }) };
  const stream = ({ messages, tools }) =>
    defer(async () => {
      const text = JSON.stringify(messages);
      if (text.length > window) throw new ModelError('model_rejected', 'Your request exceeded model token limit: 8192');
      (tools.length ? seen.prompts : seen.summaries).push(text);
      if (!tools.length && seen.failure) throw seen.failure;
      const reply = tools.length
        ? seen.reply(messages)
        : {
            text: `Summary ${seen.summaries.length}. ${text.includes(FACT) ? FACT : ''}`.padEnd(
              seen.summaryChars ?? 0,
              '.',
            ),
          };
      return {
        type: 'reply',
        text: '',
        calls: [],
        usage: { inputTokens: 1, outputTokens: 0, totalTokens: 1 },
        ...reply,
        ...(!tools.length && seen.summary),
      };
    });
  const app = await boot({ store: memoryStore(), model: { stream, maxRetries: 0 }, tools: [read('look')], ...options });
  const say = (input, more = {}) => app.orchestrator.run(input, { ...owner, ...more });
  const chat = async (count, more?) => {
    for (let n = 0; n < count; n++) await say(filler(n), more);
  };
  return { ...app, seen, say, chat };
}
const small = { limits: { maxHistoryChars: 2_000 } };

it('keeps a fact of its first message for 500 runs, with a steady start and a flat cost', async () => {
  const store = memoryStore();
  const { seen, say, chat } = await bootTalking({ store });
  const pages = jest.spyOn(store, 'conversation');
  await say(FACT);
  await chat(249);
  const firstHalf = pages.mock.calls.length;
  await chat(250);

  expect(seen.prompts.filter((prompt) => prompt.includes(FACT) && prompt.length < 61_000)).toHaveLength(500);
  const changes = seen.prompts.flatMap((prompt, n) =>
    n && !prompt.startsWith(seen.prompts[n - 1].slice(0, -1)) ? n : [],
  );
  expect([changes.length, seen.summaries.length]).toEqual([3, 3]);
  expect(Math.min(...changes.map((n, index) => n - (changes[index - 1] ?? 0)))).toBeGreaterThanOrEqual(20);
  expect(pages.mock.calls.length - firstHalf).toBeLessThan(1.3 * firstHalf);
});

it('summarises each message once, through the hooks and unheard by clients, and charges the run for it', async () => {
  const afterModel = jest.fn();
  const beforeModel = ({ messages }) => ({ messages: JSON.parse(JSON.stringify(messages).replaceAll('4111', '****')) });
  const { seen, say, chat, listen } = await bootTalking({ ...small, hooks: [{ beforeModel, afterModel }] });
  const events = listen();
  await say('My card is 4111.');
  await chat(20);
  const last = seen.summaries.join() + seen.prompts.at(-1);
  expect(Array.from({ length: 20 }, (_, n) => last.split(`Message ${n}.`).length - 1)).toEqual(Array(20).fill(1));
  expect([seen.summaries[0].includes('card is ****'), last.includes('4111')]).toEqual([true, false]);
  const spent = events.reduce((sum, event) => sum + (event.type === 'ended' ? event.run.usage.totalTokens : 0), 0);
  const count = (type) => events.filter((event) => event.type === type).length;
  expect([spent, afterModel.mock.calls.length]).toEqual(Array(2).fill(21 + seen.summaries.length));
  expect([count('replied'), count('asking'), count('history_summarised')]).toEqual([21, 21, seen.summaries.length]);
});

it('keeps the summary of a run that parks, through a restart, and the store keeps every message', async () => {
  const file = join(tempFolder(), 'runs.sqlite');
  const start = () =>
    bootTalking({ ...small, store: sqliteStore(file), tools: [write('pay', undefined, { approval: true })] });
  const first = await start();
  await first.say(FACT);
  await first.chat(6);
  first.seen.reply = () => callsTool('pay');
  const { id, approvals } = await first.say('Pay.');
  await first.close();

  const { orchestrator, seen, say } = await start();
  await orchestrator.resume(id, { user: owner.user, decisions: [{ callId: approvals[0]!.callId, approve: true }] });
  await say('Thanks.');
  expect([first.seen.summaries.length, seen.summaries.length]).toEqual([1, 0]);
  expect(seen.prompts).toEqual(Array(2).fill(expect.stringContaining(`Summary 1. ${FACT}`)));
  expect((await orchestrator.getConversation('c', { user: owner.user })).messages[0]).toEqual({
    role: 'user',
    content: FACT,
  });
});

it('catches up with a long conversation that has no summary, from its start', async () => {
  const { seen, say, chat } = await bootTalking();
  await say(FACT);
  await chat(120);
  await chat(4, small);
  expect(seen.prompts.slice(-4).every((prompt) => prompt.includes(FACT))).toBe(true);
  expect(seen.summaries.join().match(/Message \d+\./g).length).toBeGreaterThanOrEqual(118);
  expect(Math.max(...seen.summaries.map(({ length }) => length))).toBeLessThan(4_000);
});

it('keeps the end of a huge message, and cuts no number in two', async () => {
  const { seen, say, chat } = await bootTalking();
  await say(`${'卡号4111222233334444，'.repeat(3_500)}${FACT}`);
  await chat(3);
  expect([seen.prompts.at(-1).includes(FACT), new Set(seen.prompts.join().match(/\d{2,}/g))]).toEqual([
    true,
    new Set(['4111222233334444']),
  ]);
});

it('answers while the summary fails, and makes it later', async () => {
  const { seen, say, chat } = await bootTalking(small);
  await say(FACT);
  seen.failure = new ModelError('model_unavailable', 'Down.');
  await chat(10);
  seen.failure = undefined;
  await chat(1);
  expect([seen.prompts.length, seen.prompts.at(-1).includes(FACT)]).toEqual([12, true]);
});

it.each([
  ['refused', { failure: new ModelError('model_rejected', 'Content Exists Risk') }],
  ['cut off', { summary: { text: 'The user', truncated: true } }],
])("keeps the user's own words if their summary is %s", async (_name, trouble) => {
  const { seen, say, chat } = await bootTalking(small);
  await say(FACT);
  Object.assign(seen, trouble);
  await chat(8);
  expect([seen.summaries.length, seen.prompts.at(-1).includes(`The user said: ${FACT}`)]).toEqual([1, true]);
});

describe("in a window that is smaller than the history's limit", () => {
  it.each([0, 20_000])('never fails, and keeps the fact, with summaries of %i characters', async (summaryChars) => {
    const { seen, say, chat } = await bootTalking({ window: 5_000 });
    seen.summaryChars = summaryChars;
    await say(FACT);
    await chat(60);
    expect(seen.prompts.filter((prompt) => prompt.includes(FACT))).toHaveLength(61);
  });

  it('refuses one huge message, and keeps the history as it was', async () => {
    const { seen, say, chat } = await bootTalking({ window: 5_000 });
    await chat(5);
    expect((await rejectionOf(say(filler('huge', 20_000)))).code).toBe('model_rejected');
    await say('Never mind.');
    expect([seen.summaries, seen.prompts.at(-1).match(/Message \w+/g).length]).toEqual([[], 5]);
  });
});
