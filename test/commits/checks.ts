import * as atomic from './atomic.js';
import * as child from './child.js';
import { killAtEachCommit } from './kill.js';
import * as waiting from './waiting.js';

/** The same tests for each store. `newPlace` gives the URL of a Postgres database, or nothing for SQLite. */
export function itSurvivesKills(newPlace: () => any = () => undefined) {
  it('loses no result of a deferred call, and runs no dependant twice, through a kill at each commit', async () => {
    const kinds = new Set();
    for (const { index, run, entries } of await killAtEachCommit('waiting', await newPlace())) {
      const { effect } = waiting.cases[index]!;
      const tokens = entries.flatMap(({ token }) => token ?? []);
      const paid = effect === 'write' ? tokens.length : new Set(tokens).size;
      const [pay, ship] = run.calls;
      const shipped = entries.filter(({ receipt }) => receipt === 'R-1').length;
      kinds.add(`${effect} ${pay.result ?? pay.status}, paid ${paid}; ${ship?.status}, shipped ${shipped}`);
    }
    const endings = ['ok, shipped 1', 'unknown, shipped 0', 'unknown, shipped 1'];
    expect(kinds).toEqual(
      new Set([
        ...['write', 'idempotent-write'].flatMap((effect) => endings.map((end) => `${effect} R-1, paid 1; ${end}`)),
        // Its token was saved, and nobody can know that its method was never entered.
        'write waiting, paid 0; undefined, shipped 0',
      ]),
    );
  }, 120_000);

  it("makes a child's approved write once, through a kill at each commit", async () => {
    const kinds = new Set();
    for (const { index, run, entries } of await killAtEachCommit('child', await newPlace())) {
      const effect = child.cases[index];
      const paid =
        effect === 'write' ? entries.length : new Set(entries.map(({ idempotencyKey }) => idempotencyKey)).size;
      kinds.add(`${effect} ${run.status}, ${run.child.calls.map(({ status }) => status).join()}, paid ${paid}`);
    }
    const endings = ['ok, paid 1', 'unknown, paid 0', 'unknown, paid 1'];
    expect(kinds).toEqual(
      new Set([...endings.map((end) => `write completed, ${end}`), 'idempotent-write completed, ok, paid 1']),
    );
  }, 120_000);

  it('completes or restores an atomic workflow, or names what is left, through a kill at each commit', async () => {
    const seen = new Set();
    for (const { index, run, entries } of await killAtEachCommit('atomic', await newPlace())) {
      const one = atomic.cases[index]!;
      const [done, undone] = ['did', 'undid'].map((verb) => entries.flatMap((entry) => entry[verb] ?? [])) as any;
      const standing = done.filter((item) => !undone.includes(item));
      const itemOf = ({ callId }) => run.calls.find(({ id }) => id === callId).args.item;
      const named = (reasons) => run.unresolved.filter(({ reason }) => reasons.test(reason)).map(itemOf);
      const writes = run.calls.filter(({ tool, workflow }) => workflow && !tool.startsWith('read'));
      const isComplete = run.calls.at(-1).status === 'ok';
      const disagrees = ({ status, undoes, args }) =>
        status === 'unknown' ? one.canReconcile : (status === 'ok') !== (undoes ? undone : done).includes(args.item);
      const faults = {
        twice: [done, undone].filter((items) => new Set(items).size < items.length),
        undoneButNotDone: undone.filter((item) => !done.includes(item)),
        missing: isComplete ? writes.filter(({ args }) => !standing.includes(args.item)) : [],
        unnamed: isComplete ? [] : standing.filter((item) => !named(/./).includes(item)),
        wronglyNamed: named(isComplete ? /./ : /not_undone|undo_failed/).filter(
          (item) => isComplete || !standing.includes(item),
        ),
        keptWithoutDoubt: named(/^unknown/).length > 0 ? [] : named(/not_undone/),
        wrongStatus: writes.filter(disagrees),
      };
      expect({ one, faults: Object.entries(faults).filter(([, found]) => found.length > 0) }).toEqual({
        one,
        faults: [],
      });
      seen.add(isComplete ? 'complete' : undone.length > 0 && standing.length === 0 ? 'restored' : 'other');
      for (const { reason } of run.unresolved) seen.add(reason);
      if (writes.some(({ reconciled }) => reconciled)) seen.add('reconciled');
    }
    expect([...seen]).toEqual(
      expect.arrayContaining([
        'complete',
        'restored',
        'reconciled',
        'unknown',
        'not_undone',
        'undo_failed',
        'undo_unknown',
      ]),
    );
  }, 600_000);
}
