import { type CallRecord, type CallRecords, type Fingerprints, inWrittenOrder } from '../../core/call-record.js';
import { EFFECTS } from '../../core/effects.js';
import { CallFailure } from '../../core/errors.js';
import type { Outcome } from '../../core/run.js';
import { runIdOfToken } from '../../core/settle-token.js';
import type { ReplyWrites } from '../../plan/reply-writes.js';
import type { Step } from '../../plan/step.js';
import type { CallInFlight } from '../call-in-flight.js';
import { INTERRUPTED, wasInterrupted } from '../outcome.js';
import { LastWrites } from './last-writes.js';
import { fingerprintsOf, WriteIndex } from './sameness.js';
import { isJudgedWrite, type UnknownWrite } from './unknown-writes.js';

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

const MOST_EQUAL_WRITES = 2;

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
const tooManyRepeats = (tool: string): CallFailure =>
  new CallFailure(
    'too_many_repeats',
    `Not run: your reply asks for the same ${tool} more than twice. If you meant it once, send it once. If you meant them all, send the same reply again.`,
  );

/** What the earlier calls of a run, and the runs before it, mean for the calls of one reply. It does no I/O. */
export class Ledger {
  private readonly denied = new WriteIndex<CallRecord>();
  private readonly unsettled = new WriteIndex<EarlierTry>();
  private readonly unknownInConversation: WriteIndex<UnknownWrite>;
  private readonly isInConversation: boolean;
  private readonly pending: WriteIndex<Fingerprints>;
  private readonly lastWrites: LastWrites;
  /** The keys of the writes that succeeded. */
  private readonly done: Set<string>;
  /** How often each write of the reply has come up so far. */
  private readonly counts = new Map<string | undefined, number>();

  constructor(
    records: CallRecords,
    turn: number,
    { inConversation, inMessages = [], pending = [], sinceDone = [] }: Partial<EarlierRuns> = {},
    /** The model was told that it asks for a write too often, and has sent the same reply again. */
    private readonly isConfirmed = false,
  ) {
    const calls = inWrittenOrder(records);
    const earlier = calls.filter((call) => call.turn < turn);
    this.lastWrites = new LastWrites(earlier);
    for (const write of inMessages) this.unsettled.add(write);
    for (const call of earlier) this.addEarlier(call);
    this.pending = new WriteIndex(pending);
    this.done = new Set([
      ...sinceDone,
      ...earlier.flatMap(({ key, outcome }) => (key && outcome?.status === 'ok' ? key : [])),
    ]);

    this.isInConversation = inConversation !== undefined;
    const keys = new Set(calls.map(({ key }) => key));
    this.unknownInConversation = new WriteIndex(inConversation?.filter(({ key }) => !keys.has(key)));
    // In a resumed turn, the calls that have been judged have used up what they were given.
    for (const call of calls.slice(earlier.length).filter(isJudgedWrite)) {
      if (call.outcome?.repeatOf) this.lastWrites.noteAnswered(call);
      else if (call.key ?? call.hasSteps ?? (call.approval && !call.wasAskedAhead)) this.lastWrites.noteRun(call);
      this.forgetTry(call);
    }
  }

  /** Ask once for each call: an earlier result, or an earlier key, serves only one call of a reply. */
  judge({ record, step, resolved, scope }: CallInFlight, reply: ReplyWrites): Ruling {
    const { isRepeatable, isWrite } = EFFECTS[record.effect];
    if (wasInterrupted(record))
      return isRepeatable ? { action: 'run', earlier: { key: record.key } } : refuse(INTERRUPTED);
    // It belongs to one write, which has not been undone before.
    if (record.undoes) return { action: 'run' };
    const [denied] = this.denied.sameAs(resolved);
    if (denied) return { action: 'replay', outcome: denied.outcome! };
    if (!isWrite || record.claimsToRead) return { action: 'run' };

    if (record.repeats && this.done.has(record.repeats)) return refuse(HAS_SINCE_SUCCEEDED);
    const [earlier] = this.unsettled.sameAs(resolved);
    if (earlier && !this.canTakeOver(earlier, record, scope.runId))
      return refuse(earlier.hasFailed ? MAY_HAVE_PARTLY_HAPPENED : MAY_HAVE_HAPPENED);
    if (this.pending.sameAs(resolved).length > 0) return refuse(IS_PENDING);
    // An approved call must run, since it was parked only because these had nothing to say. One asked ahead has not met them in its turn.
    if (!record.decision || record.wasAskedAhead) {
      if (!record.workflow && this.isStuttered(step, resolved, reply)) return refuse(tooManyRepeats(step.toolName));
      const answer = this.lastWrites.answerTo(step, resolved, reply, earlier?.key, scope.calls.get(record.workflow!));
      if (answer instanceof CallFailure) return refuse(answer);
      if (answer) return { action: 'replay', outcome: asRepeat(answer) };
    }

    this.lastWrites.noteRun(step);
    if (earlier) {
      this.unsettled.delete(earlier);
      return { action: 'run', earlier };
    }
    const [old] = this.unknownInConversation.sameAs(resolved);
    if (old && !this.canTakeOver(old, record, scope.runId)) return { action: 'ask', earlier: old };
    if (old) this.unknownInConversation.delete(old);
    return { action: 'run', earlier: old };
  }

  /** The other system answers a deferred call's old key with its old token, which reaches only its own run and conversation. */
  private canTakeOver({ key, doubt }: UnknownWrite, { effect, deferred }: CallRecord, runId: string): boolean {
    const isReached = !!doubt && (this.isInConversation || runIdOfToken(doubt.token) === runId);
    return EFFECTS[effect].isRepeatable && !!key && (!deferred || isReached);
  }

  /** Writes whose references turn out equal cannot be counted beforehand, so they are counted as they come too. */
  private isStuttered(step: Step, call: Fingerprints, reply: ReplyWrites): boolean {
    if (this.isConfirmed) return false;
    const key = call.validatedFingerprint ?? call.fingerprint;
    const before = this.counts.get(key) ?? 0;
    this.counts.set(key, before + 1);
    const times = Math.max(before + 1, reply.timesAskedFor(step));
    // One more than are done is how the model is told to run a write once more.
    return times > MOST_EQUAL_WRITES && times > this.lastWrites.timesDone(call) + 1;
  }

  private addEarlier(call: CallRecord): void {
    const { outcome, key, fingerprint, tool, token } = call;
    if (outcome?.status === 'denied' && fingerprint !== undefined) this.denied.add(call);
    if (!isJudgedWrite(call) || key === undefined) return;
    if (call.undo?.outcome?.status === 'unknown') this.unsettled.add(fingerprintsOf(call));
    // The model has not heard of a late result. Unless that can answer it, the same call is still another try.
    const seemsUnknown = call.wasUnknown && outcome?.status === 'ok' && this.lastWrites.timesDone(call) === 0;
    const isOpen = outcome?.status === 'unknown' || outcome?.mayBePartial || seemsUnknown;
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

const asRepeat = ({ id, outcome }: CallRecord): Outcome => ({
  ...outcome!,
  attempts: 0,
  repeatOf: outcome!.repeatOf ?? id,
});
