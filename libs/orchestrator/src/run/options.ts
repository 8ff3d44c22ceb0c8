import {
  aBoolean,
  aCount,
  aCountOrInfinity,
  aDuration,
  aFunction,
  aListOf,
  anObject,
  anything,
  aString,
  orFalse,
  rule,
  shape,
} from '../core/check-options.js';
import type { Limits, RunUser } from '../core/run.js';
import type { RunStore } from '../durable/store.js';
import { aModel, aModelOverride, CONNECTION_RULES, type ModelOverride } from '../model/model-options.js';
import type { ChatModel, ModelOptions } from '../model/model.js';
import type { WorkerOptions } from '../nest/worker-pool.js';
import { checkResilience, type ResilienceOptions } from '../policies/options.js';
import type { ResultSchema } from '../schema/read-schema.js';
import type { TelemetryOptions } from '../telemetry/telemetry.js';
import type { ToolPermissions } from '../tools/permissions.js';
import { type RoutingOptions, routingRule } from '../tools/search/options.js';

export interface OrchestratorOptions {
  /** Optional: `runPlan()` needs none, and a run can bring its own. */
  model?: ModelOptions | ChatModel;
  system?: string;
  limits?: Partial<Limits>;
  /** The defaults under every `@Resilient()`. */
  resilience?: ResilienceOptions;
  /** Offers the model `run_plan`. Default: true. */
  plans?: boolean;
  /** How the tools of a large catalogue are chosen for each request. */
  routing?: RoutingOptions;
  /** The threads of `WorkerPool`. */
  workers?: WorkerOptions;
  /** OpenTelemetry is on if the application has `@opentelemetry/api`. */
  telemetry?: TelemetryOptions | false;
  /** Keeps runs, for approvals, conversations and recovery after a crash. */
  store?: RunStore;
  /** The owner of a resumed or background run, with their current rights. Nothing, if they no longer exist. */
  loadUser?: (id: any) => RunOptions['user'] | null | Promise<RunOptions['user'] | null>;
}

export interface RunOptions<Output extends ResultSchema = ResultSchema> extends ToolPermissions {
  /** Who the run acts for. Default: `request.user`. */
  user?: RunUser & Record<string, any>;
  /** What guards, interceptors and request-scoped providers see as the request. */
  request?: object;
  signal?: AbortSignal;
  /** Replaces the module's. */
  system?: string;
  /** Merged over the module's. */
  model?: ModelOverride;
  /** Merged over the module's. */
  limits?: Partial<Limits>;
  /** A schema for the answer, in the forms of a tool's `returns`. The result is `run.output`. */
  output?: Output;
  /** Goes on with this conversation of the user, or starts it. It needs a store. */
  conversationId?: string;
  /** A second run of the user with this key is the first one. It needs a store. */
  idempotencyKey?: string;
}

const someLimits = shape({
  maxTurns: aCount,
  maxCalls: aCountOrInfinity,
  maxParallel: aCountOrInfinity,
  deadlineMs: aDuration,
  maxTokens: aCountOrInfinity,
  maxResultChars: aCountOrInfinity,
  maxValueBytes: aCount,
  maxHistoryChars: aCount,
});

export const MODULE_RULES = {
  model: aModel,
  system: aString,
  limits: someLimits,
  resilience: checkResilience,
  plans: aBoolean,
  routing: routingRule(CONNECTION_RULES),
  store: rule("a store such as sqliteStore('runs.sqlite')", (store) => typeof store?.append === 'function'),
  loadUser: aFunction,
  workers: shape({ maxThreads: aCount }),
  telemetry: orFalse(shape({ content: aBoolean })),
};

export const checkRunOptions = shape({
  user: anObject,
  request: anObject,
  signal: rule('an AbortSignal', (value) => typeof value?.addEventListener === 'function'),
  system: aString,
  model: aModelOverride,
  tools: aListOf(aString),
  groups: aListOf(aString),
  limits: someLimits,
  output: rule('a schema', (schema) => Object(schema) === schema),
  // These come from clients, so a wrong one is an InputError.
  conversationId: anything,
  idempotencyKey: anything,
});
