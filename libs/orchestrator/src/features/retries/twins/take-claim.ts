import { randomUUID } from 'node:crypto';
import type { Stage } from '../../../call/call-in-flight.js';
import { skipped } from '../../../call/outcome.js';
import type { ActiveRun } from '../../../run/active-run.js';
import { ownerOfRun, type Stamped, type Started } from '../../../run/state/facts.js';
import { emptyState, type RunState } from '../../../run/state/state.js';
import type { StoreAccess } from '../../../store/store-access.js';
import type { TwinClaim } from '../../../store/store.js';
import { EFFECTS } from '../../../types/effects.js';
import type { OrchestratorError, RunErrorCode } from '../../../types/errors.js';
import { type ClaimLog, claimOf, hasClaimed, refusalOf, type WritesSoFar, writesSoFar } from './claim.js';

/** Of several equal requests, only the one with the claim may start or park a write. Any other is stopped here. */
export const takeTwinClaim: Stage = ({ spec, repeatable, workflow, approval }, next) => {
  if (!EFFECTS[spec.effect].isWrite || repeatable) return next;
  return (call) => {
    // A workflow may turn out only to read, so unless it has to ask, its first write takes the claim.
    const isExempt = call.record.undoes ?? (workflow && !approval && !call.mayRepeat);
    const claiming = isExempt ? undefined : takeOnce(call.run.root);
    if (!claiming) return next(call);
    return claiming.then(() =>
      call.scope.stop.reason && !call.unknownOutcome ? skipped(call.scope.stop.reason) : next(call),
    );
  };
};

/** If a twin has the claim, or the store is away, it stops the run. */
function takeOnce(run: ActiveRun): Promise<void> | undefined {
  const { state, stop, journal } = run;
  const started = state.started as Stamped<Started>;
  const log = started.twin && claimLogOf(run);
  if (!log || run.claiming) return run.claiming;
  const take = async (digest: string): Promise<void> => {
    while (!stop.cause) {
      const held = await log.read(digest);
      if (held?.claim.runId === state.id) return;
      const refusal = held && (await refusalOf(started, held));
      if (refusal) throw refusal;
      if (await log.swap(digest, claimOf(started), held?.claim.runId)) return;
    }
  };
  const work = async (): Promise<void> => (hasClaimed(state) ? undefined : inTurn(state, take));
  return (run.claiming = (journal.saved?.patiently(work) ?? work()).catch((error: OrchestratorError<RunErrorCode>) => {
    if (!stop.cause) stop.fail(error);
  }));
}

/** The last work on each claim. Twins take turns, since all but one of those that raced would have to try again. */
const turns = new Map<string, Promise<unknown>>();

export async function inTurn<T>({ started }: RunState, work: (digest: string) => Promise<T>): Promise<T> {
  const { digest } = started!.twin!;
  const start = (): Promise<T> => work(digest);
  const turn = turns.get(digest)?.then(start, start) ?? start();
  turns.set(digest, turn);
  try {
    return await turn;
  } finally {
    if (turns.get(digest) === turn) turns.delete(digest);
  }
}

export const claimLogOf = ({ journal, state, claimLog }: ActiveRun): ClaimLog | undefined =>
  journal.saved ? storedClaimLog(journal.saved.access, state) : claimLog;

const THIS_PROCESS = randomUUID();

export function storedClaimLog(access: StoreAccess, { started }: RunState): ClaimLog {
  const owner = ownerOfRun(started!);
  const { coordinator } = access;
  const here = (): string => coordinator.process ?? THIS_PROCESS;
  // Its run is taken up only some time later. A store that is not shared has one process at a time.
  const hasDied = async ({ process = here() }: TwinClaim): Promise<boolean> =>
    process !== here() && (!coordinator.isShared || !!(await coordinator.haveEnded?.([process])));
  return {
    async read(digest) {
      const store = await access.storeFor(owner);
      const claim = await store.twinClaim(digest);
      const header = claim && (await store.find(claim.runId));
      if (!header) return undefined;
      const writes = async (): Promise<WritesSoFar> =>
        writesSoFar((await access.load(header.id, owner))?.state ?? emptyState(header.id));
      const hasLostRequest = header.epoch > 1 || (!claim.delivery && (await hasDied(claim)));
      return { claim, status: header.status, endedAt: header.endedAt, hasLostRequest, writes };
    },
    swap: async (digest, claim, holder) =>
      (await access.storeFor(owner)).swapTwinClaim(digest, { ...claim, process: here() }, holder),
  };
}
