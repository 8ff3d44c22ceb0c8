import { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { ReplaySubject } from 'rxjs';
import { read, statusesOf, write } from '../support/boot.js';
import { HeaderGuard, post } from '../support/http.js';
import { until } from '../support/time.js';
import { replicas } from './support/setup.js';

const [user, boss] = [{ id: 'u1' }, { id: 'boss' }];
const approving = ({ approvals }) => [{ callId: approvals[0].callId, approve: true }];
const REPLIES = { 'Refund.': callsTool('refund'), 'Book.': callsTool('book') };

/** An old replica, and a way to start a new one, which has `added` too. */
async function deploying(more = {}) {
  const done: string[] = [];
  const noting = (name, options = {}) => write(name, () => done.push(name), options);
  const model = scriptedModel(Array(200).fill(({ messages }) => REPLIES[messages.at(-1).content] ?? 'Done.'));
  const apps = await replicas({ model, loadUser: (id) => ({ id }), tools: [read('look')], ...more }, {});
  const startNew = (approval: any = true, added = {}) => {
    const tools = [noting('refund', { approval }), noting('hold', { undo: { tool: 'free' } }), noting('free')];
    const workflows = [{ name: 'book', plan: { atomic: true, steps: [{ tool: 'hold' }, { tool: 'refund' }] } }];
    return apps.another({}, { tools, workflows, ...added });
  };
  return { old: apps[0].orchestrator, logs: apps[0].logs, startNew, done };
}

describe('a replica that lacks what a run needs', () => {
  it.each([
    ['tool', {}, {}],
    ['assistant', { assistants: { billing: {} } }, { assistant: 'billing' }],
  ])('leaves all of 20 approved refunds to one that has the %s', async (_name, added, options) => {
    const { old, startNew, done } = await deploying();
    const { orchestrator } = await startNew(true, added);
    const refund = async (_, n) => {
      const parked = await orchestrator.run('Refund.', { user, ...options });
      return (n % 2 ? old : orchestrator).resume(parked.id, { user, decisions: approving(parked) });
    };
    const runs = await Promise.all(Array.from({ length: 20 }, refund));
    expect([runs.flatMap(statusesOf), done.length]).toEqual([Array(20).fill('ok'), 20]);
  });

  it("keeps a manager's approval open when a new message reaches it, and has a cancel undone", async () => {
    const { old, startNew, done } = await deploying();
    const { orchestrator } = await startNew({ by: ({ id }) => id === 'boss' });
    const parked = await orchestrator.run('Book.', { user, conversationId: 'c' });
    await old.run('Any news?', { user, conversationId: 'c' });
    expect(await orchestrator.listApprovals({ user: boss })).toHaveLength(1);
    expect([(await old.cancel(parked.id, { user })).unresolved, done]).toEqual([[], ['hold', 'free']]);
  });

  it('leaves the background runs that name a new tool, though they have not called it yet', async () => {
    const { startNew } = await deploying();
    const { orchestrator } = await startNew(false);
    const refund = async () => {
      const { id } = await orchestrator.runInBackground('Refund.', { user, tools: ['refund'] });
      await until(async () => (await orchestrator.get(id, { user })).text);
      return statusesOf(await orchestrator.get(id, { user }));
    };
    expect((await Promise.all(Array.from({ length: 12 }, refund))).flat()).toEqual(Array(12).fill('ok'));
  });

  it('waits for one that is still starting', async () => {
    const { old, startNew, done } = await deploying();
    const first = await startNew();
    const parked = await first.orchestrator.run('Refund.', { user });
    await first.close();
    const resumed = old.resume(parked.id, { user, decisions: approving(parked) });
    await until(async () => (await old.get(parked.id, { user })).status === 'running');
    await startNew();
    expect([statusesOf(await resumed), done]).toEqual([['ok'], ['refund']]);
  });

  it('skips its calls, and says so, once none has taken it for maxWaitMs', async () => {
    const { old, startNew, logs } = await deploying({ resilience: { maxWaitMs: 600 } });
    const first = await startNew();
    const parked = await first.orchestrator.run('Refund.', { user });
    await first.close();
    expect(statusesOf(await old.resume(parked.id, { user, decisions: approving(parked) }))).toEqual(['skipped']);
    expect([...logs, ...first.logs].join()).toContain('without the tool "refund"');
  });
});

it('lets one of twelve twins on three replicas write', async () => {
  const payment = Promise.withResolvers();
  let payments = 0;
  const tools = [write('pay', () => (payments++, payment.promise))];
  const apps = await replicas({ platform: 'express', tools, http: { guards: [HeaderGuard], plans: true } }, {}, {}, {});
  const statuses: number[] = [];
  const send = async (_, n) =>
    statuses.push((await post(`${apps[n % 3].url}/plans`, { steps: [{ tool: 'pay' }] })).status);
  const all = Promise.all(Array.from({ length: 12 }, send));
  await until(() => statuses.length === 11);
  payment.resolve(1);
  await all;
  expect([statuses, payments]).toEqual([[...Array(11).fill(409), 200], 1]);
});

it('tells a watcher on another replica the start of an answer that it has missed', async () => {
  const reply = new ReplaySubject<any>();
  reply.next({ type: 'text_delta', text: 'Never ' });
  const [one, other] = await replicas({ model: { stream: () => reply } }, {}, {});
  const events = one.listen();
  const running = one.orchestrator.run('Hi', { user });
  const { runId } = await until(() => events.find(({ type }) => type === 'text_delta'));
  let text = '';
  const watching = other.orchestrator
    .watch(runId, { user })
    .forEach((event) => event.type === 'text_delta' && (text += event.text));
  await until(() => text);
  reply.next({ type: 'text_delta', text: 'mix.' });
  await until(() => text.endsWith('.'));
  reply.next({ type: 'reply', text: 'Never mix.', calls: [] });
  await Promise.all([running, watching]);
  expect(text).toBe('Never mix.');
});
