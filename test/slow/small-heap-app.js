// An application with default limits, to which the test gives a small heap.
import 'reflect-metadata';
import { setImmediate } from 'node:timers/promises';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { OrchestratorModule } from 'nestjs-tool-orchestrator';
import { sqliteStore } from 'nestjs-tool-orchestrator/sqlite';
import { from } from 'rxjs';

const [platform, file] = process.argv.slice(2);

async function* answer() {
  for (let turns = 0; turns < 2_000; turns++) await setImmediate();
  yield { type: 'reply', text: 'Nice.', calls: [] };
}

const orchestrator = OrchestratorModule.forRoot({
  model: { stream: () => from(answer()) },
  store: sqliteStore(file),
  http: { public: true, user: () => ({ id: 'ann' }) },
});
class App {}
Module({ imports: [orchestrator] })(App);
const adapter = platform === 'fastify' ? new FastifyAdapter() : new ExpressAdapter();
const app = await NestFactory.create(App, adapter, { logger: false });
await app.listen(0, '127.0.0.1');
process.on('disconnect', () => process.exit()).send(`${await app.getUrl()}/orchestrator`);
