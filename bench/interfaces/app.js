import 'reflect-metadata';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { OrchestratorModule, OrchestratorService, ToolRegistry } from '../support/library.js';

/** Decorates a method, as the compiler would. */
export function decorate({ prototype }, method, types, ...decorators) {
  const all = [...decorators, Reflect.metadata('design:paramtypes', types)];
  Reflect.decorate(all, prototype, method, Object.getOwnPropertyDescriptor(prototype, method));
}

export const orchestratorFor = ({ baseURL, model }, options) =>
  OrchestratorModule.forRoot({ model: { name: model, baseURL, apiKey: 'mock' }, ...options });

/** An application on Express, on a free port of the loopback. */
export async function listen(metadata, { pipes = [], tools = [] } = {}) {
  class App {}
  Module(metadata)(App);
  const app = await NestFactory.create(App, { logger: false });
  await app.useGlobalPipes(...pipes).listen(0, '127.0.0.1');
  for (const tool of tools) app.get(ToolRegistry).register(tool);
  const url = await app.getUrl();
  return { url, ask: async (question) => (await app.get(OrchestratorService).run(question)).text };
}
