import type { CallFailure } from '../core/errors.js';
import type { LinkedTool } from './link.js';
import type { Template } from './template.js';

export interface Need {
  id: string;
  /** A `@DependsOn` without bindings: the other call must really be `ok`, and a fallback will not do. */
  isCheck?: boolean;
}

/** One call, with its edges. Ids come from the turn and the position, so compiling a reply again gives the same. */
export interface Step {
  id: string;
  toolName: string;
  /** Absent only if the step has a fault. */
  tool?: LinkedTool;
  /** The id that a plan gave it. */
  label?: string;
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
}

export function waitsFor(step: Step): string[] {
  if (step.faults.length > 0) return [];
  return [...new Set([...step.needs.map(({ id }) => id), ...step.gates, ...step.after])];
}

export function newStep(fields: Pick<Step, 'id' | 'toolName'> & Partial<Step>): Step {
  return { template: { args: {}, slots: [] }, needs: [], gates: [], after: [], lenders: [], faults: [], ...fields };
}

export function isWrite({ tool }: Step): boolean {
  return tool !== undefined && tool.spec.effect !== 'read';
}
