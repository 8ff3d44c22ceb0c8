import 'reflect-metadata';
import { NestFactory } from '@nestjs/core';
import { OrchestratorModule, OrchestratorService, ToolRegistry } from '../../dist/esm/index.js';

export * from '../../dist/esm/index.js';
export * from '../../dist/esm/testing/index.js';

/** Boots the built library in a real Nest application. */
export async function boot(options = {}, tools = []) {
  const app = await NestFactory.createApplicationContext(OrchestratorModule.forRoot(options), { logger: false });
  const registry = app.get(ToolRegistry);
  for (const tool of tools) registry.register(tool);
  return { app, orchestrator: app.get(OrchestratorService), registry, close: () => app.close() };
}
