import { type ArgumentsHost, HttpException, type Type } from '@nestjs/common';
import { logFailure } from '../../util/log.js';
import { ExecutionContextHost } from '../../util/package-internals.js';
import { catches, isNamedBy } from '../filters.js';
import { exceptionOf } from '../request/verdict.js';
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
  const filter = filters.find(({ exceptionMetatypes }) => catches(exceptionMetatypes, error));
  if (!filter || !isNamedBy(filter.exceptionMetatypes, error)) return undefined;
  const response = new CallResponse(request);
  try {
    await filter.func(error, new ExecutionContextHost([request, response, () => undefined]));
  } catch (thrown) {
    if (thrown instanceof HttpException) return thrown;
    if (thrown !== error) logFailure('An exception filter failed', thrown);
    return undefined;
  }
  return response.statusCode >= 400
    ? exceptionOf({ status: response.statusCode, body: response.body }, error)
    : undefined;
}
