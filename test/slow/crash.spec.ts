import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { sqliteStore } from 'nestjs-tool-orchestrator/sqlite';
import { itSurvivesKills } from '../commits/checks.js';
import { boot, onTestEnd, tempFolder } from '../support/boot.js';
import { sleep } from '../support/time.js';

const KILLS = Number(process.env.KILLS ?? 5);

it(
  `pays nothing twice and loses nothing through ${KILLS} kills`,
  async () => {
    const folder = tempFolder();
    const start = (mode) => {
      const child = spawn(process.execPath, ['--no-warnings', 'test/fixtures/paying-app.js', folder, mode], {
        stdio: ['ignore', 'pipe', 'inherit'],
      });
      onTestEnd(() => child.kill('SIGKILL'));
      return { child, exited: once(child, 'exit') };
    };
    const finish = async () => expect(await start('finish').exited).toEqual([0, null]);
    let kills = 0;
    // Recovery begins half a second after the boot, so the later kills hit runs that are being resumed.
    for (const ms of fc.sample(
      fc.noBias(fc.oneof(fc.integer({ min: 20, max: 150 }), fc.integer({ min: 490, max: 600 }))),
      { seed: 1, numRuns: KILLS },
    )) {
      const { child, exited } = start('work');
      await Promise.race([once(child.stdout, 'data'), exited]);
      await sleep(ms);
      child.kill('SIGKILL');
      expect(await exited).toEqual([null, 'SIGKILL']);
      // Unfinished runs would otherwise pile up, until some had crashed 20 times in a row and were given up.
      if (++kills % 40 === 0) await finish();
    }
    await finish();

    const linesOf = (file) =>
      readFileSync(join(folder, file), 'utf8')
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line));
    const [ledger, seen] = [linesOf('ledger'), linesOf('seen')];
    const { orchestrator } = await boot({ store: sqliteStore(join(folder, 'runs.sqlite')) });
    const payments = Map.groupBy(ledger, ({ runId, callId }) => `${runId}:${callId}`);
    const calls = new Map();
    for (const id of new Set([...ledger, ...seen].map(({ runId }) => runId))) {
      const run = await orchestrator.get(id, { user: { id: 'u1' } });
      expect(run.status).toBe('completed');
      for (const call of run.calls) calls.set(`${id}:${call.id}`, call);
    }

    const tally = {};
    for (const [key, { tool, status, attempts }] of calls) {
      const times = payments.get(key)?.length ?? 0;
      const kind = `${tool} ${status}${attempts > 1 ? ' retried' : ''}, paid ${tool === 'pay_with_key' && times ? 'with one key' : times}`;
      tally[kind] = (tally[kind] ?? 0) + 1;
    }
    const allowed =
      /^(?:list ok, paid 0|pay_with_key ok( retried)?, paid with one key|pay (?:ok, paid 1|unknown, paid [01]|skipped, paid 0)|pay_reconciled (?:ok, paid 1|(?:failed|skipped), paid 0))$/;
    expect(Object.keys(tally).filter((kind) => !allowed.test(kind))).toEqual([]);
    expect(Object.keys(tally).join()).toMatch(/unknown|retried/);
    expect(ledger.filter(({ runId, callId, key }) => key !== `${runId}:${callId}` || !calls.has(key))).toEqual([]);
    expect(
      seen.filter(
        ({ runId, id, outcome }) =>
          id && JSON.stringify(calls.get(`${runId}:${id}`).result) !== JSON.stringify(outcome.result),
      ),
    ).toEqual([]);
    if (process.env.KILLS) console.log(tally);
  },
  60_000 + KILLS * 10_000,
);

itSurvivesKills();
