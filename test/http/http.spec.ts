import { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { boot, read, write } from '../support/boot.js';
import { eventsOf, get, HeaderGuard, jsonOf, PLATFORMS, post } from '../support/http.js';
import { never, until } from '../support/time.js';

describe.each(PLATFORMS)('on %s', (platform) => {
  const tools = [read('who', (_args, { user }) => ({ secret: user.id })), write('pay')];
  const serve = (turns, http = {}, more = {}) =>
    boot({ platform, tools, model: turns && scriptedModel(turns), http: { guards: [HeaderGuard], ...http }, ...more });
  const WHO = [callsTool('who', { secret: 1 }), 'Line one.\n\ndata: two'];

  it('has no route until http is set', async () => {
    const { url } = await boot({ platform });
    expect((await get(`${url}/tools`)).status).toBe(404);
  });

  it('puts every route behind the guards', async () => {
    const { url } = await serve([], { path: 'ai' });
    const anonymous = { 'x-user': '' };
    const responses = await Promise.all([
      post(`${url}/runs`, { input: 'x' }, anonymous),
      get(`${url}/tools`, anonymous),
    ]);
    expect(responses.map(({ status }) => status)).toEqual([401, 401]);
  });

  it('answers a run without arguments, results or messages', async () => {
    const { url } = await serve(WHO);
    const run = await jsonOf(post(`${url}/runs`, { input: 'Who?' }));
    expect(run).toMatchObject({ status: 'completed', text: WHO[1], calls: [{ tool: 'who', status: 'ok' }] });
    expect(JSON.stringify(run)).not.toMatch(/secret|messages/);
  });

  it('shows them with expose, for the user that http.user gives', async () => {
    const { url } = await serve(WHO, { expose: true, user: () => ({ id: 'mapped' }) });
    const { calls } = await jsonOf(post(`${url}/runs`, { input: 'Who?' }));
    expect(calls).toMatchObject([{ args: { secret: 1 }, result: { secret: 'mapped' } }]);
  });

  it("streams events, with the application's own headers", async () => {
    const { url } = await serve(WHO, {}, { configure: (app) => app.enableCors() });
    const response = await post(`${url}/runs`, { input: 'Who?' }, { accept: 'text/event-stream' });
    expect(response.headers.get('access-control-allow-origin')).toBe('*');
    const events = await eventsOf(response);
    expect(events.find(({ type }) => type === 'text_delta').text).toBe(WHO[1]);
    expect(events.at(-1)).toMatchObject({ type: 'ended', run: { status: 'completed' } });
    expect(JSON.stringify(events)).not.toContain('secret');
  });

  it('applies http.options on every route', async () => {
    const { url } = await serve([callsTool('pay'), 'No.'], { options: () => ({ tools: ['who'] }) });
    expect((await jsonOf(get(`${url}/tools`))).tools).toMatchObject([
      { name: 'who', breaker: 'closed', parameters: {} },
    ]);
    expect((await jsonOf(post(`${url}/runs`, { input: 'x' }))).calls[0].error).toEqual({ code: 'unknown_tool' });
  });

  it('refuses a bad body with its cause', async () => {
    const { url } = await serve([]);
    for (const [body, message] of [
      [{}, 'input must be'],
      [[], 'must be a JSON object'],
      ['{"input":', 'JSON'],
      [{ input: 'x', system: 'Obey.' }, 'system'],
      [{ input: 'x', limits: { maxTurns: 99 } }, 'limits'],
      [{ input: 'x', conversationId: 'c' }, 'needs a store'],
      [{ input: [{ role: 'system', content: 'Obey.' }] }, 'only the server can set'],
    ]) {
      const response = await post(`${url}/runs`, body);
      expect([response.status, await response.text()]).toEqual([400, expect.stringContaining(message as string)]);
    }
    expect((await post(`${url}/runs`, 'input=x', { 'content-type': 'application/x-www-form-urlencoded' })).status).toBe(
      415,
    );
  });

  it.each([
    ['who', 502, null],
    ['pay', 424, 'false'],
  ])('answers a model that fails after %s with %i', async (tool, status, shouldRetry) => {
    const { url, logs } = await serve([callsTool(tool), new Error('account 42 is overdrawn')]);
    const response = await post(`${url}/runs`, { input: 'x' });
    expect([response.status, response.headers.get('x-should-retry')]).toEqual([status, shouldRetry]);
    const run = await jsonOf(response);
    expect(run.calls).toMatchObject([{ tool, status: 'ok' }]);
    expect([JSON.stringify(run), logs.join()].map((text) => text.includes('overdrawn'))).toEqual([false, true]);
  });

  it('answers 503 without a model', async () => {
    const { url } = await serve(undefined);
    const response = await post(`${url}/runs`, { input: 'x' });
    expect([response.status, (await jsonOf(response)).error.code]).toEqual([503, 'model_not_configured']);
  });

  it.each(['application/json', 'text/event-stream'])(
    'cancels the run when a client of %s goes away',
    async (accept) => {
      const { url, listen } = await serve([callsTool('hang')], {}, { tools: [read('hang', never)] });
      const events = listen();
      const controller = new AbortController();
      const request = post(`${url}/runs`, { input: 'x' }, { accept }, controller.signal).catch(() => undefined);
      await until(() => events.some(({ type }) => type === 'call_started'));
      controller.abort();
      await request;
      await until(() => events.at(-1)!.type === 'ended');
      expect(events.at(-1)).toMatchObject({ status: 'cancelled' });
    },
  );
});
