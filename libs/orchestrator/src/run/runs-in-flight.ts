import { Injectable } from '@nestjs/common';
import { Subject } from 'rxjs';
import type { Run } from '../core/run.js';
import type { ActiveRun } from './active-run.js';

/** The runs of this process, so that shutdown can wait for them. */
@Injectable()
export class RunsInFlight {
  private readonly runs = new Map<ActiveRun, Promise<Run>>();
  isClosed = false;
  /** Emits just before the runs are stopped. */
  readonly closing$ = new Subject<void>();

  async track(run: ActiveRun, start: () => Promise<Run>): Promise<Run> {
    if (this.isClosed) run.interrupt('shutting_down');
    const ended = start();
    this.runs.set(run, ended);
    try {
      return await ended;
    } finally {
      this.runs.delete(run);
    }
  }

  /** Stops every run, and resolves once the writes that had started have finished or timed out. */
  async close(): Promise<void> {
    this.isClosed = true;
    this.closing$.next();
    for (const run of this.runs.keys()) run.interrupt('shutting_down');
    await Promise.allSettled(this.runs.values());
  }
}
