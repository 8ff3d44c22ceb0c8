import { ConsoleLogger } from '@nestjs/common';
import { currentRunId } from '../util/run-context.js';

/** Nest's console logger, with the run's id in the context of every line that a tool, guard or service logs. */
export class RunLogger extends ConsoleLogger {
  protected override printMessages(...[messages, context, ...rest]: Parameters<ConsoleLogger['printMessages']>): void {
    const id = currentRunId();
    super.printMessages(messages, id ? `${context ?? ''} run=${id}`.trim() : context, ...rest);
  }
}
