import { build } from 'esbuild';
import { callsTool } from 'nestjs-tool-orchestrator/testing';
import { concat, defer, of } from 'rxjs';
import { fields, read, write } from '../support/boot.js';
import { gate, serve, visit } from './page.js';

const { outputFiles } = await build({
  stdin: {
    contents: `import { createRoot } from 'react-dom/client';
      import { ChatApp } from './examples/chat.tsx';
      createRoot(document.querySelector('div')).render(<ChatApp />);`,
    loader: 'tsx',
    resolveDir: '.',
  },
  jsx: 'automatic',
  bundle: true,
  write: false,
});

/** The model makes the calls that a message names, holds back the end of a story, and otherwise repeats what it has heard. */
async function openChat() {
  const [held, paid] = [gate(), [] as unknown[]];
  const reply = (text, calls: any[] = []) => of({ type: 'reply', text, calls });
  const says = (text) => of({ type: 'text_delta', text });
  const stream = ({ messages }) => {
    const heard = messages.filter(({ role }) => role === 'user').map(({ content }) => content);
    const last = messages.at(-1).content;
    if (last === 'refund') return reply('', callsTool('refund', { amount: 5 }).calls);
    if (last === 'pay') return reply('', callsTool('pay').calls);
    if (last !== 'story') return reply(`Heard: ${heard.join(', ')}`);
    const end = defer(async () => (await held.opened, { type: 'text_delta', text: ' the end.' }));
    return concat(says('Once,'), end, reply('Once, the end.'));
  };
  const app = await serve({
    model: { stream },
    http: { expose: true },
    tools: [
      write('refund', (args) => paid.push(args), { approval: true, parameters: fields({ amount: 'number' }) }),
      read('check', () => held.opened),
      write('pay', (args) => paid.push(args), { dependsOn: [{ tool: 'check' }] }),
    ],
    configure: (nest) =>
      nest.use('/orchestrator/page', ({ url }, response) =>
        url === '/chat.js'
          ? response.type('js').send(outputFiles[0]!.text)
          : response.send('<link rel="icon" href="data:,"><div></div><script src="page/chat.js"></script>'),
      ),
  });
  const view = await visit(app.url, 'u1', { path: 'page' });
  const { page } = view;
  return {
    ...app,
    ...view,
    paid,
    held,
    answered: async (text) => (await view.sees(text), page.locator('main[aria-busy=false]').waitFor()),
    types: (text) => page.once('dialog', (dialog) => void dialog.accept(text)),
    transcript: async () =>
      (await page.getByRole('article').allTextContents()).map((text) => text.replace(/Edit$/, '')),
  };
}

it('lists, renames, opens and deletes chats', async () => {
  const { page, ask, press, button, answered, types, transcript, orchestrator } = await openChat();
  await ask('你好');
  await answered('Heard: 你好');
  await press('New chat');
  await page.getByRole('article').first().waitFor({ state: 'detached' });
  await ask('Second');
  await answered('Heard: Second');
  await button('Second').waitFor();

  types('Greeting');
  await button('Rename').nth(1).click();
  await press('Greeting');
  await answered('Heard: 你好');
  expect(await transcript()).toEqual(['你好', 'Heard: 你好']);
  await page.getByRole('listitem').filter({ hasText: 'Greeting' }).getByText('Delete').click();
  await button('Greeting').waitFor({ state: 'detached' });
  expect(await orchestrator.listConversations({ user: { id: 'u1' } })).toMatchObject([{ title: 'Second' }]);
});

it('goes on after a reload in mid-answer', async () => {
  const { page, ask, sees, answered, held, transcript } = await openChat();
  await ask('story');
  await sees('Once,');
  await page.reload();
  await sees('Once,');
  held.open();
  await answered('the end.');
  expect(await transcript()).toEqual(['story', 'Once, the end.']);
});

it('keeps an open approval over a reload, and makes the write once', async () => {
  const { page, ask, button, press, answered, paid, transcript } = await openChat();
  await ask('refund');
  await button('Approve').waitFor();
  await page.reload();
  await press('Approve');
  await answered('Heard: refund');
  const shown = await transcript();
  await page.reload();
  await answered('Heard: refund');
  expect([paid, shown, await transcript()]).toEqual([
    [{ amount: 5 }],
    ['refund', 'refund: output-availableHeard: refund'],
    shown,
  ]);
});

it('replaces an edited message and what followed, also after a reload', async () => {
  const { page, ask, button, answered, types, transcript } = await openChat();
  for (const text of ['a', 'a, b', 'a, b, c']) await ask(text.at(-1)).then(() => answered(`Heard: ${text}`));
  await page.reload();
  types('x');
  await button('Edit').nth(1).click();
  await answered('Heard: a, x');
  await page.reload();
  await answered('Heard: a, x');
  expect(await transcript()).toEqual(['a', 'Heard: a', 'x', 'Heard: a, x']);
});

it('steers a run, whose write is then not made', async () => {
  const { page, ask, sees, answered, held, paid } = await openChat();
  await ask('pay');
  await sees('check:');
  await ask('Wait, not that order');
  await page.locator('q').waitFor();
  held.open();
  await answered('Heard: pay, Wait, not that order');
  await page.reload();
  expect([paid, await page.locator('q').innerText()]).toEqual([[], 'Wait, not that order']);
});
