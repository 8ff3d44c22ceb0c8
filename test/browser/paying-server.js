// Serves the inspector on a given port. Its tools note their calls in a file, and `hold` lasts until another file exists.
import 'reflect-metadata';
import { appendFileSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { OrchestratorModule, ToolRegistry } from 'nestjs-tool-orchestrator';
import { sqliteStore } from 'nestjs-tool-orchestrator/sqlite';

const [folder, port] = process.argv.slice(2);
const parameters = { type: 'object' };
const tools = [
  { name: 'pay', effect: 'write', parameters, handler: ({ to }) => appendFileSync(join(folder, 'paid'), `${to}\n`) },
  {
    name: 'hold',
    effect: 'read',
    parameters,
    async handler(_args, { signal }) {
      while (!existsSync(join(folder, 'go'))) await sleep(20, undefined, { signal });
    },
  },
];

class App {}
Module({
  imports: [
    OrchestratorModule.forRoot({
      store: sqliteStore(join(folder, 'runs.sqlite')),
      http: { public: true, user: () => ({ id: 'u1' }), inspector: true, plans: true },
    }),
  ],
  providers: [
    {
      provide: 'tools',
      inject: [ToolRegistry],
      useFactory: (registry) => ({ onModuleInit: () => tools.forEach((tool) => registry.register(tool)) }),
    },
  ],
})(App);
const app = await NestFactory.create(App, { logger: false });
await app.enableShutdownHooks().listen(Number(port), '127.0.0.1');
console.log(await app.getUrl());
