import { readFileSync } from 'node:fs';
import { ToolError } from 'nestjs-tool-orchestrator';
import { callsTool, evaluate, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { fields, read, write } from '../support/boot.js';
import { calls, modelServer, responds, says } from '../support/model-server.js';
import { until } from '../support/time.js';
import { gate, serve, visit } from './page.js';

const user = { id: 'u1' };
const refunds = (...amounts) => amounts.map((amount) => ({ tool: 'refund', args: { amount } }));

async function shop({ tools = [], ...options }: any = {}) {
  const [paid, held] = [[] as number[], gate()];
  const refund = async ({ amount }) => (paid.push(amount), amount === 999 && (await held.opened), amount);
  const app = await serve({
    tools: [
      write('refund', refund, { approval: true, parameters: fields({ amount: 'number' }), undo: { tool: 'charge' } }),
      write('charge'),
      write('pay'),
      write('wire', () => Promise.reject(new Error('socket hang up'))),
      read('fail', () => Promise.reject(new ToolError('No such parcel.'))),
      { name: 'ask_customer', effect: 'read', client: true, parameters: fields({}), returns: { type: 'string' } },
      ...tools,
    ],
    ...options,
  });
  const park = (steps, more = {}) => app.orchestrator.runPlan({ steps, ...more }, { user });
  const decide = ({ id, approvals }, approve) =>
    app.orchestrator.resume(id, { user, decisions: [{ callId: approvals[0].callId, approve }] });
  return { ...app, paid, held, park, decide };
}

describe('approvals', () => {
  it('say what a denial stops, and then offer only the calls that can still run', async () => {
    const { url, paid } = await shop();
    const { page, runPlan, button, press, status } = await visit(url);
    await runPlan(refunds(101, 102, 103, 104, 105));
    await page.locator('.approval').nth(2).getByText('Denying it also stops 2 later calls: refund.').waitFor();
    await button('Deny').nth(2).click();
    await press('Approve all 2');
    await status('completed · 1 denied · 2 skipped');
    expect(paid).toEqual([101, 102]);
  });

  it('tell of a denial that lost to an approval, on the screen of a phone', async () => {
    const { url, park, decide, paid } = await shop();
    const runs: any[] = [];
    for (const amount of [1, 2, 3, 4, 5, 6]) runs.push(await park(refunds(amount)));
    const { page, button } = await visit(url, 'u1', { width: 375, hash: '#/approvals' });
    await page.route('**/resume', (route) => decide(runs[5], true).then(() => route.continue()));
    await button('Deny').nth(5).click();
    await until(async () => (await page.locator('.approval').count()) === 5);
    await isOnScreen(page.getByRole('alert').getByText('already approved'));
    expect(paid).toEqual([6]);
  });

  it('list an approved write that was undone as undone', async () => {
    const { url, park, decide } = await shop();
    await decide(
      await park(
        [
          { id: 'r', ...refunds(1)[0] },
          { tool: 'fail', after: ['r'] },
        ],
        { atomic: true },
      ),
      true,
    );
    const { page, sees } = await visit(url, 'u1', { hash: '#/approvals' });
    await sees('then undone');
    expect(await page.getByText('then ok').count()).toBe(0);
  });

  it('do not save a reason for all with a single decision', async () => {
    const { url, park, orchestrator } = await shop();
    const { id } = await park([{ tool: 'refund', forEach: [1, 2], args: { amount: '${item}' } }]);
    const { page, button, press, sees } = await visit(url, 'u1', { hash: '#/approvals' });
    await page.getByLabel('For all').fill('Meant for both');
    await button('Approve').first().click();
    await page.getByLabel('For all').waitFor({ state: 'detached' });
    await press('Deny');
    await sees('Denied');
    expect(JSON.stringify(await orchestrator.get(id, { user }))).not.toContain('Meant for both');
  });

  it("keep a batch's other calls listed while its first write runs", async () => {
    const { url, park, paid } = await shop();
    await park(refunds(999, 2));
    const { page, button, sees } = await visit(url, 'u1', { hash: '#/approvals' });
    await button('Approve').first().click();
    await until(() => paid.length);
    await page.reload();
    await sees('not ended yet');
    await page.locator('.approval').waitFor();
    expect(await page.getByText('Nothing waits').count()).toBe(0);
  });

  it('show the decision just made first, though its run is the oldest', async () => {
    const { url, park, decide } = await shop();
    await park(refunds(4242));
    for (let amount = 1; amount <= 21; amount++) await decide(await park(refunds(amount)), true);
    const { page, press } = await visit(url, 'u1', { hash: '#/approvals' });
    await press('Approve');
    await page.locator('.decision').first().getByText('4242').waitFor();
    expect(await page.locator('.decision').count()).toBe(20);
  });

  it('leave the other cards open while one request hangs, and say that it does', async () => {
    const { url, park, paid } = await shop();
    const [first] = [await park(refunds(1)), await park(refunds(2))];
    const { page, button, sees } = await visit(url, 'u1', { hash: '#/approvals' });
    await page.route(`**/${first.id}/resume`, () => undefined);
    await button('Approve').first().click();
    await sees('Waiting for the server');
    await button('Approve').nth(1).click();
    await sees('then ok');
    expect(paid).toEqual([2]);
  });
});

const isOnScreen = (locator) =>
  until(async () => {
    const { y, height } = await locator.boundingBox();
    return y >= 0 && y + height <= 800;
  });

describe("a model's turn", () => {
  it('is not made up for the answer of a workflow', async () => {
    const plan = { steps: [{ tool: 'pay' }] };
    const { url } = await shop({
      model: scriptedModel([callsTool('coupon_if_lost')]),
      workflows: [{ name: 'coupon_if_lost', parameters: fields({}), plan, answer: () => 'A coupon is on its way.' }],
    });
    const { page, ask, status, sees, details } = await visit(url);
    await ask('Lost.');
    await Promise.all([status('completed'), sees('A coupon is on its way.'), sees('1 model turn')]);
    expect(await page.getByRole('option', { name: 'Model' }).count()).toBe(1);
    expect(await details('Model')).not.toContain('A coupon is on its way.');
  });

  /** The details of the last turn, with the JSON that stands under a title. */
  async function lastTurn(page) {
    await page.getByRole('option', { name: 'Model' }).last().click();
    const under = (title) => page.getByLabel('Details').locator('.value', { hasText: title }).locator('pre');
    const json = async (title) => JSON.parse(await under(title).textContent());
    return { messages: await json('Messages sent'), tools: await json('Tools offered'), under };
  }

  it.each(['fails', 'is stopped'])('that %s shows what the provider got, with each try', async (ending) => {
    const busy = responds(503, { error: { message: 'Busy' } }, { 'retry-after': '0' });
    const last = ending === 'fails' ? responds(401, { error: { message: 'No key' } }) : () => undefined;
    const { model, requests } = await modelServer([calls(['pay', {}]), busy, last]);
    const { url } = await shop({ model, system: 'Be brief.' });
    const { page, ask, press, status } = await visit(url);
    await ask('Pay.');
    await until(() => requests.length === 3);
    if (ending !== 'fails') await press('Stop');
    await status(ending === 'fails' ? 'failed' : 'cancelled');
    const { under, ...shown } = await lastTurn(page);
    expect(shown).toEqual({ messages: requests[2].body.messages, tools: requests[2].body.tools });
    expect(await under('Requests').textContent()).toMatch(/^1\. mock: .*Busy.*\n2\. mock: /);
  });

  it('shows the newest messages of a long chat', async () => {
    const { model, requests } = await modelServer([says('字'.repeat(30_000))]);
    const { url } = await shop({ model });
    const { page, ask, status, sees } = await visit(url);
    for (const text of ['first', 'second', 'the newest']) {
      await ask(text);
      await page.getByRole('heading', { name: text }).waitFor();
      await status('completed');
    }
    await page.getByRole('option', { name: 'Model' }).click();
    await sees('Messages sent');
    expect(JSON.stringify(requests[2].body.messages).length).toBeGreaterThan(30_000);
    expect(await page.getByLabel('Details').innerText()).toContain('"content": "the newest"');
  });

  it('that fails after a write says what was done, and not to try again', async () => {
    const { model } = await modelServer([calls(['pay', {}]), responds(500, {})]);
    const { url } = await shop({ model: { ...model, maxRetries: 0 } });
    const { page, ask, sees } = await visit(url);
    await ask('Pay.');
    await sees('Already done: pay.');
    expect(await page.locator('body').innerText()).not.toMatch(/try again/i);
  });
});

it("brings a new run's heading, and an error, onto the screen of a phone", async () => {
  const { url } = await shop();
  const { page, runPlan } = await visit(url, 'u1', { width: 375 });
  await runPlan([{ tool: 'no_such_tool' }]);
  await isOnScreen(page.getByRole('alert').first());
  await runPlan([{ tool: 'pay' }]);
  await isOnScreen(page.locator('.heading h2'));
  expect(await page.locator('.heading h2').innerText()).toContain('pay');
});

it('tells an operator whose settlement lost a race', async () => {
  const { url, park, orchestrator } = await shop({ http: { inspector: { allow: true, operator: true } } });
  await park([{ tool: 'wire' }]);
  const { page, press, sees } = await visit(url, 'u1', { hash: '#/unknown' });
  const [{ token }] = await orchestrator.listUnknown();
  await page.route('**/settle', (route) =>
    orchestrator.settle(token, { error: 'Never arrived.' }).then(() => route.continue()),
  );
  await page.getByLabel('Its result').fill('7');
  await press('It happened');
  await Promise.all([sees('Your outcome of wire was not saved'), sees('No write is in doubt.')]);
  expect(await page.getByText('Saved.').count()).toBe(0);
});

it.each(['2', '13800138000'])('takes the answer %s as text, and keeps it over a change of tab', async (answer) => {
  const { url, orchestrator } = await shop();
  const { page, runPlan, open, press, status } = await visit(url);
  await runPlan([{ tool: 'ask_customer' }]);
  await page.getByLabel('Your answer').fill(answer);
  await open('Tools');
  await open('Runs');
  await press('Answer');
  await status('completed');
  const [{ id }] = await orchestrator.listRuns({ user });
  expect((await orchestrator.get(id, { user })).calls[0]!.result).toBe(answer);
});

it('leaves the timeline where its reader has scrolled it', async () => {
  const gates = Array.from({ length: 60 }, gate);
  const { url } = await shop({ tools: [write('step', ({ n }) => gates[n]!.opened)] });
  const { page, runPlan } = await visit(url);
  const reach = async (n) => {
    gates.slice(0, n).forEach(({ open }) => open());
    await page.locator('.node.running', { hasText: `s${n}` }).waitFor({ state: 'attached' });
  };
  await runPlan(gates.map((_, n) => ({ id: `s${n}`, tool: 'step', args: { n } })));
  const list = page.getByRole('listbox');
  const top = () => list.evaluate(({ scrollTop }) => scrollTop);
  await reach(40);
  await until(top);
  await list.hover();
  await page.mouse.wheel(0, -10_000);
  await until(async () => (await top()) === 0);
  await reach(55);
  expect(await top()).toBe(0);
});

it('shows a child run inside its parent, and takes its approval there', async () => {
  const { url, paid } = await shop({
    model: scriptedModel([callsTool('ask_clerk', { task: 'Refund five yuan.' }), 'Done.']),
    assistants: {
      default: { tools: ['ask_clerk'] },
      clerk: { tools: ['refund'], model: scriptedModel([callsTool('refund', { amount: 5 }), 'Refunded.']) },
    },
    subAssistants: [{ name: 'ask_clerk', assistant: 'clerk' }],
  });
  const { page, ask, press, status } = await visit(url);
  await ask('Refund.');
  await press('Approve');
  await status('completed');
  const child = page.getByLabel('The run of ask_clerk');
  await child.getByText('Refund five yuan.').waitFor();
  await child.getByRole('option', { name: 'refund' }).click();
  await page.getByLabel('Details').getByText('Approved by u1').waitFor();
  expect(paid).toEqual([5]);
});

it("lets an auditor find a customer's run, read it masked, and download it as a case", async () => {
  const turns = () => scriptedModel([[callsTool('fail'), callsTool('pay', { n: 1 })], 'Sorry.']);
  const inspector = { allow: true, auditor: (request) => request.user.id === 'auditor' };
  const { app, url, orchestrator, park } = await shop({ private: ['phone'], http: { inspector } });
  await orchestrator.run('Call 13800138000', { user, model: turns() });
  await park([{ tool: 'pay' }]);
  expect(await (await visit(url, 'u2')).page.getByRole('link', { name: 'Audit' }).count()).toBe(0);

  const { page, open, press, sees } = await visit(url, 'auditor');
  await open('Audit');
  await page.getByRole('row', { name: 'fail 1 1 1 0' }).waitFor();
  await press('fail');
  await until(async () => (await page.locator('.past a').count()) === 1);
  await page.getByRole('link', { name: 'Call [phone:' }).click();
  await sees('You see this run as an auditor');
  const [download] = await Promise.all([page.waitForEvent('download'), press('Download as a case')]);
  const text = readFileSync(await download.path(), 'utf8');
  expect(text + (await page.content())).not.toContain('13800138000');
  expect((await evaluate(app, { cases: [JSON.parse(text)], user, model: turns() })).passRate).toBe(1);
});
