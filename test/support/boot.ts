import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterEach, jest } from '@jest/globals';
import { Logger } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Test } from '@nestjs/testing';
import { OrchestratorModule, OrchestratorService, type RunEvent, ToolRegistry } from 'nestjs-tool-orchestrator';
import { ScriptedModel, scriptedModel } from 'nestjs-tool-orchestrator/testing';
import { LocalClaims } from '../../libs/orchestrator/src/host/local-claims.js';
import { chatBody } from '../../libs/orchestrator/src/providers/openai/request/chat-body.js';
import { historyFor } from '../../libs/orchestrator/src/providers/openai/request/history.js';
import { faultsOfChatRequest } from './provider-rules.js';
import { until } from './time.js';

const cleanups: (() => unknown)[] = [];

export function onTestEnd(cleanup: () => unknown) {
  cleanups.push(cleanup);
}

export async function cleanUp() {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
}

/** What a provider would have refused, in any request of the current test. */
export const refusals: string[] = [];

// A scripted model's requests are put into their wire form too, so that every test checks the providers' rules.
const scriptedStream = Object.getOwnPropertyDescriptor(ScriptedModel.prototype, 'stream')!.value;
ScriptedModel.prototype.stream = function (request) {
  const history = historyFor(request.messages, '', {});
  refusals.push(
    ...faultsOfChatRequest(
      JSON.parse(chatBody({ options: { name: 'm' }, history, tools: request.tools, demands: {} }).toString()),
    ),
  );
  return scriptedStream.call(this, request);
};

afterEach(async () => {
  jest.useRealTimers();
  await cleanUp();
  if (refusals.length > 0) throw new Error(`A provider would refuse: ${refusals.splice(0).join('; ')}`);
});

export function tempFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'orchestrator-'));
  onTestEnd(() => rmSync(folder, { recursive: true }));
  return folder;
}

export const ANYTHING = { type: 'object' };

/** A run-time tool that takes any arguments. By default it returns them. */
export const read = (name, handler: any = (args) => args, more = {}): any => ({
  name,
  effect: 'read',
  parameters: ANYTHING,
  handler,
  ...more,
});
export const write = (name, handler?, more = {}) => read(name, handler, { effect: 'write', ...more });
export const idempotent = (name, handler?, more = {}) => read(name, handler, { effect: 'idempotent-write', ...more });

/** The JSON Schema of an object whose fields are all required. A string stands for `{ type }`. */
export function fields(properties, more = {}) {
  const schemas = Object.entries(properties).map(([key, type]) => [key, typeof type === 'string' ? { type } : type]);
  const required = Object.keys(properties);
  return { type: 'object', properties: Object.fromEntries(schemas), required, additionalProperties: false, ...more };
}

/** A worker takes runs up as soon as it has booted, so its tools must be there by then. */
const registering = (tools) => ({
  provide: 'tools',
  inject: [ToolRegistry],
  useFactory: (registry) => ({ onModuleInit: () => tools.forEach((tool) => registry.register(tool)) }),
});

/** Boots a real Nest application. With `platform`, it listens on loopback. Other keys are the module's options. */
export async function boot(setup: any = {}) {
  const { providers = [], controllers = [], imports = [], tools = [], platform, configure, ...options } = setup;
  const module = await Test.createTestingModule({
    imports: [OrchestratorModule.forRoot(options), ...imports],
    providers: [...providers, registering(tools)],
    controllers,
  }).compile();
  const adapter: any =
    platform === 'fastify' ? new FastifyAdapter({ forceCloseConnections: true }) : new ExpressAdapter();
  const app = module.createNestApplication(adapter, { forceCloseConnections: true });

  const logs: string[] = [];
  const keep = (...parts) => void logs.push(parts.join('\n'));
  Logger.overrideLogger({ log() {}, warn: keep, error: keep });
  const orchestrator = app.get(OrchestratorService);
  /** Collects every event from now on. A run takes another path while nobody listens, so only tests that need to do. */
  function listen() {
    const events: RunEvent[] = [];
    orchestrator.events$.subscribe((event) => events.push(event));
    return events;
  }
  await configure?.(app);
  await app.init();
  let closing;
  const close = () => (closing ??= app.close());
  onTestEnd(close);
  /** Shuts down, and calls `release` once the shutdown is waiting for the writes that have started. */
  async function closeThen(release) {
    const closed = close();
    await until(() => app.get(LocalClaims).closing.cause);
    release();
    await closed;
  }
  if (platform) await app.listen(0, '127.0.0.1');

  const registry = app.get(ToolRegistry);

  /** Plays the model's turns and then a final answer. `answers` holds what the model was told, parsed. */
  async function play(turns, runOptions = {}) {
    const model = scriptedModel([...turns, 'Done.']);
    const run = await orchestrator.run('Go.', { model, ...runOptions });
    return { ...run, model, answers: answersOf(run) };
  }

  /** One call, as the only step of a plan. */
  async function call(tool, args = {}, runOptions = {}): Promise<any> {
    return (await orchestrator.runPlan({ steps: [{ tool, args }] }, runOptions)).calls.at(-1);
  }

  const url = platform ? `${await app.getUrl()}/${options.http?.path ?? 'orchestrator'}` : '';
  return { app, orchestrator, registry, listen, logs, url, play, call, close, closeThen };
}

export function answersOf(run): any[] {
  return run.messages.filter(({ role }) => role === 'tool').map(({ content }) => JSON.parse(content));
}

export function itKeeps(contract) {
  for (const { name, run } of contract) it(`${name}`, () => expect(run()).resolves.toBeUndefined());
}

export const statusesOf = (run) => run.calls.map(({ status }) => status);

export function rejectionOf(promise): Promise<any> {
  return promise.then(
    () => Promise.reject(new Error('Expected a rejection.')),
    (error) => error,
  );
}
