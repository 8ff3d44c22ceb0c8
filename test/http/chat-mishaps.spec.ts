import { once } from 'node:events';
import { request } from 'node:http';
import { gzipSync } from 'node:zlib';
import { lastValueFrom, toArray } from 'rxjs';
import { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { boot, onTestEnd, write } from '../support/boot.js';
import { chatAt } from '../support/chat.js';
import { HeaderGuard, PLATFORMS, post } from '../support/http.js';
import { chunk, frame, modelServer, says } from '../support/model-server.js';
import { textOf } from '../support/shop.js';
import { stores } from '../support/stores.js';
import { until } from '../support/time.js';

const user = { id: 'u1' };
const serving = (model, more = {}) =>
  boot({ model, platform: 'express', store: stores.open(), http: { guards: [HeaderGuard] }, ...more });

/** It says "Never ", and the rest once `goOn` is called. */
async function haltingModel() {
  const { promise, resolve: goOn } = Promise.withResolvers<void>();
  const reply = async (response) => {
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write(frame(chunk({ content: 'Never ' })));
    await promise;
    response.end(`${frame(chunk({ content: 'mix them.' }, 'stop'))}data: [DONE]\n\n`);
  };
  return { ...(await modelServer([reply])), goOn };
}

describe(`someone who joins in mid-answer, on ${stores.name}`, () => {
  it.each([
    ['only the question', 1],
    ['half of the answer', 2],
  ])('gets all of it once, in a chat that has %s', async (_name, kept) => {
    const { model, goOn } = await haltingModel();
    const { url } = await serving(model);
    const open = () => chatAt(url, { resume: true }, {}, { id: 'chat' }).chat;
    const [first, second] = [open(), open()];
    const sent = first.sendMessage({ text: 'Bleach and vinegar?' });
    await until(() => first.lastMessage && textOf(first) === 'Never ');
    await first.stop();
    await sent;

    second.messages.push(...structuredClone(first.messages.slice(0, kept)));
    const resumed = second.resumeStream();
    await until(() => second.status === 'streaming' && textOf(second) === 'Never ');
    goOn();
    await resumed;
    expect([second.messages.length, textOf(second)]).toEqual([2, 'Never mix them.']);
  });

  it('is first told to drop what they had, if they have watched before', async () => {
    const { model, goOn } = await haltingModel();
    const { orchestrator, listen } = await serving(model);
    const events = listen();
    const { id } = await orchestrator.runInBackground('Hi', { user });
    await until(() => events.some(({ type }) => type === 'text_delta'));
    const watching = orchestrator.watch(id, { user, after: 1 }).pipe((events$) => events$);
    const heard: any[] = [];
    const ended = watching.forEach((event) => event.type.startsWith('text_') && heard.push(event));
    await until(() => heard.length === 2);
    goOn();
    await ended;
    expect(heard.map(({ type, text = type }) => text)).toEqual(['text_withdrawn', 'Never ', 'mix them.']);
    expect(
      (await lastValueFrom(orchestrator.watch(id, { user }).pipe(toArray()))).some(({ type }) => type === 'text_delta'),
    ).toBe(false);
  });
});

describe(`a chat, on ${stores.name}`, () => {
  it('takes the approval of an earlier message', async () => {
    const shipped: any[] = [];
    const model = scriptedModel([callsTool('ship'), 'Two days.', 'Shipped.']);
    const { url } = await serving(model, { tools: [write('ship', () => shipped.push(1), { approval: true })] });
    const { chat } = chatAt(url, undefined, {}, { sendAutomaticallyWhen: undefined });
    for (const text of ['Ship it.', 'How long?']) await chat.sendMessage({ text });
    await chat.addToolApprovalResponse({
      id: chat.messages[1].parts.find(({ approval }) => approval).approval.id,
      approved: true,
    });
    await chat.sendMessage();
    expect([shipped, chat.error, JSON.stringify(chat.messages[1]), textOf(chat)]).toEqual([
      [1],
      undefined,
      expect.stringContaining('Shipped.'),
      'Two days.',
    ]);
  });

  it('sends no blank text, an image by its true type, and a CSV file as text', async () => {
    const { model, requests } = await modelServer([says('Seen.')]);
    const { url } = await serving(model);
    const gif = btoa('GIF89a...');
    const messages = [
      [
        { type: 'text', text: ' ' },
        { type: 'image_url', image_url: { url: `data:image/png;base64,${gif}` } },
      ],
      [{ type: 'file', file: { filename: 'a.csv', file_data: `data:text/csv;base64,${btoa('a,b')}` } }],
      '',
    ].flatMap((content) => [
      { role: 'assistant', content: 'Yes?' },
      { role: 'user', content },
    ]);
    await post(`${url}/v1/chat/completions`, { messages });
    expect(requests[0].body.messages.flatMap(({ role, content }) => (role === 'user' ? [content] : []))).toEqual([
      [{ type: 'image_url', image_url: { url: `data:image/gif;base64,${gif}` } }],
      '(The user attached "a.csv":)\na,b',
      '(An empty message.)',
    ]);
  });
});

describe.each(PLATFORMS)('a large chat on %s', (platform) => {
  it('may have any text, and no more than 2 MiB of structure, however it is sent', async () => {
    const { url } = await serving(scriptedModel(['Yes.', 'Yes.']), { platform, store: undefined });
    const statusOf = async (body, headers = {}) => {
      const init = {
        method: 'POST',
        duplex: 'half',
        body,
        headers: { 'content-type': 'application/json', 'x-user': 'u1', ...headers },
      };
      return (await fetch(`${url}/v1/chat/completions`, init)).status;
    };
    const text = JSON.stringify({ messages: [{ role: 'user', content: '\\"{},'.repeat(600_000) }] });
    const structure = `{"note":"\\\\","messages":[${'{},'.repeat(800_000)}{}]}`;
    const statuses = [];
    for (const body of [text, structure])
      statuses.push(await statusOf(body), await statusOf(new Blob([body]).stream()));
    expect(statuses).toEqual([200, 200, 413, 413]);
    // Fastify does not decompress.
    expect(await statusOf(gzipSync(structure), { 'content-encoding': 'gzip' })).toBe(
      platform === 'express' ? 413 : 400,
    );
  });
});

it('keeps no room for an upload whose client left before it was admitted', async () => {
  let [arrived, left] = [0, 0];
  const configure = (app) =>
    app
      .getHttpAdapter()
      .getInstance()
      .addHook(
        'onRequest',
        async ({ headers }, { raw }) => headers['x-slow'] && (arrived++, once(raw, 'close').then(() => left++)),
      );
  const http = { guards: [HeaderGuard], maxBodyBytes: 2 ** 40 };
  const { url } = await serving(scriptedModel(['Yes.']), { platform: 'fastify', store: undefined, configure, http });
  const headers = { 'x-slow': '1', 'content-type': 'application/json', 'content-length': 2 ** 39 };
  const upload = request(`${url}/chat`, { method: 'POST', headers }).on('error', () => undefined);
  upload.write('{');
  await until(() => arrived);
  upload.destroy();
  await until(() => left);
  const messages = [{ role: 'user', content: 'a'.repeat(200_000) }];
  expect((await post(`${url}/v1/chat/completions`, { messages })).status).toBe(200);
});

it('does not boot with inspector: true in production', async () => {
  const { NODE_ENV } = process.env;
  onTestEnd(() => Object.assign(process.env, { NODE_ENV }));
  process.env.NODE_ENV = 'production';
  await expect(boot({ http: { public: true, inspector: true } })).rejects.toThrow('Say who may open it');
});
