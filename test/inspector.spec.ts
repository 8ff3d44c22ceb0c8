import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { ToolError } from 'nestjs-tool-orchestrator';
import { callsTool, memoryStore, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { type Browser, chromium } from 'playwright-core';
import { boot, onTestEnd, read, write } from './support/boot.js';
import { eventsOf, get, HeaderGuard, PLATFORMS, post } from './support/http.js';

const MARKUP = '<img src=x onerror="document.title=1"><b>粗</b>';
const candidates = process.env
  .PATH!.split(delimiter)
  .flatMap((folder) => ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(folder, name)));
const executablePath = process.env.CHROMIUM ?? candidates.find((path) => existsSync(path));

async function serve(platform, turns, http = {}) {
  const { promise: released, resolve: release } = Promise.withResolvers<void>();
  const tools = [
    read('look', () => released.then(() => MARKUP), { description: MARKUP }),
    read(
      'item',
      ({ n }, { attempt }) =>
        n === 7 ? Promise.reject(new ToolError(MARKUP)) : n === 9 && attempt === 1 ? Promise.reject(new Error('x')) : n,
      // Long enough for this call to end last, on a busy machine too.
      { resilience: { retry: { delayMs: 1_000 } } },
    ),
    write('refund', () => 'refunded', { approval: true }),
  ];
  const options = { guards: [HeaderGuard], inspector: true, plans: true, ...http };
  return {
    release,
    ...(await boot({
      platform,
      tools,
      system: 'Our prompt.',
      store: memoryStore(),
      model: scriptedModel(turns),
      http: options,
    })),
  };
}

describe.each(PLATFORMS)('on %s', (platform) => {
  it('exists only when asked for, behind the guards, for those whom it accepts', async () => {
    const [off, some] = [
      await serve(platform, ['Hi.'], { inspector: false }),
      await serve(platform, ['Hi.', 'Hi.'], { inspector: ({ user }) => user.id === 'u1' }),
    ];
    const pages = [
      get(`${off.url}/inspector`),
      ...['', 'u2', 'u1'].map((id) => get(`${some.url}/inspector`, { 'x-user': id })),
    ];
    expect((await Promise.all(pages)).map(({ status }) => status)).toEqual([404, 401, 403, 200]);

    const seesPrompt = async ({ url }, id) =>
      JSON.stringify(
        await eventsOf(
          post(`${url}/runs`, { input: 'x' }, { 'x-user': id, 'x-inspector': '1', accept: 'text/event-stream' }),
        ),
      ).includes('Our prompt.');
    expect([await seesPrompt(off, 'u1'), await seesPrompt(some, 'u2'), await seesPrompt(some, 'u1')]).toEqual([
      false,
      false,
      true,
    ]);
  });
});

// CI sets CHROMIUM, so there these cannot be skipped.
(executablePath ? describe : describe.skip).each(PLATFORMS)('in Chromium, on %s', (platform) => {
  let browser: Browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath });
  });
  afterAll(() => browser.close());

  async function open(turns: any[] = []) {
    const app = await serve(platform, turns);
    const page = await browser.newPage({
      viewport: { width: 1440, height: 860 },
      extraHTTPHeaders: { 'x-user': 'u1' },
    });
    const problems: string[] = [];
    page.on('pageerror', ({ message }) => problems.push(message));
    page.on('console', (message) => message.text().includes('Content Security') && problems.push(message.text()));
    page.on('request', (request) => request.url().startsWith(app.url) || problems.push(request.url()));
    onTestEnd(() => page.close());
    await page.goto(`${app.url}/inspector`);
    const press = (name) => page.getByRole('button', { name, exact: true }).click();
    const status = (words) => page.getByRole('status').getByText(words, { exact: true }).waitFor();
    const details = () => page.getByLabel('Details').innerText();
    return { ...app, page, problems, press, status, details };
  }

  it('draws a chat live, by keyboard, and shows all text as text', async () => {
    const { page, problems, release, status, details, press } = await open([callsTool('look', { q: MARKUP }), MARKUP]);
    await page.getByLabel('Message').pressSequentially(`${MARKUP}\n`);
    await page.locator('.node.call.running').waitFor();
    release();
    await status('completed');
    expect(await page.locator('.answer').innerText()).toBe(MARKUP);

    await page.getByRole('listbox').press('Home');
    expect(await details()).toContain('Our prompt.');
    await page.keyboard.press('ArrowDown');
    expect(await details()).toContain(`Result\n${MARKUP}`);
    await press('Tools');
    await page.getByText(MARKUP, { exact: true }).first().waitFor();
    expect([await page.locator('img').count(), await page.title(), problems]).toEqual([
      0,
      'Orchestrator inspector',
      [],
    ]);
  });

  it('runs a plan of 200 calls, and lists the faults of a wrong one', async () => {
    const { page, problems, press, status, details } = await open();
    await press('Plan');
    const run = (steps) =>
      page
        .getByRole('textbox', { name: 'Plan' })
        .fill(JSON.stringify({ steps }))
        .then(() => press('Run plan'));
    await run([{ tool: 'nope' }]);
    expect(await page.getByRole('alert').innerText()).toContain('Unknown tool "nope"');

    await run([{ id: 'all', tool: 'item', forEach: Array.from({ length: 200 }, (_, n) => n), args: { n: '${item}' } }]);
    await status('completed');
    expect(
      await Promise.all(
        ['[role=option]', '.cell.ok', '.rows .backoff'].map((selector) => page.locator(selector).count()),
      ),
    ).toEqual([200, 199, 1]);
    expect(await page.locator('.row.critical').innerText()).toContain('[9]');
    await page.locator('.cell.failed').click();
    expect([await details(), problems]).toEqual([expect.stringContaining(MARKUP), []]);
  });

  it('approves and denies, and opens a past run', async () => {
    const { page, press, status, problems } = await open([
      [callsTool('refund', { n: 1 }), callsTool('refund', { n: 2 })],
      'Done.',
    ]);
    await page.getByLabel('Message').fill('Refund both.');
    await press('Send');
    await page.getByRole('button', { name: 'Approve' }).first().click();
    await page.locator('.node.call.ok').waitFor();
    await status('awaiting approval');
    await press('Deny');
    await status('completed');

    await page.reload();
    await press('Past runs');
    await page.getByRole('button', { name: /Refund both/ }).click();
    await status('completed');
    expect([await page.locator('.node.call .summary').allTextContents(), problems]).toEqual([
      [expect.stringMatching(/^ok/), 'denied'],
      [],
    ]);
  });
});
