import type { Budget } from '../../model/price.js';
import type { LimitName, Usage } from '../../types/run.js';
import { addUsage } from '../../types/usage.js';
import type { ActiveRun } from '../active-run.js';

/** Thrown within a turn that would need one more request. */
export class LimitSpent extends Error {
  constructor(readonly limit: LimitName) {
    super(limit);
  }
}

/** Holds a run to `maxTokens` and `maxCost`, also between the tries at one reply. */
export class RunBudget implements Budget {
  /** What has been paid for since the run's last fact about usage. */
  unrecorded?: Usage;
  /** What the tries that gave no reply have cost, since a hook last cleared this. */
  wasted?: Usage;
  /** That of the run which has started this one. */
  outer?: RunBudget;

  constructor(private readonly run: Pick<ActiveRun, 'state' | 'settings'>) {}

  get limitsTokens(): boolean {
    return this.run.settings.limits.maxTokens !== Infinity;
  }

  /** The limit that allows no further request, if there is one. */
  spentLimit(): LimitName | undefined {
    const { maxTokens, maxCost } = this.run.settings.limits;
    const { totalTokens, cost = 0 } = addUsage(this.run.state.usage, this.unrecorded);
    return totalTokens >= maxTokens ? 'maxTokens' : cost >= maxCost ? 'maxCost' : this.outer?.spentLimit();
  }

  check(): void {
    const limit = this.spentLimit();
    if (limit) throw new LimitSpent(limit);
  }

  /** The fact with all that has been paid for since the last one, also by requests that came to nothing. */
  withUsage<F extends { usage?: Usage }>(fact: F): F {
    const usage = this.unrecorded;
    this.unrecorded = undefined;
    return usage ? { ...fact, usage } : fact;
  }

  noteWasted(usage: Usage): void {
    this.unrecorded = addUsage(this.unrecorded, usage);
    this.wasted = addUsage(this.wasted, usage);
  }
}
