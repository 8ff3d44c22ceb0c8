import { validateUIMessages } from 'ai';
import { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { boot, read, rejectionOf, write } from '../../support/boot.js';
import { chatAt } from '../../support/chat.js';
import { get, HeaderGuard, jsonOf, PLATFORMS } from '../../support/http.js';
import { stores } from '../../support/stores.js';
import { until } from '../../support/time.js';

const user = { id: 'u1' };

describe(`a chat's conversations on ${stores.name}`, () => {
  async function serve(turns, { expose = false, platform = 'express' } = {}) {
    const model = scriptedModel(turns);
    const tools = [
      read('look', () => 'Secret.'),
      write('pay', undefined, { approval: { preview: () => 'It costs 5.' } }),
      write('wire', () => Promise.reject(new Error('socket hang up'))),
      { name: 'ask_user', client: true, parameters: { type: 'object' } },
    ];
    const app = await boot({ store: stores.open(), model, tools, platform, http: { guards: [HeaderGuard], expose } });
    const say = (conversationId, text = 'Hi.', who: any = user) =>
      app.orchestrator.run(text, { user: who, conversationId });
    return {
      ...app,
      model,
      say,
      titles: async (more = {}) =>
        (await app.orchestrator.listConversations({ user, ...more })).map(({ title }) => title),
    };
  }

  it("lists the user's own, latest first and a page at a time, under their first words", async () => {
    const { say, titles, orchestrator } = await serve(Array(5).fill('Hello.'));
    await say('a', `  Where is\nmy parcel? ${'x'.repeat(100)}`);
    await say('b', '你好');
    await say('a', 'Thanks.');
    await say('c', 'Not hers.', { id: 'u1', tenantId: 'other' });
    await say(undefined);
    expect(await titles()).toEqual([expect.stringMatching(/^Where is my parcel\? x{39}…$/), '你好']);
    expect(await orchestrator.listConversations({ user, limit: 1, before: 'a' })).toEqual([
      { id: 'b', title: '你好', assistant: 'default', updatedAt: expect.any(Number) },
    ]);
  });

  it.each(PLATFORMS)('renames and deletes over HTTP, only for the owner, on %s', async (platform) => {
    const { say, url, titles } = await serve(['Hello.', 'Hello.'], { platform });
    const send = async (method, title?, who = 'u1') =>
      (
        await fetch(`${url}/conversations/a%2Fb`, {
          method,
          headers: { 'x-user': who, ...(title && { 'content-type': 'application/json' }) },
          body: title && JSON.stringify({ title }),
        })
      ).status;
    await say('a/b');
    expect([
      await send('PATCH', 'Mine', 'u2'),
      await send('DELETE', undefined, 'u2'),
      await send('PATCH', ' '),
      await send('PATCH', 'Parcel'),
    ]).toEqual([404, 404, 400, 204]);
    await say('a/b');
    expect(await jsonOf(get(`${url}/conversations`))).toMatchObject({
      conversations: [{ id: 'a/b', title: 'Parcel' }],
    });
    expect([await send('DELETE'), await send('DELETE'), await titles()]).toEqual([204, 404, []]);
  });

  it('cancels what is open when it is deleted, and keeps only a run with an unknown write', async () => {
    const { say, orchestrator, model } = await serve([callsTool('wire'), 'Sorry.', callsTool('pay'), 'Hello.']);
    const [doubtful] = [await say('a'), await say('a')];
    await orchestrator.deleteConversation('a', { user });
    expect([
      await orchestrator.listApprovals({ user }),
      await orchestrator.listUnknown(),
      await orchestrator.listRuns({ user }),
    ]).toMatchObject([[], [{ runId: doubtful.id }], [{ id: doubtful.id }]]);
    expect((await rejectionOf(orchestrator.getConversation('a', { user }))).code).toBe('not_found');
    await say('a');
    expect(model.requests[3]!.messages).toHaveLength(1);
  });

  it.each([false, true])("gives useChat's own messages back, with expose: %s", async (expose) => {
    const { url } = await serve(
      [
        { ...callsTool('look', { id: 1 }), text: 'Looking.' },
        'Found.',
        callsTool('pay', { n: 1 }),
        callsTool('pay', { n: 2 }),
      ],
      { expose },
    );
    const { chat, parts } = chatAt(url, { conversationId: 'c' });
    await chat.sendMessage({ text: 'Look.' });
    await chat.sendMessage({ text: 'Pay.' });
    await chat.addToolApprovalResponse({ id: parts()[0].approval.id, approved: false, reason: 'Too much.' });
    await until(() => chat.status === 'ready' && parts().length === 4);
    const { messages } = await jsonOf(get(`${url}/chat/c`));
    const shown = (all) =>
      JSON.parse(JSON.stringify(all)).map(({ parts: own, ...rest }) => ({
        ...rest,
        parts: own.filter(({ type }) => /^(?:text|tool-)/.test(type)),
      }));
    expect(shown(await validateUIMessages({ messages }))).toEqual(shown(chat.messages));
    expect([
      JSON.stringify(messages).includes('Secret'),
      (await get(`${url}/chat/c`, { 'x-user': 'u2' })).status,
    ]).toEqual([expose, 404]);
  });

  it('replaces a message that is edited after a reload, also one that no chat had sent', async () => {
    const { url, say, model } = await serve(['One.', 'Two.', 'Three.']);
    await say('c', 'First.');
    await say('c', 'Second.');
    const { chat } = chatAt(url, { conversationId: 'c' });
    chat.messages = (await jsonOf(get(`${url}/chat/c`))).messages;
    await chat.sendMessage({ text: 'Changed.', messageId: chat.messages[2].id });
    expect(model.requests[2]!.messages.map(({ content }) => content)).toEqual(['First.', 'One.', 'Changed.']);
    expect((await jsonOf(get(`${url}/chat/c`))).messages.map(({ id }) => id)).toEqual(
      chat.messages.map(({ id }) => id),
    );
  });

  it("without a conversation, keeps the user's answer and their reason for a denial", async () => {
    const { url, model } = await serve([callsTool('ask_user'), callsTool('pay'), 'No, then.', 'Yes.']);
    const { chat, parts } = chatAt(url);
    await chat.sendMessage({ text: 'Order.' });
    await chat.addToolOutput({ tool: 'ask_user', toolCallId: parts()[0].toolCallId, output: 'peanuts' });
    await chat.sendMessage();
    await chat.addToolApprovalResponse({
      id: parts()[1].approval?.id ?? parts()[2].approval.id,
      approved: false,
      reason: 'Too dear.',
    });
    await until(() => chat.status === 'ready' && parts().at(-1).text);
    await chat.sendMessage({ text: 'Remember?' });
    expect(JSON.stringify(model.requests[3]!.messages)).toMatch(/peanuts.*Too dear/);
  });
});
