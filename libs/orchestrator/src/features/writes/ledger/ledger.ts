import type { CallInFlight } from '../../../call/call-in-flight.js';
import { INTERRUPTED } from '../../../call/outcome.js';
import {
  ancestorsOf,
  type CallRecord,
  type CallRecords,
  type Fingerprints,
  inWrittenOrder,
} from '../../../types/call-record.js';
import { EFFECTS } from '../../../types/effects.js';
import { CallFailure } from '../../../types/errors.js';
import type { Outcome } from '../../../types/run.js';
import { runIdOfToken } from '../../../types/settle-token.js';
import { isBeingUndone, needsAPerson, originOf, type Try } from './earlier-tries.js';
import { Repeats } from './repeats.js';
import type { ReplyWrites } from './reply-writes.js';
import { fingerprintsOf, WriteIndex } from './sameness.js';
import { isInDoubt, isJudgedWrite, type UnknownWrite } from './unknown-writes.js';

export type Ruling =
  /** With `earlier`, it is another try of a write, and takes over its key. */
  | { action: 'run'; earlier?: EarlierTry }
  /** Nothing runs, and the call has the outcome of an earlier one. */
  | { action: 'replay'; outcome: Outcome }
  | { action: 'refuse'; reason: CallFailure }
  /** Only a person can say whether it should run again. */
  | { action: 'ask'; earlier: EarlierTry };

export interface EarlierTry extends UnknownWrite {
  /** It is not `unknown`: it failed, but some of it may have happened. */
  hasFailed?: boolean;
}

/** The writes that were `unknown` before the run began. */
export interface EarlierRuns {
  inConversation: readonly UnknownWrite[];
  inMessages: readonly UnknownWrite[];
  /** Not `unknown`, but still to be made by a run that waits. */
  pending: readonly Fingerprints[];
  /** The keys of those that have since been settled with a result. */
  sinceDone: readonly string[];
}

const MAY_HAVE_HAPPENED = new CallFailure(
  'repeat_refused',
  'Not run: the same call may already have taken effect. Check with a read, or tell the user.',
);
const MAY_HAVE_PARTLY_HAPPENED = new CallFailure(
  'repeat_refused',
  'Not run: the same call was refused by another service, and part of it may have taken effect. Check with a read, or tell the user.',
);
const IS_PENDING = new CallFailure(
  'repeat_refused',
  'Not run: the same call is part of an earlier request, which was still waiting when this one began, and goes on by itself. Tell the user.',
);
const HAS_SINCE_SUCCEEDED = new CallFailure(
  'repeat_refused',
  'Not run: the earlier call that this one was to repeat has since succeeded.',
);
const TRY_IS_OPEN = new CallFailure(
  'repeat_refused',
  'Nothing was run or undone: an earlier try of this workflow has a write that may have taken effect, or that could not be undone. Tell the user.',
);
const TRY_IS_DELETED = new CallFailure(
  'repeat_refused',
  'Not run: an earlier try of this workflow was left half done, and the record of its steps has been deleted. Tell the user.',
);
const IS_BEING_UNDONE = new CallFailure(
  'repeat_refused',
  'Not run: an earlier try of this workflow has turned out to have failed, and is being undone. Tell the user.',
);

/** What the earlier calls of a run, and the runs before it, mean for the calls of one reply. It does no I/O. */
export class Ledger {
  private readonly denied = new WriteIndex<CallRecord>();
  private readonly unsettled = new WriteIndex<EarlierTry>();
  /** The calls that asked for approval to repeat a write, and then did not run. */
  private readonly notRepeated = new WriteIndex<CallRecord>();
  private readonly workflows = new WriteIndex<CallRecord>();
  private readonly inConversation: WriteIndex<UnknownWrite>;
  private readonly isInConversation: boolean;
  private readonly pending: WriteIndex<Fingerprints>;
  /** Absent for a program's or a client's plan, which means all that it holds. */
  private readonly repeats?: Repeats;
  /** The keys of the writes that succeeded. */
  private readonly done: Set<string>;

  constructor(
    private readonly records: CallRecords,
    turn: number,
    { inConversation, inMessages = [], pending = [], sinceDone = [] }: Partial<EarlierRuns>,
    /** A workflow's calls in the conversation's earlier runs, oldest first. */
    private readonly triesElsewhere: (workflow: Fingerprints) => Try[],
    isGivenPlan: boolean,
  ) {
    const calls = inWrittenOrder(records);
    const earlier = calls.filter((call) => call.turn < turn);
    if (!isGivenPlan)
      this.repeats = new Repeats(records, earlier, (call) => [...triesElsewhere(call), ...this.triesHere(call)]);
    for (const write of inMessages) this.unsettled.add(write);
    for (const call of earlier) this.addEarlier(call);
    this.pending = new WriteIndex(pending);
    this.done = new Set([
      ...sinceDone,
      ...earlier.flatMap(({ key, outcome }) => (key && outcome?.status === 'ok' ? key : [])),
    ]);
    this.isInConversation = inConversation !== undefined;
    const keys = new Set(calls.map(({ key }) => key));
    this.inConversation = new WriteIndex(inConversation?.filter(({ key }) => key === undefined || !keys.has(key)));

    // In a resumed turn, the calls that have been judged have used up what they were given.
    for (const call of calls.filter(
      (one) => one.turn === turn && EFFECTS[one.effect].isWrite && !one.undoes && !one.claimsToRead,
    )) {
      if (call.outcome?.repeatOf) this.repeats?.noteAnswered(call);
      else if (call.key ?? call.hasSteps ?? call.approval) this.repeats?.noteRun(call, call);
      this.forgetTry(call);
    }
  }

  /** Ask once for each call: an earlier result, or an earlier key, serves only one call of a reply. */
  judge(call: CallInFlight, reply: ReplyWrites): Ruling {
    const { record, resolved, run, tool } = call;
    const [denied] = this.denied.sameAs(resolved);
    if (denied) return { action: 'replay', outcome: denied.outcome! };
    if (!EFFECTS[record.effect].isWrite || record.claimsToRead) return { action: 'run' };
    if (record.repeatable) return (this.repeats?.noteRun(record, resolved), { action: 'run' });

    const asked = [record, ...this.notRepeated.sameAs(resolved)];
    if (asked.some(({ repeats }) => repeats && this.done.has(repeats))) return refuse(HAS_SINCE_SUCCEEDED);
    const [earlier] = this.unsettled.sameAs(resolved);
    if (earlier && !this.canTakeOver(earlier, record, run.runId))
      return refuse(earlier.hasFailed ? MAY_HAVE_PARTLY_HAPPENED : MAY_HAVE_HAPPENED);
    const obstacle =
      this.pending.sameAs(resolved).length > 0 ? IS_PENDING : tool.workflow && this.obstacleToWorkflow(resolved);
    if (obstacle) return refuse(obstacle);

    const answer = this.repeats?.judge(call, reply);
    if (answer instanceof CallFailure) return refuse(answer);
    if (answer) return { action: 'replay', outcome: this.asRepeat(answer) };
    this.repeats?.noteRun(record, resolved);
    if (!earlier) return this.rulingInConversation(call);
    this.unsettled.delete(earlier);
    return { action: 'run', earlier };
  }

  /** A workflow is one job, so none of its steps may run while an earlier try of it is in one of these states. */
  obstacleToWorkflow(workflow: Fingerprints): CallFailure | undefined {
    const [here, elsewhere] = [this.triesHere(workflow), this.triesElsewhere(workflow)];
    if ([...here, ...elsewhere].some(isBeingUndone)) return IS_BEING_UNDONE;
    if (here.some(needsAPerson)) return TRY_IS_OPEN;
    return here.length === 0 && elsewhere.at(-1)?.workflow.outcome?.status === 'ok' ? HAS_SINCE_SUCCEEDED : undefined;
  }

  private rulingInConversation({ record, resolved, run, tool }: CallInFlight): Ruling {
    const [old] = this.inConversation.sameAs(resolved);
    const tries = tool.workflow ? this.triesElsewhere(resolved) : [];
    // An approval to go on from a half-done workflow can outlast the run that says which steps to skip.
    const goesOn = old?.runs ?? (tool.workflow && record.repeats && !record.edited);
    if (goesOn && tries.length === 0) return refuse(TRY_IS_DELETED);
    if (!old) return { action: 'run' };
    if (this.canTakeOver(old, record, run.runId)) {
      this.inConversation.delete(old);
      return { action: 'run', earlier: old };
    }
    const isAllUndone = tries.length > 0 && !tries.some(({ workflow }) => isInDoubt(workflow));
    const isApproved =
      !old.mayBeItsStep && ancestorsOf(record, this.records).some(({ approval }) => approval?.mayRepeat);
    return isAllUndone || isApproved ? { action: 'run' } : { action: 'ask', earlier: old };
  }

  private triesHere(workflow: Fingerprints): Try[] {
    return this.workflows.sameAs(workflow).map((one) => ({ workflow: one, calls: this.records }));
  }

  private asRepeat(write: CallRecord): Outcome {
    const repeatOf = this.records.get(write.id) === write ? (write.outcome!.repeatOf ?? write.id) : originOf(write);
    return { ...write.outcome!, attempts: 0, repeatOf };
  }

  /** The other system answers a deferred call's old key with its old token, which reaches only its own run and conversation. */
  private canTakeOver({ key, doubt }: UnknownWrite, { effect, deferred }: CallRecord, runId: string): boolean {
    const isReached = !!doubt && (this.isInConversation || runIdOfToken(doubt.token) === runId);
    return EFFECTS[effect].isIdempotent && !!key && (!deferred || isReached);
  }

  private addEarlier(call: CallRecord): void {
    const { outcome, key, fingerprint, tool, token } = call;
    if (outcome?.status === 'denied' && fingerprint !== undefined) this.denied.add(call);
    if (call.hasSteps) this.workflows.add(call);
    else if (call.repeats && key === undefined) this.notRepeated.add(call);
    if (!isJudgedWrite(call) || key === undefined) return;
    if (call.undo?.outcome?.status === 'unknown') this.unsettled.add(fingerprintsOf(call));
    const isOpen = outcome?.status === 'unknown' || outcome?.mayBePartial;
    if (isOpen || outcome?.status === 'ok') this.forgetTry(call);
    if (!isOpen) return;
    const doubt = token === undefined ? undefined : { tool, token };
    this.unsettled.add({ ...fingerprintsOf(call), key, doubt, hasFailed: outcome!.mayBePartial });
  }

  private forgetTry(call: CallRecord): void {
    if (call.key === undefined) return;
    for (const earlier of this.unsettled.sameAs(call)) if (earlier.key === call.key) this.unsettled.delete(earlier);
  }
}

const refuse = (reason: CallFailure): Ruling => ({ action: 'refuse', reason });

/** For a write whose process ended after its start was saved. */
export const rulingAfterCrash = ({ effect, key }: CallRecord): Ruling =>
  EFFECTS[effect].isIdempotent ? { action: 'run', earlier: { key } } : refuse(INTERRUPTED);
