// Follows docs/tutorial.md in a new application: it writes each listing, and checks each command against what the page shows.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { startMockModel } from '../../bench/support/mock-model.js';

const PACKAGE = '<the .tgz that npm pack made>';

function write(app, language, listing) {
  const [, name, code] = /^\/\/ (\S+)\n([^]*)/.exec(listing);
  const file = join(app, name);
  if (language === 'ts') return writeFileSync(file, code);
  for (const hunk of code.split(/^\.\.\.\n/m)) {
    const without = (mark) => hunk.replace(new RegExp(`^\\${mark}.*\n`, 'gm'), '').replace(/^[ +-]/gm, '');
    const parts = readFileSync(file, 'utf8').split(without('+'));
    assert.equal(parts.length, 2, `${name} should hold this once:\n${without('+')}`);
    writeFileSync(file, parts.join(without('-')));
  }
}

async function freePort() {
  const server = createServer().listen(0);
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Each command gets a new process, so what the page says of restarts is tested too. */
async function whileServing(app, baseURL, work) {
  const port = await freePort();
  const env = { ...process.env, PORT: port, MODEL_NAME: 'answer', MODEL_BASE_URL: baseURL };
  const server = spawn(process.execPath, ['dist/main.js'], { cwd: app, env, stdio: ['ignore', 'ignore', 'inherit'] });
  const exited = once(server, 'exit');
  try {
    while (!(await fetch(`http://localhost:${port}`).catch(() => undefined))) {
      assert.equal(server.exitCode, null, 'The application did not start.');
      await sleep(100);
    }
    return work(port);
  } finally {
    server.kill();
    await exited;
  }
}

export async function followTutorial(folder, source) {
  const app = join(folder, 'shop');
  const shell = (command, cwd = app) => execFileSync('sh', ['-ec', command], { cwd, encoding: 'utf8' });
  const page = readFileSync('docs/tutorial.md', 'utf8');
  const [[, , setUp], ...blocks] = page.matchAll(/^```(\w+)\n([^]*?)^```/gm);
  // The project's own copy of the CLI, so that a new release of it cannot break this test.
  shell(setUp.replace('npx @nestjs/cli', resolve('node_modules/.bin/nest')).replace(PACKAGE, source), folder);

  const model = await startMockModel();
  let [isBuilt, response, runId] = [false];
  try {
    for (const [, language, text] of blocks) {
      if (language === 'json') assert.partialDeepStrictEqual(response, JSON.parse(text));
      else if (language !== 'sh') {
        write(app, language, text);
        isBuilt = false;
      } else if (!text.startsWith('curl')) console.log(shell(text));
      else {
        if (!isBuilt) shell('npm run build');
        isBuilt = true;
        const command = (port) =>
          text.replace('curl', 'curl -sSf').replace(':3000', `:${port}`).replace('<runId>', runId);
        response = JSON.parse(await whileServing(app, model.baseURL, (port) => shell(command(port))));
        runId = response.approvals[0]?.runId;
      }
    }
    console.log(shell('npm test'));
  } finally {
    model.stop();
  }
}
