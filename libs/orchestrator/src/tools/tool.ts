import type { AsyncResource } from 'node:async_hooks';
import type { Exclude } from 'class-transformer';
import type { ChildRunner } from '../features/sub-assistant/tree.js';
import type { Policy } from '../policies/policy.js';
import type { JsonSchema, Validator } from '../schema/validator.js';
import { type Effect, EFFECTS } from '../types/effects.js';
import type { Caller, ToolCall, ToolContext } from '../types/tool-context.js';
import type { JsonObject } from '../util/json.js';
import type { Links } from './depends-on.js';
import type { ApprovalOptions, Dependency, ToolOptions } from './options.js';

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
  readonly parameters: JsonSchema;
  /** The arguments before any transform. */
  readonly sent: JsonObject;
  /** Values that must reach the method, whatever a default or a pipe gives now. */
  readonly pinned?: Record<string, unknown>;
  readonly idempotencyKey: string;
  /** Its arguments are judged after its guards, so nothing may change them later, or answer in the method's place. */
  readonly mustKeepArguments: boolean;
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

/** A tool before its `@DependsOn` rules are joined to the tools that they name. It has its options as they were declared. */
export interface UnlinkedTool extends Omit<ToolOptions, Exclude<keyof ToolSpec, 'returns'>> {
  /** The same object for as long as the tool is registered, while its links can change. */
  spec: ToolSpec;
  validator: Validator;
  policy: Policy;
  approval?: ApprovalOptions;
  /** It is treated as a write only because its server is not trusted. */
  claimsToRead?: true;
  /** Its calls are requests to the application, whose pipes run after the guards. */
  isRequest?: true;
  repeatable?: true;
  /** Its result comes from outside. */
  waits?: boolean;
  /** Its method only starts the work, and is given a token to hand on. */
  onlyStarts?: true;
  workflow?: WorkflowPlan;
  /** Of a sub-assistant, which has no method. */
  childRun?: ChildRunner;
  /** Asked late, since an application can add global guards after its tools are known. */
  handler(): Handler;
}

export type Tool = UnlinkedTool & Links;

/** It writes, or its arguments leave the application. */
export const actsOutside = ({ spec, sendsOut, stepTools, childRun }: Tool): boolean =>
  (EFFECTS[spec.effect].isWrite && !childRun) ||
  (sendsOut ?? !!stepTools?.some((step) => [step, ...step.links.map(({ tool }) => tool)].some(actsOutside)));
