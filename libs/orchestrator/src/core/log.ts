import { Logger } from '@nestjs/common';
import { withRunId } from './run-context.js';
import { messageOf } from './text.js';

export const logger = new Logger('Orchestrator');

export function logFailure(what: string, error: unknown): void {
  logger.error(withRunId(`${what}: ${messageOf(error)}`), (error as Partial<Error> | undefined)?.stack);
}
