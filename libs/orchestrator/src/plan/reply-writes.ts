import { callOf, type CallRecords, gaveResult } from '../core/call-record.js';
import { canonicalJson } from '../core/canonical-json.js';
import { CallFailure } from '../core/errors.js';
import { filterKeys, type Json, type JsonObject } from '../core/json.js';
import { atOnce } from '../core/pace.js';
import { bytesOf } from '../core/sizes.js';
import { repair } from '../schema/repair.js';
import { withSchemaDefaults } from '../schema/validated.js';
import type { Expansion } from './expand.js';
import { Filler } from './filler.js';
import type { Reference } from './references.js';
import type { ReplyGraph } from './reply-graph.js';
import { isWrite, type Step } from './step.js';
import { keyOfTemplate, referencesOf } from './template.js';

const MOST_COMPARED_BYTES = 4_000_000;

/** A write of the reply, as far as it is known before its turn comes. */
export interface ExpectedWrite {
  step: Step;
  /** Without those that rest on a result which is still to come. */
  args: JsonObject;
  hasAllArgs: boolean;
  /** Its `when` or `forEach` is still to be worked out, so it may make no call, or many. */
  isOpen: boolean;
}

/** The writes that one reply asks for, so that a call can be judged together with those beside and after it. */
export class ReplyWrites {
  /** In the order written, by their plan's id. Native calls have none. */
  private readonly byPlan: Map<string | undefined, Step[]>;
  private readonly expanded = new Map<string, Step[]>();
  private readonly added = new Set<Step>();
  private bytesLeft = MOST_COMPARED_BYTES;
  private counts?: Map<string, number>;
  private readonly keys = new Map<string, string>();

  constructor(
    private readonly graph: ReplyGraph,
    private readonly calls: CallRecords,
    private readonly maxValueBytes: number,
  ) {
    this.byPlan = Map.groupBy(graph.steps.filter(mayWrite), ({ plan }) => plan);
  }

  noteExpansion({ calls, rest, items }: Expansion): void {
    const writes = (items ? calls : [rest]).filter(mayWrite);
    this.expanded.set(rest.id, writes);
    for (const step of calls) if (step.added) this.added.add(step);
    if (this.counts && items) for (const step of writes) this.count(step);
  }

  noteWorkflow(id: string, steps: readonly Step[]): void {
    this.byPlan.set(id, steps.filter(mayWrite));
    for (const step of steps) if (step.added) this.added.add(step);
  }

  /** How often the reply is sure to ask for this write: in equal calls, or in copies of its plan. */
  timesAskedFor({ id, plan }: Step): number {
    const isAlone = this.graph.steps.length === 1 && this.expanded.size === 0;
    if (isAlone) return 1;
    const counts = this.counts ?? this.countAll();
    return Math.max(...[id, plan].map((name) => counts.get(this.keys.get(name!)!) ?? 1));
  }

  /** The writes that follow this one in its plan. */
  *after({ id, plan }: Step): Generator<ExpectedWrite> {
    let isPast = false;
    for (const step of this.stepsOf(plan)) {
      if (isPast) yield this.expect(step);
      isPast ||= step.id === id;
    }
  }

  native(): ExpectedWrite[] {
    return this.stepsOf(undefined).map((step) => this.expect(step));
  }

  /** The writes whose turn has not come, with what is known of the arguments that they were sent with. */
  held(): Pick<ExpectedWrite, 'step' | 'args'>[] {
    const byId = new Map([...this.graph.steps, ...this.added].map((step) => [step.id, step]));
    const lentTo = ({ lenders }: Step): JsonObject[] =>
      lenders.flatMap((id) => byId.get(id) ?? []).flatMap((lender) => [...lentTo(lender), this.expect(lender).args]);
    const sentTo = (step: Step): JsonObject => ({
      ...filterKeys<Json>(Object.assign({}, ...lentTo(step)), (name) => step.tool!.lent.has(name)),
      ...this.expect(step).args,
    });
    return [...this.byPlan.keys()]
      .flatMap((plan) => this.stepsOf(plan))
      .filter(({ id }) => !callOf(this.calls, id).args)
      .map((step) => ({ step, args: sentTo(step) }));
  }

  private stepsOf(plan: string | undefined): Step[] {
    return (this.byPlan.get(plan) ?? []).flatMap((step) => this.expanded.get(step.id) ?? step);
  }

  private countAll(): Map<string, number> {
    this.counts = new Map();
    for (const step of [...this.byPlan.values()].flat())
      for (const one of (step.control?.forEach && this.expanded.get(step.id)) || [step]) this.count(one);
    const plans = this.graph.parts.flatMap(({ call }) => ('plan' in call ? call : []));
    if (plans.length > 1) for (const { id, plan } of plans) this.add(id, canonicalJson(plan));
    return this.counts;
  }

  private count({ id, tool, template, control }: Step): void {
    // Comparing much more here would stall the process, so the rest are only counted as they come.
    const bytes = bytesOf(template.args, this.bytesLeft);
    if (control?.forEach || bytes > this.bytesLeft) return;
    this.bytesLeft -= bytes;
    const { spec, offered } = tool!;
    const args = withSchemaDefaults(template.args, offered, offered) as JsonObject;
    const conditions = control?.when.map(({ op, operands }) => op + keyOfTemplate(operands, {}));
    this.add(id, `${spec.name} ${keyOfTemplate({ ...template, args }, offered)} ${conditions?.join() ?? ''}`);
  }

  private add(id: string, key: string): void {
    this.keys.set(id, key);
    this.counts!.set(key, (this.counts!.get(key) ?? 0) + 1);
  }

  private expect(step: Step): ExpectedWrite {
    const { spec, offered, links } = step.tool!;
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
        atOnce(new Filler(this.calls, this.maxValueBytes).fill(known)).args,
        spec.parameters,
        offered,
      ).args;
      return { step, args: filled, hasAllArgs: open.size === 0 && !links.some(({ lends }) => lends), isOpen };
    } catch (error) {
      // The step will fail for the same reason.
      if (!(error instanceof CallFailure)) throw error;
      return { step, args: {}, hasAllArgs: false, isOpen };
    }
  }

  /** A filter or a wildcard may take long, and this cannot be paused. */
  private readonly isReadable = ({ callId, source, path }: Reference): boolean =>
    (source === 'input' || gaveResult(this.calls.get(callId) ?? {})) && path.every(({ isSingular }) => isSingular);
}

const mayWrite = (step: Step): boolean => isWrite(step) && step.faults.length === 0 && !step.skip;
