import { availableParallelism } from 'node:os';
import { isAbsolute } from 'node:path';
import { Inject, Injectable, type OnApplicationShutdown } from '@nestjs/common';
import type { Piscina } from 'piscina';
import { ConfigurationError } from '../types/errors.js';
import { ORCHESTRATOR_OPTIONS } from '../types/tokens.js';
import type { ToolContext } from '../types/tool-context.js';

export interface WorkerOptions {
  /** Default: one less than the machine's cores, which leaves one to the event loop. */
  maxThreads?: number;
}

const IDLE_MS = 30_000;

/** Threads for tools that compute. None is started before the first task. */
@Injectable()
export class WorkerPool implements OnApplicationShutdown {
  private pool?: Promise<Piscina>;

  constructor(@Inject(ORCHESTRATOR_OPTIONS) private readonly options: { workers?: WorkerOptions }) {}

  /**
   * Calls a function that `file` exports, in another thread, with a copy of `input`. When the call times out, or a
   * read is cancelled, the thread is ended.
   */
  async run<Result = unknown>(
    file: string | URL,
    input: unknown,
    { signal }: Pick<ToolContext, 'signal'>,
    exportName = 'default',
  ): Promise<Result> {
    const filename = String(file);
    if (!filename.startsWith('file:') && !isAbsolute(filename)) {
      throw new ConfigurationError(`WorkerPool.run() needs an absolute path or a file: URL, and got "${filename}".`);
    }
    const pool = await (this.pool ??= this.start());
    return (await pool.run(input, { filename, name: exportName, signal })) as Result;
  }

  async onApplicationShutdown(): Promise<void> {
    await (await this.pool)?.destroy();
  }

  private async start(): Promise<Piscina> {
    const { Piscina } = await import('piscina');
    const { maxThreads = Math.max(1, availableParallelism() - 1) } = this.options.workers ?? {};
    // With no minimum, a thread that is ended is not replaced, and the tasks that wait for it never start.
    return new Piscina({ minThreads: 1, maxThreads, idleTimeout: IDLE_MS, recordTiming: false });
  }
}
