import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { readLedger } from '../cluster/support/instance.js';
import { onTestEnd, tempFolder } from '../support/boot.js';

/**
 * Plays each case of a scenario once for each of its commits, kills the process there, and lets a second one finish.
 * Gives each run with its case's index, and with what it wrote into the ledger.
 */
export async function killAtEachCommit(scenario, place = join(tempFolder(), 'runs.sqlite')) {
  const ledger = join(tempFolder(), 'ledger');
  const start = (isSecond) => {
    const settings = JSON.stringify({ scenario, place, ledger, isSecond });
    const child = fork('test/commits/app.js', [settings], { execArgv: ['--no-warnings'] });
    onTestEnd(() => child.kill('SIGKILL'));
    return child;
  };
  expect(await once(start(false), 'exit')).toEqual([null, 'SIGKILL']);
  const second = start(true);
  const [runs] = await Promise.race([once(second, 'message'), once(second, 'exit')]);
  const entries = Map.groupBy(readLedger(ledger), ({ runId }: any) => runId);
  return runs.map((one) => ({ ...one, entries: entries.get(one.run.id) ?? [] }));
}
