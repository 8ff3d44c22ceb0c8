import { once } from 'node:events';
import { connect } from 'node:net';
import { Controller, Post, Res } from '@nestjs/common';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { OrchestratorService, writeChatCompletion, writeRunEvents, writeUiMessages } from 'nestjs-tool-orchestrator';
import { callsTool, memoryStore, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { OpenAI } from 'openai';
import { boot, read, write } from '../support/boot.js';
import { chatAt } from '../support/chat.js';
import { eventsOf, HeaderGuard, PLATFORMS, post } from '../support/http.js';
import { chunk, modelServer, says, streams } from '../support/model-server.js';
import { never, until } from '../support/time.js';

const headers = { 'x-user': 'u1' };
const usage = { inputTokens: 3, outputTokens: 2, totalTokens: 5 };
const TOOLS = [
  read('look', (_args, call) => call.progress({ secret: 'half' }) ?? { secret: 1 }),
  read('hang', never),
  read('flood', async (_args, call) => {
    while (!call.signal.aborted)
      await new Promise((resolve) => setImmediate(resolve, call.progress('x'.repeat(2_000_000))));
  }),
  write('pay'),
  write('refund', () => 'refunded', { approval: true }),
  write('wire', undefined, { approval: { by: () => true } }),
];

describe.each(PLATFORMS)('on %s', (platform) => {
  async function serve(turns, http = {}, more = {}) {
    const model = scriptedModel(turns);
    const app = await boot({
      platform,
      model,
      system: 'Ours.',
      store: memoryStore(),
      tools: TOOLS,
      http: { guards: [HeaderGuard], ...http },
      ...more,
    });
    const openai = new OpenAI({ baseURL: `${app.url}/v1`, apiKey: 'unused', defaultHeaders: headers });
    const complete = (fields = {}): Promise<any> =>
      openai.chat.completions.create({ model: 'any', messages: [{ role: 'user', content: 'Hi.' }], ...fields });
    const streamed = () =>
      openai.chat.completions
        .stream({ model: 'any', messages: [{ role: 'user', content: 'Hi.' }], stream_options: { include_usage: true } })
        .finalChatCompletion();
    return { ...app, model, openai, complete, streamed };
  }
  const brokenOnce = async () => ({
    model: (await modelServer([streams(chunk({ content: 'Hel' }), { error: 'gone' }), says('Hello.')])).model,
  });

  describe('the openai package', () => {
    it('lists the assistant, and gets its answer whole or streamed', async () => {
      const turns = [[{ text: 'Looking.' }, callsTool('look')], { text: '好了', usage }];
      const { openai, complete, streamed } = await serve([...turns, ...turns]);
      expect((await openai.models.list()).data).toMatchObject([{ id: 'orchestrator' }]);
      const answer = (content) => ({
        choices: [{ message: { content }, finish_reason: 'stop' }],
        usage: { total_tokens: 5 },
      });
      expect([await complete({ temperature: 1, tools: [] }), await streamed()]).toMatchObject([
        answer('好了'),
        answer('Looking.\n\n好了'),
      ]);
    });

    it('cannot replace the system prompt, and is told of a field that cannot be honoured', async () => {
      const { complete, model } = await serve(['Hi.']);
      await complete({ messages: [{ role: 'system', content: 'Theirs.' }] });
      expect(model.requests[0].messages).toEqual([
        { role: 'system', content: 'Ours.' },
        { role: 'user', content: 'Theirs.' },
      ]);
      await expect(complete({ n: 2, tools: [{}], response_format: { type: 'json_object' } })).rejects.toThrow(
        /400 .*: n, response_format/,
      );
    });

    it('does not repeat a request that failed after a write, and gets an error in a stream', async () => {
      const { complete, streamed, model } = await serve([callsTool('pay'), new Error('down'), new Error('down')]);
      await expect(complete()).rejects.toMatchObject({ status: 424, code: 'model_failed' });
      await expect(streamed()).rejects.toThrow('The model did not give an answer');
      model.assertDone();
    });

    it('hears of a limit, an approval and withdrawn text', async () => {
      const { streamed } = await serve(
        [callsTool('refund'), callsTool('look'), new Error('down')],
        {},
        { limits: { maxTurns: 1 } },
      );
      expect((await streamed()).choices[0].message.content).toContain('Waiting for approval: refund');
      expect((await streamed()).choices[0]).toMatchObject({
        finish_reason: 'length',
        message: { content: expect.stringContaining('look: ok') },
      });
      expect((await (await serve([], {}, await brokenOnce())).streamed()).choices[0].message.content).toBe(
        'Hel\n\n[Please disregard that.]\n\nHello.',
      );
    });
  });

  describe("the AI SDK's chat", () => {
    it('shows calls, progress and text, and sends its history back', async () => {
      const { url, model } = await serve([callsTool('look', { a: 1 }), 'Found.', 'Again.'], { expose: true });
      const { chat, parts, seen } = chatAt(url);
      await chat.sendMessage({ text: 'Look.' });
      expect(parts()).toMatchObject([
        { type: 'tool-look', state: 'output-available', input: { a: 1 }, output: { secret: 1 } },
        { text: 'Found.', state: 'done' },
      ]);
      expect(seen.join()).toContain('half');
      await chat.sendMessage({ text: 'More.' });
      expect(model.requests[2].messages.map(({ content }) => content)).toEqual([
        'Ours.',
        'Look.',
        '',
        '{"secret":1}',
        'Found.',
        'More.',
      ]);
    });

    it('shows no data without expose, and can keep its history on the server', async () => {
      const { url, model } = await serve([callsTool('look', { secret: 2 }), 'Found.', 'Again.']);
      const { chat, seen } = chatAt(url, { conversationId: 'c' });
      await chat.sendMessage({ text: 'Look.' });
      await chat.sendMessage({ text: 'More.' });
      expect([seen.join().includes('secret'), model.requests[2].messages[3].content]).toEqual([false, '{"secret":1}']);
    });

    it.each([
      [true, 'output-available'],
      [false, 'output-denied'],
    ])('answers an approval with %s', async (approved, state) => {
      const { chat, parts } = chatAt((await serve([[callsTool('refund', { id: 1 }), callsTool('look')], 'Done.'])).url);
      await chat.sendMessage({ text: 'Refund.' });
      const asked = parts().find((part) => part.state === 'approval-requested');
      expect(asked.input).toEqual({ id: 1 });
      await chat.addToolApprovalResponse({ id: asked.approval.id, approved });
      await until(() => parts().at(-1).state === 'done');
      expect(parts().filter(({ type }) => type === 'tool-refund')).toMatchObject([{ state }]);
    });

    it("gets no buttons for someone else's decision, drops withdrawn text, and reports a failure", async () => {
      const { chat, parts } = chatAt((await serve([callsTool('wire'), new Error('down')])).url);
      await chat.sendMessage({ text: 'Wire.' });
      expect(parts()).toMatchObject([{ state: 'input-available' }, { type: 'data-approval' }]);
      await chat.sendMessage({ text: 'Again.' });
      expect(chat.error!.message).toContain('did not give an answer');

      for (const [resetStep, texts] of [
        [true, ['Hello.']],
        [false, ['Hel\n\n[Please disregard that.]\n\n', 'Hello.']],
      ]) {
        const retried = chatAt((await serve([], {}, await brokenOnce())).url, { resetStep });
        await retried.chat.sendMessage({ text: 'Hi.' });
        expect(retried.parts().map(({ text }) => text)).toEqual(texts);
      }
    });
  });

  const BODIES = {
    'v1/chat/completions': { stream: true, messages: [{ role: 'user', content: 'x' }] },
    chat: { messages: [{ role: 'user', parts: [{ type: 'text', text: 'x' }] }] },
  };

  it.each(Object.entries(BODIES))(
    'refuses bad requests to %s, and stops for a client that vanishes',
    async (route, body) => {
      const { url, listen } = await serve([callsTool('hang')]);
      const events = listen();
      const bad = [
        post(`${url}/${route}`, body, { 'x-user': '' }),
        ...['{"messages":', { messages: [7] }, {}, { ...body, pad: 'x'.repeat(21_000_000) }].map((sent) =>
          post(`${url}/${route}`, sent),
        ),
      ];
      expect((await Promise.all(bad)).map(({ status }) => status)).toEqual([401, 400, 400, 400, 413]);

      const response = await post(`${url}/${route}`, body);
      await until(() => events.some(({ type }) => type === 'call_started'));
      await response.body!.cancel();
      await until(() => (events.at(-1) as any).status === 'cancelled');
    },
  );

  it('drops a client that does not read, and cancels its run', async () => {
    const { url, orchestrator } = await serve([callsTool('flood')], { expose: true });
    const ended = new Promise((resolve) =>
      orchestrator.events$.subscribe((event) => event.type === 'ended' && resolve(event.status)),
    );
    const socket = connect(Number(new URL(url).port), '127.0.0.1').on('error', () => undefined);
    await once(socket, 'connect');
    const head =
      'Host: x\r\nx-user: u1\r\naccept: text/event-stream\r\ncontent-type: application/json\r\ncontent-length: 13';
    socket.pause().write(`POST /orchestrator/runs HTTP/1.1\r\n${head}\r\n\r\n{"input":"x"}`);
    expect(await ended).toBe('cancelled');
    socket.destroy();
  });

  it("lends its writers to a user's controller", async () => {
    @Controller('own')
    class Own {
      constructor(private readonly orchestrator: OrchestratorService) {}
      @Post('events') events(@Res() response) {
        return writeRunEvents(response, this.orchestrator.stream('x'));
      }
      @Post('openai') openai(@Res() response) {
        return writeChatCompletion(response, this.orchestrator.stream('x'), { stream: false });
      }
      @Post('chat') chat(@Res() response) {
        return writeUiMessages(response, this.orchestrator.stream('x'));
      }
    }
    const own = (await serve(['1', '2', '3'], {}, { controllers: [Own] })).url.replace('orchestrator', 'own');
    expect((await eventsOf(post(`${own}/events`, {}))).at(-1).run.text).toBe('1');
    expect(await (await post(`${own}/openai`, {})).json()).toMatchObject({ choices: [{ message: { content: '2' } }] });
    const { chat, parts } = chatAt(own);
    await chat.sendMessage({ text: 'x' });
    expect(parts()).toMatchObject([{ text: '3' }]);
  });

  it('appears in Swagger', async () => {
    const { paths }: any = SwaggerModule.createDocument((await serve([])).app, new DocumentBuilder().build());
    expect(paths['/orchestrator/runs'].post).toMatchObject({
      summary: 'Ask the assistant',
      tags: ['orchestrator'],
      requestBody: { required: true },
    });
    expect(paths['/orchestrator/runs/{id}/resume'].post.parameters).toMatchObject([{ name: 'id', in: 'path' }]);
    expect(Object.keys(paths)).not.toContain('/orchestrator/plans');
  });
});
