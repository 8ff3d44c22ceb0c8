import type { Tool } from '../tools/tool.js';
import { EFFECTS } from '../types/effects.js';
import type { CallFailure } from '../types/errors.js';
import type { Call } from '../types/run.js';
import type { Condition } from './evaluate/conditions.js';
import type { Reference } from './parse/references.js';
import { referencesOf, type Template } from './parse/template.js';

export interface Need {
  id: string;
  /** A `@DependsOn` without bindings: the other call must really be `ok`, and a fallback will not do. */
  isCheck?: boolean;
  /** It reads the `.items` of a `forEach`, which are there however its calls ended. */
  isItems?: boolean;
}

/** Applies `@DependsOn` to calls whose existence is known only at run time. */
export interface LateRules {
  /** Returns the steps that were added for this one. */
  apply(step: Step): Step[];
  /** Lets later steps share what was added. Call it only if those steps will really be scheduled. */
  commit(): void;
}

/** A step's `forEach` and `when`, which wait for results. */
export interface Control {
  /** The list is its `list` argument. */
  forEach?: Template;
  when: Condition[];
  rules(): LateRules;
}

/** One call, with its edges. Ids come from the turn and the position, so compiling a reply again gives the same. */
export interface Step {
  id: string;
  toolName: string;
  /** Absent only if the step has a fault. */
  tool?: Tool;
  /** The id that a plan gave it. */
  label?: string;
  /** The id of its plan. */
  plan?: string;
  /** It runs even if it repeats a write that is done. */
  again?: boolean;
  /** The fields of its result that a model is shown. */
  show?: string[];
  providerCallId?: string;
  added?: true;
  template: Template;
  /** Calls whose values this one uses. */
  needs: Need[];
  /** The steps before a plan's write. Each must have given a result. */
  gates: string[];
  /** Order only. */
  after: string[];
  /** The calls that were given this one's lent arguments. */
  lenders: string[];
  /** Found while compiling. Such a step waits for nothing, and fails. */
  faults: CallFailure[];
  /** Why the step is skipped when its turn comes. */
  skip?: CallFailure;
  control?: Control;
  element?: Call['element'];
  /** What is left of a `forEach` or a workflow after its expansion: it waits for the calls, and sums them up. */
  joins?: true;
  inAtomicPlan?: true;
}

export function waitsFor(step: Step): string[] {
  if (step.faults.length > 0 || step.needs.length + step.gates.length + step.after.length === 0) return [];
  return [...new Set([...step.needs.map(({ id }) => id), ...step.gates, ...step.after])];
}

export function newStep(fields: Pick<Step, 'id' | 'toolName'> & Partial<Step>): Step {
  return { template: { args: {}, slots: [] }, needs: [], gates: [], after: [], lenders: [], faults: [], ...fields };
}

export function isWrite({ tool }: Step): boolean {
  return tool !== undefined && EFFECTS[tool.spec.effect].isWrite;
}

export function referencesIn({ template, control }: Step): Reference[] {
  if (!control) return referencesOf(template.slots);
  const templates = [template, control.forEach ?? [], control.when.map(({ operands }) => operands)].flat();
  return templates.flatMap(({ slots }) => referencesOf(slots));
}

/** Adds an edge for each reference in the step. */
export function linkReferences(step: Step): void {
  const { needs } = step;
  for (const { callId, source } of referencesIn(step))
    if (source !== 'item' && source !== 'input') needs.push({ id: callId, isItems: source === 'items' });
}

/** Its calls may have to wait for a rate limit or a concurrency pool. */
export function hasLimit({ tool }: Step): boolean {
  return (tool?.policy.rateLimit ?? tool?.policy.concurrency) !== undefined;
}
