import { invalidArguments } from '../../schema/arguments/problems.js';
import { repair } from '../../schema/arguments/repair.js';
import type { Problem } from '../../schema/validator.js';
import type { Tool } from '../../tools/tool.js';
import { EFFECTS } from '../../types/effects.js';
import { CallFailure } from '../../types/errors.js';
import { deepCopy, type JsonObject, type Path } from '../../util/json.js';
import { bytesOf, LARGE_BYTES } from '../../util/sizes.js';
import { describeStep } from '../parse/syntax.js';
import { isWrite, type Step } from '../step.js';
import type { Compiled } from './compile.js';

/** Everything that can be known to be wrong with a plan's steps before any of them runs. */
export function faultsOfPlan(plan: readonly Compiled[]): string[] {
  return plan.flatMap(({ request, step, toCheck }, index) => {
    // A step without a tool's name has been reported already.
    const faults = request.toolName ? step.faults.map(({ message }) => message) : [];
    const problems = request.args instanceof CallFailure ? [] : toCheck.flatMap(problemsOfLiterals);
    if (problems.length > 0) faults.push(invalidArguments(problems).message);
    if (request.label === 'item' && plan.some((other) => other.step.control?.forEach)) {
      faults.push('"item" is the current element of a forEach. Choose another id.');
    }
    return faults.map((fault) => `${describeStep(index, request.label)}: ${fault}`);
  });
}

/** Validates what is written out, and passes over whatever depends on a value that is still to come. */
export function problemsOfLiterals({ tool, template }: Pick<Step, 'tool' | 'template'>): Problem[] {
  if (!tool) return [];
  const pending = new Set(template.slots.map(({ path }) => keyOfPath(path)));
  const containers = new Set(template.slots.flatMap(({ path }) => prefixesOf(path)));
  const isPending = (path: Path): boolean => prefixesOf(path).some((prefix) => pending.has(prefix));

  const { args, problems } = repair(template.args, tool.spec.parameters, tool.offered);
  const structural = problems.filter(({ path }) => !isPending(path));
  if (structural.length > 0) return structural;
  return previewProblems(tool, args).filter(
    ({ path, crossField }) => !isPending(path) && !containers.has(keyOfPath(path)) && !(crossField && pending.size),
  );
}

function previewProblems({ validator }: Tool, args: JsonObject): Problem[] {
  try {
    // A large value is shared with other calls, and a transform may change what it is given.
    return validator.preview(bytesOf(args, LARGE_BYTES) < LARGE_BYTES ? args : deepCopy(args));
  } catch {
    // A transform may trip over a reference that is not filled in yet. The real call validates again.
    return [];
  }
}

const keyOfPath = (path: Path): string => JSON.stringify(path.map(String));
const prefixesOf = (path: Path): string[] =>
  Array.from({ length: path.length + 1 }, (_, end) => keyOfPath(path.slice(0, end)));

/**
 * Makes a plan behave as if it ran in the order listed, while its reads still overlap. A write names only the steps
 * since the write before it, which vouches for the rest, so the edges grow no faster than the plan.
 */
export function orderWrites(steps: readonly Step[], isAtomic = false): void {
  let lastWrite: string | undefined;
  let sinceLastWrite: string[] = [];
  for (const step of steps) {
    if (isWrite(step)) {
      // This write does not vouch for a step whose `.items` it reads, so the next one must look at that again.
      const excused = new Set(step.needs.flatMap(({ id, isItems }) => (isItems && !isAtomic ? [id] : [])));
      step.gates = sinceLastWrite.filter((id) => !excused.has(id));
      lastWrite = step.id;
      sinceLastWrite = sinceLastWrite.filter((id) => excused.has(id));
    } else if (lastWrite) {
      step.after.push(lastWrite);
    }
    sinceLastWrite.push(step.id);
  }
}

/** A write that anything can follow must have an undo. That goes for the steps of the workflows among these too. */
export function missingUndos(plan: readonly Compiled[]): string[] {
  return plan.flatMap(({ request, step }, index) => {
    const isFollowed = index < plan.length - 1 || request.forEach !== undefined;
    return (step.tool ? writesWithoutUndo(step.tool, isFollowed) : []).map(
      (name) =>
        `${describeStep(index, request.label)}: the plan is atomic, and ${name} has no undo. ` +
        'Give it one with @Undo(), or make it the last step, without a forEach.',
    );
  });
}

function writesWithoutUndo({ spec, undo, workflow, stepTools = [] }: Tool, isFollowed: boolean): string[] {
  if (!workflow) return isFollowed && !undo && EFFECTS[spec.effect].isWrite ? [spec.name] : [];
  const hasNext = (index: number): boolean => index < stepTools.length - 1 || workflow.endsInForEach;
  return [...new Set(stepTools.flatMap((tool, index) => writesWithoutUndo(tool, isFollowed || hasNext(index))))];
}
