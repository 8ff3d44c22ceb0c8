import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { OrchestratorModule, OrchestratorService, ToolRegistry } from '../../dist/esm/index.js';

export * from '../../dist/esm/index.js';
export * from '../../dist/esm/testing/index.js';

/** Boots the built library in a real Nest application. */
export async function boot(options = {}, tools = [], providers = []) {
  class ToolsModule {
    onModuleInit = () => tools.forEach((tool) => this.registry.register(tool));
    constructor(registry) {
      this.registry = registry;
    }
  }
  Reflect.defineMetadata('design:paramtypes', [ToolRegistry], ToolsModule);
  Module({ imports: [OrchestratorModule.forRoot(options)], providers })(ToolsModule);
  const app = await NestFactory.createApplicationContext(ToolsModule, { logger: false });
  const registry = app.get(ToolRegistry);
  return { app, orchestrator: app.get(OrchestratorService), registry, close: () => app.close() };
}
