import type { Step } from '../../../plan/step.js';
import { type CallRecord, type Fingerprints, isUndone, leavesOf, stepsOfWorkflow } from '../../../types/call-record.js';
import { EFFECTS } from '../../../types/effects.js';
import type { ReplyWrites } from './reply-writes.js';
import { mayBeSameWrite, WriteIndex } from './sameness.js';

/** A write that took effect or may have, or a workflow that has such a step. */
const isStanding = (call: CallRecord): boolean =>
  call.hasSteps
    ? stepsOfWorkflow(call).some((step) => leavesOf([step]).some(isStanding))
    : EFFECTS[call.effect].isWrite &&
      !call.claimsToRead &&
      /^(?:ok|unknown)$/.test(call.outcome?.status ?? '') &&
      !isUndone(call);

/**
 * The writes of the last reply that changed anything. Only they can answer a write that is sent again, and only if all
 * that followed them is sent again too. Otherwise the repeat may be meant, as in on, off, on.
 */
export class LastWrites {
  /** In the order written. A workflow is one write. */
  private readonly writes: CallRecord[];
  /** Those that the new reply has not sent again yet. */
  private readonly unsent: WriteIndex<CallRecord>;
  /** For each plan of the new reply: whether its writes so far were all answered from these. */
  private readonly plans = new Map<string, 'answered' | 'ran'>();
  private isResent?: boolean;

  /** `calls` are those of all earlier replies, in order. */
  constructor(calls: readonly CallRecord[]) {
    const own = calls.filter(({ undoes }) => !undoes);
    const last = own.findLast((call) => call.outcome?.mayBePartial ?? (isStanding(call) && !call.outcome?.repeatOf));
    this.writes = own.filter((call) => call.turn === last?.turn && !call.workflow && isStanding(call));
    this.unsent = new WriteIndex(this.writes);
  }

  /** The write that this call sends again, if its reply is a plain resend. */
  resentBy(step: Step, call: Fingerprints, reply: ReplyWrites): CallRecord | undefined {
    const [write] = this.unsent.sameAs(call);
    if (!write || this.plans.get(step.plan ?? '') === 'ran') return undefined;
    this.isResent ??= this.isResentBy(reply, step, write);
    return this.isResent ? write : undefined;
  }

  /** For a new write: its plan began as a resend, and a result has since shown that it leaves some of these out. */
  isLeftEarly({ plan = '' }: Step, call: Fingerprints): boolean {
    return this.plans.get(plan) === 'answered' && this.unsent.sameAs(call).length === 0 && this.unsent.all().length > 0;
  }

  note({ plan }: Pick<Step, 'plan'>, call: Fingerprints, what: 'answered' | 'ran'): void {
    const [write] = this.unsent.sameAs(call);
    if (write) this.unsent.delete(write);
    if (plan !== undefined) this.plans.set(plan, what);
  }

  /** The reply holds only these writes, or is one plan that begins with them all. Arguments that are not known yet count as equal. */
  private isResentBy(reply: ReplyWrites, judged: Step, itsWrite: CallRecord): boolean {
    const left = [...this.writes];
    const sent: CallRecord[] = [];
    const { isOnePlan } = reply;
    const places = new Map(left.map((write, place) => [write, place]));
    // Calls beside each other have no order, unless one had to wait.
    const ranAfter = (one: CallRecord, other: CallRecord): boolean =>
      one.plan !== undefined && one.plan === other.plan
        ? places.get(one)! > places.get(other)!
        : one.layer > other.layer;
    for (const expected of reply.inOrder()) {
      const { step, isOpen } = expected;
      const isSame = (write: CallRecord): boolean =>
        step.id === judged.id ? write === itsWrite : !step.again && mayBeSameWrite(expected, write);
      // In on, off, it would be wrong to answer "on", and then find that the condition of "off" is false.
      if (isOpen && step.tool === judged.tool && left.some(isSame)) return false;
      const before = sent.length;
      for (let at = left.findIndex(isSame); at >= 0; at = isOpen ? left.findIndex(isSame) : -1) {
        if (step.plan !== undefined && sent.length > 0 && ranAfter(sent.at(-1)!, left[at]!)) return false;
        sent.push(...left.splice(at, 1));
      }
      const isNew = sent.length === before && !isOpen && !sent.some(isSame);
      // A plan's writes run in order, but calls beside each other could run in any.
      if (isNew || (step.tool!.repeatable && !isOnePlan)) return isOnePlan && left.length === 0;
    }
    return !left.some((write) => sent.some((one) => ranAfter(write, one)));
  }
}
