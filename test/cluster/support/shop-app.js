// A server in a process of its own. `pay` notes its payment in a file, and answers only while no file `hold` exists.
import 'reflect-metadata';
import { appendFileSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { OrchestratorModule, ToolRegistry } from '../../../dist/esm/index.js';
import { mcpServer } from '../../../dist/esm/mcp/index.js';
import { postgresStore } from '../../../dist/esm/store/postgres/index.js';
import { sqliteStore } from '../../../dist/esm/store/sqlite/index.js';

const { folder, url, model } = JSON.parse(process.argv[2]);

class ShopModule {}
const orchestrator = OrchestratorModule.forRoot({
  model,
  store: url ? postgresStore(url) : sqliteStore(join(folder, 'runs.sqlite')),
  http: { public: true, user: () => ({ id: 'u1' }), mcp: mcpServer() },
});
const registering = (registry) =>
  registry.register({
    name: 'pay',
    effect: 'write',
    parameters: { type: 'object' },
    async handler({ to }) {
      appendFileSync(join(folder, 'ledger'), `${JSON.stringify(to)}\n`);
      while (existsSync(join(folder, 'hold'))) await sleep(10);
      return 'paid';
    },
  });
Module({ imports: [orchestrator], providers: [{ provide: 'tools', inject: [ToolRegistry], useFactory: registering }] })(
  ShopModule,
);

const app = await NestFactory.create(ShopModule, { logger: false });
app.enableShutdownHooks();
await app.listen(0, '127.0.0.1');
// Tells the test of each route whose client it has seen give up. An MCP client may say so in a request of its own.
app.getHttpServer().on('request', (request, response) => {
  const route = request.url.split('/').at(-1);
  response.on('close', () => {
    const { method } = request.body ?? {};
    const hasGivenUp =
      request.method === 'POST' && (!response.writableFinished || method === 'notifications/cancelled');
    if (hasGivenUp) setImmediate(() => process.send(route));
  });
});
process.once('SIGTERM', () => process.send('closing'));
process.on('disconnect', () => process.exit());
process.send(app.getHttpServer().address().port);
