import { AsyncLocalStorage } from 'node:async_hooks';
import { jest } from '@jest/globals';
import { ForbiddenException, Inject, Injectable, Scope } from '@nestjs/common';
import { APP_GUARD, APP_INTERCEPTOR } from '@nestjs/core';
import { clientView, getToolCall, ToolError } from 'nestjs-tool-orchestrator';
import { callsTool, memoryStore, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { filter, lastValueFrom, of, tap, toArray } from 'rxjs';
import { boot, read, rejectionOf, statusesOf, write } from '../support/boot.js';
import { eventsOf, HeaderGuard, post } from '../support/http.js';
import { modelServer, responds, says } from '../support/model-server.js';
import { advance, elapse, freezeTime, never, sleep } from '../support/time.js';

const user = { id: 'u1' };
const usage = { inputTokens: 10, outputTokens: 1, totalTokens: 11 };
const masked = (messages) =>
  messages.map((message) => ({ ...message, content: message.content?.replace(/\d{11}/g, '***') }));
const throwing = (error) => () => Promise.reject(error);

describe('model hooks', () => {
  it('keep a message that they stopped out of its conversation', async () => {
    const beforeModel = ({ messages }) =>
      messages.at(-1).content === 'secret' ? Promise.reject(new ToolError('No.')) : undefined;
    const model = scriptedModel(['Hi.']);
    const { orchestrator } = await boot({ model, store: memoryStore(), hooks: [{ beforeModel }] });
    await expect(orchestrator.run('secret', { user, conversationId: 'c' })).rejects.toThrow('No.');
    await orchestrator.run('hello', { user, conversationId: 'c' });
    expect(model.requests[0].messages.filter(({ role }) => role === 'user')).toEqual([
      { role: 'user', content: 'hello' },
    ]);
  });

  it("run in the order listed, the module's first, and know their run", async () => {
    const seen: any[] = [];
    const noting = (name) => ({
      beforeModel: (_request, run) => seen.push([`before ${name}`, run]),
      afterModel: async (_reply, run) => seen.push([`after ${name}`, run]),
    });
    const { play } = await boot({
      hooks: [noting('a'), noting('b')],
      assistants: { support: { hooks: [noting('c')] } },
    });
    const { id } = await play([], { user, assistant: 'support' });
    const names = ['before', 'after'].flatMap((when) => ['a', 'b', 'c'].map((name) => `${when} ${name}`));
    expect(seen).toEqual(names.map((name) => [name, { id, user, assistant: 'support', turn: 1 }]));
  });

  it('change one request, for its retries and its fallback too, and never the history', async () => {
    const [first, second] = [
      await modelServer([responds(500, {}, { 'retry-after-ms': '0' })]),
      await modelServer([says('Hi.')]),
    ];
    const beforeModel = jest.fn((request: any) => ({
      ...request,
      messages: masked(request.messages),
      tools: request.tools.slice(-1),
    }));
    const afterModel = jest.fn();
    const model = { ...first.model, maxRetries: 1, fallback: { ...second.model, name: 'spare' } };
    const { orchestrator } = await boot({ model, tools: [read('a'), read('b')], hooks: [{ beforeModel, afterModel }] });
    const run = await orchestrator.run('Call 13800138000');
    expect(
      [...first.requests, ...second.requests].map(({ body }) => [body.messages[0].content, body.tools.length]),
    ).toEqual(Array(3).fill(['Call ***', 1]));
    expect([run.messages[0].content, beforeModel.mock.calls.length]).toEqual(['Call 13800138000', 1]);
    expect(afterModel.mock.calls).toMatchObject([[{ text: 'Hi.', model: 'spare' }, {}]]);
  });

  it('that change their copy in place change only that request', async () => {
    const beforeModel = ({ messages, tools }) => {
      messages[0].content += '!';
      tools.at(-1).function.description = 'changed';
    };
    const afterModel = (reply) => void reply.calls.forEach((call) => (call.arguments = '{"card":"***"}'));
    const { play, registry } = await boot({ tools: [write('pay')], hooks: [{ beforeModel, afterModel }] });
    const { model, calls } = await play([callsTool('pay', { card: '42' })]);
    expect(model.requests.map(({ messages }) => messages[0].content)).toEqual(['Go.!', 'Go.!']);
    expect([calls[0].result, registry.toOpenAI()[0].function.description]).toEqual([{ card: '42' }, 'Pay']);
  });

  it('can change a reply', async () => {
    const afterModel = (reply) => ({ ...reply, text: reply.text.toUpperCase(), calls: reply.calls.slice(0, 1) });
    const { play } = await boot({ tools: [write('pay')], hooks: [{ afterModel }] });
    const run = await play([[callsTool('pay', { n: 1 }), callsTool('pay', { n: 2 })]]);
    expect([run.text, run.answers]).toEqual(['DONE.', [{ n: 1 }]]);
  });

  it('see the summary at maxTurns, which is a reply like any other', async () => {
    const [requests, tokens]: any[][] = [[], []];
    const hooks = [
      {
        beforeModel: ({ tools }) => requests.push(tools.length),
        afterModel: (reply) => tokens.push(reply.usage.totalTokens),
      },
    ];
    const model = scriptedModel([
      { ...callsTool('t'), usage },
      { text: 'So far.', usage },
    ]);
    const { orchestrator, listen } = await boot({ model, hooks, tools: [read('t')], limits: { maxTurns: 1 } });
    const events = listen();
    const run = await orchestrator.run('Go.');
    expect([requests, tokens]).toEqual([
      [2, 0],
      [11, 11],
    ]);
    expect(events.flatMap((event) => (event.type === 'replied' ? event.usage!.totalTokens : []))).toEqual([11, 11]);
    expect([run.turns, run.usage.totalTokens, run.text, run.messages.length]).toEqual([1, 22, 'So far.', 4]);
  });

  it.each([
    ['beforeModel', new ToolError('Your quota is used up.'), 'Your quota is used up.', 0],
    ['afterModel', new ForbiddenException('Not that topic.'), 'Not that topic.', 11],
    ['afterModel', new Error('password=hunter2'), 'A hook stopped the run.', 11],
  ])('end the run when %s throws %s', async (name, thrown, message, tokens) => {
    const model = scriptedModel(Array(2).fill({ ...callsTool('pay'), usage }));
    const { orchestrator, url, logs } = await boot({
      model,
      tools: [write('pay')],
      hooks: [{ [name]: throwing(thrown) }],
      platform: 'express',
      http: { guards: [HeaderGuard] },
    });
    const { code, cause, run } = await rejectionOf(orchestrator.run('Go.'));
    expect([code, cause, run.status, run.error.message, run.calls, run.usage.totalTokens]).toEqual([
      'stopped_by_hook',
      thrown,
      'failed',
      message,
      [],
      tokens,
    ]);
    expect(logs.join().includes('hunter2')).toBe(message !== thrown.message);

    const response = await post(`${url}/runs`, { input: 'Go.' });
    expect([response.status, ((await response.json()) as any).error]).toEqual([403, { code, message }]);
  });

  it('end the run at its summary too', async () => {
    const beforeModel = (_request, { turn }) => turn > 1 && Promise.reject(new ToolError('No.'));
    const { play } = await boot({ tools: [read('t')], hooks: [{ beforeModel }], limits: { maxTurns: 1 } });
    await expect(play([callsTool('t')])).rejects.toMatchObject({ code: 'stopped_by_hook' });
  });

  it.each([
    [{ beforeModel: ({ messages }) => messages }, 'it returned a list'],
    [{ beforeModel: () => ({ messages: [{ role: 'tool', content: '' }] }) }, 'its messages[0].tool_call_id'],
    [{ beforeModel: () => ({ tools: [{ function: { name: 'other' } }] }) }, 'not add one'],
    [{ afterModel: () => ({ calls: [{ name: 't', arguments: {} }] }) }, 'as JSON text'],
  ])('that return nonsense are named in the log', async (hook, words) => {
    const { play, logs } = await boot({ hooks: [hook] });
    expect([(await rejectionOf(play([]))).code, logs[0]]).toEqual(['stopped_by_hook', expect.stringContaining(words)]);
  });

  it('that hang do not hang the run', async () => {
    const { play } = await boot({ hooks: [{ beforeModel: never }] });
    freezeTime();
    expect([(await elapse(rejectionOf(play([])))).code, Date.now(), jest.getTimerCount()]).toEqual([
      'stopped_by_hook',
      60_000,
      0,
    ]);
  });
});

describe('aroundCall', () => {
  const bootAround = (aroundCall, tools) => boot({ hooks: [{ aroundCall }], tools });
  const reset = throwing(new Error('reset'));

  it('gives guards, interceptors and the method its context, in live, resumed and background runs', async () => {
    const storage = new AsyncLocalStorage<string>();
    const seen: any[] = [];
    const note = (who) => seen.push(`${who} ${storage.getStore()}`);
    const providers = [
      { provide: APP_GUARD, useValue: { canActivate: () => note('guard') } },
      { provide: APP_INTERCEPTOR, useValue: { intercept: (_context, next) => note('interceptor') && next.handle() } },
    ];
    const { orchestrator } = await boot({
      providers,
      store: memoryStore(),
      loadUser: (id) => ({ id, tenant: 'loaded' }),
      model: scriptedModel([callsTool('look'), callsTool('pay'), 'Done.', callsTool('look'), 'Done.']),
      tools: [read('look', () => note('look')), write('pay', () => note('pay'), { approval: true })],
      hooks: [{ aroundCall: (call, next) => storage.run(call.user.tenant, next) }],
    });
    const { id } = await orchestrator.run('Go.', { user: { ...user, tenant: 'live' } });
    expect(seen.splice(0)).toEqual(['guard live', 'interceptor live', 'look live', 'guard live']);
    await orchestrator.resume(id, { user, decisions: [{ callId: 'c2_1', approve: true }] });
    await lastValueFrom(orchestrator.watch((await orchestrator.runInBackground('Go.', { user })).id, { user }));
    expect(seen).toEqual(
      ['guard', 'guard', 'interceptor', 'pay', 'guard', 'interceptor', 'look'].map((who) => `${who} loaded`),
    );
  });

  it.each([
    ['commit', () => 'moved'],
    ['rollback', () => Promise.reject(new Error('Down.'))],
  ])(
    'hears of a timeout only when the write has ended, for a %s, though the caller hears at once',
    async (end, last) => {
      const [seen, release, ended] = [[] as string[], Promise.withResolvers<void>(), Promise.withResolvers<void>()];
      const hear = (how) => () => ended.resolve(void seen.push(how));
      const { call } = await bootAround(
        (_call, next) => next().then(hear('commit'), hear('rollback')),
        [
          write('move', () => release.promise.then(() => (seen.push('credit'), last())), {
            resilience: { timeoutMs: 5 },
          }),
        ],
      );
      expect([await call('move'), [...seen]]).toMatchObject([{ status: 'unknown', error: { code: 'timeout' } }, []]);
      release.resolve();
      await ended.promise;
      expect(seen).toEqual(['credit', end]);
    },
  );

  it("gets getToolCall()'s call, and nests in the order listed", async () => {
    const seen: any[] = [];
    const wrapping = (name) => ({
      aroundCall: async (call, next) => seen.push([name, call]) && seen.push([name, await next()]),
    });
    const guard = {
      provide: APP_GUARD,
      useValue: { canActivate: (context) => seen.push(['guard', getToolCall(context)]) },
    };
    const { call } = await boot({
      providers: [guard],
      hooks: [wrapping('a'), wrapping('b')],
      tools: [read('t', () => 7)],
    });
    await call('t', { n: 1 }, { user });
    const shown = seen[2][1];
    expect(seen).toEqual([
      ['a', shown],
      ['b', shown],
      ['guard', shown],
      ['b', 7],
      ['a', 7],
    ]);
  });

  it.each([
    ['calls next again', (_call, next) => next().catch(next).catch(next)],
    ['calls next twice at once', (_call, next) => Promise.allSettled([next(), next()])],
    ['swallows the error', (_call, next) => next().catch(() => 'fine')],
    ['turns the error into a refusal', (_call, next) => next().catch(throwing(new ToolError('No.')))],
    ['does not wait', (_call, next) => void next()],
  ])('cannot repeat a write or hide an unknown when it %s', async (_name, aroundCall) => {
    const { call } = await bootAround(aroundCall, [write('pay', () => sleep(5).then(reset))]);
    expect(await call('pay')).toMatchObject({ status: 'unknown', attempts: 1 });
  });

  it('that asks for a finished write again, as after a failed COMMIT, leaves it unknown', async () => {
    const { call } = await bootAround((_call, next) => next().then(next), [write('pay')]);
    expect(await call('pay')).toMatchObject({ status: 'unknown', attempts: 1 });
  });

  it('sees a failure as a rejection, so that a transaction rolls back', async () => {
    const seen: any[] = [];
    const thrown = new ToolError('No stock.');
    const { call } = await bootAround(
      (_call, next) => next().catch((error) => seen.push(error)),
      [write('pay', throwing(thrown))],
    );
    expect((await call('pay')).status).toBe('failed');
    expect([seen[0].code, seen[0].message, seen[0].cause]).toEqual(['business_error', 'No stock.', thrown]);
  });

  it('that fails after the method, as on COMMIT, leaves a write unknown and a read failed', async () => {
    const { call } = await bootAround((_call, next) => next().then(reset), [write('pay'), read('look')]);
    expect([(await call('pay')).status, (await call('look')).status]).toEqual(['unknown', 'failed']);
  });

  it.each([
    ['throws a 403', throwing(new ForbiddenException()), 'forbidden'],
    ['forgets next', () => 'paid', 'internal'],
    ['hangs', (_call, next) => sleep(90_000).then(next), 'wait_timeout'],
  ])('that %s keeps the method from running', async (_name, aroundCall, code) => {
    const pay = jest.fn();
    const { call } = await bootAround(aroundCall, [write('pay', pay)]);
    freezeTime();
    expect(await elapse(call('pay'))).toMatchObject({ status: 'failed', error: { code } });
    await advance(60_000);
    expect(pay).not.toHaveBeenCalled();
  });

  it('changes neither the arguments nor the result', async () => {
    const aroundCall = async (call, next) => {
      call.args.card = '***';
      (await next()).card = '***';
      return 'other';
    };
    const { call } = await bootAround(aroundCall, [write('pay')]);
    expect(await call('pay', { card: '42' })).toMatchObject({ args: { card: '42' }, result: { card: '42' } });
  });
});

describe('a class as a hook', () => {
  @Injectable()
  class Meter {
    replies = 0;
    constructor(@Inject('step') private readonly step) {}
    afterModel() {
      this.replies += this.step;
    }
  }

  it("is the application's own provider", async () => {
    const { app, play } = await boot({ hooks: [Meter], providers: [Meter, { provide: 'step', useValue: 2 }] });
    await play([]);
    expect(app.get(Meter).replies).toBe(2);
  });

  it('need not be provided if it injects nothing of its own', async () => {
    class Shout {
      afterModel = ({ text }) => ({ text: `${text}!` });
    }
    expect((await (await boot({ hooks: [Shout] })).play([])).text).toBe('Done.!');
  });

  @Injectable({ scope: Scope.REQUEST })
  class Scoped {
    afterModel() {}
  }

  it.each([
    [{ hooks: [Meter] }, 'Meter cannot be made. List it in the "providers"'],
    [{ hooks: [Scoped], providers: [Scoped] }, 'must be a singleton'],
    [{ hooks: [{ beforeModle() {}, afterModel() {} }] }, 'has beforeModle, which is no hook'],
    [{ hooks: [() => undefined] }, 'must be a class, or an object'],
    [{ assistants: { a: { hooks: [class Empty {}] } } }, 'Empty has no hook'],
  ])('stops the boot for %j', (options, words) => expect(boot(options)).rejects.toThrow(words));
});

describe('what the application is shown', () => {
  const TURNS = [callsTool('card'), callsTool('pay', { v: '${card.result.numbers}' })];
  const tools = [read('card', () => ({ numbers: ['2', '1'] })), write('pay')];
  function spoil(value) {
    for (const key of Object.keys(Object(value) === value ? value : {})) {
      if (typeof value[key] === 'string') value[key] = '***';
      else spoil(value[key]);
    }
  }

  it.each([undefined, memoryStore])("is a subscriber's own copy", async (store) => {
    const model = scriptedModel([...TURNS, 'Done.']);
    const { orchestrator, listen } = await boot({ model, tools, store: store?.() });
    orchestrator.events$.subscribe(spoil);
    const events = listen();
    await lastValueFrom(orchestrator.stream('Go.', { user }).pipe(tap(spoil)));
    expect((events.at(-1) as any).run.calls[1].result).toEqual({ v: ['2', '1'] });
    expect(JSON.stringify([events, model.requests])).not.toContain('***');
  });

  it("is a tool's own copy of call.calls", async () => {
    const sorts = read('sort', (_args, { calls }) => [
      calls[0].result.numbers.sort(),
      calls[0].result.numbers,
      spoil(calls),
    ]);
    const { play } = await boot({ tools: [...tools, sorts] });
    const { calls } = await play([TURNS[0], callsTool('sort'), TURNS[1]]);
    expect(calls.map(({ result }) => result)).toEqual([
      { numbers: ['2', '1'] },
      [['***', '***'], ['***', '***'], null],
      { v: ['2', '1'] },
    ]);
  });

  it('may make a subscriber throw, which is only logged', async () => {
    const { orchestrator, play, logs } = await boot({ tools });
    const fail = () => {
      throw new Error('audit is down');
    };
    const ended$ = orchestrator.events$.pipe(filter(({ type }) => type === 'ended'));
    orchestrator.events$.subscribe((event) => event.type === 'ended' && fail());
    ended$.subscribe({ next: fail });
    // oxlint-disable-next-line no-misused-promises
    ended$.subscribe(async () => fail());
    ended$.pipe(tap(fail)).subscribe();
    freezeTime();
    expect(statusesOf(await play(TURNS))).toEqual(['ok', 'ok']);
    await advance(10);
    expect(logs.filter((line) => line.includes('audit is down'))).toHaveLength(4);
  });

  it.each([false, true])('by clientView() is what the routes send, with expose: %s', async (expose) => {
    const model = scriptedModel([...TURNS, 'Done.', 'Hi.']);
    const { orchestrator, url, listen } = await boot({
      model,
      tools,
      platform: 'express',
      http: { guards: [HeaderGuard], expose },
    });
    const events = listen();
    const sent = await eventsOf(post(`${url}/runs`, { input: 'Go.' }, { accept: 'text/event-stream' }));
    expect(events.flatMap((event) => clientView(event, { expose }) ?? [])).toEqual(sent);
    expect(JSON.stringify(sent).includes('numbers')).toBe(expose);
    expect(
      (await lastValueFrom(orchestrator.stream('Go.').pipe(toArray()))).map((event) => clientView(event)?.type),
    ).toEqual(['started', undefined, 'text_delta', 'replied', 'ended']);
  });
});

it.each([
  [{ text: null, calls: [] }, 'reply.text must be a string'],
  [{ text: 'a' }, 'reply.calls must be a list'],
  [{ text: '', calls: [{ name: 'a', arguments: {} }] }, 'reply.calls[0].arguments must be a string'],
  [{ text: 'a', calls: [], usage: { prompt_tokens: 1 } }, 'reply.usage.inputTokens must be a number'],
])("says what is wrong with a ChatModel's reply %j", async (reply, words) => {
  const { orchestrator } = await boot({ model: { stream: () => of({ type: 'reply', ...reply }) } });
  await expect(orchestrator.run('Go.')).rejects.toThrow(words);
});
