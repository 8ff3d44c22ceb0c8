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
} from './core/errors.js';
export type { RunEvent } from './core/events.js';
export type { Json, JsonObject } from './core/json.js';
export type { AssistantMessage, Message, RunInput, ToolMessage } from './core/messages.js';
export { toMermaid } from './core/mermaid.js';
export type {
  CallDelta,
  ChatModel,
  ModelCall,
  ModelEvent,
  ModelOptions,
  ModelRequest,
  ReasoningDelta,
  Withdrawal,
  Reply,
  TextDelta,
} from './core/model.js';
export type {
  Approval,
  Call,
  CallError,
  CallErrorCode,
  CallStatus,
  Decision,
  LimitName,
  Limits,
  Run,
  RunStatus,
  RunUser,
  Usage,
} from './core/run.js';
export { currentRunId } from './core/run-context.js';
export type { RunStore } from './core/store.js';
export type {
  ApprovalOptions,
  BreakerState,
  Dependency,
  Effect,
  JsonSchema,
  OpenAITool,
  ToolContext,
  ToolSpec,
} from './core/tool.js';
export type { PendingApproval } from './durable/approvals.js';
export type { Conversation, RunSummary } from './durable/stored-runs.js';
export type { Plan, PlanCondition, PlanStep } from './graph/plan-syntax.js';
export type { HttpOptions } from './http/http-options.js';
export { writeChatCompletion, writeRunEvents, writeUiMessages } from './http/writers.js';
export type { OrchestratorOptions, RunOptions } from './loop/options.js';
export {
  OrchestratorModule,
  type OrchestratorModuleAsyncOptions,
  type OrchestratorModuleOptions,
} from './module/orchestrator.module.js';
export type {
  BreakerOptions,
  ConcurrencyOptions,
  RateLimitOptions,
  ResilienceOptions,
  RetryOptions,
} from './resilience/options.js';
export { RunLogger } from './operations/run-logger.js';
export type { TelemetryOptions } from './operations/telemetry.js';
export { Resilient } from './resilience/resilient.decorator.js';
export type { Embedder, EmbedderOptions, RoutingOptions, ToolRanker } from './routing/options.js';
export { type AsUser, OrchestratorService, type ResumeOptions } from './service/orchestrator.service.js';
export { Arg, type ArgOptions, Ctx, DependsOn, Tool, type ToolOptions } from './tools/decorators.js';
export { Describe } from './tools/schema/describe.decorator.js';
export type { Schema } from './tools/schema/validator.js';
export { getToolCall, type ToolCall } from './tools/tool-call.js';
export type { ToolPermissions } from './tools/tool-catalog.js';
export { ToolHealthIndicator } from './tools/tool.health.js';
export { type WorkerOptions, WorkerPool } from './tools/worker-pool.js';
export { type ToolDefinition, type ToolInfo, ToolRegistry } from './tools/tool.registry.js';
