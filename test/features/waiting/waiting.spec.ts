import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { jest } from '@jest/globals';
import { clientView, ToolError } from 'nestjs-tool-orchestrator';
import { sqliteStore } from 'nestjs-tool-orchestrator/sqlite';
import { callsTool, memoryStore, runsPlan, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { lastValueFrom, toArray } from 'rxjs';
import { z } from 'zod';
import {
  answersOf,
  boot,
  fields,
  onTestEnd,
  read,
  rejectionOf,
  statusesOf,
  tempFolder,
  write,
} from '../../support/boot.js';
import { HeaderGuard, jsonOf, post } from '../../support/http.js';
import { never, shiftClock, sleep, until } from '../../support/time.js';

const user = { id: 'u1' };
const boss = { id: 'boss' };
const PAID = { result: { receipt: 'R-1' } };
const PAY_AND_SHIP = [
  { id: 'pay', tool: 'pay', args: { n: 1 } },
  { tool: 'ship', args: { receipt: '${pay.result.receipt}' } },
];

/** `pay` is deferred, `seat` is the client's, and `refund` is the boss's to approve. */
async function bootShop({
  turns = [],
  pay = {},
  start = () => new Response('no result'),
  tools = [],
  ...options
}: any = {}) {
  const tokens: string[] = [];
  const ship = jest.fn((args) => args);
  const model = scriptedModel(turns);
  const app = await boot({
    store: memoryStore(),
    model,
    tools: [
      write('pay', (args, call) => (tokens.push(call.token), start(args, call)), {
        deferred: true,
        returns: fields({ receipt: 'string' }, { additionalProperties: true }),
        ...pay,
      }),
      write('ship', ship),
      write('refund', undefined, { approval: { by: ({ id }) => id === 'boss' } }),
      { name: 'seat', parameters: fields({ row: 'integer' }), returns: z.object({ seat: z.string() }), client: true },
      ...tools,
    ],
    ...options,
  });
  const { orchestrator } = app;
  const plan = (steps, more = {}) => orchestrator.runPlan({ steps }, { user, ...more });
  const ended = async ({ id }) => {
    await until(async () => !/running|waiting/.test((await orchestrator.get(id, { user })).status));
    return orchestrator.get(id, { user });
  };
  return {
    ...app,
    model,
    tokens,
    ship,
    plan,
    ended,
    settle: (outcome: any = PAID) => orchestrator.settle(tokens.at(-1)!, outcome),
  };
}

describe('a deferred call', () => {
  it('parks once the other branches are done, and after a restart its dependant runs with no model turn', async () => {
    const file = join(tempFolder(), 'runs.sqlite');
    const first = await bootShop({
      store: sqliteStore(file),
      turns: [[runsPlan(PAY_AND_SHIP), callsTool('look')]],
      tools: [read('look')],
    });
    const parked = await first.orchestrator.run('Buy it.', { user });
    expect([parked.status, statusesOf(parked), parked.waiting]).toEqual([
      'waiting',
      ['waiting', 'ok'],
      [{ callId: 'c1_1_1', tool: 'pay', args: { n: 1 }, on: 'settle' }],
    ]);
    await first.close();

    const second = await bootShop({ store: sqliteStore(file), turns: ['Shipped.'], tools: [read('look')] });
    expect(await second.orchestrator.settle(first.tokens[0]!, PAID)).toEqual({ runId: parked.id, callId: 'c1_1_1' });
    const run = await second.ended(parked);
    expect([run.text, run.calls[0], second.ship.mock.calls.length, second.tokens]).toMatchObject([
      'Shipped.',
      { status: 'ok', attempts: 1, ...PAID },
      1,
      [],
    ]);
  });

  it('takes its result before its method has returned, also if that then fails', async () => {
    for (const end of [() => null, () => Promise.reject(new Error('Reset.'))]) {
      const shop = await bootShop({ start: () => shop.settle().then(end) });
      expect(statusesOf(await shop.plan(PAY_AND_SHIP))).toEqual(['ok', 'ok']);
    }
  });

  it('starts its dependant while another branch is still running', async () => {
    const slow = Promise.withResolvers();
    const { orchestrator, settle, ship, listen } = await bootShop({
      turns: [[runsPlan(PAY_AND_SHIP), callsTool('slow')], 'Done.'],
      tools: [read('slow', () => slow.promise)],
    });
    const events = listen();
    const run = orchestrator.run('Go.', { user });
    await until(() => events.some(({ type }) => type === 'call_parked'));
    await settle();
    await until(() => ship.mock.calls.length);
    slow.resolve(1);
    expect((await run).text).toBe('Done.');
  });

  it('fails by an error, which the model is told, and by a refusal of its own method', async () => {
    const { orchestrator, settle, ended, plan } = await bootShop({
      turns: [runsPlan(PAY_AND_SHIP), 'Sorry.'],
      start: ({ n }) => n === 2 && Promise.reject(new ToolError('No card.')),
    });
    const parked = await orchestrator.run('Go.', { user });
    await settle({ error: 'Card declined' });
    expect(answersOf(await ended(parked))[0].steps).toMatchObject([
      { status: 'failed', error: { message: 'Card declined' } },
      { status: 'skipped' },
    ]);
    expect(statusesOf(await plan([{ tool: 'pay', args: { n: 2 } }]))).toEqual(['failed']);
    expect((await rejectionOf(settle())).code).toBe('already_decided');
  });

  it('is settled once, whoever races, and the same outcome again is harmless', async () => {
    const { plan, settle, ended, ship } = await bootShop();
    const parked = await plan(PAY_AND_SHIP);
    const codes = (outcomes) =>
      Promise.all(
        outcomes.map((one) =>
          settle(one).then(
            () => 'ok',
            ({ code }) => code,
          ),
        ),
      );
    const OTHER = { result: { receipt: 'R-2' } };
    const raced = [PAID, OTHER, PAID];
    const answers = await codes(raced);
    const winner = raced[answers.indexOf('ok')];
    expect(answers).toEqual(raced.map((one) => (one === winner ? 'ok' : 'already_decided')));
    expect([statusesOf(await ended(parked)), ship.mock.calls.length]).toEqual([['ok', 'ok'], 1]);
    expect(await codes([winner, { error: 'No.' }])).toEqual(['ok', 'already_decided']);
  });

  it('goes on waiting after bad input', async () => {
    const { orchestrator, plan, settle, tokens, ended } = await bootShop({ limits: { maxValueBytes: 1_000 } });
    const parked = await plan(PAY_AND_SHIP);
    const [token] = tokens as [string];
    const tries: [() => Promise<unknown>, string, string][] = [
      [() => orchestrator.settle(undefined as any, PAID), 'invalid_input', 'token must be'],
      [() => orchestrator.settle(`${token}'`, PAID), 'invalid_input', 'token must be'],
      [() => orchestrator.settle(token.slice(0, 32) + '0'.repeat(32), PAID), 'not_found', 'No call has this token'],
      [() => orchestrator.settle('0'.repeat(64), PAID), 'not_found', 'No call has this token'],
      [() => settle({ result: { receipt: 5 } }), 'invalid_input', 'receipt must be string'],
      [() => settle({ result: { receipt: 'x'.repeat(2_000) } }), 'invalid_input', 'maxValueBytes'],
      ...[{}, { receipt: 'R' }, { ...PAID, error: 'No.' }, { error: new Error('No.') }, null].map((one): any => [
        () => settle(one),
        'invalid_input',
        'must be { result }',
      ]),
      [
        () => orchestrator.resume(parked.id, { user, results: [{ callId: 'c1_1', ...PAID }] }),
        'not_allowed',
        'only settle()',
      ],
    ];
    for (const [attempt, code, words] of tries)
      await expect(attempt()).rejects.toMatchObject({ code, message: expect.stringContaining(words) });
    expect(await orchestrator.get(parked.id, { user })).toEqual(parked);
    await settle();
    expect(statusesOf(await ended(parked))).toEqual(['ok', 'ok']);
  });

  it('never shows its token, though a result, an error or its progress quotes it', async () => {
    const start = ({ n }, { token, progress }) => (
      progress({ token }),
      n === 2 && Promise.reject(new ToolError(`Bad ${token}`))
    );
    const { orchestrator, model, listen, settle, tokens, ended } = await bootShop({
      start,
      turns: [[callsTool('pay', { n: 2 }), callsTool('pay', { n: 1 })], 'Done.'],
    });
    const events = listen();
    const parked = await orchestrator.run('Go.', { user });
    await settle({ result: { receipt: `for ${tokens[1]}` } });
    const seen = JSON.stringify([
      parked,
      await ended(parked),
      events,
      model.requests,
      await lastValueFrom(orchestrator.watch(parked.id, { user }).pipe(toArray())),
    ]);
    expect([tokens.filter((token) => seen.includes(token.slice(32))), seen]).toEqual([
      [],
      expect.stringContaining('for [token]'),
    ]);
  });

  it('expires: a read fails for good, and a write is unknown until a late settle', async () => {
    const deferred = { expiresMs: 20 };
    const reading = await bootShop({ pay: { deferred, effect: 'read' } });
    expect((await reading.ended(await reading.plan(PAY_AND_SHIP))).calls[0]).toMatchObject({
      status: 'failed',
      error: { code: 'expired' },
    });
    expect((await rejectionOf(reading.settle())).message).toContain('expired');

    const { orchestrator, ended, settle, ship, model } = await bootShop({
      pay: { deferred },
      turns: [runsPlan(PAY_AND_SHIP), 'Unsure.', callsTool('pay', { n: 1 })],
    });
    const conversation = { user, conversationId: 'c' };
    const parked = await orchestrator.run('Go.', conversation);
    expect(statusesOf(await ended(parked))).toEqual(['unknown', 'skipped']);
    await settle({ error: 'Card declined' });
    expect([statusesOf(await ended(parked)), ship.mock.calls]).toEqual([['failed', 'skipped'], []]);
    // The doubt is gone, so nobody is asked whether to risk a repeat.
    expect((await orchestrator.run('Try again.', conversation)).status).toBe('waiting');
    expect(model.requests[2]!.messages.at(-2)!.content).toContain('has since failed');
  });

  it('keeps its token when it is sent again with its key', async () => {
    const start = jest.fn().mockImplementationOnce(never);
    const pay = { effect: 'idempotent-write', resilience: { retry: false, timeoutMs: 20 } };
    const { orchestrator, tokens, settle, ended } = await bootShop({
      start,
      pay,
      turns: [callsTool('pay'), callsTool('pay'), 'Done.'],
    });
    const parked = await orchestrator.run('Go.', { user });
    await settle();
    expect([statusesOf(parked), new Set(tokens).size, statusesOf(await ended(parked))]).toEqual([
      ['unknown', 'waiting'],
      1,
      ['ok', 'ok'],
    ]);
  });

  it('is unknown once its run is cancelled, and a settle still says what became of it', async () => {
    const { orchestrator, plan, settle, ended } = await bootShop();
    const parked = await plan(PAY_AND_SHIP);
    expect(statusesOf(await orchestrator.cancel(parked.id, { user }))).toEqual(['unknown', 'skipped']);
    await settle();
    expect(await ended(parked)).toMatchObject({
      status: 'cancelled',
      calls: [{ status: 'ok', ...PAID }, { status: 'skipped' }],
    });
  });

  it('can need approval first, and does not use up the deadline while it waits', async () => {
    const { orchestrator, plan, settle, ended, tokens } = await bootShop({ pay: { approval: { by: () => true } } });
    const { id } = await plan(PAY_AND_SHIP, { limits: { deadlineMs: 30_000 } });
    expect(tokens).toEqual([]);
    const parked = await orchestrator.resume(id, { user: boss, decisions: [{ callId: 'c1_1', approve: true }] });
    onTestEnd(shiftClock(60_000));
    await settle();
    expect([
      parked.status,
      (await ended(parked)).status,
      statusesOf(await orchestrator.get(id, { user: boss })),
    ]).toEqual(['waiting', 'completed', ['ok', 'ok']]);
  });

  it('waits side by side in a forEach of reads', async () => {
    const { orchestrator, plan, tokens, ended } = await bootShop({ pay: { effect: 'read' } });
    const parked = await plan([
      { id: 'all', tool: 'pay', forEach: Array.from({ length: 30 }, (_, n) => n), args: { n: '${item}' } },
      { tool: 'ship', args: { all: '${all.result[*].receipt}' } },
    ]);
    for (const [n, token] of tokens.entries())
      await sleep(n % 3).then(() => orchestrator.settle(token, { result: { receipt: `${n}` } }));
    expect([parked.waiting.length, (await ended(parked)).calls.at(-1)!.result.all]).toEqual([
      30,
      tokens.map((_, n) => `${n}`),
    ]);
  });
});

describe('a client tool', () => {
  const SEAT_AND_SHIP = [
    { id: 'seat', tool: 'seat', args: { row: 3 } },
    { tool: 'ship', args: { to: '${seat.result.seat}' } },
  ];
  const answer = (result, asker = user) => ({ user: asker, results: [{ callId: 'c1_1', result }] });

  it("takes only its owner's answer, once, and only if it fits", async () => {
    const { orchestrator, plan } = await bootShop();
    const { id, status, waiting } = await plan([...SEAT_AND_SHIP, { tool: 'refund' }]);
    expect([status, waiting]).toEqual([
      'awaiting_approval',
      [{ callId: 'c1_1', tool: 'seat', args: { row: 3 }, on: 'client' }],
    ]);
    const codeOf = async (options) => (await rejectionOf(orchestrator.resume(id, options))).code;
    expect([
      await codeOf(answer({ seat: '3A' }, { id: 'stranger' })),
      await codeOf(answer({ seat: '3A' }, boss)),
      await codeOf(answer({ seat: 3 })),
      await codeOf({ user, results: [{ callId: 'c1_3', result: 1 }] }),
    ]).toEqual(['not_found', 'not_allowed', 'invalid_input', 'invalid_input']);
    expect((await orchestrator.resume(id, answer({ seat: '${x.result}' }))).calls[1]!.result).toEqual({
      to: '${x.result}',
    });
    expect(await codeOf(answer({ seat: '3B' }))).toBe('already_decided');
  });

  it("is answered over HTTP, where its arguments show and a deferred call's do not", async () => {
    const turns = [[callsTool('seat', { row: 3 }), callsTool('pay', { n: 1 })]];
    const { url } = await bootShop({ turns, platform: 'express', http: { guards: [HeaderGuard] } });
    const headers = { 'x-user': 'u1' };
    const { id, waiting } = await jsonOf(post(`${url}/runs`, { input: 'Go.' }, headers));
    expect(waiting.map(({ args }) => args)).toEqual([{ row: 3 }, undefined]);
    const run = await jsonOf(
      post(`${url}/runs/${id}/resume`, { results: [{ callId: 'c1_1', error: 'No thanks.' }] }, headers),
    );
    expect(statusesOf(run)).toEqual(['failed', 'waiting']);
  });

  it('needs an owner', async () => {
    expect((await (await bootShop()).call('seat', { row: 1 })).error.code).toBe('forbidden');
  });

  it.each([
    [{ client: true }, undefined, 'client needs a store'],
    [{ deferred: true, handler() {} }, undefined, 'deferred needs a store'],
    [{ client: true, handler() {} }, memoryStore(), 'would never run'],
    [{ client: true, deferred: true }, memoryStore(), 'Remove "deferred" or "client"'],
    [{ approval: { preview: 'show' }, handler() {} }, memoryStore(), 'no method of its provider'],
  ])('is refused as %j', async (options, store, message) => {
    await expect(boot({ store, tools: [{ name: 'a', ...options }] })).rejects.toThrow(message);
  });
});

describe('a new message', () => {
  const conversation = { user, conversationId: 'c' };
  const proseOf = ({ messages }) => messages.map(({ content }) => content).join('\n');

  it("leaves a supervisor's approval waiting, starts no equal write, and hears of its ending once", async () => {
    const refund = callsTool('refund', { n: 1 });
    const { orchestrator, model } = await bootShop({
      turns: [refund, refund, 'Still waiting.', 'Not yet.', 'Refunded.', 'Yes.', 'Bye.'],
    });
    const say = (text) => orchestrator.run(text, conversation);
    const parked = await say('Refund me.');
    expect((await say('Any news?')).calls[0]!.error).toMatchObject({
      code: 'repeat_refused',
      message: expect.stringContaining('still waiting'),
    });
    await say('And now?');
    expect([proseOf(model.requests[3]!), await orchestrator.listApprovals({ user: boss })]).toMatchObject([
      expect.stringMatching(/awaiting_approval[^]*go on by itself/),
      [{ runId: parked.id }],
    ]);

    const run = await orchestrator.resume(parked.id, { user: boss, decisions: [{ callId: 'c1_1', approve: true }] });
    const lastSaid = async () =>
      (await orchestrator.getConversation('c', { user })).messages
        .map(({ content }) => content)
        .filter((text) => /^[A-Z(]/.test(text as string));
    expect([run.text, (await lastSaid()).at(-1)]).toEqual(['Refunded.', 'Refunded.']);
    await say('Is it done?');
    await say('Thanks.');
    expect(proseOf(model.requests[6]!)).toMatch(
      /Not yet\.\n\n\{"n":1\}\n\(Note to self: An earlier[^\n]*refund: ok[^\n]*\nRefunded\.\nIs it done\?\nYes\.\nThanks\.$/,
    );
    expect(JSON.stringify(await lastSaid()).match(/Refunded/g)).toHaveLength(1);
  });

  it('cancels what waits for its sender, and lets a payment go on with its dependant', async () => {
    const { orchestrator, settle, ended } = await bootShop({
      turns: [[runsPlan(PAY_AND_SHIP), callsTool('seat', { row: 1 })], 'Soon.', 'Shipped.'],
    });
    const parked = await orchestrator.run('Go.', conversation);
    await orchestrator.run('Thanks!', conversation);
    expect(statusesOf(await orchestrator.get(parked.id, { user }))).toEqual(['waiting', 'failed']);
    await settle();
    expect(await ended(parked)).toMatchObject({
      text: 'Shipped.',
      calls: [{ status: 'ok' }, { status: 'ok' }, { status: 'failed' }],
    });
  });

  it('ends a run whose other waits rested on its sender, with no model turn for it', async () => {
    const { orchestrator, model } = await bootShop({
      turns: [runsPlan([{ tool: 'seat', args: { row: 1 } }, { tool: 'refund' }]), 'Fine.'],
    });
    const parked = await orchestrator.run('Go.', conversation);
    await orchestrator.run('Forget it.', conversation);
    const run = await orchestrator.get(parked.id, { user });
    expect([
      parked.approvals.length,
      run.status,
      statusesOf(run),
      await orchestrator.listApprovals({ user: boss }),
    ]).toEqual([1, 'cancelled', ['failed', 'skipped'], []]);
    model.assertDone();
  });

  it('learns of a write that a passed run has left unknown', async () => {
    const pay = callsTool('pay', { n: 1 });
    const { orchestrator } = await bootShop({ turns: [pay, 'Soon.', pay] });
    const parked = await orchestrator.run('Go.', conversation);
    await orchestrator.run('Thanks!', conversation);
    await orchestrator.cancel(parked.id, { user });
    expect((await orchestrator.run('Again.', conversation)).approvals).toMatchObject([{ mayRepeat: true }]);
  });
});

describe('a write that is sent again', () => {
  const conversation = { user, conversationId: 'c' };
  const pay = callsTool('pay', { n: 1 });
  const flaky = { effect: 'idempotent-write', resilience: { timeoutMs: 20, retry: false } };
  const approving = ({ approvals }, args?) => ({
    user,
    decisions: [{ callId: approvals[0].callId, approve: true, args }],
  });

  it.each([
    ['a later step', [{ tool: 'ship', args: { n: 1 } }], callsTool('ship', { n: 1 })],
    ['a later element', [], callsTool('pay', { n: 2 })],
    ['a step with lent arguments', [{ tool: 'gift', args: { phone: '1' } }], callsTool('gift', { phone: '1' })],
  ])('is refused while it is %s of a run that waits', async (_name, later, again) => {
    const tools = [
      read('who', () => ({ id: 7 }), { parameters: fields({ phone: 'string' }) }),
      write('gift', undefined, {
        parameters: fields({ id: 'integer' }),
        dependsOn: [{ tool: 'who', bindings: { id: 'result.id' } }],
      }),
    ];
    const plan = runsPlan([{ tool: 'pay', forEach: [1, 2], args: { n: '${item}' } }, ...later]);
    const { orchestrator } = await bootShop({ tools, turns: [plan, again, 'Soon.'] });
    await orchestrator.run('Go.', conversation);
    expect((await orchestrator.run('Any news?', conversation)).calls.at(-1)!.error!.code).toBe('repeat_refused');
  });

  it('does not run once approved, if its first try has since succeeded', async () => {
    const shop = await bootShop({ start: never, pay: { ...flaky, approval: true }, turns: [pay, pay, 'Paid.'] });
    const { orchestrator, settle, tokens } = shop;
    const first = await orchestrator.run('Go.', { user });
    const second = await orchestrator.resume(first.id, approving(first));
    await settle();
    const run = await orchestrator.resume(first.id, approving(second));
    expect([statusesOf(run), tokens.length]).toEqual([['ok', 'failed'], 1]);
  });

  it('asks a person in a later run, and heeds a late result', async () => {
    const { orchestrator, settle, tokens } = await bootShop({ turns: [pay, pay, 'Paid.'] });
    await orchestrator.cancel((await orchestrator.run('Go.', conversation)).id, { user });
    const again = await orchestrator.run('Again.', conversation);
    await settle();
    const { calls } = await orchestrator.resume(again.id, approving(again));
    expect([again.approvals[0]!.mayRepeat, calls[0]!.error!.message, tokens.length]).toEqual([
      true,
      expect.stringContaining('since succeeded'),
      1,
    ]);
  });

  it.each(['before it is sent', 'while its method runs', 'while it waits', 'after another message'])(
    'keeps its key and token in a later run if it is idempotent, and gets a result that comes %s',
    async (when) => {
      const keys: string[] = [];
      const settleIf = async (now) => when === now && shop.settle();
      const start = async (_args, call) => keys.push(call.idempotencyKey) > 1 && settleIf('while its method runs');
      const resend = async () => (await settleIf('before it is sent'), runsPlan(PAY_AND_SHIP));
      const shop = await bootShop({
        start,
        pay: { effect: 'idempotent-write' },
        turns: [pay, resend, 'Fine.', 'Fine.'],
      });
      const { orchestrator, tokens, ended, ship } = shop;
      await orchestrator.cancel((await orchestrator.run('Go.', conversation)).id, { user });
      const again = await orchestrator.run('Again.', conversation);
      await settleIf('while it waits');
      if (when === 'after another message') await orchestrator.run('News?', conversation).then(() => shop.settle());
      expect([statusesOf(await ended(again)), ship.mock.calls.map(([args]) => args)]).toEqual([
        ['ok', 'ok'],
        [PAID.result],
      ]);
      expect([new Set(keys).size, new Set(tokens).size, await orchestrator.listUnknown()]).toEqual([1, 1, []]);
      expect(keys).toHaveLength(when === 'before it is sent' ? 1 : 2);
    },
  );

  describe('after a deferred idempotent write that could not start', () => {
    const reset = () => Promise.reject(new Error('reset'));
    const bootFailing = (times, turns) =>
      bootShop({
        start: () => times-- > 0 && reset(),
        pay: { effect: 'idempotent-write', resilience: { retry: false } },
        turns,
      });

    it('is a new call if an operator has just said that the first never happened', async () => {
      const resend = () => shop.settle({ error: 'Never arrived.' }).then(() => pay);
      const shop = await bootFailing(1, [pay, 'Unsure.', resend, 'Paid.']);
      await shop.orchestrator.run('Go.', conversation);
      const again = await shop.orchestrator.run('Again.', conversation);
      await shop.settle();
      expect([statusesOf(await shop.ended(again)), new Set(shop.tokens).size]).toEqual([['ok'], 2]);
    });

    it('keeps its token through several tries of a later run', async () => {
      const { orchestrator, tokens } = await bootFailing(2, [pay, 'Unsure.', pay, pay]);
      await orchestrator.run('Go.', conversation);
      expect([statusesOf(await orchestrator.run('Again.', conversation)), new Set(tokens).size]).toEqual([
        ['unknown', 'waiting'],
        1,
      ]);
    });

    it('is settled in both runs if the first has sent it again too', async () => {
      const { orchestrator, settle, ended } = await bootFailing(1, [
        [pay, callsTool('refund')],
        pay,
        pay,
        'Paid.',
        'Paid.',
      ]);
      const runs = [await orchestrator.run('Go.', conversation), await orchestrator.run('Again.', conversation)];
      await orchestrator.resume(runs[0]!.id, { ...approving(runs[0]), user: boss });
      await settle();
      expect(await Promise.all(runs.map(ended))).toMatchObject([{ text: 'Paid.' }, { text: 'Paid.' }]);
    });
  });

  it('is refused while it is a finished write of the reply that waits, and needs approval once that is cancelled', async () => {
    const reply = [callsTool('refund', { n: 300 }), callsTool('ship', { n: 50 })];
    const { orchestrator, ship } = await bootShop({ turns: [reply, reply, 'Soon.', reply[1], 'Sent.'] });
    const { id } = await orchestrator.run('Go.', conversation);
    expect([statusesOf(await orchestrator.run('Any news?', conversation)), ship.mock.calls.length]).toEqual([
      ['failed', 'failed'],
      1,
    ]);
    await orchestrator.cancel(id, { user });
    expect((await orchestrator.run('Send another.', conversation)).approvals).toMatchObject([{ mayRepeat: true }]);
  });

  it('is not forbidden to the model if only a new message took the place of its approval', async () => {
    const tools = [write('send', undefined, { approval: true })];
    const { orchestrator, model } = await bootShop({ tools, turns: [callsTool('send'), 'Fine.'] });
    await orchestrator.run('Go.', conversation);
    await orchestrator.run('Yes, do it.', conversation);
    expect(answersOf(model.requests[1])).toMatchObject([
      { status: 'denied', note: expect.stringContaining('again only if') },
    ]);
  });

  it('gets a result that came for its first try a moment before', async () => {
    const shop = await bootShop({
      start: jest.fn().mockImplementationOnce(never),
      pay: flaky,
      tools: [write('slow', () => shop.settle().then(() => nextTurn()))],
      turns: [pay, runsPlan([{ tool: 'slow' }, { tool: 'pay', args: { n: 1 } }]), 'Paid.'],
    });
    expect(statusesOf(await shop.orchestrator.run('Go.', { user }))).toEqual(['ok', 'ok', 'ok']);
  });

  it("asks again if an approver's change makes it an unknown one", async () => {
    const tools = [write('send', never, { approval: true, resilience: { timeoutMs: 10 } })];
    const turns = [callsTool('send', { n: 5 }), 'Unsure.', callsTool('send', { n: 6 })];
    const { orchestrator } = await bootShop({ tools, turns });
    const first = await orchestrator.run('Go.', conversation);
    await orchestrator.resume(first.id, approving(first));
    const second = await orchestrator.run('Again.', conversation);
    const { approvals } = await orchestrator.resume(second.id, approving(second, { n: 5 }));
    expect(approvals).toMatchObject([{ args: { n: 5 }, mayRepeat: true }]);
  });
});

describe('a run that a message has gone past', () => {
  const conversation = { user, conversationId: 'c' };

  it('gives the conversation its results', async () => {
    const { orchestrator, model, settle, ended } = await bootShop({
      turns: [callsTool('pay'), 'Soon.', 'Paid.', 'R-1.'],
    });
    const parked = await orchestrator.run('Go.', conversation);
    await orchestrator.run('Thanks.', conversation);
    await settle();
    await ended(parked);
    await orchestrator.run('Which receipt?', conversation);
    const answers: any[] = model.requests[3]!.messages.filter(({ role }) => role === 'tool');
    expect([answers[1].content, answers[0].tool_call_id === answers[1].tool_call_id]).toEqual([
      '{"receipt":"R-1"}',
      false,
    ]);
  });

  it.each([0, 10, 40])('is not cancelled by a result that comes %i ticks after the message', async (ticks) => {
    const { orchestrator, settle, ended } = await bootShop({ turns: [runsPlan(PAY_AND_SHIP), 'One.', 'Two.'] });
    const parked = await orchestrator.run('Go.', conversation);
    const asked = orchestrator.run('Any news?', conversation).catch(() => undefined);
    for (let tick = 0; tick < ticks; tick++) await Promise.resolve();
    await Promise.all([settle(), asked]);
    expect((await ended(parked)).status).toBe('completed');
  });
});

it("shows a run's owner no preview that is for someone else", async () => {
  const tools = [write('risky', undefined, { approval: { by: () => true, preview: () => 'SECRET' } })];
  const { plan, listen, orchestrator } = await bootShop({ tools });
  const events = listen();
  await plan([{ tool: 'risky' }]);
  expect(JSON.stringify(events.map((event) => clientView(event)))).not.toContain('SECRET');
  expect(await orchestrator.listApprovals({ user: boss })).toMatchObject([{ preview: 'SECRET' }]);
});

it('is followed to its end by a watch that begins right after settle()', async () => {
  const [owner, tokens] = [{ user: { id: 1 } }, [] as string[]];
  const { orchestrator } = await boot({
    store: memoryStore(),
    tools: [write('transfer', (_args, { token }) => void tokens.push(token), { deferred: true })],
  });
  for (let n = 0; n < 5; n++) {
    const { id } = await orchestrator.runPlan({ steps: [{ tool: 'transfer' }] }, owner);
    await orchestrator.settle(tokens[n]!, { result: n });
    expect(await lastValueFrom(orchestrator.watch(id, owner))).toMatchObject({ type: 'ended' });
  }
});
