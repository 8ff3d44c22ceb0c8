import { invalidArguments } from '../../schema/arguments/problems.js';
import { parsePath } from '../../schema/path/parse.js';
import type { Tool } from '../../tools/tool.js';
import type { ToolFinder } from '../../tools/toolset.js';
import { EFFECTS } from '../../types/effects.js';
import { CallFailure } from '../../types/errors.js';
import type { Json, JsonObject } from '../../util/json.js';
import { listOf, quote } from '../../util/text.js';
import type { Operator } from '../evaluate/conditions.js';
import { type CallNames, whileResolving } from '../parse/references.js';
import { parseCallTemplate, parseTemplate } from '../parse/template.js';
import { type Control, isWrite, linkReferences, newStep, type Step } from '../step.js';
import { breakCycles } from './cycles.js';
import { Directory, type DirectoryContext, handleOf } from './directory.js';
import { Prerequisites, type Written } from './prerequisites.js';

export interface TurnContext extends DirectoryContext {
  /** What is left of `maxCalls`. */
  callsLeft: number;
}

/** A native call or a plan's step, as it was written. */
export interface CallRequest {
  id: string;
  toolName: string;
  args: JsonObject | CallFailure;
  providerCallId?: string;
  /** The plan that this is a step of. */
  plan?: { id: string };
  label?: string;
  /** The N of its `tool_N`. */
  nth?: number;
  after?: string[];
  forEach?: Json;
  when?: { op: Operator; operands: JsonObject }[];
  show?: string[];
  again?: boolean;
}

/** A step that was asked for, with the prerequisites that were added for it. */
export interface Compiled {
  request: CallRequest;
  step: Step;
  added: Step[];
  /** The calls whose written arguments can be checked now. For `when` and `forEach` they are copies, with the rules applied. */
  toCheck: Step[];
}

/** Turns the calls of one reply into steps with edges. Whatever is wrong with a call becomes a fault of its step. */
export function compile(requests: readonly CallRequest[], context: TurnContext): Compiled[] {
  const directory = new Directory(context);
  const written = declare(requests, directory, context.toolset);
  const prerequisites = new Prerequisites(directory, written, (name) => context.toolset.find(name) !== undefined);
  written.forEach((call, index) => {
    const names = directory.namesFor(call.entry);
    if (context.author.is === 'model') call.step.show = requests[index]!.show;
    readArguments(call, requests[index]!, names, directory);
    call.step.control = readControl(call, requests[index]!, names, () => prerequisites.later(call));
  });

  const compiled = written.map((call, index): Compiled => {
    const { step } = call;
    const request = requests[index]!;
    if (step.faults.length > 0) return { request, step, added: [], toCheck: step.tool?.links.length ? [] : [step] };
    if (step.control) return { request, step, added: [], toCheck: dryRunRules(step, step.control) };
    const added = prerequisites.expand(call);
    return { request, step, added, toCheck: step.faults.length ? [] : [...added, step] };
  });

  const steps = stepsOf(compiled);
  steps.forEach(linkReferences);
  if (steps.some(({ needs }) => needs.length > 0)) {
    const handles = new Map(written.map(({ step, entry }) => [step, `${handleOf(entry)} (${step.toolName})`]));
    breakCycles(steps, (step) => handles.get(step) ?? step.toolName);
  }
  return compiled;
}

export function stepsOf(compiled: readonly Compiled[]): Step[] {
  return compiled.flatMap(({ added, step }) => [...added, step]);
}

/** Applies the rules to a copy, to find their faults and the calls that they will wait for. */
function dryRunRules(step: Step, control: Control): Step[] {
  const copy = newStep({ id: step.id, toolName: step.toolName, tool: step.tool, template: step.template });
  const steps = [...control.rules().apply(copy), copy];
  const own = new Set(steps.map(({ id }) => id));
  for (const { id } of steps.flatMap(({ needs }) => needs)) if (!own.has(id)) step.after.push(id);
  step.faults.push(...copy.faults);
  return copy.faults.length ? [] : steps;
}

function declare(requests: readonly CallRequest[], directory: Directory, toolset: ToolFinder): Written[] {
  let knownTools: string | undefined;
  let writesSoFar = 0;
  return requests.map(({ id, toolName, providerCallId, label, plan, again, nth, forEach }) => {
    const tool = toolset.find(toolName);
    const step = newStep({
      id,
      toolName: tool?.spec.name ?? toolName,
      tool,
      providerCallId,
      label,
      plan: plan?.id,
      again,
    });
    if (!step.tool) {
      knownTools ??= listOf(
        toolset
          .suggestions()
          .slice(0, 50)
          .map(({ forModel }) => forModel.function.name),
      );
      step.faults.push(
        new CallFailure('unknown_tool', `Unknown tool ${quote(toolName)}. The tools are: ${knownTools}.`),
      );
    }
    const segment = plan ? `${plan.id}/${writesSoFar}` : '';
    if (plan && isWrite(step)) writesSoFar++;
    const entry = directory.add(step, { plan, nth, forEach: forEach !== undefined });
    return { step, entry, template: step.template, after: [], segment };
  });
}

function readControl(
  { step }: Written,
  { forEach, when = [] }: CallRequest,
  names: CallNames,
  rules: Control['rules'],
): Control | undefined {
  if (forEach === undefined && when.length === 0) return undefined;
  const onFault = (fault: CallFailure): void => void step.faults.push(fault);
  return {
    forEach:
      forEach === undefined ? undefined : parseTemplate({ list: forEach }, { ...names, item: 'unbound' }, onFault),
    when: when.map(({ op, operands }) => ({ op, operands: parseTemplate(operands, names, onFault) })),
    rules,
  };
}

function readArguments(call: Written, { args, after = [] }: CallRequest, names: CallNames, directory: Directory): void {
  const { step } = call;
  const { tool, faults } = step;
  for (const name of after) {
    try {
      call.after.push(whileResolving(`"after": ${quote(name)}`, () => names.resolve(name)));
    } catch (fault) {
      faults.push(fault as CallFailure);
    }
  }
  step.after = [...call.after];
  if (args instanceof CallFailure) return void faults.push(args);

  step.template = call.template = parseCallTemplate(args, tool, names, (fault) => faults.push(fault));
  if (!tool) return;

  const overridden = [...tool.boundNames].filter((name) => !tool.lent.has(name) && (args[name] ?? null) !== null);
  if (overridden.length > 0) {
    const message = `is filled in automatically and cannot be set (the fields are: ${listOf(Object.keys(tool.offered.properties ?? {}))})`;
    faults.push(invalidArguments(overridden.map((name) => ({ path: [name], message }))));
  }
  if (EFFECTS[tool.spec.effect].isSpeculative) inferReferences(call, tool, directory);
}

/** A read that lacks a required argument takes it from the one other call that returns a field of that name. */
function inferReferences({ template, entry }: Written, tool: Tool, directory: Directory): void {
  for (const parameter of tool.offered.required ?? []) {
    if (tool.lent.has(parameter) || (template.args[parameter] ?? null) !== null) continue;
    const source = directory.onlySourceOf(parameter, entry);
    if (!source) continue;
    const path = parsePath(`[${JSON.stringify(source.field)}]`);
    const text = `\${${handleOf(source.entry)}.result.${source.field}}`;
    template.slots.push({ path: [parameter], parts: [{ callId: source.entry.id, source: 'result', path, text }] });
  }
}
