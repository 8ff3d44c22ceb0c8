import {
  allCallsOf,
  ancestorsOf,
  type CallRecord,
  type CallRecords,
  type Fingerprints,
  isUndone,
  leavesOf,
  stepsOfWorkflow,
} from '../../../types/call-record.js';
import { EFFECTS } from '../../../types/effects.js';
import type { Call } from '../../../types/run.js';
import { runIdOfToken } from '../../../types/settle-token.js';
import { withoutUndefined } from '../../../util/json.js';
import { hasFailed, leftBy } from '../../workflow/outcome.js';
import { fingerprintsOf, WriteIndex } from './sameness.js';

/**
 * A write that a later run must not simply make again: one that ended as `unknown`, a workflow that was left half done
 * or, without a `key`, one that was done by a run whose user got an error.
 */
export interface UnknownWrite extends Fingerprints {
  /** Its idempotency key, if that is known. */
  key?: string;
  /** What `settle()` resolves it by. Only a conversation keeps it. */
  doubt?: {
    tool: string;
    token: string;
    /** Which late outcomes make its atomic workflow take its writes back. */
    undoes?: 'an error' | 'any';
  };
  isOfFailedRun?: true;
  /** Of a workflow: the runs that have tried it, oldest first. */
  runs?: string[];
  /** Of a workflow: the key of its `unknown` step, if that is the only write that it still lacks. */
  finishedBy?: string;
  /** Of a workflow: the tools of the writes that it has not made. */
  lacks?: string[];
  /** It is done, by a tool that a half-done workflow lacks. An approval of that workflow must not make it again. */
  mayBeItsStep?: true;
}

/** What of a run's state bears on its writes. */
export interface RunWrites {
  id: string;
  calls: CallRecords;
  started?: { neverUndoesLate?: true };
}

/** A call that the rules on repeats apply to. */
export const isJudgedWrite = ({ effect, fingerprint, repeatable }: CallRecord): boolean =>
  EFFECTS[effect].isWrite && fingerprint !== undefined && !repeatable;

/** A workflow counts as one write only if it has finished, and made any. Otherwise its steps speak for themselves. */
export function mayHaveTakenEffect(call: CallRecord): boolean {
  const status = isJudgedWrite(call) && call.outcome?.status;
  if (call.hasSteps)
    return status === 'ok' && leavesOf([call]).some((step) => !step.undoes && mayHaveTakenEffect(step));
  return (status === 'ok' || status === 'unknown') && !isUndone(call);
}

export const writesOf = (run: Pick<RunWrites, 'calls'>): Pick<Call, 'tool' | 'status'>[] =>
  allCallsOf(run)
    .filter(mayHaveTakenEffect)
    .map(({ tool, outcome }) => ({ tool, status: outcome!.status }));

/** An `unknown` write, or a workflow that has ended unfinished, with writes left behind. */
export const isInDoubt = (call: CallRecord): boolean =>
  call.hasSteps ? !!call.outcome && leftBy(stepsOfWorkflow(call)).length > 0 : call.outcome?.status === 'unknown';

/** Those that remain after one more run. With `runFailed`, that run's finished writes join them. */
export function unknownWritesAfter(
  run: RunWrites,
  earlier: readonly UnknownWrite[],
  runFailed = false,
): UnknownWrite[] {
  const writes = new WriteIndex(earlier);
  const wasEarlier = new Set(earlier);
  const calls = allCallsOf(run);
  const lacked = new Set(earlier.flatMap(({ lacks = [] }) => lacks));
  // A new child is told nothing of what an unfinished one has done.
  const unfinished = new Set(
    calls.flatMap(({ child }) => (child?.ending && child.status !== 'completed' ? allCallsOf(child) : [])),
  );
  for (const call of calls) {
    const key = call.hasSteps ? `workflow ${call.validatedFingerprint}` : call.key;
    // A workflow's new try that left nothing in effect has changed nothing about the first.
    if (key === undefined || !isJudgedWrite(call) || !(mayHaveTakenEffect(call) || isInDoubt(call))) continue;

    // An equal call settles a write if it was sent to repeat it: with its key, or with a person's approval.
    // Any other equal call was a second write.
    const isApproved = [call, ...ancestorsOf(call, run.calls)].some(({ approval }) => approval?.mayRepeat);
    const settled = writes.sameAs(call).filter((write) => write.key === key || (isApproved && wasEarlier.has(write)));
    for (const write of settled) writes.delete(write);

    if (isInDoubt(call)) {
      const more: UnknownWrite = call.hasSteps ? ofWorkflow(call, run, settled) : { doubt: doubtOf(call, run) };
      writes.add(withoutUndefined({ ...fingerprintsOf(call), key, ...more, isOfFailedRun: runFailed || undefined }));
      for (const tool of more.lacks ?? []) lacked.add(tool);
      continue;
    }
    const isUnheardOf = (runFailed || unfinished.has(call)) && !call.undoes && writes.sameAs(call).length === 0;
    if (!call.workflow && lacked.has(call.tool)) writes.add({ ...fingerprintsOf(call), mayBeItsStep: true });
    if (isUnheardOf) writes.add(fingerprintsOf(call));
  }
  return writes.all();
}

function ofWorkflow(workflow: CallRecord, { id }: RunWrites, earlier: UnknownWrite[]): UnknownWrite {
  const open = openWritesOf(workflow);
  return {
    runs: [...new Set([...earlier.flatMap(({ runs = [] }) => runs), id])],
    lacks: [...new Set(open.map(({ tool }) => tool))],
    finishedBy: open.length === 1 && isInDoubt(open[0]!) ? open[0]!.key : undefined,
  };
}

const openWritesOf = (workflow: CallRecord): CallRecord[] =>
  leavesOf([workflow]).filter((step) => EFFECTS[step.effect].isWrite && (hasFailed(step) || isUndone(step)));

function doubtOf(call: CallRecord, { calls, started }: RunWrites): UnknownWrite['doubt'] {
  const { tool, token, undoes } = call;
  if (token === undefined) return undefined;
  const atomic = !undoes && !started?.neverUndoesLate && ancestorsOf(call, calls).findLast(({ isAtomic }) => isAtomic);
  if (!atomic) return { tool, token };
  return {
    tool,
    token,
    undoes: leavesOf([atomic]).some((step) => step !== call && hasFailed(step)) ? 'any' : 'an error',
  };
}

/** The run's own calls that an operator could still settle. Of several tries of one write, the last. */
export function callsInDoubt({ id, calls }: RunWrites): CallRecord[] {
  const lastTries = new Map<string, CallRecord>();
  for (const call of allCallsOf({ calls }))
    if (call.key && !call.claimsToRead && /^(?:ok|unknown)$/.test(call.outcome?.status ?? ''))
      lastTries.set(call.key, call);
  return [...lastTries.values()].filter(
    ({ outcome, token }) => outcome!.status === 'unknown' && runIdOfToken(token) === id,
  );
}
