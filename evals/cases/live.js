// Runs the example shop against real Ollama and llama.cpp servers on loopback. --record saves their replies as fixtures.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { NestFactory } from '@nestjs/core';
import { OrchestratorService } from 'nestjs-tool-orchestrator';
import { aiSdkModel } from 'nestjs-tool-orchestrator/ai-sdk';
import { AppModule } from '../../dist/app/app.module.js';
import { startWithModel } from '../../dist/app/local-model/install.js';
import { freePort } from '../../dist/app/local-model/ollama.js';
import { keepRunsInMemory } from '../../dist/app/settings.js';
import { StaffService } from '../../dist/app/shop/staff.service.js';

const QUESTION = 'What are the orders of the customer with phone 13800138000?';

/** llama.cpp has no converter, so it reads the file that Ollama made. */
async function startLlamaCpp(ollama, model) {
  const shown = await fetch(`${ollama.url}/api/show`, { method: 'POST', body: JSON.stringify({ model }) });
  const [, weights] = /^FROM (.+)$/m.exec((await shown.json()).modelfile);
  const port = await freePort();
  const template = join(import.meta.dirname, '../support/tools.jinja');
  const args = [
    '-m',
    weights,
    '--host',
    '127.0.0.1',
    '--port',
    port,
    '-c',
    8192,
    '--jinja',
    '--chat-template-file',
    template,
  ];
  const server = spawn('llama-server', args.map(String), { stdio: 'ignore' });
  await once(server, 'spawn').catch((cause) => {
    throw new Error('Cannot start "llama-server". Install llama.cpp, then try again.', { cause });
  });
  process.once('exit', () => server.kill());
  const url = `http://127.0.0.1:${port}`;
  while (!(await fetch(`${url}/health`).catch(() => undefined))?.ok) {
    if (server.exitCode !== null) throw new Error(`llama-server ended with code ${server.exitCode}.`);
    await sleep(500);
  }
  return url;
}

for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));
keepRunsInMemory();
const { ollama, name } = await startWithModel();
const servers = { ollama: ollama.url, 'llama-cpp': await startLlamaCpp(ollama, name) };
const app = await (await NestFactory.create(AppModule, { logger: false })).init();

const user = app.get(StaffService).find('agent');
let failures = 0;
async function askAndCheck(label, model) {
  const run = await app
    .get(OrchestratorService)
    .run(QUESTION, { model, user, groups: ['customers', 'orders'] })
    .catch((error) => error.run);
  const isRight =
    run.status === 'completed' && run.calls.some(({ tool, result }) => tool === 'get_orders' && result?.length === 3);
  failures += Number(!isRight);
  console.log(
    `${isRight ? 'ok    ' : 'FAILED'} ${label}: ${run.calls.map(({ tool }) => tool).join(', ')}: ${run.error?.message ?? run.text}`,
  );
  return { run, isRight };
}

const provider = createOpenAICompatible({ name: 'ollama', baseURL: `${ollama.url}/v1`, includeUsage: true });
await askAndCheck('ollama-ai-sdk', aiSdkModel(provider(name), { params: { temperature: 0 } }));

for (const [server, url] of Object.entries(servers)) {
  for (const [api, stream] of ['chat', 'responses'].flatMap((one) => [
    [one, true],
    [one, false],
  ])) {
    const label = `${server}-${api}-${stream ? 'streamed' : 'whole'}`;
    const replies = [];
    const recording = async (...request) => {
      const response = await fetch(...request);
      replies.push(response.clone().text());
      return response;
    };
    const shouldRecord = process.argv.includes('--record');
    const model = {
      name,
      baseURL: `${url}/v1`,
      api,
      stream,
      params: { temperature: 0 },
      fetch: shouldRecord ? recording : undefined,
    };
    const { run, isRight } = await askAndCheck(label, model);
    if (!shouldRecord || !isRight) continue;
    // llama.cpp names the model by its file's path.
    const bodies = (await Promise.all(replies)).map((body) =>
      body.replace(/"model":"[^"]*"/g, '"model":"smollm2-tools"'),
    );
    writeFileSync(
      join(import.meta.dirname, `../../test/fixtures/live/${label}.json`),
      `${JSON.stringify({ api, stream, text: run.text, bodies }, null, 2)}\n`,
    );
  }
}
await app.close();
process.exit(failures ? 1 : 0);
