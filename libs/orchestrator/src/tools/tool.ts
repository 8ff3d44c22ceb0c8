import type { JsonObject, Path } from '../core/json.js';
import type { Call, Outcome, RunUser } from '../core/run.js';
import type { StopSignal } from '../core/stop-signal.js';
import type { Notice } from '../run/facts.js';

export type Effect = 'read' | 'idempotent-write' | 'write';
export type BreakerState = 'closed' | 'open' | 'half_open' | 'per_key' | 'off';

export interface JsonSchema {
  type?: string | readonly string[];
  description?: string;
  properties?: Record<string, JsonSchema>;
  required?: readonly string[];
  items?: JsonSchema;
  additionalProperties?: boolean | JsonSchema;
  enum?: readonly unknown[];
  anyOf?: readonly JsonSchema[];
  oneOf?: readonly JsonSchema[];
  allOf?: readonly JsonSchema[];
  $ref?: string;
  $defs?: Record<string, JsonSchema>;
  [keyword: string]: unknown;
}

export interface OpenAITool {
  type: 'function';
  function: { name: string; description: string; parameters: JsonSchema };
}

export interface Dependency {
  tool: string;
  /** Parameter name to `'result.<path>'` or `'args.<path>'` of the other tool's call. */
  bindings?: Record<string, string>;
}

export interface ApprovalOptions {
  /** Which calls need approval, given the validated arguments. Default: all. */
  when?: (args: any, call: ToolContext) => unknown;
  /** Who may decide. Without it the run's owner does; with it, only someone else whom it accepts. */
  by?: (approver: any, call: { tool: string; args: any; ownerId: string }) => unknown;
  /** After this long, the call is denied. Default: never. */
  expiresMs?: number;
}

export interface ToolSpec {
  name: string;
  description: string;
  /** What the method takes, bound parameters included. */
  parameters: JsonSchema;
  returns?: JsonSchema;
  effect: Effect;
  group?: string;
  examples?: readonly string[];
  dependsOn: readonly Dependency[];
  /** Where the tool was declared, for error messages. */
  origin: string;
}

/** What `@Ctx()` gives a tool. */
export interface ToolContext<User = any> {
  /** Aborts when this attempt times out and, for a read, when the run stops. */
  readonly signal: AbortSignal;
  /** From 1. */
  readonly attempt: number;
  /** The same for every attempt, and for a call that is sent again after `unknown`. */
  readonly idempotencyKey: string;
  readonly runId: string;
  readonly callId: string;
  readonly user: User;
  /** The run's calls that have finished so far. */
  readonly calls: readonly Readonly<Call>[];
  /** Emits a `progress` event. */
  readonly progress: (data: unknown) => void;
}

/** Something wrong with one argument. */
export interface Problem {
  path: Path;
  /** Reads on from the field's name: "is required". */
  message: string;
  /** The rule may look at other fields too, so it cannot be judged until all are known. */
  crossField?: boolean;
}

export type Validation = { value: unknown; problems?: undefined } | { problems: Problem[] };

/** Who a run acts for. One object a run, so that request-scoped providers can be keyed on it. */
export interface Caller {
  user?: RunUser;
  request?: object;
  /** A run that goes on without its caller knows only the owner's id (`unverified`), or finds the owner `gone`. */
  doubt?: 'unverified' | 'gone';
}

/** What a run gives one call. */
export interface CallScope {
  runId: string;
  callId: string;
  idempotencyKey: string;
  caller: Caller;
  stop: StopSignal;
  /** An earlier call with this key ended as `unknown`. */
  mayHaveWritten: boolean;
  maxValueBytes: number;
  finishedCalls(): Call[];
  notify(notice: Notice): void;
  /** Asked after the guards. A call that needs approval ends as `awaiting_approval`. */
  needsApproval?: (args: unknown, call: ToolContext) => unknown;
  /** Called once, just before the method is first entered. If it rejects, the method is not entered. */
  begin(): Promise<void> | undefined;
}

/** A tool joined to its method, validator, guards and policies. */
export interface BoundTool {
  spec: ToolSpec;
  approval?: ApprovalOptions;
  /** Runs the checks that need no I/O, for arguments that will be used later. */
  preview(args: JsonObject): Problem[];
  /** Validates and runs. Every failure is an outcome. */
  invoke(args: JsonObject, scope: CallScope): Promise<Outcome>;
  breakerState(): BreakerState;
}
