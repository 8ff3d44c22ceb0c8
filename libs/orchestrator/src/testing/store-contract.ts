import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Tally } from '../features/audit/tally.js';
import {
  LAST_POSITION,
  type Lease,
  LEASE_MS,
  type NewRun,
  type RunHeader,
  type RunIndex,
  type RunMemory,
  type RunStore,
  type StoredFact,
  type TwinClaim,
} from '../store/store.js';
import type { Owner, Staff } from '../types/owner.js';
import type { ApprovalWait } from '../types/planned-call.js';
import { assertSame, type ContractTest } from './contract.js';

const fact = (text: string): StoredFact => ({ type: 'answer_refused', correction: text, runId: '', at: 1 });
const owner = { userId: 'u' };
const asStaff = (who: Owner, crossesTenants = false): Staff => ({ ...who, crossesTenants });
const idsOf = (runs: readonly { id: string }[]): string[] => runs.map(({ id }) => id);
const ended = (endedAt = 1): RunIndex => ({ status: 'completed', endedAt, waiting: [], holdsConversation: false });
const parked = (more: Partial<ApprovalWait> = {}): RunIndex => ({
  status: 'awaiting_approval',
  waiting: [{ on: 'approval', callId: 'c', tool: 't', args: {}, ...more }],
  expiresAt: more.expiresAt,
  holdsConversation: true,
});

class Fixture {
  constructor(readonly store: RunStore) {}

  readonly create = (fields: Partial<NewRun> = {}): ReturnType<RunStore['create']> =>
    this.store.create({ id: randomUUID(), userId: 'u', ...fields }, [fact('first')]);

  readonly stop = ({ id, epoch }: Lease, index: RunIndex): Promise<boolean> =>
    this.store.append({ id, epoch, from: 1, facts: [fact('last')], index });

  /** A run that is running or, with `index`, has stopped. */
  readonly add = async (fields: Partial<NewRun> = {}, index?: RunIndex): Promise<RunHeader> => {
    const { run } = await this.create(fields);
    if (index) await this.stop(run, index);
    return (await this.store.find(run.id))!;
  };
}

const TESTS: Record<string, (fixture: Fixture) => Promise<void>> = {
  async 'gives facts back in order, exactly, and takes a commit twice as once'({ store, add }) {
    const run = await add({ assistant: '客服' });
    const commit = { ...run, from: 1, facts: [fact("上海 😀 \u0000 \ud800 '); --"), fact('third')] };
    assertSame([await store.append(commit), await store.append(commit)], [true, true]);
    assertSame(await store.facts(run.id, 0), [fact('first'), ...commit.facts]);
    assertSame(await store.facts(run.id, 2), [fact('third')]);
    assertSame([run.userId, run.assistant, run.status, run.epoch], ['u', '客服', 'running', 1]);
    assertSame([await store.find('none'), await store.facts('none', 0)], [undefined, []]);
  },

  async 'finds the newest run of a request, with all its first facts, and whether it was answered'({ store, add }) {
    const [older] = [await add({ request: 'r' }, ended()), await add({ request: 'other' })];
    const facts = [fact('first'), fact('second')];
    const { run } = await store.create({ id: randomUUID(), idempotencyKey: '\tkey', request: 'r' }, facts);
    assertSame(await store.create({ id: randomUUID(), idempotencyKey: '\tkey' }, facts), { conflict: 'key', run });
    await store.markAnswered(older.id);
    assertSame(
      [await store.latestOf({}, 'r'), await store.latestOf({}, 'none')],
      [{ ...run, isAnswered: false }, undefined],
    );
    await store.markAnswered(run.id);
    assertSame([(await store.latestOf({}, 'r'))?.isAnswered, await store.facts(run.id, 0)], [true, facts]);
  },

  async 'lets nobody take a run whose lease is live'({ store, add }) {
    const run = await add();
    assertSame([await store.claim(run), await store.due(Date.now(), 100)], [undefined, []]);
    await store.release({ id: run.id, epoch: 2 });
    assertSame(await store.claim(run), undefined);
  },

  async 'gives a released run to one of many, and fences the old epoch'({ store, add, stop }) {
    const run = await add();
    await store.release(run);
    await store.renew([run]);
    const claims = await Promise.all(Array.from({ length: 10 }, () => store.claim(run)));
    assertSame(claims.filter(Boolean), [{ id: run.id, epoch: 2, isCancelled: false }]);
    assertSame([await stop(run, ended()), await store.facts(run.id, 1), await store.renew([run])], [false, [], []]);
    assertSame(await store.claim({ ...run, epoch: 2 }), undefined);
  },

  async 'lets a lease lapse, unless it is renewed'({ store, add }) {
    const [renewed, abandoned] = [await add(), await add()];
    let due: Lease[] = [];
    for (const end = Date.now() + 4 * LEASE_MS; due.length === 0 && Date.now() < end; await sleep(200)) {
      await store.renew([renewed]);
      due = await store.due(Date.now(), 100);
    }
    assertSame(due, [{ id: abandoned.id, epoch: 1, userId: 'u' }]);
    assertSame([await store.claim(renewed), (await store.claim(abandoned))?.epoch], [undefined, 2]);
  },

  async "tells a run's holder, and its next one, of a cancel"({ store, add }) {
    const run = await add();
    await store.requestCancel(run.id);
    assertSame(await store.renew([run]), [{ id: run.id, epoch: 1, isCancelled: true, settlements: 0 }]);
    await store.release(run);
    assertSame((await store.claim(run))?.isCancelled, true);
  },

  async 'gives no claim on a run that has moved on or ended'({ store, add, stop }) {
    const run = await add();
    await stop(run, parked());
    assertSame([await store.claim(run), await store.claim(await add({}, ended()))], [undefined, undefined]);
  },

  async "creates one run for a user's key"({ create }) {
    const results = await Promise.all(
      ['u', 'u', 'u', 'other'].map((userId) => create({ userId, idempotencyKey: 'k' })),
    );
    assertSame(results.filter(({ conflict }) => conflict === 'key').length, 2);
    assertSame(new Set(results.map(({ run }) => run.id)).size, 2);
  },

  async 'lets one run hold a conversation, and lists its runs newest first'({ store, create, add, stop }) {
    const memory: RunMemory = {
      messages: [{ role: 'user', content: 'hi' }],
      unknownWrites: [{ fingerprint: 'f', key: 'k' }],
    };
    const first = await add({ conversationId: 'c' }, { ...ended(), memory });
    const raced = await Promise.all([1, 2, 3].map(() => create({ conversationId: 'c' })));
    assertSame(raced.filter(({ conflict }) => conflict === 'conversation').length, 2);
    const second = raced[0]!.run;
    await stop(second, parked());
    assertSame(await create({ conversationId: 'c' }), {
      conflict: 'conversation',
      run: { ...second, status: 'awaiting_approval' },
    });
    assertSame((await create({ conversationId: 'c', userId: 'other' })).conflict, undefined);
    assertSame(idsOf(await store.conversation(owner, 'c', LAST_POSITION, 1)), [second.id]);
    assertSame(await store.conversation(owner, 'c', second.position, 9), [{ ...first, memory }]);

    await add({ conversationId: 'd' }, { ...parked(), holdsConversation: false });
    assertSame((await create({ conversationId: 'd' })).conflict, undefined);
  },

  async 'lists the parked runs that may concern a user, until they are claimed'({ store, add }) {
    const own = await add({}, parked({ expiresAt: 50 }));
    await add({ userId: 'other' }, parked());
    const forOthers = parked({ needsOther: true, expiresAt: 70 });
    const open = await add({ userId: 'other' }, forOthers);
    const both = await add({}, parked({ needsOther: true }));
    await add({}, ended());
    assertSame(idsOf(await store.parked(asStaff(owner), 0, 9)), idsOf([own, open, both]));
    assertSame(await store.parked(asStaff(owner), own.position, 1), [{ ...open, waiting: forOthers.waiting }]);
    assertSame([await store.due(49, 100), idsOf(await store.due(50, 100))], [[], [own.id]]);

    await Promise.all([own, open].map((run) => store.claim(run)));
    assertSame([idsOf(await store.parked(asStaff(owner), 0, 9)), await store.due(99, 100)], [[both.id], []]);
  },

  async 'keeps settlements in order, and makes a run due that parks with one unseen'({ store, add, stop }) {
    const [one, other] = [
      { token: 'a', result: { text: '上\0' } },
      { token: 'a', error: 'No.' },
    ];
    const waiting = (settlementsSeen?: number): RunIndex => ({
      status: 'waiting',
      waiting: [],
      settlementsSeen,
      holdsConversation: true,
    });
    const [early, seen, late, over] = [await add(), await add(), await add({}, waiting()), await add({}, ended())];
    assertSame(await store.due(1, 100), []);
    for (const { id } of [early, seen, late, over, over]) assertSame(await store.addSettlement(id, one), true);
    await store.addSettlement(over.id, other);
    await Promise.all([stop(early, waiting()), stop(seen, waiting(1))]);

    assertSame(idsOf(await store.due(1, 100)), idsOf([early, late]));
    assertSame([await store.settlements(over.id, 1), await store.parked(asStaff(owner), 0, 9)], [[one, other], []]);
    await store.deleteOf(owner);
    assertSame([await store.addSettlement(late.id, one), await store.settlements(over.id, 0)], [false, []]);
  },

  async 'keeps a run with a write in doubt, and lets it be claimed for each new settlement'({ store, add }) {
    const inDoubt = { ...ended(), hasDoubt: true };
    const memory: RunMemory = { messages: [] };
    const [run, , other] = [
      await add({ conversationId: 'c' }, { ...inDoubt, memory }),
      await add({}, ended()),
      await add({ userId: undefined }, inDoubt),
    ];
    assertSame([await store.deleteEndedBefore(9), await store.claim(run)], [1, undefined]);
    assertSame(await store.list({ only: 'in doubt' }, 0, 9), [run, other]);
    assertSame([await store.list({}, 0, 1), await store.list({}, run.position, 9)], [[run], [other]]);

    for (const { id } of [run, other]) await store.addSettlement(id, { token: 'a', result: 1 });
    assertSame(idsOf(await store.due(1, 100)), idsOf([run, other]));
    await store.append({ ...other, from: 2, facts: [], index: { ...inDoubt, settlementsSeen: 1 } });
    assertSame([await store.claim(other), (await store.claim(run))?.epoch], [undefined, 2]);
    assertSame(await store.list({ only: 'open' }, 0, 9), [{ ...run, epoch: 2, status: 'running', endedAt: undefined }]);

    await store.append({ id: run.id, epoch: 2, from: 2, facts: [fact('undo')], index: ended(5) });
    assertSame((await store.conversation(owner, 'c', LAST_POSITION, 1))[0]?.memory, memory);
    assertSame([await store.due(9, 100), await store.deleteEndedBefore(9)], [[], 1]);
  },

  async 'gives the claim on a digest to one of many, until its run is deleted'({ store, add }) {
    const runs = [await add(), await add(), await add()];
    const race = async (holder?: string): Promise<RunHeader[]> => {
      const others = runs.filter(({ id }) => id !== holder);
      const won = await Promise.all(others.map(({ id }) => store.swapTwinClaim('d', { runId: id }, holder)));
      return others.filter((_run, index) => won[index]);
    };
    const first = await race();
    const second = await race(first[0]?.id);
    assertSame([first.length, second.length], [1, 1]);

    const claim: TwinClaim = { runId: second[0]!.id, retriedAt: 1, delivery: 'told' };
    assertSame([await store.swapTwinClaim('d', claim, claim.runId), await store.twinClaim('d')], [true, claim]);
    await store.deleteOf(owner);
    assertSame([await store.swapTwinClaim('d', claim), await store.twinClaim('d')], [false, undefined]);
  },

  async 'keeps the same id apart in each tenant'({ store, add }) {
    const owners = [undefined, 'A', 'null', '店\0'].map((tenant) => ({ userId: 'u', tenant }));
    const names = { conversationId: 'c', idempotencyKey: 'k', request: 'r' };
    const runs: RunHeader[] = [];
    for (const one of owners) runs.push(await add({ ...one, ...names }, parked({ needsOther: true })));
    for (const [index, one] of owners.entries()) await store.addDecider(runs[index]!.id, one);

    for (const [index, one] of owners.entries()) {
      const lists = await Promise.all([
        store.recent(one, LAST_POSITION, 9),
        store.conversation(one, 'c', LAST_POSITION, 9),
        store.latestOf(one, 'r').then((run) => [run!]),
        store.parked(asStaff({ ...one, userId: 'boss' }), 0, 9),
        store.decidedBy(asStaff(one, true), LAST_POSITION, 9),
        store.list({ userId: 'u', inReachOf: asStaff(one) }, 0, 9),
      ]);
      assertSame(
        lists.map(idsOf),
        lists.map(() => [runs[index]!.id]),
      );
      assertSame(runs[index]!.tenant, one.tenant);
    }
    assertSame(idsOf(await store.parked(asStaff({ userId: 'boss' }, true), 0, 9)), idsOf(runs));
    assertSame([await store.label(owners[1]!), await store.list({ only: 'unlabelled' }, 0, 9)], [0, []]);
    assertSame([await store.deleteOf(owners[1]!), (await store.list({ userId: 'u' }, 0, 9)).length], [1, 3]);
  },

  async 'keeps users apart whose ids differ only in odd characters'({ store, add }) {
    const ids = ['张三', 'a', 'A', 'a ', 'a\0', 'a\\u0000', "a'); --", 'a"'];
    for (const userId of ids) await add({ userId, idempotencyKey: 'k' });
    const found = await Promise.all(ids.map((userId) => store.recent({ userId }, LAST_POSITION, 9)));
    assertSame(
      found.map((runs) => runs.map(({ userId }) => userId)),
      ids.map((id) => [id]),
    );
  },

  async 'gives files back whole, also once another run with the same one is gone'({ store, add }) {
    const file = 'QUJD'.repeat(10_000);
    const said = `data:image/png;base64,${file}\u0001 "data":"${file}B"`;
    const memory: RunMemory = { messages: [{ role: 'user', content: said }] };
    const [run] = [await add({ conversationId: 'c' }), await add({ userId: 'other' }, { ...ended(), memory })];
    await store.append({ ...run, from: 1, facts: [fact(said)], index: { ...ended(), memory } });
    await store.deleteOf({ userId: 'other' });
    assertSame(await store.facts(run.id, 1), [fact(said)]);
    assertSame((await store.conversation(owner, 'c', LAST_POSITION, 1))[0]!.memory!.messages, memory.messages);
  },

  async "lists a user's latest runs"({ store, add }) {
    const outline = { startedAt: 1, question: '上海 \u0000' };
    const runs = [await add(), await add({ outline }, ended()), await add({ outline }), await add({ userId: 'other' })];
    assertSame(
      await store.recent(owner, LAST_POSITION, 2),
      [runs[2], runs[1]].map((run) => ({ ...run, outline })),
    );
    assertSame(idsOf(await store.recent(owner, runs[1]!.position, 9)), [runs[0]!.id]);
  },

  async 'searches the runs of all owners, and gives their tallies'({ store, add }) {
    const tally: Tally = { cost: 0.5, tools: [['退款', 2, 1, 0]] };
    const runs = [
      await add(),
      await add({ tenant: 'A' }, { ...ended(), tally }),
      await add({ tenant: 'A', userId: 'other' }),
    ];
    const filters = [{}, { tenant: 'A' }, { tenant: null }, { userId: 'u' }, { status: 'completed' as const }];
    const found = await Promise.all(filters.map((filter) => store.search(filter, LAST_POSITION, 2)));
    assertSame(
      found.map(idsOf),
      [[2, 1], [2, 1], [0], [1, 0], [1]].map((places) => places.map((at) => runs[at]!.id)),
    );
    assertSame([found[4]![0]!.tally, idsOf(await store.search({}, runs[1]!.position, 9))], [tally, [runs[0]!.id]]);
  },

  async 'lists, renames and deletes conversations'({ store, add }) {
    const listed = async (before = LAST_POSITION): Promise<unknown> =>
      (await store.conversations(owner, before, 9)).map(({ id, title }) => [id, title]);
    const doubtful = await add({ conversationId: 'a', title: '上海\0' }, { ...ended(), hasDoubt: true });
    const other = await add({ conversationId: 'b', title: 'B' }, ended());
    const latest = await add({ conversationId: 'a', title: 'Later' }, ended());
    await add({ conversationId: 'a', title: 'Not hers', tenant: 'T' }, ended());
    assertSame([await store.setTitle(owner, 'b', 'New'), await store.setTitle(owner, 'c', 'New')], [true, false]);
    assertSame(await listed(), [
      [latest.id, '上海\0'],
      [other.id, 'New'],
    ]);
    assertSame(await listed(latest.position), [[other.id, 'New']]);
    await store.deleteConversation(owner, 'a');
    assertSame([await listed(), await store.conversation(owner, 'a', LAST_POSITION, 9)], [[[other.id, 'New']], []]);
    assertSame(idsOf(await store.list({ userId: 'u', inReachOf: asStaff({}) }, 0, 9)), idsOf([doubtful, other]));
  },

  async 'lists the runs that a user has decided on, until they are deleted'({ store, add }) {
    const runs = [await add(), await add(), await add({ userId: 'gone' }), await add()];
    for (const at of [1, 0, 2, 1]) await store.addDecider(runs[at]!.id, { userId: '李\0' });
    await store.addDecider(runs[3]!.id, { userId: 'other' });
    const decided = (before = LAST_POSITION): ReturnType<RunStore['decidedBy']> =>
      store.decidedBy(asStaff({ userId: '李\0' }), before, 2);
    const latest = await decided();
    assertSame([idsOf(latest), idsOf(await decided(latest[1]!.order))], [idsOf([runs[1]!, runs[2]!]), [runs[0]!.id]]);
    await store.deleteOf({ userId: 'gone' });
    await store.addDecider(runs[2]!.id, { userId: '李\0' });
    assertSame(idsOf(await decided()), idsOf([runs[1]!, runs[0]!]));
  },

  async "deletes a user's runs, and old ones that have ended"({ store, add, stop }) {
    const runs = [
      await add({}, ended(10)),
      await add({}, ended(20)),
      await add({}, parked()),
      await add({ userId: 'gone' }),
    ];
    assertSame([await store.deleteEndedBefore(20), await store.deleteOf({ userId: 'gone' })], [1, 1]);
    assertSame(await Promise.all(runs.map(async ({ id }) => (await store.facts(id, 0)).length)), [0, 2, 2, 0]);
    assertSame([await stop(runs[3]!, ended()), await store.renew([runs[3]!])], [false, []]);
  },
};

/** What every `RunStore` must do. `makeStore` gives an empty one that is not open yet. One test waits for a lease to lapse. */
export function storeContract(makeStore: () => RunStore | Promise<RunStore>): ContractTest[] {
  return Object.entries(TESTS).map(([name, test]) => ({
    name,
    run: async () => {
      const store = await makeStore();
      await store.open();
      await test(new Fixture(store)).finally(() => store.close());
    },
  }));
}
