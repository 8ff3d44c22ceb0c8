import { once } from 'node:events';
import { lastValueFrom, Subject, tap, toArray } from 'rxjs';
import { read, rejectionOf, statusesOf, write } from '../support/boot.js';
import { get, HeaderGuard, jsonOf, post } from '../support/http.js';
import { gate, never, sleep, until } from '../support/time.js';
import { query } from './support/postgres-server.js';
import { after, API, approve, BOTH, idOfRunOn, model, ran, restOf, user, WORKER } from './support/runs.js';
import { replicas } from './support/setup.js';

describe('approvals', () => {
  const tools = [read('look'), write('refund', undefined, { approval: true })];

  it('starts a run on one instance, approves it on a second and finishes it on a third', async () => {
    const [first, second, worker] = await replicas({ model, tools }, API, API, WORKER);
    const parked = await first.orchestrator.run('look refund', { user });
    expect(await second.orchestrator.listApprovals({ user })).toMatchObject([{ runId: parked.id }]);

    const events: any[] = await lastValueFrom(
      second.orchestrator.streamResume(parked.id, approve(parked)).pipe(toArray()),
    );
    const facts = events.filter(({ seq }) => seq);
    expect(facts.map(({ seq }) => seq - facts[0].seq)).toEqual([...facts.keys()]);
    expect(events.at(-1).run).toMatchObject({ status: 'completed', text: 'Done.' });
    expect([first, second, worker].map(ran)).toEqual([['look'], [], ['refund']]);
    expect(second.events.map(({ type }) => type)).toEqual(['resumed', 'decided']);
  });

  it('counts one decision when every instance is sent it at once', async () => {
    const apps = await replicas({ model, tools }, BOTH, BOTH, BOTH);
    const parked = await apps[0].orchestrator.run('refund', { user });
    const resume = ({ orchestrator }) => orchestrator.resume(parked.id, approve(parked)).catch((error) => error);
    const ends = (await Promise.all(apps.map(resume))).map(({ status, code }) => status ?? code);
    expect(ends.sort((a, b) => a.localeCompare(b))).toEqual(['already_decided', 'already_decided', 'completed']);
    expect(apps.flatMap(ran)).toEqual(['refund']);
  });

  it('keeps a decision until a worker comes', async () => {
    const apps = await replicas({ model, tools }, API);
    const { orchestrator, events } = apps[0];
    const parked = await orchestrator.run('refund', { user });
    const resumed = orchestrator.resume(parked.id, approve(parked));
    await until(() => events.some(({ type }) => type === 'decided'));
    expect(await orchestrator.get(parked.id, { user })).toMatchObject({ status: 'running', approvals: [] });
    await apps.another(WORKER);
    expect(statusesOf(await resumed)).toEqual(['ok']);
  });

  it('lets a worker end an approval that has expired', async () => {
    const expiring = [write('refund', undefined, { approval: { expiresMs: 50 } })];
    const [api] = await replicas({ model, tools: expiring }, API, WORKER);
    const { id } = await api.orchestrator.run('refund', { user });
    await until(async () => (await api.orchestrator.get(id, { user })).status === 'completed');
    expect(statusesOf(await api.orchestrator.get(id, { user }))).toEqual(['denied']);
  });

  it('runs a model that cannot be stored where it was given', async () => {
    const [api, worker] = await replicas({ tools }, API, WORKER);
    const { id } = await api.orchestrator.runInBackground('look refund', { user, model });
    const run = await api.orchestrator.resume(id, { ...approve(await restOf(worker, id)), model });
    expect([run.status, ran(api), ran(worker)]).toEqual(['completed', ['look', 'refund'], []]);
  });
});

it("shows another instance's text and progress as they happen, of any size", async () => {
  const [reply$, long] = [new Subject(), '快递😀'.repeat(5_000)];
  const seen: any[] = [];
  async function report(_args, { progress }) {
    // Nothing is sent until the watcher's wish has arrived.
    await until(() => (progress('ping'), seen.some(({ data }) => data === 'ping')));
    progress(long);
    await until(() => seen.some(({ data }) => data === long));
  }
  const slow = { stream: (request) => (request.messages.length > 1 ? reply$ : model.stream(request)) };
  const [api] = await replicas({ model: slow, tools: [read('report', report)] }, API, WORKER);
  const { id } = await api.orchestrator.runInBackground('report', { user });
  const watched = lastValueFrom(api.orchestrator.watch(id, { user }).pipe(tap((event) => seen.push(event))));

  await until(() => reply$.observed);
  for (const text of ['好', '好', '的']) reply$.next({ type: 'text_delta', text });
  await until(() => seen.map(({ type, text }) => (type === 'text_delta' ? text : '')).join('') === '好好的');
  reply$.next({ type: 'reply', text: '好好的', calls: [] });
  expect(await watched).toMatchObject({ run: { text: '好好的', calls: [{ status: 'ok' }] } });
});

describe('cancels', () => {
  function waiting() {
    const state = { isReading: false, isAborted: false };
    async function handler(_args, { signal }) {
      state.isReading = true;
      await once(signal, 'abort');
      state.isAborted = true;
    }
    return {
      state,
      tools: [read('wait', handler, { resilience: { timeoutMs: 60_000 } }), write('pay', undefined, after('wait'))],
    };
  }

  it.each(['run', 'runInBackground'])('aborts the reads of %s() from another instance', async (method) => {
    const { state, tools } = waiting();
    const apps = await replicas({ model, tools }, BOTH, API);
    const started = apps[0].orchestrator[method]('wait pay', { user }).catch((error) => error);
    await until(() => state.isReading);
    const run = await apps[1].orchestrator.cancel(await idOfRunOn(apps[0]), { user });
    expect([run.status, state.isAborted, apps.flatMap(ran)]).toEqual(['cancelled', true, ['wait']]);
    expect((await started).code).toBe(method === 'run' ? 'cancelled' : undefined);
  });

  it.each([
    ['UPDATE orchestrator.runs SET is_cancelled = true', 'cancelled'],
    ['DELETE FROM orchestrator.runs', 'taken_over'],
  ])('stops a run without any signal after %s', async (change, code) => {
    const { state, tools } = waiting();
    const apps = await replicas({ model, tools }, BOTH);
    const failure = rejectionOf(apps[0].orchestrator.run('wait pay', { user }));
    await until(() => state.isReading);
    await query(apps.url, change);
    expect([(await failure).code, state.isAborted]).toEqual([code, true]);
  });

  it('cancels a run that is still in the queue', async () => {
    const apps = await replicas({ model, tools: [write('pay')] }, API);
    const { orchestrator } = apps[0];
    const [first, second] = [
      await orchestrator.runInBackground('pay', { user }),
      await orchestrator.runInBackground('pay', { user }),
    ];
    expect((await orchestrator.cancel(first.id, { user })).status).toBe('cancelled');
    const worker = await apps.another({ concurrency: 1 });
    await restOf(worker, second.id);
    expect(new Set(worker.events.map(({ runId }) => runId))).toEqual(new Set([second.id]));
  });
});

it('leaves a long run with its living instance', async () => {
  const apps = await replicas({ model, tools: [read('slow', () => sleep(7_000))] }, BOTH, BOTH);
  await apps[0].orchestrator.run('slow', { user });
  expect(apps.map(ran)).toEqual([['slow'], []]);
});

it('finishes a started write at shutdown, and hands the run on', async () => {
  const paid = gate();
  const apps = await replicas(
    { model, tools: [write('pay', () => paid), write('notify', undefined, after('pay'))] },
    BOTH,
  );
  const { id } = await apps[0].orchestrator.runInBackground('pay notify', { user });
  await until(() => ran(apps[0]).length);
  const next = await apps.another();
  await apps[0].closeThen(paid.open);
  expect(statusesOf(await restOf(next, id))).toEqual(['ok', 'ok']);
  expect([ran(apps[0]), ran(next), apps[0].logs, next.logs]).toEqual([['pay'], ['notify'], [], []]);
});

it('serves HTTP on an API, and not on a worker', async () => {
  const setup = { model, tools: [read('look')], platform: 'express', http: { guards: [HeaderGuard] } };
  const [api, worker] = await replicas(setup, API, WORKER);
  const { id } = await jsonOf(post(`${api.url}/runs`, { input: 'look', background: true }));
  expect(await (await get(`${api.url}/runs/${id}/events`)).text()).toContain('"status":"completed"');
  expect((await jsonOf(post(`${worker.url}/runs`, { input: 'look' }))).error.message).toMatch('only a worker');
});

describe('limits', () => {
  it('opens a breaker for its key on every instance, also on one that starts later', async () => {
    const breaker = { window: 2, key: ({ tenant }) => tenant };
    const failing = ({ tenant }) => (tenant === '甲' ? Promise.reject(new Error('down')) : 'fine');
    const apps = await replicas(
      { tools: [read('look', failing, { resilience: { breaker, retry: false } })] },
      BOTH,
      BOTH,
    );
    for (const _ of [1, 2]) await apps[0].call('look', { tenant: '甲' });
    await until(async () => (await query(apps.url, 'SELECT FROM orchestrator.open_breakers')).length);
    for (const { call } of [await apps.another(), apps[1]]) {
      expect(await call('look', { tenant: '甲' })).toMatchObject({ error: { code: 'circuit_open' }, attempts: 0 });
      expect(await call('look', { tenant: '乙' })).toMatchObject({ status: 'ok' });
    }
  });

  it('closes a shared breaker once its time is over and the service is back', async () => {
    const service = { isDown: true };
    const resilience = { breaker: { window: 1, openMs: 1_000 }, retry: false };
    const look = read('look', () => (service.isDown ? Promise.reject(new Error('down')) : 'fine'), { resilience });
    const apps = await replicas({ tools: [look] }, BOTH, BOTH);
    // Only the first instance ever sees it fail. It does so again if the breaker closes before the second has looked.
    await until(async () => {
      service.isDown = true;
      for (const _ of [1, 2]) await apps[0].call('look');
      service.isDown = false;
      return (await apps[1].call('look')).error?.code === 'circuit_open';
    });
    for (const { call } of apps) await until(async () => (await call('look')).status === 'ok');
    expect((await apps[1].call('look')).status).toBe('ok');
  });

  it("shares a tool's own rate limit by key, and refuses at once a wait that is too long", async () => {
    const rateLimit = { calls: 2, perMs: 3_600_000, key: ({ tenant }) => tenant };
    const apps = await replicas({ tools: [read('look', undefined, { resilience: { rateLimit } })] }, BOTH, BOTH, BOTH);
    const ends: string[] = [];
    for (const { call } of apps) ends.push((await call('look', { tenant: 'a\0'.repeat(500) })).error?.code ?? 'ok');
    expect([...ends, (await apps[2].call('look', { tenant: 'b' })).status]).toEqual(['ok', 'ok', 'wait_timeout', 'ok']);
  });

  it('gives each instance a concurrency pool of its own', async () => {
    const tools = [read('hang', never, { resilience: { concurrency: { limit: 1 }, timeoutMs: 60_000 } })];
    const apps = await replicas({ model, tools }, BOTH, BOTH);
    for (const { orchestrator } of apps) orchestrator.run('hang hang', { user }).catch(() => undefined);
    await until(() => apps.every((app) => ran(app).length));
    expect(apps.map(ran)).toEqual([['hang'], ['hang']]);
  });
});

it("does not keep one user's background run behind another's backlog, which all ends in the end", async () => {
  const started: string[] = [];
  const held = gate();
  const tools = [
    read('work', (_args, call) => (started.push(call.user.id), held), { resilience: { timeoutMs: 60_000 } }),
  ];
  const [{ orchestrator }] = await replicas({ model, tools, loadUser: (id) => ({ id }) }, BOTH);
  const start = (id) => orchestrator.runInBackground('work', { user: { id } });
  await Promise.all(Array.from({ length: 350 }, () => start('busy')));
  await until(() => started.length === 100);
  await start('quiet');
  await until(() => started.length === 101);
  expect(started.at(-1)).toBe('quiet');
  held.open();
  await until(() => started.length === 351);
});

it("starts a quiet user's run while others' runs wait for their users' share", async () => {
  const held = gate();
  const started: string[] = [];
  const tools = [
    read('work', (_args, call) => (started.push(call.user.id), held), { resilience: { timeoutMs: 60_000 } }),
  ];
  const [{ orchestrator }] = await replicas({ model, tools, capacity: { runsPerUser: 1 } }, { concurrency: 4 });
  for (const id of 'aaaaabbbbbq') await orchestrator.runInBackground('work', { user: { id } });
  await until(() => started.includes('q'));
  expect(started.toSorted()).toEqual(['a', 'b', 'q']);
  held.open();
  await until(() => started.length === 11);
});
