import { type ArgumentsHost, HttpException, type Type } from '@nestjs/common';
import { logFailure } from '../core/log.js';
import { ExecutionContextHost } from '../core/package-internals.js';
import type { CallRequest } from './call-request.js';
import { CallResponse } from './call-response.js';

/** An exception filter as Nest prepares it. */
export interface PreparedFilter {
  func: (error: unknown, host: ArgumentsHost) => unknown;
  exceptionMetatypes: Type[];
}

/** What HTTP would have answered, as an exception, if a filter for this type of error makes a 4xx of it. */
export async function answerOfFilters(
  filters: readonly PreparedFilter[],
  error: unknown,
  request: CallRequest,
): Promise<unknown> {
  const filter = filters.find(
    ({ exceptionMetatypes: types }) => types.length === 0 || types.some((type) => error instanceof type),
  );
  // A filter for every error cannot know that nothing happened. One for every HttpException only dresses it up.
  if (!filter?.exceptionMetatypes.some((type) => error instanceof type && !/^(?:Error|HttpException)$/.test(type.name)))
    return undefined;
  const response = new CallResponse(request);
  try {
    await filter.func(error, new ExecutionContextHost([request, response, () => undefined]));
  } catch (thrown) {
    if (thrown instanceof HttpException) return thrown;
    if (thrown !== error) logFailure('An exception filter failed', thrown);
    return undefined;
  }
  return refusalIn(response, response.body, error);
}

/** An exception for the status that was set on a response, if that is no success. */
export function refusalIn({ statusCode }: CallResponse, body: unknown, cause?: unknown): HttpException | undefined {
  if (statusCode < 400) return undefined;
  return new HttpException((body as object | undefined) || `The service answered HTTP ${statusCode}.`, statusCode, {
    cause,
  });
}
