import { Logger } from '@nestjs/common';
import { messageOf } from '../core/text.js';

const logger = new Logger('Orchestrator');

export function logFailure(what: string, error: unknown): void {
  logger.error(`${what}: ${messageOf(error)}`, (error as Partial<Error> | undefined)?.stack);
}
