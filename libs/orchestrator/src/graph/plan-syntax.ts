import { CallFailure } from '../core/errors.js';
import type { JsonObject } from '../core/json.js';
import { cut, listOf, messageOf, quote } from '../core/text.js';
import type { CallRequest } from './compile.js';
import { isJsonObject, isTooDeep, MAX_DEPTH, parseArguments, parseJson } from './parse-arguments.js';

export interface PlanStep {
  /** The name by which later steps refer to this one. */
  id?: string;
  tool: string;
  args?: Record<string, unknown>;
  /** More steps to wait for. */
  after?: readonly string[];
}

export interface Plan {
  steps: readonly PlanStep[];
}

export interface ParsedPlan {
  requests: CallRequest[];
  faults: string[];
}

const STEP_KEYS = ['id', 'tool', 'args', 'after'];
const STEP_ID = /^[\p{L}\p{M}\p{N}_-]{1,100}$/u;

/** A plan as JSON: parsed from text, or copied from a program's object. */
export function planToJson(plan: unknown, maxBytes: number): { value: unknown } | { fault: string } {
  try {
    if (isTooDeep(plan)) return { fault: `The plan is nested more than ${MAX_DEPTH} levels deep, or holds itself.` };
    const text = typeof plan === 'string' ? plan : JSON.stringify(plan ?? null);
    if (Buffer.byteLength(text) > maxBytes) return { fault: `The plan is over the limit of ${maxBytes} bytes.` };
    return { value: typeof plan === 'string' ? parseJson(text) : JSON.parse(text) };
  } catch (error) {
    return { fault: `The plan is not JSON: ${cut(messageOf(error), 200)}` };
  }
}

/** Checks the form of a plan. Steps with a fault are kept where they can be, so that later checks find the rest. */
export function parsePlan(value: unknown, planId: string, mostSteps: number): ParsedPlan {
  const steps = Array.isArray(value) ? value : isJsonObject(value) ? value.steps : undefined;
  if (!Array.isArray(steps) || steps.length === 0) {
    return { requests: [], faults: ['A plan is {"steps":[{"id","tool","args"}, ...]}, with at least one step.'] };
  }
  if (steps.length > mostSteps) {
    return {
      requests: [],
      faults: [`The plan has ${steps.length} steps, but this run may make ${mostSteps} more calls.`],
    };
  }

  const faults = Object.keys(isJsonObject(value) ? value : {})
    .filter((key) => key !== 'steps')
    .map((key) => `The plan has the key ${quote(key)}. Its only key is "steps".`);
  const plan = { id: planId };
  const labels = new Set<string>();
  const requests = steps.map((written: unknown, index): CallRequest => {
    const step = isJsonObject(written) ? written : {};
    const report = (problem: string): void => void faults.push(`${describeStep(index, step.id)}: ${problem}`);
    if (step !== written) report('A step is an object such as {"id","tool","args"}.');
    else if (typeof step.tool !== 'string') report('"tool" must be the name of a tool.');
    for (const key of Object.keys(step).filter((name) => !STEP_KEYS.includes(name))) {
      report(`${quote(key)} is not supported in a step. The keys are: ${listOf(STEP_KEYS)}.`);
    }
    return {
      id: `${planId}_${index + 1}`,
      plan,
      label: readLabel(step.id, labels, report),
      toolName: typeof step.tool === 'string' ? step.tool : '',
      args: readArgs(step.args),
      after: readNames(step.after, '"after" must be a list of step ids.', report),
    };
  });
  return { requests, faults };
}

export function describeStep(index: number, id: unknown): string {
  return typeof id === 'string' ? `Step ${index + 1} (${cut(id, 100)})` : `Step ${index + 1}`;
}

type Report = (problem: string) => void;

function readLabel(id: unknown, taken: Set<string>, report: Report): string | undefined {
  if (id === undefined || id === null) return undefined;
  const label = typeof id === 'number' ? String(id) : id;
  if (typeof label !== 'string' || !STEP_ID.test(label)) {
    report('"id" must be a name of letters, digits, _ and -, at most 100 long.');
  } else if (taken.has(label)) {
    report(`An earlier step has the id ${quote(label)}. Rename one.`);
  } else {
    taken.add(label);
    return label;
  }
  return undefined;
}

function readArgs(args: unknown): JsonObject | CallFailure {
  if (typeof args === 'string') return parseArguments(args, false);
  const value = args ?? {};
  return isJsonObject(value) ? value : new CallFailure('invalid_arguments', '"args" must be an object.');
}

function readNames(value: unknown, problem: string, report: Report): string[] {
  const names = [value ?? []].flat();
  if (names.every((name) => typeof name === 'string' || typeof name === 'number')) return names.map(String);
  report(problem);
  return [];
}
