import { setImmediate as tick } from 'node:timers/promises';
import fc from 'fast-check';
import { read, write } from '../support/boot.js';

import { after, API, BOTH, model, user } from './support/runs.js';
import { replicas } from './support/setup.js';

it('lets no write start once a steer from another replica has resolved, in 500 races', async () => {
  const draws = fc.sample(fc.noBias(fc.nat(59)), { seed: 33, numRuns: 500 });
  const races = new Map<string, any>();
  const pay = write('pay', (_args, { runId }) => races.get(runId).order.push('paid'), after('look'));

  /** Sends the steer, and ends at a drawn moment: a few ticks later, once the message is recorded, or after its answer. */
  async function look(_args, { runId }) {
    const race: any = { order: [], heard: Promise.withResolvers() };
    races.set(runId, race);
    race.steered = other.orchestrator.steer(runId, 'hear', { user }).then(
      () => race.order.push('steered'),
      ({ code }) => (race.refusal = code),
    );
    const ticks = draws.pop()!;
    if (ticks < 6) await race.steered;
    else if (ticks < 12) await race.heard.promise;
    else for (let n = 12; n < ticks; n++) await tick();
  }

  const [holder, other] = await replicas({ model, tools: [read('look', look), read('hear'), pay] }, BOTH, API);
  holder.orchestrator.events$.subscribe(
    ({ type, runId }) => type === 'message_added' && races.get(runId).heard.resolve(),
  );

  const endings = new Set<string>();
  async function race() {
    const { id, calls } = await holder.orchestrator.run('pay', { user });
    await races.get(id).steered;
    const { order, refusal } = races.get(id);
    const statusOf = (name) => calls.find(({ tool }) => tool === name)?.status;
    endings.add([order.join(' then '), statusOf('pay'), refusal ?? `heard ${statusOf('hear')}`].join(', '));
  }
  for (let round = 0; round < 20; round++) await Promise.all(Array.from({ length: 25 }, race));

  expect(races.size).toBe(500);
  expect(endings).toContain('steered, skipped, heard ok');
  const right = ['steered, skipped, heard ok', 'paid then steered, ok, heard ok', 'paid, ok, run_ended'];
  expect([...endings].filter((ending) => !right.includes(ending))).toEqual([]);
}, 120_000);
