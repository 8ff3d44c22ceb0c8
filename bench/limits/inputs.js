import assert from 'node:assert/strict';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { createServer } from 'node:http';
import { setTimeout as sleep, setImmediate as turn } from 'node:timers/promises';
import { lastValueFrom, map } from 'rxjs';
import { sqliteStore } from '../../dist/esm/store/sqlite/index.js';
import { boot, callsTool, clientView, memoryStore, scriptedModel } from '../support/library.js';
import {
  expecting,
  keptMb,
  modelCalling,
  newFile,
  read,
  rowsOf,
  storeAt,
  tally,
  times,
  user,
  write,
} from './support.js';

const never = () => new Promise(() => undefined);
const EIGHT_MB_OF_ROWS = 100_000;

/** A plan whose first step, `v`, gives `value`. */
async function planOver(value, steps, expected, options = {}, limits = {}) {
  const { orchestrator } = await boot(options, [read('get', () => value), read('use'), write('save')]);
  return async () =>
    expecting(expected, await orchestrator.runPlan({ steps: [{ id: 'v', tool: 'get' }, ...steps] }, { user, limits }));
}
const using = (path) => [{ tool: 'use', args: { value: `\${v.result${path}}` } }];
const eachUsing = (count, tool, value = '${v.result}') => [
  { tool, forEach: times(count, Number), args: { n: '${item}', value } },
];

async function keptByEach(count, work) {
  const repeat = async () => {
    for (let n = 0; n < count; n++) await turn(await work(n));
  };
  await repeat();
  const before = keptMb();
  return async () => {
    await repeat();
    return () => {
      const bytes = Math.round(((keptMb() - before) * 1e6) / count);
      return { outcome: `${Math.max(0, bytes)} bytes kept each`, isMet: bytes < 500 };
    };
  };
}

async function sharedByForEach(value, file = newFile()) {
  const work = await planOver(value, eachUsing(300, 'save'), /^301 ok$/, { store: sqliteStore(file) });
  return async () => {
    const outcome = await work();
    return `${outcome}; ${Math.round((statSync(file).size + statSync(`${file}-wal`).size) / 1e6)} MB on disk`;
  };
}

export const INPUTS = {
  'a forEach of 900 with a filter of 20,000 rows in its condition': () =>
    planOver(
      rowsOf(20_000),
      [
        {
          tool: 'use',
          forEach: '${v.result[:900]}',
          when: [{ left: '${item.id}', op: 'in', right: "${v.result[?@.status=='late'].id}" }],
        },
      ],
      /^451 ok, 450 condition_false$/,
    ),

  'a path that multiplies its matches': () =>
    planOver(
      [[[1]]],
      using(`[${Array(149).fill(0).join()}]`.repeat(3)),
      /^1 ok, 1 (invalid_reference|cancelled)$/,
      {},
      { deadlineMs: 1_000 },
    ),

  'a path that searches 8 MB 200 times over, with a deadline of 1 s': () =>
    planOver(
      [rowsOf(EIGHT_MB_OF_ROWS)],
      using(`[${Array(200).fill(0).join()}]..[?@.id==-1||@.id==-2]`),
      /^1 ok, 1 cancelled$/,
      {},
      { deadlineMs: 1_000 },
    ),

  '8 MB of rows, filtered': () =>
    planOver(rowsOf(EIGHT_MB_OF_ROWS), using("[?@.status=='late' && @.total>5].name"), /^2 ok$/),

  '8 MB of rows, to 40 writes, on SQLite': () =>
    planOver(rowsOf(EIGHT_MB_OF_ROWS), eachUsing(40, 'save'), /^41 ok$/, { store: storeAt() }),

  '8 MB of rows, to 40 reads at once': () => planOver(rowsOf(EIGHT_MB_OF_ROWS), eachUsing(40, 'use'), /^41 ok$/),

  async 'ten results of 8 MB of rows, for a model'() {
    const rows = rowsOf(EIGHT_MB_OF_ROWS);
    const { orchestrator } = await boot({}, [read('get', () => rows)]);
    const model = scriptedModel([times(10, (n) => callsTool('get', { n })), 'Done.']);
    return async () => expecting(/^10 ok$/, await orchestrator.run('Go.', { model }));
  },

  '2 MB of text, to a forEach of 300, on SQLite': () => sharedByForEach('x'.repeat(2e6)),
  '2 MB of rows, to a forEach of 300, on SQLite': () => sharedByForEach(rowsOf(25_000)),

  '2 MB within the text of a forEach of 300': () =>
    planOver('x'.repeat(2e6), eachUsing(300, 'use', '${item}: ${v.result}'), /^1 ok, 1 too_large$/),

  async 'a restart in a forEach of 300 that shares 2 MB, on SQLite'() {
    const [file, rows] = [newFile(), rowsOf(25_000)];
    const halfway = Promise.withResolvers();
    const tools = [read('get', () => rows), write('save', ({ n }) => n === 150 && halfway.resolve())];
    const first = await boot({ store: sqliteStore(file) }, tools);
    const ended = first.orchestrator
      .runPlan({ steps: [{ id: 'v', tool: 'get' }, ...eachUsing(300, 'save')] }, { user })
      .catch((error) => error.run);
    await halfway.promise.then(first.close);
    const { id } = await ended;
    return async () => {
      const { orchestrator } = await boot({ store: sqliteStore(file) }, tools);
      return expecting(/^301 ok$/, (await lastValueFrom(orchestrator.watch(id, { user }))).run);
    };
  },

  async '100 watchers of a run with a 5 MB result, on SQLite'() {
    const rows = rowsOf(62_000);
    const { orchestrator } = await boot({ store: storeAt() }, [
      read('get', () => rows),
      read('wait', () => sleep(3_000)),
    ]);
    const events$ = orchestrator.streamPlan(
      {
        steps: [
          { id: 'v', tool: 'get' },
          { tool: 'wait', after: ['v'] },
        ],
      },
      { user },
    );
    const id = await new Promise((resolve) =>
      events$.subscribe(({ type, runId }) => type === 'call_settled' && resolve(runId)),
    );
    const watch = () => lastValueFrom(orchestrator.watch(id, { user }).pipe(map((event) => clientView(event))));
    return async () => tally((await Promise.all(times(100, watch))).map(({ status }) => status));
  },

  async 'ten results of 8 MB in one turn, on Postgres'(url) {
    const { orchestrator } = await boot({ store: storeAt(url) }, [read('get', ({ n }) => `${n}"`.repeat(2.7e6))]);
    return async () =>
      expecting(
        /^10 ok$/,
        await orchestrator.runPlan({ steps: times(10, (n) => ({ tool: 'get', args: { n } })) }, { user }),
      );
  },

  async 'an inline JSON Schema as output, 2,000 times'() {
    const { orchestrator } = await boot();
    return keptByEach(2_000, (n) =>
      orchestrator.run('Go.', {
        model: scriptedModel(['{}']),
        output: { type: 'object', properties: { [`field${n}`]: { type: 'string' } } },
      }),
    );
  },

  async 'a tool registered, called and unregistered, 2,000 times'() {
    const { orchestrator, registry } = await boot();
    return keptByEach(2_000, async (n) => {
      registry.register(
        read('tool', undefined, { parameters: { type: 'object', properties: { [`field${n}`]: { type: 'string' } } } }),
      );
      expecting(/^1 ok$/, await orchestrator.runPlan({ steps: [{ tool: 'tool' }] }));
      registry.unregister('tool');
    });
  },

  async "four ids of one user's that make a read throw"() {
    const { orchestrator } = await boot({ resilience: { retry: { delayMs: 1 } } }, [
      read('get', ({ id }) => assert.ok(id)),
    ]);
    const get = (ids, asker) =>
      orchestrator.runPlan({ steps: ids.map((id) => ({ tool: 'get', args: { id } })) }, { user: asker });
    return async () =>
      `for another user: ${expecting(/^1 ok$/, await get([0, 0, 0, 0], user).then(() => get([1], { id: 'other' })))}`;
  },

  async '60 calls that wait for a rate limit, beside another read'() {
    const limited = read('track', undefined, { resilience: { rateLimit: { calls: 10, perMs: 200 } } });
    const { orchestrator } = await boot({}, [limited, read('other')]);
    return async () => {
      const { calls } = await orchestrator.runPlan({
        steps: [...times(60, (n) => ({ tool: 'track', args: { n } })), { tool: 'other' }],
      });
      const waitedMs = calls.at(-1).startedAt - calls[0].startedAt;
      return { outcome: `${expecting(/^61 ok$/, { calls })}; the other waited ${waitedMs} ms`, isMet: waitedMs < 200 };
    };
  },

  async 'three hung reads in a pool of three'() {
    const resilience = { timeoutMs: 50, retry: false, concurrency: { limit: 3 } };
    const { orchestrator } = await boot({}, [read('get', ({ n }) => n === 3 || never(), { resilience })]);
    return async () =>
      expecting(
        /^3 timeout, 1 ok$/,
        await orchestrator.runPlan({ steps: times(4, (n) => ({ tool: 'get', args: { n } })) }),
      );
  },

  async '200 expired approvals whose owners cannot be loaded, and one more'() {
    const loadUser = (id) => (id === 'last' ? { id } : Promise.reject(new Error('down')));
    const { orchestrator } = await boot({ store: memoryStore(), loadUser }, [
      write('refund', undefined, { approval: { expiresMs: 300 } }),
    ]);
    const park = (id) =>
      orchestrator.runPlan({ steps: [{ tool: 'refund' }] }, { user: { id }, limits: { deadlineMs: 1_000 } });
    const runs = await Promise.all(
      [...times(200, String), 'last'].map(async (id) => [(await park(id)).id, { user: { id } }]),
    );
    return async () => {
      await sleep(3_000);
      const outcome = tally(await Promise.all(runs.map(async (run) => (await orchestrator.get(...run)).status)));
      return { outcome, isMet: outcome === '200 limit_reached, 1 completed' };
    };
  },

  async '10,000 parked calls, of which one hangs its by, listed twice'() {
    let asked = 0;
    const by = (_approver, { args }) => (asked++, args.n === 5 ? never() : args.n === 9_999);
    const { orchestrator } = await boot({ store: storeAt() }, [write('refund', undefined, { approval: { by } })]);
    for (let n = 0; n < 10_000; n++) await orchestrator.runPlan({ steps: [{ tool: 'refund', args: { n } }] }, { user });
    return async () => {
      const list = () => orchestrator.listApprovals({ user: { id: 'boss' } });
      const [first, firstAsked, second] = [await list(), asked, await list()];
      assert.deepEqual([first.length, second.length], [1, 1]);
      return `by was asked ${firstAsked} times, and then ${asked - firstAsked}`;
    };
  },

  async "a provider's 429, with 100 runs"() {
    let [until, inside] = [undefined, 0];
    const server = createServer((_request, response) => {
      if (until && Date.now() >= until)
        return response.end(JSON.stringify({ choices: [{ message: { content: 'Done.' }, finish_reason: 'stop' }] }));
      if (until) inside++;
      until ??= Date.now() + 2_000;
      return response.writeHead(429, { 'retry-after': '2' }).end('{}');
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const { orchestrator } = await boot({
      model: { name: 'm', baseURL: `http://127.0.0.1:${server.address().port}/v1` },
    });
    return async () => {
      const runs = await Promise.all(times(100, (n) => sleep(n && 200 + n * 10).then(() => orchestrator.run('Go.'))));
      return {
        outcome: `${tally(runs.map(({ status }) => status))}; ${inside} requests inside its Retry-After`,
        isMet: inside === 0,
      };
    };
  },

  async "a rate limit with a million keys and an hour's period"() {
    const resilience = { rateLimit: { calls: 1, perMs: 3_600_000, key: ({ n }) => `customer-${n}` } };
    const { orchestrator } = await boot({}, [read('get', undefined, { resilience })]);
    const before = keptMb();
    return async () => {
      for (let from = 0; from < 1e6; from += 1_000)
        expecting(
          /^1000 ok$/,
          await orchestrator.runPlan({ steps: times(1_000, (n) => ({ tool: 'get', args: { n: from + n } })) }),
        );
      return () => `${Math.round(keptMb() - before)} MB kept`;
    };
  },

  async 'an async key, a circular progress and a status that throws'() {
    const circular = {};
    const unreadable = Object.defineProperty(new Error('reset'), 'status', { get: () => assert.fail() });
    const { orchestrator } = await boot({ resilience: { maxWaitMs: 100 } }, [
      read('keyed', undefined, { resilience: { rateLimit: { calls: 1, perMs: 60_000, key: async ({ n }) => n } } }),
      read(
        'report',
        (_args, call) => (setImmediate(() => call.progress(Object.assign(circular, { circular }))), sleep(10)),
      ),
      write('pay', () => Promise.reject(unreadable)),
    ]);
    const steps = [
      { tool: 'keyed', args: { n: 1 } },
      { tool: 'keyed', args: { n: 2 } },
      { tool: 'report' },
      { tool: 'pay' },
    ];
    return async () => {
      const outcome = tally((await orchestrator.runPlan({ steps })).calls.map(({ status }) => status));
      return { outcome, isMet: outcome === '3 ok, 1 unknown' };
    };
  },

  '999 instant writes, on SQLite': () => planOver(1, eachUsing(999, 'save'), /^1000 ok$/, { store: storeAt() }),

  async '10,000 runs at once, on Postgres'(url) {
    const { orchestrator } = await boot({ store: storeAt(url), model: modelCalling('pay', 50) }, [write('pay')]);
    const run = (n) =>
      orchestrator.run('Go.', { user: { id: n % 200 } }).then(
        ({ status }) => status,
        ({ code }) => code,
      );
    return async () => {
      const runs = [];
      for (let n = 0; n < 10_000; n++) if (runs.push(run(n)) % 200 === 0) await turn();
      const outcome = tally(await Promise.all(runs));
      return { outcome, isMet: /^\d+ completed(, \d+ overloaded)?$/.test(outcome) };
    };
  },
};
