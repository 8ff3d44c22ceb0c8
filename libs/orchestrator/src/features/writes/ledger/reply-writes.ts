import type { ReplyGraph } from '../../../plan/compile/reply-graph.js';
import type { Expansion } from '../../../plan/evaluate/expand.js';
import { Filler } from '../../../plan/evaluate/filler.js';
import type { Reference } from '../../../plan/parse/references.js';
import { referencesOf } from '../../../plan/parse/template.js';
import { isWrite, type Step } from '../../../plan/step.js';
import { repair } from '../../../schema/arguments/repair.js';
import { callOf, type CallRecords, gaveResult } from '../../../types/call-record.js';
import { CallFailure } from '../../../types/errors.js';
import { filterKeys, type Json, type JsonObject } from '../../../util/json.js';
import { atOnce } from '../../../util/pace.js';

/** A write of the reply, as far as it is known before its turn comes. */
export interface ExpectedWrite {
  step: Step;
  /** Without those that rest on a result which is still to come. */
  args: JsonObject;

  /** Its `when` or `forEach` is still to be worked out, so it may make no call, or many. */
  isOpen: boolean;
}

/** The writes that one reply asks for, so that a call can be judged together with those beside and after it. */
export class ReplyWrites {
  private readonly expanded = new Map<string, Step[]>();
  /** The prerequisites that workflows and expansions have added to the graph. */
  private readonly later: Step[] = [];
  private readonly ofWorkflows: Step[] = [];

  constructor(
    private readonly graph: ReplyGraph,
    private readonly calls: CallRecords,
    private readonly maxValueBytes: number,
  ) {}

  /** All its writes are steps of the same plan. */
  get isOnePlan(): boolean {
    const plans = new Set(this.graph.steps.filter(mayWrite).map(({ plan }) => plan));
    return plans.size === 1 && !plans.has(undefined);
  }

  noteExpansion({ calls, rest, items }: Expansion): void {
    this.expanded.set(rest.id, items ? calls : [rest]);
    for (const step of calls) if (step.added) this.later.push(step);
  }

  noteWorkflow(steps: readonly Step[]): void {
    for (const step of steps) (step.added ? this.later : this.ofWorkflows).push(step);
  }

  /** As they were written. A workflow is one write. */
  *inOrder(): Generator<ExpectedWrite> {
    for (const step of this.writesAmong(this.graph.steps)) yield this.expect(step);
  }

  /** The writes whose turn has not come, with what is known of the arguments that they were sent with. */
  held(): Pick<ExpectedWrite, 'step' | 'args'>[] {
    const byId = new Map([...this.graph.steps, ...this.later].map((step) => [step.id, step]));
    const lentTo = ({ lenders }: Step): JsonObject[] =>
      lenders.flatMap((id) => byId.get(id) ?? []).flatMap((lender) => [...lentTo(lender), this.expect(lender).args]);
    const sentTo = (step: Step): JsonObject => ({
      ...filterKeys<Json>(Object.assign({}, ...lentTo(step)), (name) => step.tool!.lent.has(name)),
      ...this.expect(step).args,
    });
    return this.writesAmong([...this.graph.steps, ...this.ofWorkflows])
      .filter(({ id }) => !callOf(this.calls, id).args)
      .map((step) => ({ step, args: sentTo(step) }));
  }

  private writesAmong(steps: readonly Step[]): Step[] {
    return steps
      .filter(mayWrite)
      .flatMap((step) => this.expanded.get(step.id) ?? step)
      .filter(mayWrite);
  }

  private expect(step: Step): ExpectedWrite {
    const { spec, offered } = step.tool!;
    const { args, slots } = step.template;
    const open = new Set<unknown>(step.tool!.boundNames);
    for (const slot of slots) if (!referencesOf([slot]).every(this.isReadable)) open.add(slot.path[0]);
    const known = {
      args: filterKeys(args, (name) => !open.has(name)),
      slots: slots.filter(({ path }) => !open.has(path[0])),
    };
    const isOpen = step.control !== undefined;
    try {
      const filled = repair(
        atOnce(new Filler(step, this.calls, this.maxValueBytes).fill(known)).args,
        spec.parameters,
        offered,
      ).args;
      return { step, args: filled, isOpen };
    } catch (error) {
      // The step will fail for the same reason.
      if (!(error instanceof CallFailure)) throw error;
      return { step, args: {}, isOpen };
    }
  }

  /** A filter or a wildcard may take long, and this cannot be paused. */
  private readonly isReadable = ({ callId, source, path }: Reference): boolean =>
    (source === 'input' || gaveResult(this.calls.get(callId) ?? {})) && path.every(({ isSingular }) => isSingular);
}

const mayWrite = (step: Step): boolean =>
  isWrite(step) && !step.tool!.claimsToRead && step.faults.length === 0 && !step.skip;
