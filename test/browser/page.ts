import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { afterAll, afterEach, beforeAll } from '@jest/globals';
import { memoryStore } from 'nestjs-tool-orchestrator/testing';
import { type Browser, chromium } from 'playwright-core';
import { boot, onTestEnd } from '../support/boot.js';
import { HeaderGuard } from '../support/http.js';

const candidates = process.env
  .PATH!.split(delimiter)
  .flatMap((folder) => ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(folder, name)));

let browser: Browser;
/** Errors of the page's script, and requests to anywhere else. */
const problems: string[] = [];

beforeAll(async () => {
  browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? candidates.find((path) => existsSync(path)),
  });
});
afterAll(() => browser.close());
afterEach(() => {
  if (problems.length > 0) throw new Error(problems.splice(0).join('\n'));
});

export const MARKUP = '<img src=x onerror="document.title=1"><b>粗</b>';

export function serve({ http = {}, ...options }: any) {
  return boot({
    platform: 'express',
    store: memoryStore(),
    loadUser: (id) => ({ id }),
    http: { guards: [HeaderGuard], inspector: true, plans: true, ...http },
    ...options,
  });
}

export async function visit(url, user = 'u1', { width = 1280, hash = '', path = 'inspector' } = {}) {
  const page = await browser.newPage({ viewport: { width, height: 800 }, extraHTTPHeaders: { 'x-user': user } });
  page.setDefaultTimeout(12_000);
  page.on('pageerror', ({ message }) => problems.push(message));
  page.on('console', (message) => message.text().includes('Content Security') && problems.push(message.text()));
  page.on('request', (request) => request.url().startsWith(url) || problems.push(request.url()));
  onTestEnd(() => page.close());
  await page.goto(`${url}/${path}${hash}`);

  const button = (name) => page.getByRole('button', { name, exact: true });
  const press = (name) => button(name).click();
  async function typePlan(steps) {
    await press('Plan');
    await page.getByRole('textbox', { name: 'Plan' }).fill(JSON.stringify({ steps }));
  }
  return {
    page,
    button,
    press,
    typePlan,
    runPlan: (steps) => typePlan(steps).then(() => press('Run plan')),
    ask: (text) =>
      page
        .getByLabel('Message')
        .fill(text)
        .then(() => press('Send')),
    open: (name) => page.getByRole('navigation').getByRole('link', { name }).click(),
    status: (words) => page.getByRole('status').getByText(words, { exact: true }).waitFor(),
    sees: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
    outcomes: async () => (await page.locator('.outcome').allTextContents()).map((text) => text.split(' · ')[0]),
    /** Selects a row of the timeline, and gives the text of its details. */
    details: async (name) => {
      await page.getByRole('listbox').getByRole('option', { name }).first().click();
      return page.getByLabel('Details').innerText();
    },
  };
}

export function gate() {
  const { promise: opened, resolve: open } = Promise.withResolvers<void>();
  onTestEnd(open);
  return { opened, open };
}
