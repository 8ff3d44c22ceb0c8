import { jest } from '@jest/globals';
import { fields, write } from '../support/boot.js';
import { MARKUP, serve, visit } from './page.js';

async function shop(http = {}) {
  const refund = jest.fn((args: any) => args.amount);
  const approval = {
    by: ({ id }) => id.startsWith('boss'),
    preview: ({ amount }) => `${amount} yuan go back. ${MARKUP}`,
  };
  const tools = [
    write('refund', refund, { approval, parameters: fields({ amount: 'number' }) }),
    write('wire', () => Promise.reject(new Error('socket hang up'))),
    { name: 'ask_user', effect: 'read', client: true, parameters: fields({ question: 'string' }) },
  ];
  const app = await serve({ tools, http });
  const park = (...amounts) =>
    app.orchestrator.runPlan(
      { steps: amounts.map((amount) => ({ tool: 'refund', args: { amount } })) },
      { user: { id: 'u1' } },
    );
  return { ...app, park, paid: () => refund.mock.calls.map(([args]) => args.amount) };
}

it('approves one call for a double click, whichever card is clicked', async () => {
  const { url, park, paid } = await shop();
  for (const amount of [1, 2, 3]) await park(amount);
  const { page, button, sees } = await visit(url, 'boss', { hash: '#/approvals' });
  await button('Approve').nth(1).dblclick({ delay: 150 });
  await sees('then ok');
  await button('Approve').first().click({ trial: true });
  expect([paid(), await page.locator('.approval').count()]).toEqual([[2], 2]);
});

it('takes no click on a card that has only just arrived', async () => {
  const { url, park, paid } = await shop();
  const { page, button, sees } = await visit(url, 'boss', { hash: '#/approvals' });
  await sees('Nothing waits');
  // In the page, so that the click comes in the same moment as the card.
  const clicked = page.evaluate(`new Promise((done) => new MutationObserver((_changes, observer) => {
    const button = document.querySelector('.approval .primary');
    if (button) done((observer.disconnect(), button.click()));
  }).observe(document.body, { childList: true, subtree: true }))`);
  await park(1);
  await clicked;
  await button('Approve').click({ trial: true });
  expect(paid()).toEqual([]);
});

it("shows the agent what the supervisor decided, and keeps the supervisor's record", async () => {
  const { url, paid } = await shop();
  const [agent, boss] = [await visit(url), await visit(url, 'boss')];
  await agent.runPlan([{ tool: 'refund', forEach: [10, 20, 30], args: { amount: '${item}' } }]);
  await agent.sees('waits for approval by someone other');
  expect(await agent.button('Approve').count()).toBe(0);

  await boss.open('Approvals');
  await boss.sees(`20 yuan go back. ${MARKUP}`);
  await boss.button('Edit').nth(1).click();
  await boss.page.getByLabel('Arguments that will run').fill('{ "amount": "much" }');
  await boss.press('Approve all 3');
  await boss.page.getByRole('alert').getByText('amount').waitFor();
  await boss.page.getByLabel('Arguments that will run').fill('{ "amount": 15 }');
  await boss.page.getByLabel('Reason').first().fill('Refunded before');
  await boss.button('Deny').first().click();
  await boss.press('Approve all 2');

  await agent.status('completed · 1 denied');
  expect(paid()).toEqual([15, 30]);
  expect(await agent.details('[0]')).toContain('Denied by boss: Refunded before');
  await boss.page.reload();
  await Promise.all([boss.sees('You changed amount.'), boss.sees('Reason: Refunded before')]);
  await boss.page.getByRole('link', { name: 'refund' }).first().click();
  await boss.status('completed · 1 denied');
});

it('tells the second of two supervisors that the call was decided', async () => {
  const { url, park, paid, orchestrator } = await shop();
  const { id, approvals } = await park(1);
  const { page, press, sees } = await visit(url, 'boss', { hash: '#/approvals' });
  await page.route('**/resume', async (route) => {
    await orchestrator.resume(id, {
      user: { id: 'boss2' },
      decisions: [{ callId: approvals[0].callId, approve: false }],
    });
    await route.continue();
  });
  await press('Approve');
  await Promise.all([sees('was already denied'), sees('There are none here.')]);
  expect(paid()).toEqual([]);
});

it('takes the answer to a client tool', async () => {
  const { url } = await shop();
  const { page, runPlan, press, status, details } = await visit(url);
  await runPlan([{ tool: 'ask_user', args: { question: 'Why?' } }]);
  await page.getByLabel('Your answer').fill('太小了');
  await press('Answer');
  await status('completed');
  expect(await details('ask_user')).toContain('Result\n太小了');
});

it("lets an operator settle an unknown write, which its owner's page then shows", async () => {
  const { url } = await shop({ inspector: { allow: true, operator: ({ user }) => user.id === 'boss' } });
  const [agent, boss] = [await visit(url), await visit(url, 'boss')];
  await agent.runPlan([{ tool: 'wire' }]);
  await agent.status('completed · 1 unknown');
  expect(await agent.page.getByRole('link', { name: /unknown writes/i }).count()).toBe(0);

  await boss.open('Unknown writes');
  await boss.page.getByLabel('Its result').fill('{ "id": 7 }');
  await boss.press('It happened');
  await Promise.all([boss.sees('No write is in doubt.'), agent.status('completed')]);
  expect(await agent.details('wire')).toMatch(/was settled later[^]*"id": 7/);
});
