import type { ArgumentsHost } from '@nestjs/common';
import type { HandledCall } from '../tools/tool.js';
import type { ToolCall } from '../types/tool-context.js';
import { exchangeOf } from './request/exchange.js';
import type { Credentials } from './sign-in.js';

/** The type of the context in which a provider's tool passes Nest's enhancers. */
export const TOOL_CONTEXT = 'tool';

/** There, Nest reads the first three arguments as an HTTP request, response and `next`, so ours come after. */
export const [CALL_INDEX, ENTRY_INDEX] = [3, 4];

export interface SignedCall {
  call: HandledCall;
  credentials: Credentials;
  /** Throws if an interceptor has changed what an approval judged. */
  checkArguments?: () => void;
}

const signedCallIn = (context: ArgumentsHost): SignedCall | undefined =>
  context.getType<string>() === TOOL_CONTEXT ? context.getArgByIndex(CALL_INDEX) : exchangeOf(context)?.dispatch;

export const credentialsIn = (context: ArgumentsHost): Credentials | undefined => signedCallIn(context)?.credentials;

/** The call that is being guarded or intercepted, or `undefined` if the context is not a tool's. */
export function getToolCall<Args = any, User = any>(context: ArgumentsHost): ToolCall<Args, User> | undefined {
  return signedCallIn(context)?.call.view as ToolCall<Args, User> | undefined;
}
