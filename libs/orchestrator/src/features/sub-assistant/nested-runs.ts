import { Injectable } from '@nestjs/common';
import { LocalClaims } from '../../host/local-claims.js';
import type { Start, StartStage } from '../../host/start.js';
import type { Run } from '../../types/run.js';
import { currentRunId } from '../../util/run-context.js';
declare module '../../run/active-run.js' {
  interface ActiveRun {
    /** The run whose tool or hook has started this one by hand. */
    outerRun?: ActiveRun;
  }
}

/** A run that another's code starts, and waits for, counts in that one's usage and limits. */
@Injectable()
export class NestedRuns implements StartStage {
  constructor(private readonly claims: LocalClaims) {}

  start({ run, caller }: Start, next: () => Promise<Run>): Promise<Run> {
    const outer = caller && this.claims.get(currentRunId() ?? '')?.run;
    if (outer) run.spendWithin((run.outerRun = outer));
    return next();
  }
}
