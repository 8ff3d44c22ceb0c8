import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { jest } from '@jest/globals';
import { callsTool, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { NEVER } from 'rxjs';
import { LocalClaims } from '../../libs/orchestrator/src/host/local-claims.js';
import { onTestEnd, read, tempFolder, write } from '../support/boot.js';
import { until } from '../support/time.js';
import { gate, serve, visit } from './page.js';

const PAST_DOUBLE_CLICK_MS = 5_000;

const STORES = [
  ['a store', {}],
  ['no store', { store: undefined }],
] as const;

it.each(['SIGTERM', 'SIGKILL'] as const)(
  'follows a run across %s, and says meanwhile that it is behind',
  async (signal) => {
    const folder = tempFolder();
    async function start(port) {
      const child = spawn(process.execPath, ['test/browser/paying-server.js', folder, port], {
        stdio: ['ignore', 'pipe', 'inherit'],
      });
      const exited = once(child, 'exit');
      onTestEnd(() => (child.kill('SIGKILL'), exited));
      return { child, exited, url: new URL(String((await once(child.stdout, 'data'))[0]).trim()) };
    }
    const first = await start('0');
    const { page, runPlan, status, sees, outcomes } = await visit(`${first.url.origin}/orchestrator`);
    await runPlan([
      { id: 'a', tool: 'pay', args: { to: 'a' } },
      { tool: 'hold', after: ['a'] },
      { tool: 'pay', args: { to: 'b' } },
    ]);
    await page.locator('.node.running', { hasText: 'hold' }).waitFor();
    first.child.kill(signal);
    await first.exited;
    await Promise.all([sees('Reconnecting'), sees('The server did not answer.'), status('running')]);

    writeFileSync(join(folder, 'go'), '');
    await start(first.url.port);
    await status('completed');
    await page.getByRole('alert').waitFor({ state: 'hidden' });
    expect([await outcomes(), readFileSync(join(folder, 'paid'), 'utf8')]).toEqual([['ok', 'ok', 'ok'], 'a\nb\n']);
  },
);

it.each(STORES)('runs a plan once for a double click, and again when asked to, with %s', async (_name, options) => {
  const pay = jest.fn();
  const { url } = await serve({ tools: [write('pay', pay)], ...options });
  const { page, typePlan, button, status } = await visit(url);
  await typePlan([{ tool: 'pay' }]);
  await page.clock.setFixedTime(Date.now());
  await button('Run plan').dblclick({ delay: 120 });
  await status('completed');
  await page.clock.setSystemTime(Date.now() + PAST_DOUBLE_CLICK_MS);
  expect(pay).toHaveBeenCalledTimes(1);

  const link = page.url();
  await button('Run plan').click();
  await page.waitForURL((address) => address.href !== link);
  await status('completed');
  expect(pay).toHaveBeenCalledTimes(2);
});

it('sends a request whose answer was lost again under its key, also after a reload', async () => {
  const pay = jest.fn();
  const { url } = await serve({ tools: [write('pay', pay)] });
  const { page, runPlan, press, status, sees } = await visit(url);
  await page.route('**/plans', (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await runPlan([{ tool: 'pay' }]);
  await sees('it will not run twice');
  await page.reload();
  await press('Run plan');
  await status('completed');
  expect(pay).toHaveBeenCalledTimes(1);
});

describe.each(STORES)('Stop, with %s,', (_name, options) => {
  it('shows the write that went through, and the call that was skipped', async () => {
    const { opened, open } = gate();
    const { app, url } = await serve({ tools: [write('pay', () => opened), write('tell')], ...options });
    const { page, runPlan, press, status, outcomes } = await visit(url);
    await runPlan([{ tool: 'pay' }, { tool: 'tell' }]);
    await page.locator('.node.running').waitFor();
    await press('Stop');
    await until(() =>
      app
        .get(LocalClaims)
        .all()
        .some(({ stop }) => stop.cause),
    );
    await status('running');
    open();
    await status('cancelled · 1 skipped');
    expect(await outcomes()).toEqual(['ok', 'skipped']);
  });

  it('shows a hung turn as stopped', async () => {
    const { url } = await serve({ model: { stream: () => NEVER }, ...options });
    const { page, ask, press, status, outcomes } = await visit(url);
    await ask('Hello?');
    await page.locator('.node.running').waitFor();
    await press('Stop');
    await status('cancelled');
    expect(await outcomes()).toEqual(['stopped']);
  });
});

it('keeps the run, the chat and the theme across a reload, and the run goes on', async () => {
  const { opened, open } = gate();
  const { url } = await serve({
    tools: [read('look', () => opened)],
    model: scriptedModel(['Hi.', callsTool('look'), 'Found.']),
  });
  const { page, ask, press, status, sees } = await visit(url);
  await ask('Hello');
  await status('completed');
  await press('Light / dark');
  await ask('Look');
  await page.locator('.node.call.running').waitFor();
  await page.reload();
  await page.locator('.node.call.running').waitFor();
  open();
  await Promise.all([status('completed'), sees('Signed in as u1')]);
  expect(await page.getByRole('log').innerText()).toMatch(
    /Hello\s+Hi\.\s+completed 0 calls\s+Look\s+Found\.\s+completed 1 call$/,
  );
  expect(await page.locator('html').getAttribute('style')).toContain('dark');
});

it('warns before a reload that would cancel a run which is not stored', async () => {
  const { opened } = gate();
  const { url } = await serve({ store: undefined, tools: [read('look', () => opened)] });
  const { page, runPlan, status } = await visit(url);
  await runPlan([{ tool: 'look' }]);
  await status('running');
  const asked = page.waitForEvent('dialog');
  await page.evaluate('setTimeout(() => location.reload())');
  const dialog = await asked;
  await dialog.dismiss();
  expect(dialog.type()).toBe('beforeunload');
});

it('stops a parked run and a background run', async () => {
  const { opened } = gate();
  const { url, orchestrator } = await serve({
    tools: [write('refund', undefined, { approval: true }), read('look', () => opened)],
  });
  const user = { id: 'u1' };
  const parked = await orchestrator.runPlan({ steps: [{ tool: 'refund' }] }, { user });
  const going = await orchestrator.runInBackground('Look', { user, model: scriptedModel([callsTool('look')]) });
  for (const { id } of [going, parked]) {
    const { press, sees } = await visit(url, 'u1', { hash: `#/runs/${id}` });
    await press('Stop');
    await sees(/^cancelled/);
    expect((await orchestrator.get(id, { user })).status).toBe('cancelled');
  }
});

it('can still stop a run after starting more than a browser has connections', async () => {
  const { opened } = gate();
  const { url } = await serve({ tools: [read('look', () => opened)] });
  const { page, runPlan, press, status } = await visit(url);
  for (let n = 0; n < 7; n++) {
    await runPlan([{ id: `s${n}`, tool: 'look' }]);
    await page.locator('.node.running', { hasText: `s${n}` }).waitFor();
  }
  await press('Stop');
  await status('cancelled · 1 failed');
  expect(await page.getByRole('alert').count()).toBe(0);
});

it("takes neither a proxy's 404 nor a sign-in page for the server's word", async () => {
  const { url, orchestrator } = await serve({ tools: [write('refund', undefined, { approval: true })] });
  const { page, runPlan, press, status, sees } = await visit(url);
  await page.route('**/plans', (route) => route.fulfill({ contentType: 'text/html', body: 'Sign in' }), { times: 1 });
  await page.route('**/events', (route) => route.fulfill({ status: 404, body: 'No route' }), { times: 1 });
  await runPlan([{ tool: 'refund' }]);
  await sees('The server did not answer.');
  await press('Run plan');
  await sees('Reconnecting');
  const user = { id: 'u1' };
  const [{ runId, callId }] = await orchestrator.listApprovals({ user });
  await orchestrator.resume(runId, { user, decisions: [{ callId, approve: true }] });
  await status('completed');
  expect(await page.getByText('Reconnecting').count()).toBe(0);
});

it('gives back a message that a reload cut off, and runs it once', async () => {
  const pay = jest.fn();
  const { url } = await serve({ tools: [write('pay', pay)], model: scriptedModel([callsTool('pay'), 'Paid.']) });
  const { page, ask, press, status, sees } = await visit(url);
  const arrived = Promise.withResolvers();
  await page.route('**/runs', (route) => route.fetch().then(arrived.resolve), { times: 1 });
  await ask('Pay');
  await arrived.promise;
  await page.reload();
  await sees('This message may have been sent.');
  await press('Send');
  await Promise.all([status('completed'), sees('Paid.')]);
  expect(pay).toHaveBeenCalledTimes(1);
});

it('asks before it repeats a plan whose write is unknown', async () => {
  const pay = jest.fn(() => Promise.reject(new Error('socket hang up')));
  const { url } = await serve({ tools: [write('pay', pay)] });
  const { page, runPlan, press, status } = await visit(url);
  await runPlan([{ tool: 'pay' }]);
  await status('completed · 1 unknown');
  await page.clock.setSystemTime(Date.now() + PAST_DOUBLE_CLICK_MS);
  const asked = page.waitForEvent('dialog').then((dialog) => dialog.dismiss().then(() => dialog.message()));
  await press('Run plan');
  expect([await asked, pay.mock.calls.length]).toEqual([expect.stringContaining('pay may have taken effect'), 1]);
});
