import { type CallRecord, type Fingerprints, isConditionFalse } from '../../core/call-record.js';
import { CallFailure } from '../../core/errors.js';
import { pick } from '../../core/json.js';
import { listOf } from '../../core/text.js';
import { didItsJob } from '../../plan/inputs.js';
import type { ExpectedWrite, ReplyWrites } from '../../plan/reply-writes.js';
import { type Step, waitsFor } from '../../plan/step.js';
import { fingerprintOf, fingerprintsOf, mayBeSameWrite, WriteIndex } from './sameness.js';
import { mayHaveTakenEffect } from './unknown-writes.js';

/** Writes that happened one after another: those of a plan, or one native call. Only the last can be `unknown`. */
interface Series {
  writes: CallRecord[];
  /** Of a plan: every step did its job. */
  isFinished: boolean;
  /** The workflow's call that they are steps of. */
  workflow?: CallRecord;
}

interface Place extends Fingerprints {
  series: Series;
  index: number;
}

/** How far one plan of the new reply has got. */
interface Progress {
  /** It is being answered from a series, and this write of the series must come next. */
  next?: Omit<Place, keyof Fingerprints>;
  hasWritten?: boolean;
}

const writeAt = ({ series, index }: NonNullable<Progress['next']>): CallRecord => series.writes[index]!;
const isLast = ({ series, index }: Place): boolean => index === series.writes.length - 1;
/** The single write of a call or a finished plan means something new after another write, as in on, off, on. */
const isPartOfMore = ({ series }: Place): boolean => series.writes.length > 1 || !series.isFinished;

const isOfUnfinishedWorkflow = ({ series }: Pick<Place, 'series'>): boolean => !!series.workflow && !series.isFinished;

/**
 * The writes of the last reply that changed anything. Only they can answer a write that is sent again, and only if
 * what followed them is sent again too, since otherwise running it could leave another state.
 */
export class LastWrites {
  /** Those that are `ok`, and have not answered a call of the new reply yet. */
  private readonly unused = new WriteIndex<Place>();
  private readonly done: WriteIndex<Place>;
  private readonly plans = new Map<string | undefined, Progress>();
  /** The ids of the new reply's writes that were let run. */
  private readonly ran = new Set<string>();
  private readonly hasUnfinishedWorkflow: boolean = false;
  private readonly resentFrom = new Map<Series, number>();

  /** `calls` are those of all earlier replies, in order. */
  constructor(calls: readonly CallRecord[]) {
    const last = lastReplyThatWrote(calls).filter(({ undoes }) => !undoes);
    const byId = new Map(last.map((call) => [call.id, call]));
    for (const own of Map.groupBy(last, ({ plan, id }) => (plan ? `plan ${plan}` : id)).values()) {
      const workflow = byId.get(own[0]!.workflow!);
      // Such a workflow is one write of its plan, and another may have followed it.
      if (workflow?.plan && didItsJob(workflow)) continue;
      const series = {
        writes: own.filter(mayHaveTakenEffect),
        isFinished: own.every((call) => didItsJob(call) || isConditionFalse(call)),
        workflow,
      };
      this.hasUnfinishedWorkflow ||= isOfUnfinishedWorkflow({ series }) && series.writes.length > 0;
      for (const [index, write] of series.writes.entries())
        if (write.outcome!.status === 'ok') this.unused.add({ ...fingerprintsOf(write), series, index });
    }
    this.done = new WriteIndex(this.unused.all());
  }

  /** How many native calls, equal to this one, would be answered. */
  timesDone(call: Fingerprints): number {
    return this.done.sameAs(call).length;
  }

  /**
   * The earlier write that answers this one, why it cannot be told whether it should run, or nothing if it should.
   * Nothing answers a call that takes over `earlierKey`, since it is sent to settle that try.
   */
  answerTo(
    step: Step,
    call: Fingerprints,
    reply: ReplyWrites,
    earlierKey: string | undefined,
    /** The workflow's call that it is a step of. */
    workflow: CallRecord | undefined,
  ): CallRecord | CallFailure | undefined {
    const places = step.again || earlierKey ? [] : this.unused.sameAs(call);
    if (!step.plan) return this.use(step, this.placeOfNative(step, places, reply));
    // A workflow is a whole, as a method is. It only goes on from an unfinished call of itself, with the same arguments.
    const isOwn = (one: Place): boolean =>
      isOfUnfinishedWorkflow(one) && one.series.workflow!.validatedFingerprint === workflow!.validatedFingerprint;
    const place = this.placeInPlan(step, workflow ? places.filter(isOwn) : places, reply);
    if (place) return this.use(step, place);

    const { next, hasWritten } = this.plans.get(step.plan) ?? {};
    const leavesSeries = next && !(earlierKey && writeAt(next).key === earlierKey);
    const isAmbiguous = workflow ? isOfUnfinishedWorkflow : isPartOfMore;
    // Asked before the plan's first write, so that none of them runs.
    const willRepeatPart = (): boolean =>
      (workflow ? this.hasUnfinishedWorkflow : this.unused.all().some(isAmbiguous)) &&
      [...reply.after(step)].some((later) => this.sureRepeatsBy(later).some(isAmbiguous));
    return leavesSeries || places.some(isAmbiguous) || (!hasWritten && willRepeatPart())
      ? this.ambiguous(!!workflow)
      : undefined;
  }

  /** In a resumed turn, for a call that was answered before. */
  noteAnswered(call: CallRecord): void {
    const isSource = (place: Place): boolean =>
      (writeAt(place).outcome!.repeatOf ?? writeAt(place).id) === call.outcome!.repeatOf;
    this.use(call, this.unused.sameAs(call).find(isSource));
  }

  noteRun({ id, plan }: Pick<Step, 'id' | 'plan'>): void {
    this.ran.add(id);
    this.plans.set(plan, { hasWritten: true });
  }

  private placeOfNative(step: Step, places: Place[], reply: ReplyWrites): Place | undefined {
    if (places.length === 0 || waitsFor(step).some((id) => this.ran.has(id))) return undefined;
    return places.find((place) => isLast(place) || place.index >= this.startOfResent(place.series, reply));
  }

  private placeInPlan(step: Step, places: Place[], reply: ReplyWrites): Place | undefined {
    const { next, hasWritten } = this.plans.get(step.plan) ?? {};
    if (next) return places.find(({ series, index }) => series === next.series && index === next.index);
    if (hasWritten) return undefined;
    return startsAmong(places).find(({ series, index }) => sendsAll(step, reply, series.writes.slice(index + 1)));
  }

  private use({ plan }: Pick<Step, 'plan'>, place: Place | undefined): CallRecord | undefined {
    if (!place) return undefined;
    this.unused.delete(place);
    this.plans.set(plan, isLast(place) ? {} : { next: { series: place.series, index: place.index + 1 } });
    return writeAt(place);
  }

  /** From which write on the reply's native calls hold all of a series. They have no order, so the series' will do. */
  private startOfResent(series: Series, reply: ReplyWrites): number {
    if (!this.resentFrom.has(series)) {
      const sent = reply.native();
      const isMissing = (write: CallRecord): boolean => !sent.some((one) => mayBeSameWrite(one, write));
      this.resentFrom.set(series, series.writes.findLastIndex(isMissing) + 1);
    }
    return this.resentFrom.get(series)!;
  }

  private sureRepeatsBy({ step, args, hasAllArgs, isOpen }: ExpectedWrite): Place[] {
    return hasAllArgs && !isOpen && !step.again
      ? this.unused.sameAs({ fingerprint: fingerprintOf(step.tool!, args, undefined) })
      : [];
  }

  private ambiguous(isInWorkflow: boolean): CallFailure {
    const series = new Set(
      [...this.unused.all().filter(isPartOfMore), ...[...this.plans.values()].flatMap(({ next }) => next ?? [])].map(
        (place) => place.series,
      ),
    );
    const done = new Set(
      [...series].flatMap(({ writes }) =>
        writes.map(({ step, tool }) => (step && step !== tool ? `${tool} (${step})` : tool)),
      ),
    );
    return new CallFailure(
      'ambiguous_repeat',
      `Not run, nor any write after it: this plan repeats only some of an earlier plan's writes (${listOf(done)}), or in another order. ` +
        (isInWorkflow
          ? 'Those are still in effect. Tell the user.'
          : 'Send it again without the steps that are done, or put "again": true on each step that must run once more.'),
    );
  }
}

/** A reply that only tries the `unknown` writes of the last one again belongs to that one, and gives them their outcome. */
function lastReplyThatWrote(calls: readonly CallRecord[]): CallRecord[] {
  let last: CallRecord[] = [];
  for (const reply of Map.groupBy(calls, ({ turn }) => turn).values()) {
    const tried = new Map(
      reply
        .filter((call) => !call.hasSteps && mayHaveTakenEffect(call) && !call.outcome!.repeatOf)
        .map((call) => [call.key, call]),
    );
    const mayHaveUndone = reply.some(
      ({ tool, outcome }) => outcome?.mayBePartial && last.some((call) => call.tool === tool),
    );
    if (tried.size === 0 && !mayHaveUndone) continue;
    const isOnlyRetry =
      !mayHaveUndone && last.filter(({ key }) => key !== undefined && tried.has(key)).length === tried.size;
    const settled = (call: CallRecord): CallRecord => ({
      ...call,
      ...pick(tried.get(call.key) ?? call, ['id', 'outcome']),
    });
    last = isOnlyRetry ? last.map(settled) : reply;
  }
  return last;
}

/** Where a plan may take up a series: at its start, at its last write or, if it was not finished, anywhere. */
function startsAmong(places: Place[]): Place[] {
  const late = places.findLast((place) => place.index > 0 && (isLast(place) || !place.series.isFinished));
  return [...places.filter(({ index }) => index === 0), ...(late ? [late] : [])];
}

/** False if it is known already that the writes after `step` are not these. */
function sendsAll(step: Step, reply: ReplyWrites, writes: readonly CallRecord[]): boolean {
  let matched = 0;
  for (const expected of writes.length > 0 ? reply.after(step) : []) {
    // In on, off, it would be wrong to answer "on" and then find that the condition of "off" is false.
    if (expected.isOpen && expected.step.tool === step.tool) return false;
    const before = matched;
    const most = expected.step.again ? matched : expected.isOpen ? writes.length : matched + 1;
    while (matched < most && mayBeSameWrite(expected, writes[matched]!)) matched++;
    if (matched === writes.length) break;
    if (matched === before && !expected.isOpen) return false;
  }
  return matched === writes.length;
}
