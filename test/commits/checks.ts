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
}
