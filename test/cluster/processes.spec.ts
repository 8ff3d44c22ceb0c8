import fc from 'fast-check';
import { onTestEnd } from '../support/boot.js';
import { never, sleep, until } from '../support/time.js';
import { query } from './support/postgres-server.js';
import { postgres, processes } from './support/setup.js';

const RUNS = Number(process.env.CLUSTER_RUNS ?? 500);
const ask = (...calls) => JSON.stringify(calls);

/** Gives the run's id once its first payment's result is saved. Before that, a takeover would send it again with its key. */
async function afterFirstPayment(ledger, { call }) {
  const { runId } = await until(() => ledger()[0]);
  await until(async () => (await call('get', runId)).calls.some(({ status }) => status === 'ok'));
  return runId;
}

it('holds a named limit of 5 a second across three processes and two tools', async () => {
  const { instances, ledger } = await processes(3);
  const steps = Array.from({ length: 10 }, (_, n) => ({ tool: n % 2 ? 'book' : 'track', args: { n } }));
  const startedAt = Date.now();
  await Promise.all(instances.map(({ call }) => call('runPlan', { steps })));
  const times = ledger()
    .map(({ at }) => at)
    .sort((a, b) => a - b);
  expect(times).toHaveLength(30);
  // A slow machine can only make a call later. A fixed window would let the sixth through before a second has passed.
  expect(times.filter((at, index) => at - startedAt < Math.floor(index / 5) * 1_000)).toEqual([]);
});

it.each([
  ['run', 'SIGKILL'],
  ['runInBackground', 'SIGSTOP'],
])('takes over a payment of %s() after %s, and does not repeat it', async (method, signal) => {
  const { instances, another, ledger, release } = await processes(1);
  const [first] = instances as any;
  first.call(method, ask(['pay_with_key', {}], ['pay', { heldAt: 'end' }])).catch(() => undefined);
  const second = await another();
  await until(() => ledger().length === 2);
  const runId = await afterFirstPayment(ledger, second);
  first.signal(signal);

  await until(async () => (await second.call('get', runId)).status === 'completed');
  const taken = await second.call('get', runId);
  expect(taken.calls.map(({ status }) => status)).toEqual(['ok', 'unknown']);
  // The stale process wakes with a result in its hands.
  release();
  first.signal('SIGCONT');
  await first.end('SIGTERM');
  expect([await second.call('get', runId), ledger().length]).toEqual([taken, 2]);
});

it.each([
  ['SIGKILL', 'failed', 0],
  ['SIGSTOP', 'ok', 1],
])(
  'believes that a payment was not made only once its process has ended: after %s it is %s',
  async (signal, status, paid) => {
    const { instances, another, ledger, reached, release } = await processes(1);
    const [first, second] = [instances[0]!, await another()];
    first.call('run', ask(['pay_with_key', {}], ['pay_reconciled', { heldAt: 'start' }])).catch(() => undefined);
    await reached('held');
    const runId = await afterFirstPayment(ledger, second);
    first.signal(signal);
    // The other instance takes the run over, and finds nothing in the ledger. It keeps asking while the first may wake.
    await reached(signal === 'SIGSTOP' ? 'reconciled-5' : 'reconciled-1');
    release();
    first.signal('SIGCONT');
    await until(async () => (await second.call('get', runId)).status === 'completed');
    expect([(await second.call('get', runId)).calls[1].status, ledger().length - 1]).toEqual([status, paid]);
  },
);

it("keeps a conversation's unknown write when its worker dies, and then the replica that took a cancel", async () => {
  const { instances, another, ledger, url } = await processes(1);
  const [worker] = instances as any;
  const [question, conversation] = [ask(['pay', { heldAt: 'end' }]), { conversationId: 'c' }];
  const { id } = await worker.call('runInBackground', question, conversation);
  const canceller = await another();
  await until(() => ledger().length);
  await worker.end();
  canceller.call('cancel', id).catch(() => undefined);
  await until(
    async () => (await query(url, `SELECT FROM orchestrator.runs WHERE is_cancelled OR status = 'cancelled'`)).length,
  );
  await canceller.end();

  const last = await another();
  await until(async () => (await last.call('get', id)).status === 'cancelled');
  expect([(await last.call('run', question, conversation)).approvals, ledger()]).toMatchObject([
    [{ mayRepeat: true }],
    [{ tool: 'pay' }],
  ]);
});

it("puts a dead worker's run before those that are queued", async () => {
  const { instances, another, ledger } = await processes(1, { concurrency: 1 });
  const [first] = instances as any;
  const { id } = await first.call('runInBackground', ask(['wait', {}]));
  for (let n = 0; n < 30; n++) await first.call('runInBackground', ask(['pay', { ms: 500 }]));
  await until(() => ledger().length);
  await another();
  await first.end();
  await until(() => ledger().filter(({ runId }) => runId === id).length === 2);
  expect(ledger().filter(({ tool }) => tool === 'pay').length).toBeLessThan(25);
});

it(
  `finishes ${RUNS} runs and pays none twice, while workers are killed and frozen and Postgres crashes`,
  async () => {
    const { instances, another, ledger } = await processes(3);
    const FAULTS = {
      async kill(victim) {
        await instances[victim]!.end();
        instances[victim] = await another();
      },
      // Long enough for the others to take its runs.
      async freeze(victim) {
        instances[victim]!.signal('SIGSTOP');
        await sleep(9_000);
        instances[victim]!.signal('SIGCONT');
      },
      async crash() {
        await postgres.crash();
        await sleep(1_500);
        await postgres.start();
      },
    };

    /** As a client behind a load balancer: it tries the next instance until one answers. */
    let turn = 0;
    let isOver = false;
    onTestEnd(() => (isOver = true));
    async function call(...request: [string, unknown, object?]) {
      for (;;) {
        if (isOver) return never();
        const answer = await instances[turn++ % 3]!.call(...request).catch((error) => error);
        if (!['died', 'store_unavailable'].includes(answer.code)) return answer;
        await sleep(200);
      }
    }
    async function payOnce(n, ms) {
      const calls = [
        ['look', { ms }],
        ['pay_with_key', { ms }],
        ['pay_reconciled', { ms }],
        [n % 5 ? 'pay' : 'refund', { ms }],
      ];
      const { id } = await call('runInBackground', ask(...calls), { idempotencyKey: `order-${n}` });
      for (; ; await sleep(1_000)) {
        const run = await call('get', id);
        const decisions = run.approvals.map(({ callId }) => ({ callId, approve: true }));
        if (run.status === 'awaiting_approval') await call('resume', id, { decisions });
        else if (run.status !== 'running') return run;
      }
    }

    // Each fault strikes the process that paid last, in the middle of a wave of runs.
    const times = fc.sample(fc.noBias(fc.integer({ min: 100, max: 900 })), { seed: 1, numRuns: RUNS });
    const faults = Object.values(FAULTS);
    const waves = 3 * Math.ceil(RUNS / 150);
    const pending: Promise<any>[] = [];
    for (let wave = 0; wave < waves; wave++) {
      const before = ledger().length;
      while (pending.length < ((wave + 1) * RUNS) / waves) pending.push(payOnce(pending.length, times[pending.length]));
      await until(() => ledger().length > before + RUNS / waves);
      const payer = ledger().at(-1).pid;
      await faults[wave % 3]!(instances.findIndex(({ pid }) => pid === payer));
    }
    const runs = await Promise.all(pending);
    await Promise.all(instances.map(({ end }) => end('SIGTERM')));

    const entries = Map.groupBy(ledger(), ({ runId, tool }) => `${runId} ${tool}`);
    const tally = {};
    for (const { id, status: ending, calls } of runs) {
      for (const { tool, status, attempts } of calls.slice(1)) {
        const made = entries.get(`${id} ${tool}`) ?? [];
        const paid = tool === 'pay_with_key' ? new Set(made.map(({ key }) => key)).size : made.length;
        const kind = `${ending}: ${tool} ${status}${attempts > 1 ? ' retried' : ''}, paid ${paid}`;
        tally[kind] = (tally[kind] ?? 0) + 1;
      }
    }
    console.log(tally);
    const allowed =
      /^completed: (?:pay_with_key ok(?: retried)?, paid 1|(?:pay|refund) (?:ok, paid 1|unknown, paid [01])|pay_reconciled (?:ok, paid 1|failed, paid 0))$/;
    expect(Object.keys(tally).filter((kind) => !allowed.test(kind))).toEqual([]);
    expect(Object.keys(tally).join()).toMatch(/unknown|retried/);
    expect(new Set(ledger().map(({ runId }) => runId))).toEqual(new Set(runs.map(({ id }) => id)));
    expect(new Set(runs.map(({ id }) => id)).size).toBe(RUNS);
  },
  120_000 + RUNS * 1_000,
);
