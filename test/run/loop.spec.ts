import { jest } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { RunError, Tool } from 'nestjs-tool-orchestrator';
import { callsTool, memoryStore, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { lastValueFrom, NEVER, toArray } from 'rxjs';
import { answersOf, boot, onTestEnd, read, rejectionOf, statusesOf, write } from '../support/boot.js';
import { advance, elapse, freezeTime, never, sleep } from '../support/time.js';

const usage = { inputTokens: 60, outputTokens: 10, totalTokens: 70 };

describe('a run', () => {
  it('goes from a question to an answer', async () => {
    const model = scriptedModel([
      { ...callsTool('echo', { a: 1 }, 'x'), usage },
      { text: '好了', usage },
    ]);
    const { orchestrator } = await boot({ model, system: 'Be brief.', tools: [read('echo')] });
    const run = await orchestrator.run('你好');
    expect(run).toMatchObject({
      status: 'completed',
      text: '好了',
      turns: 2,
      approvals: [],
      usage: { totalTokens: 140 },
    });
    expect(run.messages).toEqual([
      { role: 'user', content: '你好' },
      {
        role: 'assistant',
        content: null,
        tool_calls: [{ id: 'x', type: 'function', function: { name: 'echo', arguments: '{"a":1}' } }],
      },
      { role: 'tool', tool_call_id: 'x', content: '{"a":1}' },
      { role: 'assistant', content: '好了' },
    ]);
    expect(model.requests[1].messages).toEqual([{ role: 'system', content: 'Be brief.' }, ...run.messages.slice(0, 3)]);
  });

  it('streams its events, to the caller and to events$', async () => {
    const model = scriptedModel([callsTool('t'), 'Done.']);
    const { orchestrator, listen } = await boot({
      model,
      tools: [read('t', (_args, call) => call.progress({ done: 1 }))],
    });
    const events = listen();
    const streamed = await lastValueFrom(orchestrator.stream('Go.').pipe(toArray()));
    expect(streamed.map(({ type }) => type).join(' ')).toBe(
      'started asking replied call_planned call_started progress call_settled answered asking text_delta replied ended',
    );
    expect(events).toEqual(streamed);
  });

  it('gives a tool its context', async () => {
    const look = read('look', (_args, { user, runId, callId, calls }) => ({
      user,
      runId,
      callId,
      seen: calls.map(({ tool }) => tool),
    }));
    const { play } = await boot({ tools: [read('first'), look] });
    const run = await play([callsTool('first'), callsTool('look')], { user: { id: 'u' } });
    expect(run.answers[1]).toEqual({ user: { id: 'u' }, runId: run.id, callId: run.calls[1].id, seen: ['first'] });
  });

  it('keeps the history valid after broken calls', async () => {
    const { play } = await boot({ tools: [read('t')] });
    const run = await play([
      [callsTool('没有.this', {}, 'same'), callsTool('t', '{"a":', 'same'), callsTool('t', '[]', '')],
    ]);
    const sent = (run.messages[1] as any).tool_calls;
    expect(sent.map((call) => call.function)).toEqual(
      [expect.stringMatching(/^this_\w+$/), 't', 't'].map((name) => ({ name, arguments: '{}' })),
    );
    expect(new Set(sent.map(({ id }) => id)).size).toBe(3);
    expect(run.messages.slice(2, 5).map((message: any) => message.tool_call_id)).toEqual(sent.map(({ id }) => id));
    expect(run.answers[0].error.message).toContain('The tools are: t');
  });

  it.each([
    [new Error('boom'), 'model_failed'],
    ['  ', 'model_bad_reply'],
  ])('fails with its finished calls when the model gives %p', async (reply, code) => {
    const { play } = await boot({ tools: [read('look', () => 'receipt')] });
    const error = await rejectionOf(play([callsTool('look'), reply]));
    expect(error).toBeInstanceOf(RunError);
    expect([error.code, error.run.status, error.run.calls[0].result]).toEqual([code, 'failed', 'receipt']);
  });

  it.each([
    ['', 'input must be a question'],
    [[{ role: 'human', content: 'x' }], 'input[0].role must be one of'],
    [[{ role: 'user' }], 'input[0].content must be text'],
    [[{ role: 'tool', tool_call_id: 'x', content: '' }], 'matches no open call'],
    [[{ role: 'assistant', tool_calls: [{ id: 'x', function: { name: 't', arguments: '{}' } }] }], 'no tool message'],
  ])('refuses the input %j', async (input: any, message) => {
    const { orchestrator } = await boot({ model: scriptedModel([]) });
    await expect(orchestrator.run(input)).rejects.toMatchObject({
      code: 'invalid_input',
      message: expect.stringContaining(message),
    });
  });

  it('says so when it has no model, or a misspelt option', async () => {
    const { orchestrator } = await boot();
    await expect(orchestrator.run('x')).rejects.toMatchObject({ code: 'model_not_configured' });
    await expect(orchestrator.run('x', { tool: [] } as any)).rejects.toThrow('options.tool is not an option');
  });

  it.each([
    [{ tools: ['a'] }, ['a']],
    [{ groups: ['g'] }, ['b']],
    [{ tools: ['a'], groups: ['g'] }, ['a', 'b']],
    [{ tools: [] }, []],
  ])('with %j offers and runs only %j', async (permissions, allowed: string[]) => {
    const { play } = await boot({ tools: [read('a'), read('b', undefined, { group: 'g' }), read('c')] });
    const { model, calls } = await play([['a', 'b', 'c'].map((name) => callsTool(name))], permissions);
    expect(model.requests[0].tools.map((tool) => tool.function.name).filter((name) => name.length === 1)).toEqual(
      allowed,
    );
    expect(calls.filter(({ attempts }) => attempts).map(({ tool }) => tool)).toEqual(allowed);
  });
});

describe('limits', () => {
  it('asks for a summary without tools at maxTurns, or builds one', async () => {
    const { play } = await boot({ tools: [read('t')], limits: { maxTurns: 2 } });
    const run = await play([callsTool('t'), callsTool('t')]);
    expect(run).toMatchObject({ status: 'limit_reached', limit: 'maxTurns', text: 'Done.', turns: 2 });
    expect(run.model.requests[2].tools).toEqual([]);
    expect((await play([callsTool('t'), callsTool('t'), new Error('down')])).text).toContain('t: ok (2 calls)');
  });

  it('refuses calls past maxCalls', async () => {
    const { play } = await boot({ tools: [read('t')], limits: { maxCalls: 2 } });
    const run = await play([callsTool('t'), [callsTool('t'), callsTool('t')], callsTool('t')]);
    expect(run.calls.map(({ error }) => error?.code)).toEqual([
      undefined,
      undefined,
      'too_many_calls',
      'too_many_calls',
    ]);
  });

  it.each([usage, undefined])('stops at maxTokens when the usage is %j', async (reported) => {
    const { play } = await boot({ tools: [read('t')], limits: { maxTokens: 20 } });
    expect(await play([{ ...callsTool('t'), usage: reported }])).toMatchObject({
      status: 'limit_reached',
      limit: 'maxTokens',
      turns: 1,
    });
  });

  it('keeps the partial work at the deadline', async () => {
    const { play } = await boot({ tools: [read('quick'), read('slow', never)], limits: { deadlineMs: 1_000 } });
    freezeTime();
    const run = await elapse(play([[callsTool('quick'), callsTool('slow')]]));
    expect([run.limit, Date.now(), statusesOf(run), run.answers.length]).toEqual([
      'deadlineMs',
      1_000,
      ['ok', 'failed'],
      2,
    ]);
  });

  it('ends at the deadline though a model ignores its signal', async () => {
    const { orchestrator } = await boot({ model: { stream: () => NEVER, timeoutMs: 600_000 } });
    freezeTime();
    expect([(await elapse(orchestrator.run('x'))).limit, Date.now()]).toEqual(['deadlineMs', 300_000]);
  });

  it('does not call a cut-off answer complete', async () => {
    const { play } = await boot();
    expect(await play([{ text: 'The total is', truncated: true }])).toMatchObject({
      status: 'limit_reached',
      limit: 'replyLength',
    });
  });

  it('keeps a long result out of the prompt, and whole for references', async () => {
    const { play } = await boot({
      tools: [read('big', () => '"😀'.repeat(20_000)), read('size', ({ v }) => v.length)],
    });
    const run = await play([callsTool('big'), callsTool('size', { v: '${big.result}' })]);
    expect((run.messages[2].content as string).length).toBeLessThanOrEqual(20_000);
    expect(run.answers[1]).toBe(60_000);
  });

  it('fails arguments and replies past maxValueBytes', async () => {
    const { play } = await boot({
      tools: [read('a', () => 'x'.repeat(600)), read('b')],
      limits: { maxValueBytes: 1_000 },
    });
    const { answers } = await play([[callsTool('a'), callsTool('b', { v: ['${a.result}', '${a.result}'] })]]);
    expect(answers[1].error.code).toBe('too_large');
    await expect(play(['x'.repeat(1_001)])).rejects.toMatchObject({ code: 'model_bad_reply' });
  });
});

describe('stopping', () => {
  const reply = [callsTool('look'), callsTool('pay'), callsTool('pay', { next: '${tool_2.result}' })];
  const bootBusy = async () => {
    const signals: Record<string, AbortSignal> = {};
    const busy =
      (name) =>
      (_args, { signal }) =>
        (signals[name] = signal) && sleep(100).then(() => name);
    const app = await boot({
      model: scriptedModel([reply]),
      tools: [read('look', busy('look')), write('pay', busy('pay'))],
    });
    freezeTime();
    return { ...app, signals };
  };

  it('aborts reads, lets a started write finish, starts nothing new and answers every call', async () => {
    const { orchestrator, signals } = await bootBusy();
    const controller = new AbortController();
    setTimeout(() => controller.abort(), 50);
    const { code, run } = await elapse(rejectionOf(orchestrator.run('Go.', { signal: controller.signal })));
    expect([code, run.status, ...statusesOf(run)]).toEqual(['cancelled', 'cancelled', 'failed', 'ok', 'skipped']);
    expect([signals.look.aborted, signals.pay.aborted, answersOf(run).length]).toEqual([true, false, 3]);
  });

  it('cancels on unsubscribe, and still records the outcomes', async () => {
    const { orchestrator, listen } = await bootBusy();
    const events = listen();
    const subscription = orchestrator.stream('Go.').subscribe();
    await advance(50);
    subscription.unsubscribe();
    await advance(50);
    expect(statusesOf((events.at(-1) as any).run)).toEqual(['failed', 'ok', 'skipped']);
    expect(jest.getTimerCount()).toBe(0);
  });

  it('asks no model when the signal has already aborted', async () => {
    const model = scriptedModel([]);
    const { orchestrator } = await boot({ model });
    await expect(orchestrator.run('x', { signal: AbortSignal.abort() })).rejects.toMatchObject({ code: 'cancelled' });
    expect(model.requests).toEqual([]);
  });

  it("lets a write finish at shutdown, before the application's own providers close", async () => {
    @Injectable()
    class Database {
      isOpen = true;
      @Tool({ effect: 'write' })
      async save() {
        await sleep(100);
        return this.isOpen;
      }
      onModuleDestroy() {
        this.isOpen = false;
      }
    }
    const { call, close } = await boot({ providers: [Database] });
    freezeTime();
    const saving = rejectionOf(call('save'));
    await advance(50);
    await elapse(close());
    const { code, run } = await saving;
    expect([code, run.calls[0].result]).toEqual(['shutting_down', true]);
    expect((await rejectionOf(call('save'))).run.calls[0].attempts).toBe(0);
  });
});

it.each([
  ['the embedder', { routing: { maxTools: 1, embedder: { embed: never } } }],
  ['the ranker', { routing: { maxTools: 1, ranker: { rank: never } } }],
  ['loadUser', { loadUser: never }],
  ["an assistant's function", { assistants: { default: never } }],
])('leaves no timer of %s after app.close()', async (_name, options) => {
  freezeTime();
  const tools = [read('a'), read('b')];
  const { orchestrator, close } = await boot({
    store: memoryStore(),
    model: { stream: () => NEVER },
    tools,
    ...options,
  });
  const started = orchestrator.runInBackground('Go.', { user: { id: 1 } }).catch(() => undefined);
  await advance(100);
  expect(jest.getTimerCount()).toBeGreaterThan(2);
  await Promise.all([close(), started]);
  expect(jest.getTimerCount()).toBe(0);
});

describe('the scripted model', () => {
  it('fails on a missing turn and on an unused one', async () => {
    const { orchestrator } = await boot({ tools: [read('t')] });
    await expect(orchestrator.run('x', { model: scriptedModel([callsTool('t')]) })).rejects.toThrow('ran out of turns');
    const model = scriptedModel(['One.', 'Two.']);
    await orchestrator.run('x', { model });
    expect(() => model.assertDone()).toThrow('unused turns');
  });
});

it('starts the calls of a reply in their order, also if one has long arguments', async () => {
  // Only a busy event loop may hold a long call back, and with this clock it never looks busy.
  const clock = jest.spyOn(performance, 'now').mockReturnValue(0);
  onTestEnd(() => clock.mockRestore());
  const started: string[] = [];
  const { play } = await boot({ tools: ['save', 'publish'].map((name) => write(name, () => started.push(name))) });
  await play([[callsTool('save', { text: '长'.repeat(6_000) }), callsTool('publish')]]);
  expect(started).toEqual(['save', 'publish']);
});
