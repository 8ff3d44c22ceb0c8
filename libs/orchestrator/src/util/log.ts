import { Logger } from '@nestjs/common';
import { withRunId } from './run-context.js';
import { messageOf, orUndefined } from './text.js';

export const logger = new Logger('Orchestrator');

/** Text from a user or a tool cannot start a line of its own in the log, or colour it. */
const onOneLine = (text: string): string =>
  text.replace(/[\p{Cc}\u2028\u2029]/gu, (char) =>
    char === '\n' ? '\\n' : `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );

export function logWarning(message: string): void {
  logger.warn(withRunId(onOneLine(message)));
}

export function logFailure(what: string, error: unknown): void {
  const message = messageOf(error);
  const stack: unknown = orUndefined(() => (error as Error).stack);
  // A stack begins with the message, and then has a line for each frame.
  const lines =
    typeof stack === 'string' ? stack.replace(message, () => onOneLine(message)).split(/\n(?= +at )/) : undefined;
  logger.error(withRunId(onOneLine(`${what}: ${message}`)), lines?.map(onOneLine).join('\n'));
}
