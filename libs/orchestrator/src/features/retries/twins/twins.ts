import { Injectable } from '@nestjs/common';
import type { Start, StartStage } from '../../../host/start.js';
import type { ActiveRun } from '../../../run/active-run.js';
import type { Stamped, Started } from '../../../run/state/facts.js';
import type { RunState } from '../../../run/state/state.js';
import { StoreAccess } from '../../../store/store-access.js';
import type { TwinClaim } from '../../../store/store.js';
import type { Run } from '../../../types/run.js';
import { logFailure } from '../../../util/log.js';
import type { ClientRequest } from '../client-request.js';
import { type ClaimLog, claimOf, deliveryOf } from './claim.js';
import { LocalClaimLog } from './local-claim-log.js';
import { claimLogOf, inTurn, storedClaimLog } from './take-claim.js';

declare module '../../../run/active-run.js' {
  interface ActiveRun {
    /** Of a run without a store. */
    claimLog?: ClaimLog;
    /** Resolves once its first write has taken the claim, or the run has been stopped. */
    claiming?: Promise<void>;
  }
}

/** Notes what the client of a request that has taken a claim got. */
@Injectable()
export class Twins implements StartStage {
  private readonly local = new LocalClaimLog();

  constructor(private readonly access: StoreAccess) {}

  start({ run, task: { client }, options, started }: Start, next: () => Promise<Run>): Promise<Run> {
    if (options.idempotencyKey !== undefined || !client?.twin) return next();
    started.twin = client.twin;
    if (!this.access.isConfigured) run.claimLog = this.local.for(run.state);
    return this.serve(run, client, next);
  }

  /** For a run that its owner has resumed, and is still waiting for. */
  async noteResumed(state: RunState, run: Run | undefined): Promise<void> {
    const { twin, route = '' } = state.started!;
    // Other routes' clients cannot resume a run, and so have not had this answer.
    if (twin && /^(?:runs|plans)$/.test(route) && deliveryOf(run, true) === 'answered')
      await noteDelivery(storedClaimLog(this.access, state), state, 'answered');
  }

  private async serve(run: ActiveRun, client: ClientRequest, execute: () => Promise<Run>): Promise<Run> {
    const note = (result?: Run): Promise<void> | undefined =>
      run.claiming && noteDelivery(claimLogOf(run)!, run.state, deliveryOf(result, client.isConnected()));
    // The run may take long to end, since a write that has started is left to finish.
    const ignoreStop = run.stop.onStop(() => void (client.isConnected() || note()));
    let result: Run | undefined;
    try {
      return (result = await execute());
    } finally {
      ignoreStop();
      await note(result);
    }
  }
}

/** It changes nothing if the run does not have the claim. */
async function noteDelivery(log: ClaimLog, state: RunState, delivery: TwinClaim['delivery']): Promise<void> {
  const claim = { ...claimOf(state.started as Stamped<Started>), delivery };
  await inTurn(state, (digest) => log.swap(digest, claim, state.id)).catch((error: unknown) =>
    logFailure(`Cannot note that run ${state.id} was answered`, error),
  );
}
