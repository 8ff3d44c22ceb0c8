export type { Settlement } from './features/waiting/answer.js';
export type { UnknownWrite } from './features/writes/ledger/unknown-writes.js';
export type { WaitingCall } from './features/waiting/waiting-calls.js';
export type { Effect } from './types/effects.js';
export {
  ConfigurationError,
  type ErrorCode,
  InputError,
  ModelError,
  type ModelErrorCode,
  OrchestratorError,
  PlanError,
  RefusalError,
  type RefusalErrorCode,
  RunError,
  type RunErrorCode,
  StoreError,
  type StoreErrorCode,
  ToolError,
} from './types/errors.js';
export type { Json, JsonObject } from './util/json.js';
export type { AssistantMessage, Message, RunInput, ToolMessage } from './types/messages.js';
export { currentRunId } from './util/run-context.js';
export type {
  Approval,
  AwaitedCall,
  Call,
  CallAnswer,
  CallError,
  CallErrorCode,
  CallStatus,
  ClientResult,
  Decision,
  LimitName,
  Limits,
  Run,
  RunStatus,
  RunUser,
  Suspicion,
  UnknownCall,
  Unresolved,
  Usage,
} from './types/run.js';
export { type ToolContent, toolContent, type ToolContentPart } from './types/tool-content.js';
export type { ToolCall, ToolContext } from './types/tool-context.js';
export { isInReach, isOwnedBy, type Owner, type Staff } from './types/owner.js';
export type { ConversationSummary, FoundRun, PendingApproval, RunSummary, StatsRow } from './types/lists.js';
export type { CapacityOptions } from './host/capacity.js';
export type { Coordinator, Signal } from './store/coordinator.js';
export {
  type Commit,
  type DueRun,
  type Lease,
  LEASE_MS,
  type LeaseState,
  type NewRun,
  PAGE_BYTES,
  type RunFilter,
  type RunHeader,
  type RunIndex,
  type RunMemory,
  type RunStore,
  type StoredFact,
  type TwinClaim,
} from './store/store.js';
export type { Conversation } from './features/conversation/conversations.js';
export type { InjectionGuardOptions } from './features/injection-guard/intent.js';
export type { PrivatePattern } from './features/privacy/patterns.js';
export type { SubAssistant } from './features/sub-assistant/sub-assistants.js';
export type { FindOptions, StatsOptions } from './features/audit/run-search.js';
export type { ResumeOptions } from './features/waiting/resumes.js';
export type { AsUser } from './host/stored-runs.js';
export type { ClientEvent, ClientRun } from './http/client-events.js';
export { clientView } from './http/client-view.js';
export type { HttpOptions } from './http/http-options.js';
export type { InspectorOptions } from './http/inspector/inspector-options.js';
export { writeChatCompletion, writeRunEvents, writeUiMessages } from './http/writers.js';
export type {
  CallDelta,
  ChatModel,
  KeepAlive,
  ModelCall,
  ModelEvent,
  ModelOptions,
  ModelRequest,
  ModelSettings,
  OpenAITool,
  Price,
  ReasoningDelta,
  Reply,
  TextDelta,
  Withdrawal,
} from './model/model.js';
export { Arg, Ctx, DependsOn, Tool, Undo } from './nest/decorators.js';
export { getToolCall } from './nest/get-tool-call.js';
export type { OrchestratorOptions, Workflow } from './nest/options.js';
export { OrchestratorService } from './nest/orchestrator.service.js';
export { Resilient } from './nest/resilient.decorator.js';
export { RunLogger } from './nest/run-logger.js';
export { ToolHealthIndicator } from './nest/tool.health.js';
export { type WorkerOptions, WorkerPool } from './nest/worker-pool.js';
export {
  OrchestratorModule,
  type OrchestratorModuleAsyncOptions,
  type OrchestratorModuleOptions,
} from './orchestrator.module.js';
export type { Plan, PlanCondition, PlanStep } from './plan/parse/syntax.js';
export type { BreakerState, SharedBreakers } from './policies/breaker.js';
export type {
  BreakerOptions,
  ConcurrencyOptions,
  RateLimitOptions,
  ResilienceOptions,
  RetryOptions,
} from './policies/options.js';
export type { SharedRates, Ticket } from './policies/rate-limit.js';
export { openAiModel } from './providers/openai/openai-model.js';
export type { RunEvent } from './run/state/events.js';
export { toMermaid } from './run/mermaid.js';
export type { Assistant, AssistantFunction, RunOptions } from './run/settings/options.js';
export type { HookReply, RunHooks, RunInfo } from './run/hooks/user-hooks.js';
export { toPlan } from './features/workflow/to-plan.js';
export type { ArgOptions } from './schema/dto/arg-validator.js';
export { Describe } from './schema/dto/describe.decorator.js';
export type { JsonSchema, Schema } from './schema/validator.js';
export type { TelemetryOptions } from './telemetry/telemetry.js';
export type { ToolPermissions } from './tools/permissions.js';
export { type ToolDefinition, type ToolInfo, ToolRegistry } from './tools/registry.js';
export type { Embedder, EmbedderOptions, RoutingOptions, ToolRanker } from './tools/search/options.js';
export type { ApprovalOptions, Dependency, Reconciled, ToolOptions, WaitOptions } from './tools/options.js';
export type { ToolSpec } from './tools/tool.js';
