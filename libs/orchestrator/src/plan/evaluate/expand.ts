import { invalidArguments } from '../../schema/arguments/problems.js';
import { repair } from '../../schema/arguments/repair.js';
import { ONLY_EQUALITY } from '../../schema/path/probes.js';
import { callOf, type CallRecords, isTurnedDown } from '../../types/call-record.js';
import { CallFailure } from '../../types/errors.js';
import type { Limits } from '../../types/run.js';
import type { Json } from '../../util/json.js';
import type { Pausable } from '../../util/pace.js';
import type { RunBytes } from '../../util/run-bytes.js';
import { cut } from '../../util/text.js';
import { problemsOfLiterals } from '../compile/check.js';
import { referencesOf } from '../parse/template.js';
import { type Control, isWrite, type LateRules, linkReferences, newStep, type Step } from '../step.js';
import { FalseCondition, holds, testsOnlyEquality, withoutComposedText } from './conditions.js';
import { Filler } from './filler.js';
import { notesOnNothing } from './what-references-give.js';

export interface Expansion {
  /** The new calls, each after those that it needs. */
  calls: Step[];
  /** Takes the step's place, under its id. */
  rest: Step;
  items?: Json[];
}

/** How far the run has got. */
interface Progress {
  calls: CallRecords;
  callCount: number;
  bytes: RunBytes;
}

/** Works out a step's `when` and `forEach`, once its dependencies have settled. */
export function* expand(
  step: Step,
  control: Control,
  state: Progress,
  limits: Limits,
): Pausable<Expansion | FalseCondition> {
  const rules = control.rules();
  const expander = new Expander(step, control, rules, state, limits);
  const expansion = yield* control.forEach ? expander.forEachElement() : expander.ifConditionsHold();
  if (expansion instanceof FalseCondition) return expansion;
  expander.checkRoomFor(expansion.calls.length - (expansion.items ? 1 : 0));
  if (expansion.calls.every(({ faults }) => faults.length === 0)) rules.commit();
  return expansion;
}

class Expander {
  private readonly filler: Filler;

  constructor(
    private readonly step: Step,
    private readonly control: Control,
    private readonly rules: LateRules,
    private readonly state: Progress,
    private readonly limits: Limits,
  ) {
    this.filler = new Filler(step, state.calls, limits.maxValueBytes);
  }

  *ifConditionsHold(): Pausable<Expansion | FalseCondition> {
    const skip = yield* this.firstFalseCondition();
    if (skip) return skip;
    const rest: Step = { ...this.step, control: undefined, needs: [...this.step.needs], lenders: [], faults: [] };
    const calls = this.rules.apply(rest);
    calls.forEach(linkReferences);
    return { calls, rest };
  }

  *forEachElement(): Pausable<Expansion> {
    const { step, state, control } = this;
    // Only an optional argument of a workflow can be left out.
    const { list = [] } = (yield* this.filler.fill(control.forEach!, null, 'list')).args;
    if (!Array.isArray(list)) {
      const found = this.filler.hidden.hasAny ? 'another kind of value' : cut(JSON.stringify(list) ?? 'nothing', 200);
      throw new CallFailure(
        'invalid_reference',
        `"forEach" needs a list, but got ${found}. Refer to a list inside it.`,
      );
    }
    this.checkRoomFor(list.length - 1);
    const record = callOf(state.calls, step.id);
    if (list.length === 0 && !notesOnNothing.has(record))
      notesOnNothing.set(record, 'Its list was empty, so it made no call.');

    let elements: Step[][] = [];
    let bytes = 0;
    for (const [index, item] of list.entries()) {
      elements.push(yield* this.callsFor(item, index));
      if (!this.wasExpanded) state.bytes.checkRoomFor((bytes += elements[index]!.at(-1)!.template.ownBytes ?? 0));
      yield;
    }
    const invalid = elements.findIndex((calls) => calls.at(-1)!.faults.length > 0);
    if (invalid >= 0) elements = elements.map((calls) => [withheld(calls.at(-1)!, invalid)]);
    else if (isWrite(step)) chain(elements, state.calls);

    const after = elements.map((calls) => calls.at(-1)!.id);
    // Through `repair`, the numbers of a written list become JSON again.
    const isFromResult = control.forEach!.slots[0]?.path.length === 1;
    const items = isFromResult ? list : (JSON.parse(JSON.stringify(repair({ list }, {}).args.list)) as Json[]);
    return { calls: elements.flat(), rest: { ...step, control: undefined, joins: true, gates: [], after }, items };
  }

  /** A step that was expanded before the run was resumed has its room already. */
  private get wasExpanded(): boolean {
    const { items, children } = callOf(this.state.calls, this.step.id);
    return !!(items ?? children);
  }

  checkRoomFor(more: number): void {
    const left = Math.max(0, this.limits.maxCalls - this.state.callCount);
    if (more <= left || this.wasExpanded) return;
    throw new CallFailure(
      'too_many_calls',
      `This step needs ${more + 1} calls, but the run has room for ${left + 1}. None ran.`,
    );
  }

  /** In order and no further than the first false one, so that a condition can guard the next one's path. */
  private *firstFalseCondition(item?: Json): Pausable<FalseCondition | undefined> {
    for (const { op, operands } of this.control.when) {
      const { left = null, right = null } = (yield* this.filler.fill(operands, item, 'condition')).args;
      const { isPrivate } = referencesOf(operands.slots)[0] ?? {};
      if (isPrivate && !testsOnlyEquality(op, left, right) && isPrivate([left, right].map(withoutComposedText) as Json))
        throw new CallFailure('invalid_condition', `Cannot evaluate "when": ${ONLY_EQUALITY}.`);
      if (!holds(op, left, right, this.filler.hidden.hasAny)) return new FalseCondition(op, left, right);
    }
    return undefined;
  }

  /** The element's prerequisites, and then its call. */
  private *callsFor(item: Json, index: number): Pausable<Step[]> {
    const { id, toolName, tool, label, plan, again, needs, template } = this.step;
    const call = newStep({
      id: `${id}_i${index}`,
      toolName,
      tool,
      label,
      plan,
      again,
      needs: [...needs],
      element: { of: id, index },
    });
    try {
      const skip = yield* this.firstFalseCondition(item);
      if (skip) return [{ ...call, skip }];
      const { args, ownBytes } = yield* this.filler.fill(template, item);
      call.template = { args, ownBytes, slots: [] };
      const calls = [...this.rules.apply(call), call];
      const problems = call.faults.length ? [] : calls.flatMap(problemsOfLiterals);
      if (problems.length === 0) return calls;
      const { hidden } = this.filler;
      const { code, message } = invalidArguments(problems, hidden.hasAny);
      throw new CallFailure(code, hidden.takeOutOf(message, item));
    } catch (error) {
      if (!(error instanceof CallFailure)) throw error;
      return [{ ...call, faults: [error] }];
    }
  }
}

/** If one element is invalid, none starts. */
function withheld({ id, toolName, tool, label, plan, element, template, faults, skip }: Step, invalid: number): Step {
  skip ??= new CallFailure('dependency_failed', `Not run, because element ${invalid} is invalid.`);
  return newStep({ id, toolName, tool, label, plan, element, template, faults, skip });
}

/** Writes go one by one, and stop at the first that is tried and does not succeed. */
function chain(elements: Step[][], records: CallRecords): void {
  const willRun = ({ id, skip }: Step): boolean => !skip && !(records.has(id) && isTurnedDown(callOf(records, id)));
  const running = elements.filter((calls) => willRun(calls.at(-1)!));
  for (const [index, calls] of running.entries()) {
    const previous = running[index - 1]?.at(-1);
    if (previous) for (const call of calls) call.gates = [previous.id];
  }
}
