// What each optional feature costs, small and large, against the same run without it or against a stated floor.
import assert from 'node:assert/strict';
import { of } from 'rxjs';
import { boot } from '../support/library.js';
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

export async function features() {
  return [
    await masking('10 customers', 10, 300),
    await masking('1 MB of customers', 10_000, 5),
    await masking('4 MB of customers', 40_000, 1),
    await guard('one write after 10 rows', 10, 1, 300),
    await guard('100 writes after 10,000 rows', 10_000, 100, 5),
  ];
}
