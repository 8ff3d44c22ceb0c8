import { ConfigurableModuleBuilder, type DynamicModule, Module } from '@nestjs/common';
import { DiscoveryModule } from '@nestjs/core';
import { notAnOption, shape } from './core/check-options.js';
import { ORCHESTRATOR_OPTIONS } from './core/tokens.js';
import { Approvals } from './durable/approvals.js';
import { Executor } from './durable/executor.js';
import { Heartbeat } from './durable/heartbeat.js';
import { LiveEvents } from './durable/live-events.js';
import { Recovery } from './durable/recovery.js';
import { RunFollower } from './durable/run-follower.js';
import { StoreAccess } from './durable/store-access.js';
import { StoredRuns } from './durable/stored-runs.js';
import { createControllers } from './http/controllers.js';
import { checkHttpOptions, HTTP_OPTIONS, type HttpOptions } from './http/http-options.js';
import { RunResponder } from './http/run-responder.js';
import { ModelProvider } from './model/models.js';
import { Enhancers, RegisteredTool } from './nest/enhancers.js';
import { OrchestratorService } from './nest/orchestrator.service.js';
import { ShutdownModule } from './nest/shutdown.module.js';
import { ToolExplorer } from './nest/tool.explorer.js';
import { ToolHealthIndicator } from './nest/tool.health.js';
import { WorkerPool } from './nest/worker-pool.js';
import { OpenAiEmbedder } from './providers/openai/openai-embedder.js';
import { OpenAiProvider } from './providers/openai/openai-model.js';
import { MODULE_RULES, type OrchestratorOptions } from './run/options.js';
import { RunFactory } from './run/run-factory.js';
import { GlobalEnhancers, ToolRegistry } from './tools/registry.js';
import type { Embedder } from './tools/search/options.js';
import { EMBEDDER, ToolSearch } from './tools/search/tool-search.js';

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN, ASYNC_OPTIONS_TYPE } =
  new ConfigurableModuleBuilder<OrchestratorOptions>()
    .setClassMethodName('forRoot')
    .setFactoryMethodName('createOrchestratorOptions')
    .build();

export type OrchestratorModuleOptions = OrchestratorOptions & { http?: HttpOptions };
export type OrchestratorModuleAsyncOptions = typeof ASYNC_OPTIONS_TYPE & { http?: HttpOptions };

const checkOptions = shape({
  ...MODULE_RULES,
  http: notAnOption('cannot come from the factory, since routes are made before it runs. Put it beside useFactory.'),
});

function checked(options: OrchestratorOptions): OrchestratorOptions {
  checkOptions(options, 'OrchestratorModule: options');
  return options;
}

function embedderOf({ routing: { embedder } = {} }: OrchestratorOptions): Embedder | null {
  return embedder ? ('embed' in embedder ? embedder : new OpenAiEmbedder(embedder)) : null;
}

function withRoutes(definition: DynamicModule, http: HttpOptions | undefined): DynamicModule {
  if (http === undefined) return { ...definition, global: true };
  checkHttpOptions(http);
  return {
    ...definition,
    global: true,
    imports: [...(definition.imports ?? []), ...(http.imports ?? [])],
    providers: [...(definition.providers ?? []), { provide: HTTP_OPTIONS, useValue: http }, RunResponder],
    controllers: createControllers(http),
  };
}

/** Global: import it once, and inject `OrchestratorService` or `ToolRegistry` anywhere. */
@Module({
  imports: [DiscoveryModule, ShutdownModule],
  providers: [
    { provide: ORCHESTRATOR_OPTIONS, useFactory: checked, inject: [MODULE_OPTIONS_TOKEN] },
    { provide: EMBEDDER, useFactory: embedderOf, inject: [ORCHESTRATOR_OPTIONS] },
    { provide: GlobalEnhancers, useExisting: Enhancers },
    { provide: ModelProvider, useClass: OpenAiProvider },
    Enhancers,
    RegisteredTool,
    ToolExplorer,
    ToolRegistry,
    ToolHealthIndicator,
    WorkerPool,
    ToolSearch,
    RunFactory,
    StoreAccess,
    Executor,
    Heartbeat,
    Recovery,
    LiveEvents,
    Approvals,
    RunFollower,
    StoredRuns,
    OrchestratorService,
  ],
  exports: [OrchestratorService, ToolRegistry, ToolHealthIndicator, WorkerPool],
})
export class OrchestratorModule extends ConfigurableModuleClass {
  static override forRoot({ http, ...options }: OrchestratorModuleOptions = {}): DynamicModule {
    return withRoutes(super.forRoot(options), http);
  }

  static override forRootAsync({ http, ...options }: OrchestratorModuleAsyncOptions): DynamicModule {
    return withRoutes(super.forRootAsync(options), http);
  }
}
