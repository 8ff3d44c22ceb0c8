import type { CallInFlight } from '../../../call/call-in-flight.js';
import { didItsJob } from '../../../plan/evaluate/inputs.js';
import {
  ancestorsOf,
  type CallRecord,
  type CallRecords,
  type Fingerprints,
  isUndone,
  stepsOfWorkflow,
} from '../../../types/call-record.js';
import { CallFailure } from '../../../types/errors.js';
import { writesMadeBy } from '../../workflow/outcome.js';
import { LeftWrites, type Try } from './earlier-tries.js';
import { LastWrites } from './last-writes.js';
import type { ReplyWrites } from './reply-writes.js';
import { fingerprintsOf, WriteIndex } from './sameness.js';
import { isJudgedWrite } from './unknown-writes.js';

const ambiguous = (why: string): CallFailure => new CallFailure('ambiguous_repeat', `Not run: ${why}`);

const WAS_DONE = ambiguous(
  'the same call was done before, and there have been other writes since or beside it. Go on without it.',
);
const WAS_HALF_DONE = ambiguous(
  'this workflow was left half done, and other writes since may have changed what it did. Make only the calls that it still lacks, or tell the user.',
);
const IS_IN_REPLY = ambiguous('the same call is before it in this reply, and a write is done only once.');
const LEAVES_SOME_OUT = ambiguous(
  'this plan repeats only some of the writes that were done before. Send only the steps that are new.',
);
const WAS_DONE_OTHERWISE = ambiguous(
  'an earlier try of this workflow has done this step, with other arguments. That is still in effect. Tell the user.',
);

/** A write of the reply that has been let run. */
type Admitted = Fingerprints & Pick<CallRecord, 'id' | 'workflow'>;

/** Keeps a write that is still in effect from running again in its run. */
export class Repeats {
  private readonly inEffect = new WriteIndex<CallRecord>();
  private readonly admitted = new WriteIndex<Admitted>();
  private readonly last: LastWrites;
  /** By the id of the workflow's call that goes on from them. */
  private readonly left = new Map<string, LeftWrites>();

  constructor(
    private readonly calls: CallRecords,
    /** The calls of all earlier replies, in order. */
    earlier: readonly CallRecord[],
    /** A workflow's calls with these arguments in earlier replies and runs, oldest first. */
    private readonly triesOf: (workflow: Fingerprints) => Try[],
  ) {
    this.last = new LastWrites(earlier);
    for (const call of earlier) if (isInEffect(call)) this.inEffect.add(call);
  }

  /** The earlier write that answers this one, why it must not run, or nothing if it may. */
  judge({ record, step, resolved, tool }: CallInFlight, reply: ReplyWrites): CallRecord | CallFailure | undefined {
    if (step.again) return undefined;
    const job = this.jobOf(record);
    if (job && tool.workflow) return undefined;
    const left = job && this.leftBy(job);
    const done = left?.take(resolved);
    if (done) return done;
    if (left?.hasPlaceOf(record, job!)) return WAS_DONE_OTHERWISE;
    // A person has said that this very call should run.
    if (record.decision) return undefined;

    // Its author means a workflow's steps, also those that are equal to each other, or to the steps of a finished workflow.
    const isMeantBeside = (other: Admitted): boolean => other.id === record.id || !!(record.workflow && other.workflow);
    if (!this.admitted.sameAs(resolved).every(isMeantBeside)) return IS_IN_REPLY;
    const earlier = this.inEffect.sameAs(resolved);
    if (record.workflow) return earlier.every((write) => this.isMeantAfter(write, job)) ? undefined : WAS_DONE;
    if (earlier.length === 0) return this.last.isLeftEarly(step, resolved) ? LEAVES_SOME_OUT : undefined;

    const resent = this.last.resentBy(step, resolved, reply);
    if (!resent) return earlier.some(didItsJob) ? WAS_DONE : WAS_HALF_DONE;
    // A workflow that was left half done goes on.
    if (!didItsJob(resent)) return undefined;
    this.last.note(step, resolved, 'answered');
    return resent;
  }

  noteRun({ id, plan, workflow, wasAskedAhead }: CallRecord, call: Fingerprints): void {
    this.admitted.add({ id, workflow, ...fingerprintsOf(call) });
    // The writes before one that was asked about ahead of its turn are still to be judged.
    if (!workflow && !wasAskedAhead) this.last.note({ plan }, call, 'ran');
  }

  /** In a resumed turn, for a call that was answered before. */
  noteAnswered(call: CallRecord): void {
    const job = this.jobOf(call);
    if (job) this.leftBy(job).take(call);
    else this.last.note(call, call, 'answered');
  }

  /** The outermost workflow around a call that has an unfinished earlier try. */
  private jobOf(call: CallRecord): Try | undefined {
    const isResent = (one: CallRecord): boolean => {
      const last = one.hasSteps && this.triesOf(one).at(-1);
      return !!last && !didItsJob(last.workflow);
    };
    const workflow = call.workflow && ancestorsOf(call, this.calls).findLast(isResent);
    return workflow ? { workflow, calls: this.calls } : undefined;
  }

  private leftBy({ workflow }: Try): LeftWrites {
    if (!this.left.has(workflow.id)) this.left.set(workflow.id, new LeftWrites(this.triesOf(workflow)));
    return this.left.get(workflow.id)!;
  }

  /** For a workflow's step: the equal, earlier write is a step of a finished workflow, or has answered another step of this one. */
  private isMeantAfter(write: CallRecord, job: Try | undefined): boolean {
    const around = ancestorsOf(write, this.calls).filter(({ hasSteps }) => hasSteps);
    const tries = job ? this.triesOf(job.workflow).map(({ workflow }) => workflow) : [];
    return around.length > 0 && (around.every(didItsJob) || around.some((one) => tries.includes(one)));
  }
}

function isInEffect(call: CallRecord): boolean {
  if (call.hasSteps) return writesMadeBy(stepsOfWorkflow(call)).some(isInEffect);
  return isJudgedWrite(call) && !call.undoes && call.outcome?.status === 'ok' && !isUndone(call);
}
