import { AsyncLocalStorage } from 'node:async_hooks';

export const runContext = new AsyncLocalStorage<string>();

/** The id of the run that the calling code is part of, for a log line or a header. */
export const currentRunId = (): string | undefined => runContext.getStore();

/** Puts the current run's id after a log message. */
export function withRunId(message: string): string {
  const id = currentRunId();
  return id === undefined || message.includes(id) ? message : `${message} (run ${id})`;
}
