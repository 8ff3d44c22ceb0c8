import { jest } from '@jest/globals';
import { ToolError } from 'nestjs-tool-orchestrator';
import { callsTool } from 'nestjs-tool-orchestrator/testing';
import { boot, fields, idempotent, read, statusesOf, write } from '../../support/boot.js';
import { elapse, freezeTime, never, sleep } from '../../support/time.js';

const reset = () => Promise.reject(Object.assign(new Error('reset'), { code: 'ECONNRESET' }));

async function bootFrozen(tools, options = {}) {
  const app = await boot({ tools, ...options });
  freezeTime();
  return { ...app, play: (turns, more?) => elapse(app.play(turns, more)) };
}

describe('a write that gives no result', () => {
  it.each([
    ['an error', write('pay', reset, { resilience: { fallback: 'paid' } })],
    ['a timeout, whatever retry.when says', write('pay', never, { resilience: { retry: { when: () => true } } })],
    ['no declared effect', write('pay', reset, { effect: undefined })],
  ])('is unknown after %s, and is refused when sent again', async (_name, tool) => {
    const { play } = await bootFrozen([tool], { resilience: { retry: { when: () => true } } });
    const { calls, answers } = await play([callsTool('pay'), callsTool('pay')]);
    expect(calls).toMatchObject([
      { status: 'unknown', attempts: 1 },
      { error: { code: 'repeat_refused' }, attempts: 0 },
    ]);
    expect(answers[0].note).toContain('Do not send it again');
  });

  it('is retried on the errors that retry.when names', async () => {
    const resilience = { retry: { when: ({ code }) => code === 'ECONNRESET' } };
    const { play } = await bootFrozen([write('pay', (_args, { attempt }) => attempt > 1 || reset(), { resilience })]);
    expect((await play([callsTool('pay')])).calls).toMatchObject([{ status: 'ok', attempts: 2 }]);
  });

  it('keeps one key, if idempotent, through retries and when sent again', async () => {
    const keys: string[] = [];
    const { play } = await bootFrozen([
      idempotent('pay', (_args, call) => keys.push(call.idempotencyKey) > 3 || reset()),
    ]);
    const run = await play([callsTool('pay'), [callsTool('pay'), callsTool('pay', { other: 1 })]]);
    expect(statusesOf(run)).toEqual(['unknown', 'ok', 'ok']);
    expect(keys.map((key) => key === keys[0])).toEqual([true, true, true, true, false]);
  });

  it('stays unknown when a later attempt gets a business error', async () => {
    const handler = (_args, { attempt }) => (attempt === 1 ? reset() : Promise.reject(new ToolError('Already paid.')));
    const { play } = await bootFrozen([idempotent('pay', handler)]);
    expect(statusesOf(await play([callsTool('pay')]))).toEqual(['unknown']);
  });

  it('falls back only if its method was never entered', async () => {
    const { play } = await bootFrozen([
      write('pay', reset, { resilience: { breaker: { minCalls: 1 }, fallback: 'queued' } }),
    ]);
    expect(statusesOf(await play([callsTool('pay', { n: 1 }), callsTool('pay', { n: 2 })]))).toEqual([
      'unknown',
      'fallback',
    ]);
  });
});

it('skips a write on a value that came from a fallback, however indirectly', async () => {
  const { play } = await bootFrozen([read('rate', reset, { resilience: { fallback: 1 } }), read('echo'), write('pay')]);
  const run = await play([
    [callsTool('rate'), callsTool('echo', { v: '${rate.result}' })],
    callsTool('pay', { v: '${echo.result.v}' }),
  ]);
  expect(run.calls[2]).toMatchObject({ status: 'skipped', error: { code: 'fallback_input' } });
});

it('keeps a finished write ok when its result is too large', async () => {
  const big = () => 'x'.repeat(2_000);
  const { play } = await bootFrozen([write('pay', big), read('get', big)], { limits: { maxValueBytes: 1_000 } });
  const { calls, answers } = await play([[callsTool('pay'), callsTool('get')]]);
  expect(calls.map(({ status, result, error }) => [status, result, error!.code])).toEqual([
    ['ok', undefined, 'too_large'],
    ['failed', undefined, 'too_large'],
  ]);
  expect(answers[0].note).toContain('took effect');
});

describe('repeats', () => {
  const pay = (amount) => callsTool('pay', { amount });
  const attemptsOf = async (turns) => {
    const { play } = await bootFrozen([
      write('pay', undefined, { parameters: fields({ amount: 'number' }) }),
      read('look'),
    ]);
    return (await play(turns)).calls.map(({ attempts }) => attempts);
  };

  it('answers with the earlier result, and tells the model how to run it again', async () => {
    const handler = jest.fn(() => ({ receipt: 1 }));
    const { play } = await bootFrozen([write('pay', handler)]);
    const { answers } = await play([callsTool('pay', { a: 1, b: 2 }), callsTool('pay', { b: 2, a: 1 })]);
    expect(answers[1]).toEqual({
      status: 'ok',
      result: { receipt: 1 },
      note: expect.stringMatching(/Nothing ran.*"again": true/),
    });
    expect(handler).toHaveBeenCalledTimes(1);
  });

  it.each([
    ['the same call after repairs and a read', [pay(5), callsTool('look'), pay('5'), pay(5)], [1, 1, 0, 0]],

    [
      'a reply that is repaired in part',
      [
        [pay(1), pay('x')],
        [pay(1), pay(2)],
        [pay(1), pay(2)],
      ],
      [1, 0, 0, 1, 0, 0],
    ],
  ])('runs %s', async (_name, turns, attempts) => {
    expect(await attemptsOf(turns)).toEqual(attempts);
  });

  it('compares lent arguments, not the values bound from them', async () => {
    let quotes = 0;
    const quote = read('quote', () => ({ id: ++quotes }), { parameters: fields({ sku: 'string' }) });
    const buy = write('buy', undefined, {
      parameters: fields({ id: 'integer' }),
      dependsOn: [{ tool: 'quote', bindings: { id: 'result.id' } }],
    });
    const { play } = await bootFrozen([quote, buy]);
    const { calls } = await play(['a', 'a', 'b'].map((sku) => callsTool('buy', { sku })));
    expect(calls.filter(({ tool }) => tool === 'buy').map(({ attempts }) => attempts)).toEqual([1, 0, 1]);
  });
});

describe('the order of a plan', () => {
  const slow = ({ ms = 10, fail = false }) => sleep(ms).then(() => fail && Promise.reject(new ToolError('No.')));
  const runSteps = async (steps) => {
    const { orchestrator } = await bootFrozen([read('r', slow), write('w', slow)]);
    return elapse(orchestrator.runPlan({ steps }));
  };

  it('overlaps reads, and puts each write between the steps before and after it', async () => {
    const run = await runSteps([
      { tool: 'r', args: { ms: 50 } },
      ...['r', 'w', 'w', 'r', 'r'].map((tool) => ({ tool })),
    ]);
    expect(run.calls.map(({ startedAt }) => startedAt)).toEqual([0, 0, 50, 60, 70, 70]);
  });

  it('runs no write after a step that failed, but still runs reads', async () => {
    const run = await runSteps([{ tool: 'r', args: { fail: true } }, ...['w', 'r', 'w'].map((tool) => ({ tool }))]);
    expect([run.status, ...statusesOf(run)]).toEqual(['completed', 'failed', 'skipped', 'ok', 'skipped']);
  });

  it('waits for the steps in "after"', async () => {
    const run = await runSteps([
      { id: 'a', tool: 'r' },
      { id: 'b', tool: 'r', after: ['a'] },
    ]);
    expect(run.calls[1]).toMatchObject({ step: 'b', startedAt: 10 });
  });
});
