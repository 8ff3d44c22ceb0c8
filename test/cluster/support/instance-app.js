import { appendFileSync, existsSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { of } from 'rxjs';
import { boot } from '../../../bench/support/library.js';
import { postgresStore } from '../../../dist/esm/store/postgres/index.js';
import { readLedger } from './instance.js';

const { url, ledger, ...options } = JSON.parse(process.argv[2]);

const note = (tool, { runId, idempotencyKey: key }) =>
  appendFileSync(ledger, `${JSON.stringify({ tool, runId, key, pid: process.pid, at: Date.now() })}\n`);

/** Tells the test, by a file, how far this process has come. */
const mark = (name) => writeFileSync(`${ledger}.${name}`, '');

async function held() {
  mark('held');
  while (!existsSync(`${ledger}.released`)) await sleep(10);
}

/** It takes effect halfway through its `ms`. It is `heldAt` the `start` or the `end` until the test releases it. */
const noting = (name, effect, more) => ({
  name,
  effect,
  parameters: { type: 'object' },
  async handler({ ms = 0, heldAt }, call) {
    await (heldAt === 'start' ? held() : sleep(ms / 2));
    note(name, call);
    await (heldAt === 'end' ? held() : sleep(ms / 2));
  },
  ...more,
});
let timesAsked = 0;
const limited = { resilience: { rateLimit: { name: 'carrier', calls: 5, perMs: 1_000 } } };
const tools = [
  noting('pay', 'write'),
  noting('pay_with_key', 'idempotent-write'),
  noting('pay_reconciled', 'write', {
    reconcile(_args, { idempotencyKey }) {
      const isPaid = readLedger(ledger).some(({ key }) => key === idempotencyKey);
      mark(`reconciled-${++timesAsked}`);
      return isPaid ? { result: true } : { error: 'Not paid.' };
    },
  }),
  noting('refund', 'write', { approval: true }),
  noting('track', 'read', limited),
  noting('book', 'write', limited),
  { name: 'look', effect: 'read', parameters: { type: 'object' }, handler: ({ ms = 0 }) => sleep(ms, 'found') },
  {
    name: 'wait',
    effect: 'read',
    resilience: { timeoutMs: 60_000 },
    async handler(_args, call) {
      note('wait', call);
      await sleep(60_000, undefined, { signal: call.signal }).catch(() => note('aborted', call));
    },
  },
];

/** The question is the calls to make, as JSON pairs of a name and arguments. */
const model = {
  stream({ messages }) {
    if (messages.at(-1).role !== 'user') return of({ type: 'reply', text: 'Done.', calls: [] });
    const calls = JSON.parse(messages.at(-1).content).map(([name, args]) => ({
      name,
      arguments: JSON.stringify(args),
    }));
    return of({ type: 'reply', text: '', calls });
  },
};

const { app, orchestrator } = await boot({ store: postgresStore(url, options), model }, tools);
app.enableShutdownHooks();
process.on('disconnect', () => process.exit());
process.on('message', ({ id, method, args }) => {
  orchestrator[method](...args).then(
    (value) => process.send({ id, value }),
    ({ code, message }) => process.send({ id, error: { code, message } }),
  );
});
process.send({ id: 'ready' });
