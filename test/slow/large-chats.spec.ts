import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { onTestEnd, tempFolder } from '../support/boot.js';
import { get, jsonOf, PLATFORMS, post } from '../support/http.js';

it.each(PLATFORMS)('answers and lists more photos at once than its heap holds, on %s', async (platform) => {
  const args = [platform, join(tempFolder(), 'runs.sqlite')];
  const app = fork('test/slow/small-heap-app.js', args, { execArgv: ['--max-old-space-size=200'] });
  onTestEnd(() => app.connected && (app.kill('SIGKILL'), once(app, 'exit')));
  const [url] = await once(app, 'message');

  const content = [{ type: 'image_url', image_url: { url: `data:image/png;base64,${'QUJD'.repeat(2_000_000)}` } }];
  const body = JSON.stringify({ messages: [{ role: 'user', content }] });
  const statuses = await Promise.all(
    Array.from({ length: 40 }, async () => (await post(`${url}/v1/chat/completions`, body)).status),
  );
  expect([new Set(statuses), JSON.stringify(await jsonOf(get(`${url}/runs`))).match(/"completed"/g)!.length]).toEqual([
    new Set([200]),
    40,
  ]);
});
