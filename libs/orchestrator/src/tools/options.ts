import { aResultPath } from '../schema/path/result-path.js';
import type { ResultSchema } from '../schema/read-schema.js';
import type { Schema } from '../schema/validator.js';
import { type Effect, EFFECTS } from '../types/effects.js';
import type { CallAnswer } from '../types/run.js';
import type { ToolContext } from '../types/tool-context.js';
import {
  aBoolean,
  aFunction,
  aListOf,
  aName,
  anObject,
  anything,
  aString,
  oneOf,
  rule,
  type Rule,
  shape,
} from '../util/check-options.js';
import { isObject } from '../util/json.js';

export interface Dependency {
  tool: string;
  /** Parameter name to `'result.<path>'` or `'args.<path>'` of the other tool's call. */
  bindings?: Record<string, string>;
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
  /** For the injection guard: the arguments that fields of its result are safe for, as in `{ id: 'result[*].id' }`. `true` if no outsider can put anything in its result. */
  vouches?: boolean | Record<string, string>;
  /** For the injection guard: the arguments that are free text, in which only links are checked. */
  content?: readonly string[];
  /** For the injection guard: this read's arguments leave the application, so it is checked as a write is. */
  sendsOut?: boolean;
  /** The parts of its result that the model sees only as placeholders, such as `'result[*].address'`. */
  private?: readonly string[];
  /** For a route or a resolver: more headers for its requests, as for a custom kind of versioning. */
  headers?: Record<string, string>;
  /** For a resolver: the fields of its result, as in `'id title author { name }'`. Default: the scalar ones. */
  select?: string;
  /** For a resolver: the path of its GraphQL endpoint, if several have its field. */
  endpoint?: string;
}

export const RUN_PLAN = 'run_plan';
export const RESERVED_NAME = /^(?:run_plan|search_tools|call_loaded_tool|tool_\d+)$/;
const aToolName = rule(
  'a name without spaces, $ or brackets, and not run_plan, search_tools, call_loaded_tool or tool_<number>',
  (name) => typeof name === 'string' && /^[^\s${}[\]]+$/.test(name) && !RESERVED_NAME.test(name),
);
const aWait = rule('a positive whole number of milliseconds', (ms) => Number.isSafeInteger(ms) && ms > 0);
const aMethod = rule(
  "a function, or a method's name",
  (value) => typeof value === 'function' || typeof value === 'string',
);
const checkApproval = shape({
  when: aFunction,
  by: aFunction,
  preview: aMethod,
  expiresMs: aWait,
});
const someWaitOptions: Rule = (value, place) => typeof value === 'boolean' || shape({ expiresMs: aWait })(value, place);
const someVouches: Rule = (value, place) => {
  if (typeof value === 'boolean') return;
  rule("true, or an object such as { id: 'result[*].id' }", isObject)(value, place);
  for (const [name, path] of Object.entries(value as object)) aResultPath(path, `${place}.${name}`);
};
const aDependency = shape({ tool: aName, bindings: anObject }, ['tool']);
export const checkToolOptions = shape(
  {
    name: aToolName,
    description: aString,
    parameters: anything,
    returns: anything,
    effect: oneOf(...Object.keys(EFFECTS)),
    repeatable: aBoolean,
    group: aName,
    examples: aListOf(aString),
    available: aFunction,
    references: aBoolean,
    answer: aFunction,
    vouches: someVouches,
    content: aListOf(aName),
    sendsOut: aBoolean,
    private: aListOf(aResultPath),
    reconcile: aMethod,
    undo: aDependency,
    deferred: someWaitOptions,
    client: someWaitOptions,
    approval: (value, place) => typeof value === 'boolean' || checkApproval(value, place),
  },
  ['name'],
);
export const checkDependencies = aListOf(aDependency);

/** The options by which a tool's result comes from outside. */
export const WAITING_OPTIONS = ['deferred', 'client'] as const;
