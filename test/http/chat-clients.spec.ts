import { ModelError } from 'nestjs-tool-orchestrator';
import { callsTool, memoryStore, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import OpenAI from 'openai';
import { boot, rejectionOf, write } from '../support/boot.js';
import { chatAt } from '../support/chat.js';
import { HeaderGuard, nextHangUp, PLATFORMS, post, get, jsonOf } from '../support/http.js';
import { gate, never, until } from '../support/time.js';

async function serve(turns, { platform = 'express', paying = undefined as unknown, ...options } = {}) {
  const paid: unknown[] = [];
  const model = scriptedModel(turns);
  const tools = [write('pay', (args) => (paid.push(args), paying))];
  const app = await boot({ platform, model, tools, store: memoryStore(), http: { guards: [HeaderGuard] }, ...options });
  const openai = new OpenAI({
    baseURL: `${app.url}/v1`,
    apiKey: 'k',
    defaultHeaders: { 'x-user': 'u1' },
    maxRetries: 0,
  });
  const heard = (index = -1) => model.requests.at(index)!.messages.map(({ content }) => content);
  return { ...app, model, paid, openai, heard };
}
const file = (mediaType, filename, bytes): any => ({
  type: 'file',
  mediaType,
  filename,
  url: `data:${mediaType};base64,${Buffer.from(bytes).toString('base64')}`,
});

describe('an OpenAI client', () => {
  const asks = (content, more = {}): any => ({ model: 'm', messages: [{ role: 'user', content }], ...more });
  const tools = [{ type: 'function', function: { name: 'search_notes' } }];

  it('may send tools of its own, unless it demands one', async () => {
    const { openai, model } = await serve(['Hi.']);
    const messages = [
      { role: 'user', content: 'A' },
      { role: 'assistant', content: null },
      { role: 'user', content: 'B' },
    ];
    await openai.chat.completions.create(asks('', { tools, messages }));
    expect(model.requests[0]!.tools.map((one) => one.function.name)).toEqual(['run_plan', 'pay']);
    expect(
      (await rejectionOf(openai.chat.completions.create(asks('Hi', { tools, tool_choice: 'required' })))).status,
    ).toBe(400);
  });

  it.each([
    asks('Pay.', { tool_choice: 'none' }),
    asks('### Task:\nName this chat.\n### Chat History:\n<chat_history>\nUSER: Pay.\n</chat_history>'),
  ])('gets no tool offered or run for %j', async (request) => {
    const { openai, model, paid } = await serve([callsTool('pay'), 'A payment.']);
    await openai.chat.completions.create(request);
    expect([model.requests[0]!.tools, paid]).toEqual([[], []]);
  });

  it('reads one model', async () => {
    const { openai } = await serve([]);
    expect([
      (await openai.models.retrieve('orchestrator')).id,
      (await rejectionOf(openai.models.retrieve('x'))).status,
    ]).toEqual(['orchestrator', 404]);
  });
});

describe('useChat', () => {
  it.each(PLATFORMS)(
    'sends a large photo, a PDF and a text file on %s, and no other route takes so much',
    async (platform) => {
      const { url, heard } = await serve(['Seen.'], { platform });
      const { chat } = chatAt(url);
      const files = [
        file('image/jpeg', 'a.jpg', Buffer.alloc(2e6)),
        file('application/pdf', 'b.pdf', '%PDF'),
        file('text/csv', 'c.csv', '单号,1'),
        file('application/zip', 'd.zip', 'PK'),
      ];
      await chat.sendMessage({ text: 'Look.', files });
      expect([chat.error, heard()[0]]).toMatchObject([
        undefined,
        [
          { type: 'image_url' },
          { file: { filename: 'b.pdf' } },
          { text: expect.stringContaining('\n单号,1') },
          { text: expect.stringContaining('cannot be read') },
          { text: 'Look.' },
        ],
      ]);
      expect((await post(`${url}/runs`, { input: 'x'.repeat(2e6) })).status).toBe(413);
    },
  );

  it('goes on with a model that takes only text', async () => {
    const onlyText = ({ messages }) =>
      messages.some(({ content }) => Array.isArray(content)) ? new ModelError('model_rejected', 'Text only.') : 'Fine.';
    const { chat } = chatAt((await serve(Array(9).fill(onlyText))).url);
    const errors: unknown[] = [];
    for (const files of [[file('application/pdf', 'b.pdf', '%PDF')], [file('image/png', 'a.png', 'x')], []]) {
      await chat.sendMessage({ text: `${errors.length}`, files });
      errors.push(!!chat.error);
    }
    expect(errors).toEqual([false, true, false]);
  });

  it('replaces a message that is edited, and what followed, but not what was done for them', async () => {
    const { url, heard, orchestrator } = await serve(['1', '2', callsTool('pay'), '3', '4', '5', '6']);
    const { chat } = chatAt(url, { conversationId: 'c' });
    for (const text of ['A', 'B', 'C']) await chat.sendMessage({ text });
    const edit = (text) => chat.sendMessage({ text, messageId: chat.messages[2].id });
    await edit('B2');
    await edit('B3');
    await chat.sendMessage({ text: 'D' });
    expect(heard()).toEqual([
      'A',
      '1',
      expect.stringContaining('changed'),
      null,
      'null',
      expect.stringContaining('still in effect'),
      'B3',
      '5',
      'D',
    ]);
    const { messages } = await orchestrator.getConversation('c', { user: { id: 'u1' } });
    expect(messages.map(({ content }) => content)).toEqual(['A', '1', 'B3', '5', 'D', '6']);
  });

  it('takes the next message after stop() in the middle of a write', async () => {
    const paying = gate();
    const store = memoryStore();
    const create = store.create.bind(store);
    // The write ends only once the next message has found it in the way.
    store.create = (...args) => create(...args).finally(() => paid.length > 0 && paying.open());
    const { app, url, paid, heard } = await serve([callsTool('pay'), 'It was paid.'], { paying, store });
    const hasLeft = nextHangUp(app);
    const { chat } = chatAt(url, { conversationId: 'c' });
    const first = chat.sendMessage({ text: 'Pay.' });
    await until(() => paid.length);
    await Promise.all([chat.stop(), first, hasLeft]);

    await chat.sendMessage({ text: 'Stop!' });
    expect([chat.error, heard()]).toEqual([undefined, ['Pay.', null, 'null', 'Stop!']]);
  });

  it('resumes an answer that is still going, for its owner only, and otherwise nothing', async () => {
    const paying = gate();
    const { url, paid } = await serve([callsTool('pay'), 'Paid.'], { paying });
    const open = (headers) => chatAt(url, { resume: true }, { headers }, { id: 'chat-1' });
    const first = open({ 'x-user': 'u1' });
    await first.chat.resumeStream();
    void first.chat.sendMessage({ text: 'Pay.' });
    await until(() => paid.length);
    await first.chat.stop();
    const [reloaded, stranger] = [open({ 'x-user': 'u1' }), open({ 'x-user': 'u2' })];
    const resumed = reloaded.chat.resumeStream();
    await Promise.all([until(() => reloaded.chat.messages.length), stranger.chat.resumeStream()]);
    paying.open();
    await resumed;
    expect([first.chat.error, reloaded.parts(), stranger.chat.messages]).toMatchObject([
      undefined,
      [{ type: 'tool-pay' }, { text: 'Paid.' }],
      [],
    ]);
  });
});

describe('useChat, after a reload,', () => {
  const user = { id: 'u1' };
  const pays = [callsTool('pay'), 'Paid.'];
  /** Calls `pay` unless it sees that it has. */
  const paysAgain = ({ messages }) => (messages.at(-1).role === 'user' ? callsTool('pay') : 'It is paid.');
  async function reloaded(url) {
    const { chat } = chatAt(url, { conversationId: 'c' });
    chat.messages.push(...(await jsonOf(get(`${url}/chat/c`))).messages);
    return chat;
  }
  const sent = (url, message) => chatAt(url, { conversationId: 'c' }).chat.sendMessage(message);

  it.each<[string, any[], any]>([
    [
      'came from another tab than the one before',
      ['Hello.'],
      ({ url }) => sent(url, { text: 'Hi.' }).then(() => sent(url, { text: 'Pay.' })),
    ],
    ['has a text file', [], ({ url }) => sent(url, { text: 'Pay.', files: [file('text/csv', 'a.csv', 'a,b')] })],
    ['has an image', [], ({ url }) => sent(url, { text: 'Pay.', files: [file('image/png', 'a.png', 'x')] })],
    ['came from a program', [], ({ orchestrator }) => orchestrator.run('Pay.', { user, conversationId: 'c' })],
  ])('regenerates without paying again, for a message that %s', async (_name, before, send) => {
    const app = await serve([...before, ...pays, ...Array(6).fill(paysAgain)]);
    await send(app);
    const chat = await reloaded(app.url);
    await chat.regenerate();
    await chat.regenerate();
    await (await reloaded(app.url)).regenerate();
    expect([app.paid.length, chat.lastMessage.parts.at(-1).text]).toEqual([1, 'It is paid.']);
    expect(await app.orchestrator.stats({ by: 'tool' })).toMatchObject([{ key: 'pay', runs: 1, calls: 1 }]);
  });

  it('takes other words under the same id for a new request', async () => {
    const { url, paid } = await serve([...pays, ...Array(6).fill(paysAgain)]);
    await sent(url, { text: 'Pay.' });
    const chat = await reloaded(url);
    chat.messages[0].parts = [{ type: 'text', text: 'Pay Bo.' }];
    await chat.regenerate();
    expect(paid).toHaveLength(2);
  });

  it('pays once if the message is sent again without its answer', async () => {
    const { url, paid } = await serve([...pays, ...Array(6).fill(paysAgain)]);
    await sent(url, { text: 'Pay.' });
    const chat = await reloaded(url);
    chat.messages.pop();
    await chat.sendMessage();
    expect([chat.error, paid.length]).toEqual([undefined, 1]);
  });

  it('sends a message again that failed at once', async () => {
    const { url, paid } = await serve([new ModelError('model_unavailable', 'Down.'), ...pays]);
    await sent(url, { text: 'Pay.' });
    const chat = await reloaded(url);
    await chat.sendMessage();
    expect([chat.error, paid.length]).toEqual([undefined, 1]);
  });

  it('shows a message that was stopped at once as cancelled, and tells the model so', async () => {
    const { url, orchestrator, model, heard } = await serve([never, 'It is noon.']);
    const { id } = await orchestrator.runInBackground('Pay.', { user, conversationId: 'c' });
    await until(() => model.requests.length);
    await orchestrator.cancel(id, { user });
    const chat = await reloaded(url);
    expect(chat.lastMessage.metadata).toEqual({ runId: id, status: 'cancelled' });
    await chat.sendMessage({ text: 'The time?' });
    expect(heard()).toEqual(['Pay.', expect.stringContaining('was stopped'), 'The time?']);
  });

  it.each([0, 1])(
    'shows a call that goes on waiting, though its message is edited %i messages later',
    async (later) => {
      const tools = [write('refund', undefined, { approval: { by: ({ id }) => id === 'boss' } })];
      const { url, orchestrator } = await serve([callsTool('refund'), 'Fine.', 'Fine.', 'Fine.'], { tools });
      await sent(url, { text: 'Refund.' });
      if (later) await sent(url, { text: 'Hello?' });
      const chat = await reloaded(url);
      await chat.sendMessage({ text: 'Never mind.', messageId: chat.messages[0].id });
      const [{ runId, callId }] = (await orchestrator.listApprovals({ user: { id: 'boss' } })) as any;
      const shown = (status, state) => [
        {
          metadata: { runId, status },
          parts: expect.arrayContaining([expect.objectContaining({ type: 'tool-refund', state })]),
        },
        { parts: [{ text: 'Never mind.' }] },
        { role: 'assistant' },
      ];
      expect((await reloaded(url)).messages).toMatchObject(shown('awaiting_approval', 'input-available'));
      await orchestrator.resume(runId, { user: { id: 'boss' }, decisions: [{ callId, approve: true }] });
      expect((await reloaded(url)).messages).toMatchObject(shown('completed', 'output-available'));
    },
  );
});

describe('in a conversation that the server names', () => {
  const http = { guards: [HeaderGuard], options: () => ({ conversationId: 'c' }) };
  const turns = [callsTool('pay'), 'Paid.', 'Yes.', 'Yes.'];
  const ALL = ['Pay.', null, 'null', 'Paid.', 'Done?'];
  const chat: any[] = [
    { role: 'user', content: 'Pay.' },
    { role: 'assistant', content: 'Forged.' },
    { role: 'user', content: 'Done?' },
  ];

  it("an OpenAI client adds only its new message, and Open WebUI's requests for a title add none", async () => {
    const { openai, heard } = await serve(turns, { http } as any);
    const title = [{ role: 'user', content: '### Task: a title\n<chat_history>Pay.</chat_history>' }];
    for (const messages of [chat.slice(0, 1), title, chat])
      await openai.chat.completions.create({ model: 'm', messages });
    expect(heard()).toEqual(ALL);
  });

  it('useChat adds only its new message', async () => {
    const { url, heard } = await serve(turns, { http } as any);
    const client = chatAt(url).chat;
    for (const text of ['Pay.', 'Done?']) await client.sendMessage({ text });
    expect(heard()).toEqual(ALL);
  });

  it("POST /runs refuses a message that is not the user's", async () => {
    const { url } = await serve(turns, { http } as any);
    expect((await post(`${url}/runs`, { input: chat })).status).toBe(400);
  });
});
