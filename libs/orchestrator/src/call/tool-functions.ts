import { timed } from '../policies/timeout.js';
import type { Handler, Method } from '../tools/tool.js';
import { deepCopy } from '../util/json.js';
import { type StopSignal, within } from '../util/stop-signal.js';
import type { CallInFlight } from './call-in-flight.js';

/** The arguments as the method gets them. A route's pipes run later than its guards, and so are run here too. */
export async function argumentsOf(call: CallInFlight, { pipedArguments }: Handler): Promise<unknown> {
  return pipedArguments ? within(pipedArguments(call), call.stop, call.tool.policy.maxWaitMs, 'A pipe') : call.args;
}

/** Calls a function that a tool has beside its method, or the provider's method of that name, under the tool's timeout. */
export async function callToolFunction(
  given: string | Method,
  args: unknown,
  call: CallInFlight,
  handler: Handler,
  stop?: StopSignal,
): Promise<unknown> {
  const { instance } = typeof given === 'string' ? await handler.provider!(call) : {};
  const method: Method = typeof given === 'string' ? instance[given].bind(instance) : given;
  return timed(call, call.tool.policy.timeoutMs, stop, (context) => method(deepCopy(args), context));
}
