import { Injectable } from '@nestjs/common';
import type { ActiveRun } from '../../../run/active-run.js';
import { ownerOfRun, type Stamped, type Started } from '../../../run/state/facts.js';
import { emptyState, type RunState } from '../../../run/state/state.js';
import { StoreAccess } from '../../../store/store-access.js';
import type { TwinClaim } from '../../../store/store.js';
import type { OrchestratorError, RunErrorCode } from '../../../types/errors.js';
import type { Run } from '../../../types/run.js';
import { logFailure } from '../../../util/log.js';
import type { ClientRequest } from '../client-request.js';
import {
  type ClaimLog,
  claimOf,
  deliveryOf,
  hasClaimed,
  type HeldClaim,
  refusalOf,
  type WritesSoFar,
  writesSoFar,
} from './claim.js';
import { LocalClaimLog } from './local-claim-log.js';

/** Takes the claim for a request that is about to write, and notes what its client got. */
@Injectable()
export class Twins {
  private readonly local = new LocalClaimLog();
  /** The last work on each claim. Twins take turns, since all but one of those that raced would have to try again. */
  private readonly turns = new Map<string, Promise<unknown>>();
  private readonly claiming = new WeakMap<ActiveRun, Promise<void>>();

  constructor(private readonly access: StoreAccess) {}

  /** Asked before each write of the run. If a twin has the claim, or the store is away, it stops the run. */
  take(run: ActiveRun): Promise<void> {
    if (!this.claiming.has(run)) this.claiming.set(run, this.takeOnce(run));
    return this.claiming.get(run)!;
  }

  /** Executes a request's own run, and then notes what its client gets. */
  async serve(run: ActiveRun, client: ClientRequest, execute: () => Promise<Run>): Promise<Run> {
    const note = (result?: Run): Promise<void> | undefined =>
      this.claiming.has(run) ? this.noteDelivery(run.state, deliveryOf(result, client.isConnected())) : undefined;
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

  /** It changes nothing if the run does not have the claim. */
  async noteDelivery(state: RunState, delivery: TwinClaim['delivery']): Promise<void> {
    const started = state.started as Stamped<Started>;
    await this.inTurn(state, (log, digest) => log.swap(digest, { ...claimOf(started), delivery }, state.id)).catch(
      (error: unknown) => logFailure(`Cannot note that run ${state.id} was answered`, error),
    );
  }

  private async takeOnce({ state, stop, journal }: ActiveRun): Promise<void> {
    if (hasClaimed(state)) return;
    const started = state.started as Stamped<Started>;
    const take = async (log: ClaimLog, digest: string): Promise<void> => {
      while (!stop.cause) {
        const held = await log.read(digest);
        if (held?.claim.runId === state.id) return;
        const refusal = held && (await refusalOf(started, held));
        if (refusal) throw refusal;
        if (await log.swap(digest, claimOf(started), held?.claim.runId)) return;
      }
    };
    await journal
      .patiently(() => this.inTurn(state, take))
      .catch((error: OrchestratorError<RunErrorCode>) => stop.cause ?? stop.fail(error));
  }

  private async inTurn<T>(state: RunState, work: (log: ClaimLog, digest: string) => Promise<T>): Promise<T> {
    const { digest } = state.started!.twin!;
    const start = async (): Promise<T> => work(await this.logFor(state), digest);
    const turn = this.turns.get(digest)?.then(start, start) ?? start();
    this.turns.set(digest, turn);
    try {
      return await turn;
    } finally {
      if (this.turns.get(digest) === turn) this.turns.delete(digest);
    }
  }

  private async logFor(state: RunState): Promise<ClaimLog> {
    if (!this.access.isConfigured) return this.local.for(state);
    const owner = ownerOfRun(state.started!);
    const store = await this.access.storeFor(owner);
    const read = async (digest: string): Promise<HeldClaim | undefined> => {
      const claim = await store.twinClaim(digest);
      const header = claim && (await store.find(claim.runId));
      if (!header) return undefined;
      const writes = async (): Promise<WritesSoFar> =>
        writesSoFar((await this.access.load(header.id, owner))?.state ?? emptyState(header.id));
      return { claim, status: header.status, endedAt: header.endedAt, wasTakenUp: header.epoch > 1, writes };
    };
    return { read, swap: (digest, claim, holder) => store.swapTwinClaim(digest, claim, holder) };
  }
}
