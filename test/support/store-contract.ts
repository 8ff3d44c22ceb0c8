import { randomUUID } from 'node:crypto';
import { onTestEnd } from './boot.js';

const LAST = Number.MAX_SAFE_INTEGER;
const fact = (text, at = 1): any => ({ type: 'started', text, at });
const waiting = (more = {}) => ({
  status: 'awaiting_approval',
  approvals: [{ callId: 'c', tool: 't', args: {}, ...more }],
});
const COMPLETED = { status: 'completed', approvals: [] };
const idsOf = (runs) => runs.map(({ id }) => id);

/** What every `RunStore` must do. */
export function testStoreContract(makeStore) {
  async function opened() {
    const store = await makeStore();
    await store.open();
    onTestEnd(() => store.close());
    const create = (fields = {}) => store.create({ id: randomUUID(), userId: 'u', ...fields }, fact('first'));
    const rest = ({ id, epoch }, standing, at?) =>
      store.append({ id, epoch, from: 1, facts: [fact('last', at)], standing });
    const add = async (fields, standing?, at?) => {
      const { run } = await create(fields);
      if (standing) await rest(run, standing, at);
      return store.find(run.id);
    };
    return { store, create, rest, add };
  }

  it('gives facts back in order, exactly, and takes a commit twice as once', async () => {
    const { store, add } = await opened();
    const run = await add({});
    const commit = { ...run, from: 1, facts: [fact("上海 😀 \u0000 \ud800 '); --"), fact('third')] };
    expect([await store.append(commit), await store.append(commit)]).toEqual([true, true]);
    expect(await store.facts(run.id, 0)).toEqual([fact('first'), ...commit.facts]);
    expect(await store.facts(run.id, 2)).toEqual([fact('third')]);
    expect(run).toMatchObject({ userId: 'u', status: 'running', epoch: 1 });
    expect([await store.find('none'), await store.facts('none', 0)]).toEqual([undefined, []]);
  });

  it('gives a claim to one of many, and fences the old epoch', async () => {
    const { store, add, rest } = await opened();
    const run = await add({});
    const claims = await Promise.all(Array.from({ length: 10 }, () => store.claim(run)));
    expect(claims.filter(Boolean)).toHaveLength(1);
    expect(await rest(run, COMPLETED)).toBe(false);
    expect([await store.facts(run.id, 1), await store.running()]).toEqual([[], [run.id]]);
  });

  it('gives no claim on a run that has moved on or ended', async () => {
    const { store, add, rest } = await opened();
    const run = await add({});
    await rest(run, waiting());
    expect([await store.claim(run), await store.claim(await add({}, COMPLETED))]).toEqual([false, false]);
  });

  it("creates one run for a user's key", async () => {
    const { create } = await opened();
    const results = await Promise.all(
      ['u', 'u', 'u', 'other'].map((userId) => create({ userId, idempotencyKey: 'k' })),
    );
    expect(results.filter(({ conflict }) => conflict === 'key')).toHaveLength(2);
    expect(new Set(results.map(({ run }) => run.id)).size).toBe(2);
  });

  it('keeps one open run in a conversation, and lists its runs newest first', async () => {
    const { store, create, add, rest } = await opened();
    const legacy = { messages: [{ role: 'user', content: 'hi' }], doubts: [] };
    const first = await add({ conversationId: 'c' }, { ...COMPLETED, legacy });
    const raced = await Promise.all([1, 2, 3].map(() => create({ conversationId: 'c' })));
    expect(raced.filter(({ conflict }) => conflict === 'conversation')).toHaveLength(2);
    const second = raced[0].run;
    await rest(second, waiting());
    expect(await create({ conversationId: 'c' })).toMatchObject({
      conflict: 'conversation',
      run: { status: 'awaiting_approval' },
    });
    expect((await create({ conversationId: 'c', userId: 'other' })).conflict).toBeUndefined();

    expect(idsOf(await store.conversation('u', 'c', LAST, 1))).toEqual([second.id]);
    expect(await store.conversation('u', 'c', second.position, 9)).toEqual([{ ...first, legacy }]);
  });

  it('lists the parked runs that may concern a user, until they are claimed', async () => {
    const { store, add } = await opened();
    const own = await add({}, waiting({ expiresAt: 50 }));
    await add({ userId: 'other' }, waiting());
    const open = await add({ userId: 'other' }, waiting({ needsOther: true, expiresAt: 70 }));
    const both = await add({}, waiting({ needsOther: true }));
    expect(idsOf(await store.parked('u', 0, 9))).toEqual(idsOf([own, open, both]));
    expect(await store.parked('u', own.position, 1)).toMatchObject([{ id: open.id, approvals: [{ expiresAt: 70 }] }]);
    expect([await store.expired(49, 9), await store.expired(50, 9), await store.running()]).toEqual([[], [own.id], []]);

    await Promise.all([own, open].map((run) => store.claim(run)));
    expect([idsOf(await store.parked('u', 0, 9)), await store.expired(99, 9)]).toEqual([[both.id], []]);
  });

  it('keeps users apart whose ids differ only in odd characters', async () => {
    const { store, add } = await opened();
    const ids = ['张三', 'a', 'a\0', 'a\\u0000', "a'); --", 'a"'];
    for (const userId of ids) await add({ userId, idempotencyKey: 'k' });
    const found = await Promise.all(ids.map((userId) => store.recent(userId, 9)));
    expect(found.map((runs) => runs.map(({ userId }) => userId))).toEqual(ids.map((id) => [id]));
  });

  it("lists a user's latest runs", async () => {
    const { store, add } = await opened();
    const runs = [await add({}), await add({}, COMPLETED), await add({}), await add({ userId: 'other' })];
    expect(await store.recent('u', 2)).toEqual([runs[2], runs[1]].map((run) => ({ ...run, started: fact('first') })));
  });

  it("deletes a user's runs, and old ones that have ended", async () => {
    const { store, add, rest } = await opened();
    const runs = [
      await add({}, COMPLETED, 10),
      await add({}, COMPLETED, 20),
      await add({}, waiting(), 10),
      await add({ userId: 'gone' }),
    ];
    expect([await store.deleteEndedBefore(20), await store.deleteOfUser('gone')]).toEqual([1, 1]);
    expect(await Promise.all(runs.map(async ({ id }) => (await store.facts(id, 0)).length))).toEqual([0, 2, 2, 0]);
    expect(await rest(runs[3], COMPLETED)).toBe(false);
  });
}
