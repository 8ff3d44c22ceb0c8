import { setImmediate } from 'node:timers/promises';

/** A commit takes no more work after this long, so that it does not stall the event loop. */
const LONGEST_MS = 10;

interface Job {
  work: () => unknown;
  resolve: (result: any) => void;
  reject: (error: unknown) => void;
}

/** Waiting for the disk is most of a commit, so the work that comes in one turn of the event loop shares one. */
export class SharedCommits {
  private readonly jobs: Job[] = [];
  /** Set while there is work to commit. */
  committing?: Promise<void>;

  constructor(private readonly inTransaction: <T>(work: () => T) => Promise<T>) {}

  /** Resolves once its commit is on the disk. `work` may be run again after a rollback. */
  add<T>(work: () => T): Promise<T> {
    this.committing ??= this.commitAll();
    return new Promise((resolve, reject) => this.jobs.push({ work, resolve, reject }));
  }

  private async commitAll(): Promise<void> {
    do {
      await setImmediate();
      const jobs = this.jobs.splice(0);
      try {
        const results = await this.inTransaction(() => asManyAsFit(jobs));
        for (const [at, result] of results.entries()) jobs[at]!.resolve(result);
        this.jobs.unshift(...jobs.slice(results.length));
      } catch (error) {
        // One run's fault must not fail the others.
        if (jobs.length === 1) jobs[0]!.reject(error);
        else await Promise.all(jobs.map(({ work, resolve, reject }) => this.inTransaction(work).then(resolve, reject)));
      }
    } while (this.jobs.length > 0);
    this.committing = undefined;
  }
}

function asManyAsFit(jobs: readonly Job[]): unknown[] {
  const [results, end] = [[] as unknown[], performance.now() + LONGEST_MS];
  for (const { work } of jobs) {
    results.push(work());
    if (performance.now() > end) break;
  }
  return results;
}
