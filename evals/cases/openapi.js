// Makes tools of real OpenAPI documents, and sends a generated call of each to a loopback server that checks it against the document.
// The arguments are more documents, beside GitHub's. Each is first booted in a process of its own, for its time and memory.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { basename } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { Logger, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { OpenApiModule } from '../../dist/esm/openapi/index.js';
import { OrchestratorModule, OrchestratorService, ToolRegistry } from '../../bench/support/library.js';

async function bootWith(document, baseURL, onWarning = () => undefined) {
  class App {}
  const apis = { api: { document, baseURL } };
  Module({ imports: [OrchestratorModule.forRoot({ resilience: { retry: false } }), OpenApiModule.forRoot({ apis })] })(
    App,
  );
  Logger.overrideLogger({ log() {}, warn: onWarning, error: onWarning });
  const app = await NestFactory.createApplicationContext(App);
  return { app, orchestrator: app.get(OrchestratorService), tools: app.get(ToolRegistry).all() };
}

if (process.argv[2] === '--boot') {
  const startedAt = performance.now();
  const { orchestrator } = await bootWith(process.argv[3], 'http://127.0.0.1:9');
  await orchestrator.selectTools('List my things');
  console.log(
    JSON.stringify({
      'boot ms': Math.round(performance.now() - startedAt),
      'peak MB': Math.round(process.resourceUsage().maxRSS / 1_024),
    }),
  );
  process.exit();
}

const { checkerFor } = await import('../support/openapi-checker.js');
const { sampleOf } = await import('../support/sample.js');
const here = (path) => fileURLToPath(new URL(path, import.meta.url));
const table = {};
for (const file of [here('../node_modules/@octokit/openapi/generated/api.github.com.json'), ...process.argv.slice(2)]) {
  const cost = JSON.parse(execFileSync(process.execPath, [import.meta.filename, '--boot', file]));
  const { check, count } = await checkerFor(JSON.parse(readFileSync(file, 'utf8')));
  const server = createServer((request, response) => {
    void text(request).then((body) => {
      const faults = check(request, body);
      return response.writeHead(faults ? 400 : 204).end(faults);
    });
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { app, orchestrator, tools } = await bootWith(file, `http://127.0.0.1:${server.address().port}`, console.log);

  const accepted = { required: 0, all: 0 };
  for (const { spec } of tools) {
    for (const fields of Object.keys(accepted)) {
      const steps = [{ tool: spec.name, args: sampleOf(spec.parameters, fields === 'all') }];
      const { error } = await orchestrator.runPlan({ steps }).then(
        ({ calls }) => calls[0],
        (thrown) => ({ error: thrown }),
      );
      if (error) console.log(`${spec.name}, ${fields}: ${error.message.replace(/\s+/g, ' ').slice(0, 300)}`);
      else accepted[fields]++;
    }
  }
  table[basename(file)] = {
    operations: count,
    tools: tools.length,
    'accepted, required fields': accepted.required,
    'accepted, all fields': accepted.all,
    ...cost,
  };
  await app.close();
  server.close().closeAllConnections();
}
console.table(table);
