// What each optional feature costs, small and large, against the same run without it or against a stated floor.
import assert from 'node:assert/strict';
import { of } from 'rxjs';
import { boot, evaluate, toCase } from '../support/library.js';
import { timeOfEach } from '../support/measure.js';

const listOf = (count, make) => Array.from({ length: count }, (_, n) => make(n));
const tool = (name, effect, handler, more) => ({ name, effect, parameters: { type: 'object' }, handler, ...more });
const call = (name, args = {}) => ({ name, arguments: JSON.stringify(args) });
const customers = (count) =>
  listOf(count, (n) => ({
    id: n,
    email: `user${n}@example.com`,
    phone: String(13_800_000_000 + n),
    address: `${n} Wensan Road, Hangzhou`,
  }));

/** Each element of `turns` is the calls of one reply. `check` gets the last request. */
function modelOf(turns, check = () => undefined) {
  const stream = (request) => {
    const calls = turns[request.messages.filter(({ role }) => role === 'assistant').length];
    if (!calls) check(request);
    return of({ type: 'reply', text: calls ? '' : 'Done.', calls: calls ?? [] });
  };
  return { stream };
}

async function masking(label, count, times) {
  const rows = customers(count);
  const limits = { maxResultChars: Infinity };
  const isMasked = ({ messages }) => assert.ok(!messages.at(-1).content.includes('Wensan'));
  const on = await boot({ limits, private: ['email', 'phone'], model: modelOf([[call('list')]], isMasked) }, [
    tool('list', 'read', () => rows, { private: ['result[*].address'] }),
  ]);
  const off = await boot({ limits, model: modelOf([[call('list')]]) }, [tool('list', 'read', () => rows)]);
  const [masked, plain, theirs] = await timeOfEach(
    times,
    () => on.orchestrator.run('Go.'),
    () => off.orchestrator.run('Go.'),
    () => JSON.stringify(rows),
  );
  await Promise.all([on.close(), off.close()]);
  return { label: `Masking ${label}: added ms`, ours: masked - plain, against: 'one JSON.stringify', theirs };
}

async function guard(label, count, writes, times) {
  const rows = customers(count);
  const model = modelOf([
    [call('list')],
    listOf(writes, (n) => call('mail', { to: rows[n].email, text: 'Your parcel is on its way.' })),
  ]);
  const tools = [
    tool('list', 'read', () => rows, { vouches: { to: 'result[*].email' } }),
    tool('mail', 'write', () => 'sent', { content: ['text'] }),
  ];
  const apps = await Promise.all(
    [{ intent: () => ['mail'] }, false].map((injectionGuard) => boot({ model, injectionGuard }, tools)),
  );
  const jobs = apps.map(
    ({ orchestrator }) =>
      async () =>
        assert.equal((await orchestrator.run('Mail them.')).calls.at(-1).status, 'ok'),
  );
  const [ours, theirs] = await timeOfEach(times, ...jobs);
  await Promise.all(apps.map(({ close }) => close()));
  return { label: `The guard, ${label}: ms`, ours, against: 'the same run without it', theirs };
}

const reads = (count) => listOf(count, (n) => call('look', { n }));
const look = tool('look', 'read', (args) => args);

async function children(label, count, calls, times) {
  const clerk = { tools: ['look'], model: modelOf([reads(calls)]) };
  const tasks = listOf(count, (n) => call('ask', { task: `Task ${n}` }));
  const { orchestrator, close } = await boot(
    {
      model: modelOf([tasks]),
      assistants: { default: {}, clerk },
      subAssistants: [{ name: 'ask', assistant: 'clerk' }],
    },
    [look],
  );
  const lastIsOk = async (run) => assert.equal((await run).calls.at(-1).status, 'ok');
  const [ours, theirs] = await timeOfEach(
    times,
    () => lastIsOk(orchestrator.run('Go.')),
    () => Promise.all(listOf(count + 1, () => lastIsOk(orchestrator.run('Go.', { assistant: 'clerk' })))),
  );
  await close();
  return { label: `Sub-assistants, ${label}: ms`, ours, against: 'as many separate runs', theirs };
}

async function evaluation(label, count, calls, times) {
  const { app, orchestrator, close } = await boot({ model: modelOf([reads(calls)]) }, [look]);
  const run = await orchestrator.run('Go.');
  const cases = listOf(count, (n) => toCase(run, { name: `${n}` }));
  const [ours, theirs] = await timeOfEach(
    times,
    async () => assert.equal((await evaluate(app, { cases })).passRate, 1),
    async () => {
      for (let n = 0; n < count; n++) await orchestrator.run('Go.');
    },
  );
  await close();
  return { label: `evaluate(), ${label}: ms`, ours, against: 'the real runs', theirs };
}

export async function features() {
  return [
    await masking('10 customers', 10, 300),
    await masking('1 MB of customers', 10_000, 5),
    await masking('4 MB of customers', 40_000, 1),
    await guard('one write after 10 rows', 10, 1, 300),
    await guard('100 writes after 10,000 rows', 10_000, 100, 5),
    await children('one with 3 calls', 1, 3, 300),
    await children('30 with 30 calls each', 30, 30, 3),
    await evaluation('one case of 3 calls', 1, 3, 300),
    await evaluation('10 cases of 500 calls', 10, 500, 1),
  ];
}
