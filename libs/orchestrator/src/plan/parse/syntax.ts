import {
  isJsonObject,
  isTooDeep,
  MAX_DEPTH,
  parseArguments,
  parseJson,
} from '../../schema/arguments/parse-arguments.js';
import { CallFailure } from '../../types/errors.js';
import type { Json, JsonObject } from '../../util/json.js';
import { cut, listOf, messageOf, quote } from '../../util/text.js';
import type { CallRequest } from '../compile/compile.js';
import { type Operator, OPERATORS } from '../evaluate/conditions.js';

export interface PlanCondition {
  left: unknown;
  op: Operator;
  right?: unknown;
}

export interface PlanStep {
  /** The name by which later steps refer to this one. */
  id?: string;
  tool: string;
  args?: Record<string, unknown>;
  /** A list, or a reference to one. The tool is called for each element, which is `${item}` in `args` and `when`. */
  forEach?: string | readonly unknown[];
  /** All must hold, or the step is skipped. */
  when?: readonly PlanCondition[];
  /** More steps to wait for. */
  after?: readonly string[];
  /** The fields of the result that go back to the model. Default: all. */
  show?: readonly string[];
  /** Runs a write even if it repeats one that the run has done. */
  again?: boolean;
}

export interface Plan {
  /** If a step does not succeed, the writes before it are undone. Only for a workflow, and for `runPlan()`. */
  atomic?: boolean;
  steps: readonly PlanStep[];
}

export interface ParsedPlan {
  requests: CallRequest[];
  faults: string[];
  isAtomic?: boolean;
}

type Report = (problem: string) => void;

const STEP_KEYS = ['id', 'tool', 'args', 'forEach', 'when', 'after', 'show', 'again'];
const MOST_SHOWN = 100;
const STEP_ID = /^[\p{L}\p{M}\p{N}_-]{1,100}$/u;

/** A plan as JSON: parsed from text, or copied from a program's object. */
export function planToJson(plan: unknown, maxBytes: number): { value: unknown } | { fault: string } {
  try {
    if (isTooDeep(plan)) return { fault: `The plan is nested more than ${MAX_DEPTH} levels deep, or holds itself.` };
    const text = typeof plan === 'string' ? plan : JSON.stringify(plan ?? null);
    if (Buffer.byteLength(text) > maxBytes) return { fault: `The plan is over the limit of ${maxBytes} bytes.` };
    // A program's long number has lost its digits already, and must not pass for one that was written out.
    return { value: typeof plan === 'string' ? parseJson(withoutFence(text)) : JSON.parse(text) };
  } catch (error) {
    return { fault: `The plan is not JSON: ${cut(messageOf(error).replace(/\s+/g, ' '), 200)}` };
  }
}

/** Checks the form of a plan. Steps with a fault are kept where they can be, so that later checks find the rest. */
export function parsePlan(value: unknown, planId: string, mostSteps: number, mayBeAtomic = false): ParsedPlan {
  const steps = isJsonObject(value) ? decoded(value.steps) : value;
  const refused = (fault: string): ParsedPlan => ({ requests: [], faults: [fault] });
  if (!Array.isArray(steps) || steps.length === 0) {
    return refused('A plan is {"steps":[{"id","tool","args"}, ...]}, with at least one step.');
  }
  if (steps.length > mostSteps) {
    return refused(`The plan has ${steps.length} steps, but this run may make ${mostSteps} more calls.`);
  }

  const reader = new StepReader(planId);
  const { steps: _steps, atomic = false, ...others } = isJsonObject(value) ? value : ({} as JsonObject);
  const keys = mayBeAtomic ? 'Its keys are "steps" and "atomic"' : 'Its only key is "steps"';
  for (const key of Object.keys(others)) reader.faults.push(`The plan has the key ${quote(key)}. ${keys}.`);
  if (atomic !== false && !mayBeAtomic)
    reader.faults.push('Only a workflow, or a plan that is given to runPlan(), can be "atomic". Remove that key.');
  else if (typeof atomic !== 'boolean') reader.faults.push('"atomic" must be true or false.');
  const isAtomic = mayBeAtomic && atomic === true;
  return { requests: steps.map((step) => reader.read(step)), faults: reader.faults, isAtomic };
}

/** Reads the steps of one plan, in order. */
export class StepReader {
  readonly faults: string[] = [];
  private readonly plan: { id: string };
  private readonly labels = new Set<string>();
  private count = 0;

  constructor(planId: string) {
    this.plan = { id: planId };
  }

  read(written: unknown): CallRequest {
    const index = this.count++;
    const step = isJsonObject(written) ? written : {};
    const report: Report = (problem) => void this.faults.push(`${describeStep(index, step.id)}: ${problem}`);
    if (step !== written) report('A step is an object such as {"id","tool","args"}.');
    else if (typeof step.tool !== 'string' || !step.tool) report('"tool" must be the name of a tool.');
    for (const key of Object.keys(step).filter((name) => !STEP_KEYS.includes(name))) {
      report(`${quote(key)} is not a key of a step. The keys are: ${listOf(STEP_KEYS)}.`);
    }
    return {
      id: `${this.plan.id}_${index + 1}`,
      plan: this.plan,
      label: this.readLabel(step.id, report),
      toolName: typeof step.tool === 'string' ? step.tool : '',
      args: readArgs(step.args),
      forEach: readList(step.forEach, report),
      when: [decoded(step.when) ?? []].flat().flatMap((condition) => readCondition(condition, report)),
      after: readNames(step.after, '"after" must be a list of step ids.', report),
      show: readShow(step.show, report),
      again: readAgain(step.again, report),
    };
  }

  private readLabel(id: unknown, report: Report): string | undefined {
    if (id === undefined || id === null) return undefined;
    const label = typeof id === 'number' ? String(id) : id;
    if (typeof label !== 'string' || !STEP_ID.test(label)) {
      report('"id" must be a name of letters, digits, _ and -, at most 100 long.');
    } else if (this.labels.has(label)) {
      report(`An earlier step has the id ${quote(label)}. Rename one.`);
    } else {
      this.labels.add(label);
      return label;
    }
    return undefined;
  }
}

export function describeStep(index: number, id: unknown): string {
  return typeof id === 'string' ? `Step ${index + 1} (${cut(id, 100)})` : `Step ${index + 1}`;
}

/** A plan that was copied from a chat often still has its Markdown fence. */
function withoutFence(text: string): string {
  return /^```(?:json)?\s([^]*)```$/i.exec(text.trim())?.[1] ?? text.trim();
}

/** Models send a list as JSON text, and an unused key as empty text. */
function decoded(value: Json | undefined): Json | undefined {
  if (typeof value !== 'string') return value;
  try {
    return /^\s*[[{]/.test(value) ? (parseJson(value) as Json) : value || undefined;
  } catch {
    return value;
  }
}

function readArgs(args: unknown): JsonObject | CallFailure {
  const value = typeof args === 'string' && !args.startsWith('${') ? parseArguments(args, false) : (args ?? {});
  if (value instanceof CallFailure || isJsonObject(value)) return value;
  return new CallFailure('invalid_arguments', '"args" must be an object that names each argument.');
}

function readList(written: Json | undefined, report: Report): Json | undefined {
  const list = decoded(written) ?? undefined;
  if (list === undefined || Array.isArray(list)) return list;
  if (typeof list === 'string' && /^\$\{.*\}$/s.test(list.trim())) return list.trim();
  report('"forEach" must be a list, or a reference to one such as "${orders.result}".');
  return [];
}

function readCondition(condition: Json, report: Report): NonNullable<CallRequest['when']> {
  const { op: written, ...operands } = isJsonObject(condition) ? condition : ({} as JsonObject);
  const op = OPERATORS.find(
    (name) =>
      name === written ||
      (typeof written === 'string' &&
        name ===
          written
            .toLowerCase()
            .replace(/^(?:===?|=)$/, '==')
            .replace('!==', '!=')),
  );
  const keys = Object.keys(operands).filter((key) => !(key === 'right' && op?.endsWith('empty') && !operands.right));
  if (op && keys.sort().join() === (op.endsWith('empty') ? 'left' : 'left,right')) return [{ op, operands }];
  report(
    `"when" must be a list of {"left","op","right"}, with no "right" for empty and not_empty. "op" is one of: ${listOf(OPERATORS)}.`,
  );
  return [];
}

function readShow(show: Json | undefined, report: Report): string[] | undefined {
  if (show === undefined || show === null || show === true) return undefined;
  const fields = readNames(show || [], '"show" must be a list of field names.', report);
  if (fields.length > MOST_SHOWN) report(`"show" may name at most ${MOST_SHOWN} fields.`);
  return fields.includes('*') ? undefined : fields;
}

function readAgain(again: Json | undefined, report: Report): boolean {
  const word = typeof again === 'string' ? again.toLowerCase() : JSON.stringify(again ?? false);
  if (!['true', 'false', ''].includes(word)) report('"again" must be true or false.');
  return word === 'true';
}

function readNames(value: Json | undefined, problem: string, report: Report): string[] {
  const names = [decoded(value) ?? []].flat();
  if (names.every((name) => typeof name === 'string' || typeof name === 'number')) return names.map(String);
  report(problem);
  return [];
}
