import { ConfigurableModuleBuilder, type DynamicModule, Module } from '@nestjs/common';
import { DiscoveryModule, ModulesContainer } from '@nestjs/core';
import { Approvals } from './features/approval/approvals.js';
import { Approvers } from './features/approval/approvers.js';
import { Decisions } from './features/approval/decisions.js';
import { AuditedRuns } from './features/audit/masked-run.js';
import { RunSearch } from './features/audit/run-search.js';
import { ConversationList } from './features/conversation/conversation-list.js';
import { Retention } from './features/retention/retention.js';
import { RecentRequests } from './features/retries/recent-requests.js';
import { StoredRequests } from './features/retries/stored-requests.js';
import { Steering } from './features/steering/steering.js';
import { SubAssistants } from './features/sub-assistant/sub-assistants.js';
import { OutsideAnswers } from './features/waiting/outside-answers.js';
import { Resumes } from './features/waiting/resumes.js';
import { workflowChecker } from './features/workflow/compile.js';
import { Capacity } from './host/capacity.js';
import { LiveEvents } from './host/follow/live-events.js';
import { RunFollower } from './host/follow/run-follower.js';
import { HandOver } from './host/hand-over.js';
import { NewRuns } from './host/new-runs.js';
import { Recovery } from './host/recovery.js';
import { RunHost } from './host/run-host.js';
import { RunLists } from './host/run-lists.js';
import { RunRestorer } from './host/run-restorer.js';
import { START_STAGES } from './host/start-stages.js';
import { RunViewers, StoredRuns } from './host/stored-runs.js';
import { BodyLimit } from './http/bodies/body-limit.js';
import { ClientAssistants } from './http/client-assistants.js';
import { createControllers } from './http/controllers.js';
import { checkHttpOptions, HTTP_OPTIONS, type HttpOptions } from './http/http-options.js';
import { RunResponder } from './http/run-responder.js';
import { ModelProvider } from './model/models.js';
import { CallContexts } from './nest/call-contexts.js';
import { checkModuleOptions, type OrchestratorOptions } from './nest/options.js';
import { OrchestratorService } from './nest/orchestrator.service.js';
import { Enhancers, RegisteredTool } from './nest/provider/enhancers.js';
import { RequestScope } from './nest/provider/request-scope.js';
import { Dispatcher } from './nest/request/dispatcher.js';
import { RequestHandlers } from './nest/request/request-handlers.js';
import { RequestTools } from './nest/request/request-tools.js';
import { HttpRoutes } from './nest/route/http-route.js';
import { ShutdownModule } from './nest/shutdown.module.js';
import { SignIn } from './nest/sign-in.js';
import { ToolExplorer } from './nest/tool.explorer.js';
import { ToolHealthIndicator } from './nest/tool.health.js';
import { WorkerPool } from './nest/worker-pool.js';
import { OpenAiEmbedder } from './providers/openai/openai-embedder.js';
import { OpenAiProvider } from './providers/openai/openai-model.js';
import { HookInstances } from './run/hooks/instances.js';
import { KEEPS_TRACES, RunFactory, TELEMETRY } from './run/run-factory.js';
import { Assistants } from './run/settings/assistants.js';
import { Owners } from './run/settings/owners.js';
import { speedUpWideObjects } from './schema/dto/wide-objects.js';
import { StoreAccess } from './store/store-access.js';
import { loadTelemetry, type Telemetry } from './telemetry/telemetry.js';
import { GlobalEnhancers, ToolRegistry, WorkflowChecker } from './tools/registry.js';
import type { Embedder } from './tools/search/options.js';
import { EMBEDDER, ToolSearch } from './tools/search/tool-search.js';
import { ConfigurationError } from './types/errors.js';
import { ORCHESTRATOR_OPTIONS } from './types/tokens.js';

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN, ASYNC_OPTIONS_TYPE } =
  new ConfigurableModuleBuilder<OrchestratorOptions>()
    .setClassMethodName('forRoot')
    .setFactoryMethodName('createOrchestratorOptions')
    .build();

export type OrchestratorModuleOptions = OrchestratorOptions & { http?: HttpOptions };
export type OrchestratorModuleAsyncOptions = typeof ASYNC_OPTIONS_TYPE & { http?: HttpOptions };

function checked(options: OrchestratorOptions, modules: ModulesContainer): OrchestratorOptions {
  if ([...modules.values()].filter(({ metatype }) => metatype === OrchestratorModule).length > 1) {
    throw new ConfigurationError(
      'OrchestratorModule is imported twice, and each would run every tool and recover every run. It is global, so keep one ' +
        'forRoot(), and give it "assistants" for other models, prompts or tools.',
    );
  }
  checkModuleOptions(options, 'OrchestratorModule: options');
  speedUpWideObjects();
  return options;
}

async function telemetryOf({ telemetry = {} }: OrchestratorOptions): Promise<Telemetry | null> {
  return (telemetry && (await loadTelemetry(telemetry))) || null;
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
    providers: [
      ...(definition.providers ?? []),
      { provide: HTTP_OPTIONS, useValue: http },
      { provide: KEEPS_TRACES, useValue: !!http.inspector },
      BodyLimit,
      ClientAssistants,
      RunResponder,
    ],
    controllers: createControllers(http),
  };
}

/** Global: import it once, and inject `OrchestratorService` or `ToolRegistry` anywhere. */
@Module({
  imports: [DiscoveryModule, ShutdownModule],
  providers: [
    { provide: ORCHESTRATOR_OPTIONS, useFactory: checked, inject: [MODULE_OPTIONS_TOKEN, ModulesContainer] },
    { provide: TELEMETRY, useFactory: telemetryOf, inject: [ORCHESTRATOR_OPTIONS] },
    { provide: EMBEDDER, useFactory: embedderOf, inject: [ORCHESTRATOR_OPTIONS] },
    { provide: GlobalEnhancers, useExisting: Enhancers },
    { provide: RunViewers, useExisting: Approvals },
    { provide: WorkflowChecker, useValue: workflowChecker },
    { provide: ModelProvider, useClass: OpenAiProvider },
    Enhancers,
    SignIn,
    HttpRoutes,
    Dispatcher,
    RequestHandlers,
    RequestTools,
    RequestScope,
    CallContexts,
    RegisteredTool,
    ToolExplorer,
    ToolRegistry,
    ToolHealthIndicator,
    WorkerPool,
    ToolSearch,
    HookInstances,
    Owners,
    Assistants,
    RunFactory,
    StoreAccess,
    Capacity,
    RunRestorer,
    RunHost,
    Recovery,
    LiveEvents,
    Approvers,
    Approvals,
    OutsideAnswers,
    RunFollower,
    RunLists,
    StoredRuns,
    Retention,
    StoredRequests,
    RecentRequests,
    ...START_STAGES,
    Decisions,
    Resumes,
    HandOver,
    SubAssistants,
    Steering,
    ConversationList,
    RunSearch,
    AuditedRuns,
    NewRuns,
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
