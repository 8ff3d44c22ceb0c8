import type { AsyncResource } from 'node:async_hooks';
import type { Policy } from '../policies/policy.js';
import type { ResultSchema } from '../schema/read-schema.js';
import type { JsonSchema, Schema, Validator } from '../schema/validator.js';
import type { Effect } from '../types/effects.js';
import type { AwaitedCall, CallAnswer } from '../types/run.js';
import type { Caller, ToolCall, ToolContext } from '../types/tool-context.js';
import type { JsonObject } from '../util/json.js';
import type { Links } from './depends-on.js';

export interface Dependency {
  tool: string;
  /** Parameter name to `'result.<path>'` or `'args.<path>'` of the other tool's call. */
  bindings?: Record<string, string>;
}

/** A plan that is called as one tool. */
export interface WorkflowPlan {
  /** As JSON, which the workflow's author can no longer change. */
  plan: unknown;
  isAtomic: boolean;
  /** The tool of each step. */
  toolNames: readonly string[];
  endsInForEach: boolean;
  /** What its steps get as `${args}`, if a schema's transforms can make that differ from its parameters. */
  argsSchema?: JsonSchema;
}

export interface ApprovalOptions {
  /** Which calls need approval, given the validated arguments. Default: all. */
  when?: (args: any, call: ToolContext) => unknown;
  /** Who may decide. Without it the run's owner does; with it, only someone else whom it accepts. */
  by?: (approver: any, call: { tool: string; args: any; ownerId: string; tenant?: string }) => unknown;
  /** Shows the approver what the call would do. It only reads. A function, or the name of a method of the same provider. */
  preview?: string | ((args: any, call: ToolContext) => unknown);
  /** After this long, the call is denied. Default: never. */
  expiresMs?: number;
}

export interface WaitOptions {
  /** After this long, a read is `failed` and a write `unknown`. Default: never. */
  expiresMs?: number;
}

/** The write's `result`, an `error` if it did not happen, or nothing if that cannot be told. */
export type Reconciled = CallAnswer | undefined;

export interface ToolOptions {
  /** Default: the method's name. */
  name?: string;
  /** Default: the name, in words. */
  description?: string;
  /** Default: the first parameter's DTO, or the `@Arg()` parameters. */
  parameters?: Schema;
  /** Describes the result to the model; `[Dto]` for a list. A result may have more fields. */
  returns?: ResultSchema;
  /** Decides what may be retried, repeated and reordered. A tool that declares none is treated as a `'write'`. */
  effect?: Effect;
  /** This write runs every time that it is sent, as suits one that only sets a state. By default, a run makes each write once. */
  repeatable?: boolean;
  group?: string;
  /** Requests that this tool answers, in users' words. */
  examples?: readonly string[];
  /** Parks a call until a person decides. It needs a `store`. */
  approval?: boolean | ApprovalOptions;
  /** The method only starts the work, and hands `call.token` on. The result comes by `settle()`. It needs a `store`. */
  deferred?: boolean | WaitOptions;
  /** The run's owner gives the result, and no method runs. It needs a `store`. Its `effect` defaults to `'read'`. */
  client?: boolean | WaitOptions;
  /** The call that takes this write back, in an atomic plan. Its `bindings` read this call's `result` and `args`. */
  undo?: Dependency;
  /** Asked when a write would be `unknown`. It only reads. A function, or the name of a method of the same provider. */
  reconcile?: string | ((args: any, call: ToolContext) => Reconciled | Promise<Reconciled>);
  /** A run whose user this is false for is not offered the tool, and cannot call it. */
  available?: (user: any) => boolean;
  /** With `false`, no `${...}` in a native call of the tool is a reference, as suits a tool that takes code. */
  references?: boolean;
  /** Words the result for the user. If every call of a reply gives such a text, they are the run's answer, with no further request. */
  answer?: (result: any, args: any) => string | undefined | Promise<string | undefined>;
  /** For a route or a resolver: more headers for its requests, as for a custom kind of versioning. */
  headers?: Record<string, string>;
  /** For a resolver: the fields of its result, as in `'id title author { name }'`. Default: the scalar ones. */
  select?: string;
  /** For a resolver: the path of its GraphQL endpoint, if several have its field. */
  endpoint?: string;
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

export type Method = (args: unknown, call: ToolContext) => unknown;

/** What a `Handler` needs of a call. */
export interface HandledCall {
  readonly view: ToolCall;
  readonly caller: Caller;
  /** The arguments before any transform. */
  readonly sent: JsonObject;
  /** Values that must reach the method, whatever a default or a pipe gives now. */
  readonly pinned?: Record<string, unknown>;
  readonly idempotencyKey: string;
  /** Its tool has the option `approval`. */
  readonly hasApproval: boolean;
  /** It is likely to go no further than its guards, as when it is about to wait for approval. */
  readonly mayEndAtGuards: boolean;
}

/** One attempt, as the code that takes it through interceptors sees it. */
export interface MethodEntry {
  readonly context: ToolContext;
  /** The method must be called through this, which notes what becomes of it. */
  enter(method: () => unknown): Promise<unknown>;
  /** Says that the method has refused or failed, though it returned. */
  failWith(error: unknown): void;
  /** Says what the result lacks. */
  notePartial(why: string): void;
  /** Called if nobody waits for the answer any longer. */
  onAbandon?: () => void;
}

/** Makes one attempt, through the interceptors and pipes. */
export type Intercept = (call: HandledCall, entry: MethodEntry) => Promise<unknown>;

/** The way to a tool's method. The parts that a tool does not have are left out, and cost nothing. */
export type Handler = {
  /** Gives a call an async context of its own. */
  inOwnContext?: <T>(work: () => Promise<T>) => Promise<T>;
  /** Rejects if a guard refuses the call. Otherwise it gives the async context that the guards have left, as by `enterWith`. */
  guard?: (call: HandledCall) => Promise<AsyncResource>;
  /** Frees what `guard` holds, once the call has ended or parked. */
  release?: (call: HandledCall) => void;
  /** It has guards of the application's, which must be shown the owner as they are now. */
  needsUser?: boolean;
  /** Its guards pass a run that has no request just as they pass one that has. */
  signsIn?: boolean;
  /** The arguments as a request's pipes make them. */
  pipedArguments?: (call: HandledCall) => Promise<unknown>;
  /** The provider, for a call of another of its methods. */
  provider?: (call: HandledCall) => Promise<{ instance: any }>;
  /** What the exception filters would answer to this error, if anything. */
  filter?: (call: HandledCall, error: unknown) => Promise<unknown>;
} & ({ method: Method; intercept?: undefined } | { intercept: Intercept; method?: undefined });

/** A tool before its `@DependsOn` rules are joined to the tools that they name. */
export interface UnlinkedTool {
  /** The same object for as long as the tool is registered, while its links can change. */
  spec: ToolSpec;
  validator: Validator;
  policy: Policy;
  approval?: ApprovalOptions;
  /** Set if the result comes from outside. */
  waits?: WaitOptions & Pick<AwaitedCall, 'on'>;
  /** As it was declared, to check such a result by. */
  returns?: ResultSchema;
  available?: ToolOptions['available'];
  /** It is treated as a write only because its server is not trusted. */
  claimsToRead?: true;
  /** Its calls are requests to the application, whose pipes run after the guards. */
  isRequest?: true;
  repeatable?: true;
  references?: ToolOptions['references'];
  answer?: ToolOptions['answer'];
  reconcile?: ToolOptions['reconcile'];
  undo?: Dependency;
  workflow?: WorkflowPlan;
  /** Asked late, since an application can add global guards after its tools are known. */
  handler(): Handler;
}

export type Tool = UnlinkedTool & Links;
