import { didItsJob } from '../../../plan/evaluate/inputs.js';
import {
  ancestorsOf,
  type CallRecord,
  type CallRecords,
  type Fingerprints,
  stepsOfWorkflow,
  withChildren,
} from '../../../types/call-record.js';
import { EFFECTS } from '../../../types/effects.js';
import { lateUndosIn } from '../../workflow/late-undo.js';
import { writesMadeBy } from '../../workflow/outcome.js';
import { WriteIndex } from './sameness.js';
import { isJudgedWrite } from './unknown-writes.js';

/** A workflow's call in an earlier turn or run, with all the calls of that run. */
export interface Try {
  workflow: CallRecord;
  calls: CallRecords;
}

const writesOf = ({ workflow }: Try): CallRecord[] => writesMadeBy(stepsOfWorkflow(workflow)).filter(isJudgedWrite);

/** A write that a later run has gone on from is in both runs. */
export const originOf = ({ outcome, key }: CallRecord): string => outcome!.repeatOf ?? key!;

/** Someone must first find out what became of one of its writes, or mend an undo that failed. */
export function needsAPerson(one: Try): boolean {
  return writesOf(one).some(
    ({ outcome, undo, effect }) =>
      outcome!.status === 'unknown' ||
      (outcome!.mayBePartial && !EFFECTS[effect].isIdempotent) ||
      (undo && undo.outcome?.status !== 'ok'),
  );
}

export function isBeingUndone({ workflow, calls }: Try): boolean {
  const family = [...withChildren([workflow]), ...ancestorsOf(workflow, calls)];
  return lateUndosIn(calls).some((plan) => family.includes(plan.workflow!));
}

export const unknownStepsOf = (one: Try): CallRecord[] =>
  writesMadeBy(stepsOfWorkflow(one.workflow)).filter(({ outcome }) => outcome!.status === 'unknown');

/** A write's place in a workflow's call. One of a `forEach` has none, since the list may differ in the next try. */
function placeOf(call: CallRecord, { workflow, calls }: Try): string | undefined {
  const between = [call, ...ancestorsOf(call, calls)].filter(({ id }) => id.length > workflow.id.length);
  return between.some(({ element }) => element) ? undefined : call.id.slice(workflow.id.length);
}

/** The writes that a workflow's unfinished tries have left in effect, from which the next try goes on. */
export class LeftWrites {
  private readonly writes = new WriteIndex<CallRecord>();
  private readonly places = new Set<string | undefined>();

  /** `tries` are oldest first. */
  constructor(tries: readonly Try[]) {
    const origins = new Set<string>();
    for (const one of tries.slice(tries.findLastIndex(({ workflow }) => didItsJob(workflow)) + 1)) {
      for (const write of writesOf(one)) {
        const isInEffect = write.outcome!.status === 'ok' && (!write.undo || write.undo.outcome?.status === 'failed');
        if (!isInEffect || origins.has(originOf(write))) continue;
        origins.add(originOf(write));
        this.writes.add(write);
        this.places.add(placeOf(write, one));
      }
    }
    this.places.delete(undefined);
  }

  /** The write that answers this step. Each answers only one. */
  take(step: Fingerprints): CallRecord | undefined {
    const [write] = this.writes.sameAs(step);
    if (write) this.writes.delete(write);
    return write;
  }

  /** An earlier try has made this step's write, with whatever arguments. */
  hasPlaceOf(step: CallRecord, now: Try): boolean {
    return this.places.has(placeOf(step, now));
  }
}
