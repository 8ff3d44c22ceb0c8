import { writesNote } from '../../../prompt/summary.js';
import type { Stamped, Started } from '../../../run/state/facts.js';
import type { RunState } from '../../../run/state/state.js';
import type { RunHeader, TwinClaim } from '../../../store/store.js';
import { allCallsOf, isUndone, isWaiting } from '../../../types/call-record.js';
import { RefusalError } from '../../../types/errors.js';
import { type Call, isOpen, type Run } from '../../../types/run.js';
import { cut, listOf } from '../../../util/text.js';
import { denialOf } from '../../approval/denial.js';
import { isJudgedWrite } from '../../writes/ledger/unknown-writes.js';
import { RETRY_WINDOW_MS } from '../client-request.js';

// Equal requests of one owner are twins. One may be a retry of another, or be meant anew, and only its client can say
// which. So no twin gets another's answer, and while one has the claim, the others cannot write.

/** A claim, and how its run stands. */
export interface HeldClaim extends Pick<RunHeader, 'status' | 'endedAt'> {
  claim: TwinClaim;
  /** The process with the request that began the run has ended, or has lost the run. */
  hasLostRequest: boolean;
  /** It may have to read the whole run. */
  writes(): Promise<WritesSoFar>;
}

export interface WritesSoFar {
  hasStartedAny: boolean;
  /** It names only tools, since its reader may not be shown results. */
  inWords: string;
}

/** Where claims are kept: a store, or this process's memory. */
export interface ClaimLog {
  read(digest: string): Promise<HeldClaim | undefined>;
  swap(digest: string, claim: TwinClaim, holder?: string): Promise<boolean>;
}

export const claimOf = ({ runId, twin, at }: Stamped<Started>): TwinClaim => ({
  runId,
  retriedAt: twin!.is === 'retry' ? at : undefined,
});

export const hasClaimed = (state: RunState): boolean =>
  allCallsOf(state).some((call) => isJudgedWrite(call) && (call.key ?? call.approval) !== undefined);

export function deliveryOf(run: Run | undefined, isConnected: boolean): TwinClaim['delivery'] {
  if (!isConnected) return 'hung up';
  return run?.status === 'completed' && !hasLooseEnds(run.calls) ? 'answered' : 'told';
}

/** A write is `unknown`, or a workflow that failed has left one in effect, which the same request would make again. */
function hasLooseEnds(calls: readonly Call[]): boolean {
  const finished = new Set(calls.flatMap(({ tool, status }) => (status === 'ok' ? tool : [])));
  const failed = new Set(calls.flatMap(({ id, tool }) => (finished.has(tool) ? [] : id)));
  return calls.some(
    ({ status, workflow, idempotencyKey, undone, undoes }) =>
      status === 'unknown' || (status === 'ok' && failed.has(workflow!) && idempotencyKey && !undone && !undoes),
  );
}

/** Why this request must not write, or `undefined` if it may take the claim over. */
export async function refusalOf(request: Stamped<Started>, held: HeldClaim): Promise<RefusalError | undefined> {
  const { claim, status, endedAt = Infinity } = held;
  if (endedAt < Date.now() - RETRY_WINDOW_MS || passes(request, held)) return undefined;
  const { hasStartedAny, inWords: done } = await held.writes();
  // It was stopped before it changed anything, and has no denial to tell of.
  if (!hasStartedAny && (status === 'cancelled' || status === 'failed')) return undefined;

  const refused = 'The same request has been made before, so this one was stopped at its first write.';
  // One caller without a user id cannot be told from another.
  if (request.userId === undefined) return new RefusalError('already_ran', refused);
  const stands = isOpen(held) ? `is still ${status === 'running' ? status : 'waiting'}` : `has ended as ${status}`;
  const message = `${refused} The first one's run, ${claim.runId}, ${stands}. ${done}`.trim();
  return new RefusalError('already_ran', message, { runId: claim.runId });
}

function passes(
  { twin, userId, at }: Stamped<Started>,
  { claim, hasLostRequest, endedAt = Infinity }: HeldClaim,
): boolean {
  const { delivery = hasLostRequest ? 'hung up' : undefined, retriedAt = 0 } = claim;
  if (twin!.is === 'retry') return false;
  if (twin!.is === 'new' || userId === undefined) return true;
  // A retry that came later may be this very request's, if a proxy has hidden that its client gave up.
  if (twin!.is === 'first try') return delivery !== 'hung up' && retriedAt < at;
  // One that was sent before the answer, as by a double click, cannot have been meant anew.
  return delivery === 'answered' && at >= endedAt;
}

export function writesSoFar(state: RunState): WritesSoFar {
  const writes = allCallsOf(state).filter((call) => isJudgedWrite(call) && !call.undoes && !isUndone(call));
  const started = writes.flatMap(({ tool, key, outcome, waiting }) =>
    key === undefined ? [] : { tool, status: outcome?.status ?? (waiting?.on === 'settle' ? 'waiting' : 'unknown') },
  );
  const asking = new Set(writes.flatMap((call) => (isWaiting(call) && call.key === undefined ? call.tool : [])));
  const denials = writes.flatMap(({ tool, decision }) =>
    decision?.approve === false ? `${tool} was not run. ${cut(denialOf(decision).message, 500)}` : [],
  );
  const sentences = [
    writesNote(started as Pick<Call, 'tool' | 'status'>[]),
    asking.size > 0 && `Waiting for approval: ${listOf(asking)}.`,
    ...denials.slice(0, 5),
  ];
  return { hasStartedAny: started.length > 0, inWords: sentences.filter(Boolean).join(' ') };
}
