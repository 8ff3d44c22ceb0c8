import type { ArgumentsHost } from '@nestjs/common';
import type { Invocation } from '../policies/invocation.js';
import type { Effect } from '../tools/tool.js';

/** What a guard, an interceptor or a parameter decorator can know about the call. */
export interface ToolCall<Args = any, User = any> {
  readonly tool: string;
  readonly effect: Effect;
  /** Validated, with references and bindings resolved. */
  readonly args: Args;
  readonly user: User;
  readonly runId: string;
  readonly callId: string;
}

const CALL_INDEX = 3;
const INVOCATION_INDEX = 4;

/** The call that is being guarded or intercepted, or `undefined` if the context is not a tool's. */
export function getToolCall<Args = any, User = any>(context: ArgumentsHost): ToolCall<Args, User> | undefined {
  return context.getType<string>() === 'tool' ? context.getArgByIndex(CALL_INDEX) : undefined;
}

export function invocationOf(context: ArgumentsHost): Invocation {
  return context.getArgByIndex<() => Invocation>(INVOCATION_INDEX)();
}

/** Nest reads the first three as an HTTP request, response and `next`, so the model's arguments must not be there. */
export function pipelineArguments(invocation: Invocation, request: object, response: object): unknown[] {
  const { protection, args, scope } = invocation;
  const { runId, callId, caller } = scope;
  const call = { tool: protection.tool, effect: protection.policy.effect, args, user: caller.user, runId, callId };
  // As a function, the invocation stays out of what an interceptor logs or copies.
  return [request, response, () => undefined, call, () => invocation];
}
