export {
  ConfigurationError,
  type ErrorCode,
  InputError,
  ModelError,
  type ModelErrorCode,
  OrchestratorError,
  PlanError,
  RunError,
  type RunErrorCode,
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
  Reply,
  TextDelta,
} from './core/model.js';
export type {
  Call,
  CallError,
  CallErrorCode,
  CallStatus,
  LimitName,
  Limits,
  Run,
  RunStatus,
  RunUser,
  Usage,
} from './core/run.js';
export type { BreakerState, Dependency, Effect, JsonSchema, OpenAITool, ToolContext } from './core/tool.js';
export type { Plan, PlanCondition, PlanStep } from './graph/plan-syntax.js';
export type { HttpOptions } from './http/http-options.js';
export type { OrchestratorOptions, RunOptions } from './loop/options.js';
export { OrchestratorService } from './loop/orchestrator.service.js';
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
export { Resilient } from './resilience/resilient.decorator.js';
export { Arg, type ArgOptions, Ctx, DependsOn, Tool, type ToolOptions } from './tools/decorators.js';
export { Describe } from './tools/schema/describe.decorator.js';
export type { Schema } from './tools/schema/validator.js';
export { getToolCall, type ToolCall } from './tools/tool-call.js';
export type { ToolPermissions } from './tools/tool-catalog.js';
export { type ToolDefinition, type ToolInfo, ToolRegistry } from './tools/tool.registry.js';
