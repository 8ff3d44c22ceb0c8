import type { ArgumentsHost } from '@nestjs/common';
import { CallInFlight } from '../call/call-in-flight.js';
import type { ToolCall } from '../core/tool-context.js';

/** Nest reads a handler's first three arguments as an HTTP request, response and `next`, so ours come after. */
export const [CALL_INDEX, PROCEED_INDEX] = [3, 4];

/** The call that is being guarded or intercepted, or `undefined` if the context is not a tool's. */
export function getToolCall<Args = any, User = any>(context: ArgumentsHost): ToolCall<Args, User> | undefined {
  const call: unknown = context.getArgByIndex(CALL_INDEX);
  return call instanceof CallInFlight ? (call.view as ToolCall<Args, User>) : undefined;
}
