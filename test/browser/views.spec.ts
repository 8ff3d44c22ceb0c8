import { jest } from '@jest/globals';
import { ToolError } from 'nestjs-tool-orchestrator';
import { callsTool, runsPlan, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { concat, NEVER, of } from 'rxjs';
import { ANYTHING, fields, read, write } from '../support/boot.js';
import { PLATFORMS } from '../support/http.js';
import { until } from '../support/time.js';
import { gate, MARKUP, serve, visit } from './page.js';

it.each(PLATFORMS)('draws a chat live on %s, by keyboard, with Markdown in which HTML stays text', async (platform) => {
  const { opened, open } = gate();
  const answer = `**订单：**已发出 ${MARKUP}\n\n<script>document.title=1</script>\n\n- [run](javascript:alert(1)) ![pixel](https://example.com/p.png)\n\n|a|\n|-|\n|\`b\`|`;
  const usage = { inputTokens: 1_000, outputTokens: 0, totalTokens: 1_000 };
  const model = scriptedModel(
    [
      { ...callsTool('look', { q: MARKUP }), usage },
      { text: answer, usage },
    ],
    {
      price: { input: 2, output: 8 },
    },
  );
  const tools = [read('look', () => opened.then(() => MARKUP), { description: MARKUP })];
  const { url } = await serve({ platform, model, tools, assistants: { default: { system: 'Our prompt.' } } });
  const { page, status, sees, open: openPage } = await visit(url);
  await page.getByLabel('Message').pressSequentially(`${MARKUP}\n`);
  await page.locator('.node.call.running').waitFor();
  open();
  await Promise.all([status('completed'), sees('cost 0.004'), sees('assistant default')]);
  const shown = page.getByRole('log').locator('.answer');
  expect(await shown.innerText()).toMatch(/已发出 <img src=x .*<b>粗<\/b>\s+<script>.*\s+\[run\]\(javascript/);
  expect(await shown.locator('strong, a, td code').allTextContents()).toEqual(['订单：', 'pixel', 'b']);

  await page.getByRole('button', { name: 'Skip to the timeline' }).press('Enter');
  await page.keyboard.press('Home');
  expect(await page.getByLabel('Details').innerText()).toContain('Our prompt.');
  await page.keyboard.press('ArrowDown');
  expect(await page.getByLabel('Details').innerText()).toContain(`Result\n${MARKUP}`);
  await openPage('Tools');
  await page.locator('.catalogue').getByText(MARKUP).waitFor();
  expect([await page.locator('img').count(), await page.title()]).toEqual([0, 'Orchestrator inspector']);
});

it('heads 200 calls with their failures, and shows no graph beside a refused plan', async () => {
  const { url } = await serve({
    tools: [read('item', ({ n }) => (n === 7 ? n : Promise.reject(new ToolError(MARKUP))))],
  });
  const { page, runPlan, status, sees } = await visit(url);
  await runPlan([{ tool: 'item', forEach: Array.from({ length: 200 }, (_, n) => n), args: { n: '${item}' } }]);
  await status('completed · 199 failed');
  await page.locator('.cell.failed').first().click();
  expect([await page.locator('.badge.completed').count(), await page.getByLabel('Details').innerText()]).toEqual([
    0,
    expect.stringContaining(MARKUP),
  ]);

  await runPlan([{ tool: 'nope' }]);
  await sees('Unknown tool "nope"');
  expect(await page.locator('.node').count()).toBe(0);
});

it('says why, also of a past run: a cause, retries, a false condition, what a call waited for, and the plan', async () => {
  const down = () => Promise.reject(new Error('fetch failed', { cause: new Error('ECONNREFUSED') }));
  const resilience = { retry: { maxAttempts: 2, delayMs: 1 }, fallback: 'unknown' };
  const { url, orchestrator } = await serve({
    tools: [read('weather', down, { resilience }), read('order', () => 'late'), write('refund')],
  });
  const steps = [
    { id: 'found', tool: 'order' },
    { tool: 'refund', when: [{ left: '${found.result}', op: '==' as const, right: 'lost' }] },
    { tool: 'weather' },
  ];
  await orchestrator.runPlan({ steps }, { user: { id: 'u1' } });
  const { page, press, status, details } = await visit(url);
  await press('Past runs');
  await page.getByRole('link', { name: 'Plan: order, refund, weather' }).click();
  await status('completed · 1 fallback');
  expect(await page.getByLabel('Details').innerText()).toContain('"left": "${found.result}"');
  expect(await details('weather')).toMatch(
    /not told\nError: fetch failed\nCaused by Error: ECONNREFUSED[^]*Retries\n1\. Error: fetch failed/,
  );
  expect(await details('refund')).toMatch(/false\n'late' == 'lost'\s+Waited for\s+found: order/);
});

it('shows what a model wrote that could not be read, and which limit ended its run', async () => {
  const turns = [[callsTool('look', '{"q": oops'), runsPlan([{ tool: 'nope' }])], 'Sorry.'];
  const { url } = await serve({ tools: [read('look')], model: scriptedModel(turns), limits: { maxTurns: 1 } });
  const { ask, sees, details } = await visit(url);
  await ask('Look');
  await sees('limits.maxTurns');
  expect([await details('look'), await details('run_plan')]).toEqual([
    expect.stringContaining('wrote it\n{"q": oops'),
    expect.stringContaining('wrote it\n{"steps":[{"tool":"nope"}]}'),
  ]);
});

it('shows a read that starts while the model is still writing', async () => {
  const delta = { type: 'call_delta', index: 0, name: 'look', arguments: '{"q":1}' };
  const { url } = await serve({ tools: [read('look')], model: { stream: () => concat(of(delta), NEVER) } });
  const { ask, sees, outcomes } = await visit(url);
  await ask('Look');
  await sees('started early');
  expect(await outcomes()).toEqual(['running', 'started early']);
});

it("shows a workflow's steps and their undos", async () => {
  const tools = [
    write('reserve', () => 'r1', { undo: { tool: 'release' } }),
    write('release'),
    write('ship', () => Promise.reject(new ToolError('No courier.'))),
  ];
  const plan = {
    atomic: true,
    steps: [
      { id: 'reserve', tool: 'reserve' },
      { id: 'ship', tool: 'ship' },
    ],
  };
  const { url, registry } = await serve({ tools });
  registry.register({ name: 'exchange', parameters: ANYTHING, plan } as any);
  const { runPlan, status, details } = await visit(url);
  await runPlan([{ tool: 'exchange' }]);
  await status('completed · 2 failed · 1 undone');
  expect(await details('exchange')).toMatch(/Steps\s+reserve undone\s+ship failed\s+undo: release ok/);
});

it('opens on a sample without a model, tries a tool from its form, and shows a breaker by key', async () => {
  const note = jest.fn();
  const breaker = { minCalls: 1, key: ({ city }) => city };
  const parameters = fields({ text: 'string', count: 'integer', urgent: 'boolean', tags: { type: 'array' } });
  const weather = read('weather', () => Promise.reject(new Error('down')), {
    parameters: fields({ city: { type: 'string', examples: ['杭州'] } }),
    resilience: { retry: false, breaker },
  });
  const { url } = await serve({ tools: [weather, write('note', note, { parameters })] });
  const { page, press, status, sees, open } = await visit(url);
  await page.getByLabel('Sample').waitFor();
  await press('Run plan');
  await status('completed · 1 failed');

  await open('Tools');
  await sees('breaker open for 1 key');
  await page.locator('summary', { hasText: 'note' }).click();
  const form = page.getByRole('form', { name: 'Try note' });
  await form.getByLabel('text').fill('${price} or $${x}');
  await form.getByLabel('count').fill('3');
  await form.getByLabel('urgent').selectOption('false');
  await form.getByLabel('tags').fill('["a"]');
  await press('Run note');
  await status('completed');
  expect(note.mock.calls[0][0]).toEqual({ text: '${price} or $${x}', count: 3, urgent: false, tags: ['a'] });
});

it('searches and pages past runs', async () => {
  const { url, orchestrator } = await serve({});
  for (let n = 0; n < 60; n++)
    await orchestrator.run(`订单 ${n}.`, { user: { id: 'u1' }, model: scriptedModel(['Yes.']) });
  const { page, press, sees } = await visit(url);
  await press('Past runs');
  await press('Older');
  await sees('订单 0.');
  expect(await page.locator('.past a').count()).toBe(10);
  await page.getByLabel('Search your runs').fill('订单 33');
  await sees('订单 33.');
  await page.locator('.past a').nth(1).waitFor({ state: 'detached' });
  await page.getByLabel('Status').selectOption('failed');
  await sees('You have no such runs.');
});

it.each([390, 1280])('keeps a chain of 40 within %i px, and follows the call that is running', async (width) => {
  const { opened, open } = gate();
  const tools = [write('step', ({ n }) => (n === 38 ? opened : n))];
  const { url } = await serve({ tools, resilience: { timeoutMs: 60_000 } });
  const { page, runPlan, press } = await visit(url, 'u1', { width });
  await runPlan(Array.from({ length: 40 }, (_, n) => ({ id: `s${n}`, tool: 'step', args: { n } })));
  await page.locator('.node.running', { hasText: 's38' }).waitFor();
  // Playwright's own waitForFunction needs `eval` from its second try on, which the page forbids.
  const isInFrame = (selector) =>
    until(() =>
      page.evaluate(`{
        const [inner, outer] = ['${selector}', '.frame'].map((one) => document.querySelector(one).getBoundingClientRect());
        inner.top >= outer.top - 1 && inner.bottom <= outer.bottom + 1 && inner.left >= outer.left && inner.right <= outer.right;
      }`),
    );
  await isInFrame('.node.running');
  // The chain is laid out anew, at the same scale.
  for (const size of [
    { width: 330, height: 500 },
    { width, height: 800 },
  ]) {
    await page.setViewportSize(size);
    await page.evaluate('new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)))');
    await isInFrame('.node.running');
  }
  await press('Fit');
  await isInFrame('.frame > svg');
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(width);
  open();
});
