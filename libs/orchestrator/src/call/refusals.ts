import { clientStatusOf, isBusinessError, publicMessageOf } from '../policies/classify-error.js';
import type { Handler } from '../tools/tool.js';
import { CallFailure, ToolError } from '../types/errors.js';
import { isObject } from '../util/json.js';
import { withinGrace } from '../util/stop-signal.js';
import type { AttemptStage, CallInFlight } from './call-in-flight.js';

/** The errors that came from a pipe, and so are about the arguments. */
export const thrownByPipes = new WeakSet<object>();

/** An error, or the business error that the tool's `mapError` or one of its exception filters makes of it. */
export async function asRefusal(
  call: CallInFlight,
  error: unknown,
  { filter }: Pick<Handler, 'filter'>,
): Promise<unknown> {
  const { mapError, maxWaitMs } = call.tool.policy;
  if ((!mapError && !filter) || error instanceof CallFailure || error instanceof ToolError) return error;
  const explain = async (): Promise<unknown> => {
    const mapped = await mapError?.(error);
    return mapped ?? filter?.(call, error);
  };
  const answer = await withinGrace(explain(), call.scope.stop, maxWaitMs, 'mapError or an exception filter').catch(
    (thrown: unknown) => {
      if (thrown instanceof ToolError) return thrown;
      if (thrown !== error) call.logUnexpected(thrown);
      return undefined;
    },
  );
  return isBusinessError(answer) ? answer : error;
}

/** Innermost, so that such an error is not retried, counted as an outage or taken for a write that may have happened. */
export const recogniseRefusals: AttemptStage = ({ policy }, next, handler) => {
  if (!policy.mapError && !handler.filter && !handler.intercept) return next;
  return (call, onEntry) =>
    next(call, onEntry).catch(async (error: unknown) => Promise.reject(await explainedFailure(call, error, handler)));
};

/** As `asRefusal`, for an error that may have come from a pipe, and then is about the arguments. */
export async function explainedFailure(call: CallInFlight, error: unknown, handler: Handler): Promise<unknown> {
  const refusal = await asRefusal(call, error, handler);
  const status = clientStatusOf(refusal);
  const message =
    isObject(error) && thrownByPipes.has(error) && (status === 400 || status === 422) && publicMessageOf(refusal);
  return message ? new CallFailure('invalid_arguments', `Invalid arguments: ${message}`) : refusal;
}

/** A method's 429 is an outage that may pass. A throttler's is a guard's no. */
export function asGuardsRefusal(error: unknown): unknown {
  const message = clientStatusOf(error) === 429 && publicMessageOf(error);
  return message ? new CallFailure('forbidden', message) : error;
}
