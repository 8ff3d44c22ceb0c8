import { read, statusesOf, write } from '../support/boot.js';
import { gate, sleep, until } from '../support/time.js';
import { API, BOTH, ran, user, WORKER } from './support/runs.js';
import { replicas } from './support/setup.js';

const PAID = { result: 'R-1' };
const steps = [
  { id: 'pay', tool: 'pay' },
  { tool: 'ship', args: { receipt: '${pay.result}' } },
];
const codeOf = (promise) =>
  promise.then(
    () => 'ok',
    ({ code }) => code,
  );

async function bank(stores, { start = (_token): unknown => undefined, more = [] as any[], ...pay } = {} as any) {
  const [tokens, shipped] = [new Map(), [] as string[]];
  const tools = [
    write('pay', (_args, { runId, token }) => (tokens.set(runId, token), start(token)), { deferred: true, ...pay }),
    write('ship', (_args, { runId }) => void shipped.push(runId)),
    ...more,
  ];
  const apps = await replicas({ tools }, ...stores);
  const { orchestrator } = apps[0];
  const settleOn = (index, { id }, outcome: any = PAID) => apps[index].orchestrator.settle(tokens.get(id), outcome);
  const ended = async ({ id }) => {
    await until(async () => !/running|waiting/.test((await orchestrator.get(id, { user })).status));
    return orchestrator.get(id, { user });
  };
  const park = (plan: any[] = steps) => orchestrator.runPlan({ steps: plan }, { user });
  return { apps, orchestrator, shipped, settleOn, ended, park };
}

it('parks on one instance, is settled on a second and goes on on a third', async () => {
  const { apps, park, settleOn, ended } = await bank([API, API, WORKER]);
  const run = await park();
  await settleOn(1, run);
  expect([statusesOf(await ended(run)), apps.map(ran)]).toEqual([
    ['ok', 'ok'],
    [['pay'], [], ['ship']],
  ]);
});

it('counts one outcome when every instance is sent its own at once', async () => {
  const { park, settleOn, ended, shipped } = await bank([BOTH, BOTH, BOTH]);
  for (let round = 1; round <= 10; round++) {
    const run = await park();
    const codes = await Promise.all([0, 1, 2].map((n) => codeOf(settleOn(n, run, { result: n }))));
    const { calls } = await ended(run);
    expect(codes).toEqual([0, 1, 2].map((n) => (n === calls[0].result ? 'ok' : 'already_decided')));
    expect([await codeOf(settleOn(2, run, { result: calls[0].result })), shipped.length]).toEqual(['ok', round]);
  }
});

it('takes a result from another instance before the method has returned', async () => {
  const shop = await bank([BOTH, API], { start: (token) => shop.apps[1].orchestrator.settle(token, PAID) });
  expect([statusesOf(await shop.park()), shop.shipped.length]).toEqual([['ok', 'ok'], 1]);
});

it('starts the dependant while another branch still runs on the first instance', async () => {
  const slow = gate();
  const { apps, park, settleOn } = await bank([BOTH, API], {
    effect: 'read',
    more: [read('slow', () => slow), read('look')],
  });
  const running = park([{ tool: 'slow' }, steps[0], { ...steps[1], tool: 'look' }]);
  await until(() => apps[0].events.some(({ type }) => type === 'call_parked'));
  await settleOn(1, { id: apps[0].events[0].runId });
  await until(() => ran(apps[0]).includes('look'));
  slow.open();
  expect((await running).status).toBe('completed');
});

it.each([
  [
    'a cancel',
    true,
    (shop, { id }, afterMs) => sleep(afterMs).then(() => codeOf(shop.orchestrator.cancel(id, { user }))),
  ],
  ['its expiry', { expiresMs: 20 }, () => undefined],
])('loses no result that comes at the moment of %s', async (_name, deferred, interfere) => {
  const shop = await bank([BOTH, BOTH], { deferred });
  const race = async (delayMs, cancelMs = 20) => {
    const run = await shop.park();
    await Promise.all([interfere(shop, run, cancelMs), sleep(delayMs).then(() => shop.settleOn(1, run))]);
    const [pay, ship] = (await shop.ended(run)).calls;
    expect(pay).toMatchObject({ status: 'ok', ...PAID });
    return `${ship.status} ${shop.shipped.filter((id) => id === run.id).length}`;
  };
  // An expiry is noticed by a sweep, within half a second.
  const delays = Array.from({ length: 40 }, (_, n) => (n % 2 ? n : n * 40));
  const endings = await Promise.all(delays.map((delayMs, n) => sleep(n * 30).then(() => race(delayMs))));
  // On a slow machine no dependant starts within 20 ms, so some cancels come later.
  endings.push(...(await Promise.all([50, 200, 800, 3_000].map((cancelMs) => race(0, cancelMs)))));
  expect(new Set(endings)).toEqual(new Set(['ok 1', 'skipped 0']));
});
