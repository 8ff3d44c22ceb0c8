import { CallFailure } from '../core/errors.js';
import type { JsonObject } from '../core/json.js';
import { invalidArguments } from '../core/problems.js';
import type { CallState } from '../core/run-state.js';
import { listOf, quote } from '../core/text.js';
import { breakCycles } from './cycles.js';
import { Directory, handleOf } from './directory.js';
import type { LinkedTool } from './link.js';
import { parsePath } from './path.js';
import { Prerequisites, type Written } from './prerequisites.js';
import { explained } from './references.js';
import { repair } from './repair.js';
import { isWrite, newStep, type Step } from './step.js';
import { mentionsReference, parseTemplate, referencesOf } from './template.js';

/** The tools that one run may use. */
export interface Catalog {
  find(name: string): LinkedTool | undefined;
  list(): LinkedTool[];
}

export interface TurnContext {
  turn: number;
  catalog: Catalog;
  /** The calls of earlier turns. */
  history: ReadonlyMap<string, CallState>;
  maxCalls: number;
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
  after?: string[];
}

/** A step that was asked for, with the prerequisites that were added for it. */
export interface Compiled {
  request: CallRequest;
  step: Step;
  added: Step[];
}

/** Turns the calls of one reply into steps with edges. Whatever is wrong with a call becomes a fault of its step. */
export function compile(requests: readonly CallRequest[], context: TurnContext): Compiled[] {
  const directory = new Directory(context.turn, context.history);
  const written = declare(requests, directory, context.catalog);
  written.forEach((call, index) => readArguments(call, requests[index]!, directory));

  const prerequisites = new Prerequisites(directory, written, (name) => context.catalog.find(name) !== undefined);
  const compiled = written.map((call, index) => ({
    request: requests[index]!,
    step: call.step,
    added: call.step.faults.length ? [] : prerequisites.expand(call),
  }));

  const steps = stepsOf(compiled);
  for (const step of steps) for (const { callId } of referencesOf(step.template.slots)) step.needs.push({ id: callId });
  if (steps.some(({ needs }) => needs.length > 0)) {
    const handles = new Map(written.map(({ step, entry }) => [step, `${handleOf(entry)} (${step.toolName})`]));
    breakCycles(steps, (step) => handles.get(step) ?? step.toolName);
  }
  return compiled;
}

export function stepsOf(compiled: readonly Compiled[]): Step[] {
  return compiled.flatMap(({ added, step }) => [...added, step]);
}

/** The steps to run: those past `maxCalls` are refused, and prerequisites that no sound step needs are dropped. */
export function withinLimit(steps: Step[], { history, maxCalls }: TurnContext): Step[] {
  const wanted = withoutUnneeded(steps);
  const excess = wanted.slice(Math.max(0, maxCalls - history.size));
  if (excess.length === 0) return wanted;
  const fault = new CallFailure(
    'too_many_calls',
    `This run has used its ${maxCalls} calls. Answer with what you have.`,
  );
  for (const step of excess) step.faults.push(fault);
  return withoutUnneeded(wanted);
}

function withoutUnneeded(steps: Step[]): Step[] {
  const needed = new Set<string>();
  const kept: Step[] = [];
  for (const step of steps.toReversed()) {
    if (step.added && !needed.has(step.id)) continue;
    kept.push(step);
    if (step.faults.length === 0) for (const { id } of step.needs) needed.add(id);
  }
  return kept.reverse();
}

function declare(requests: readonly CallRequest[], directory: Directory, catalog: Catalog): Written[] {
  let knownTools: string | undefined;
  let writesSoFar = 0;
  return requests.map(({ id, toolName, providerCallId, label, plan }) => {
    const step = newStep({ id, toolName, tool: catalog.find(toolName), providerCallId, label });
    if (!step.tool) {
      knownTools ??= listOf(catalog.list().map(({ spec }) => spec.name));
      step.faults.push(
        new CallFailure('unknown_tool', `Unknown tool ${quote(toolName)}. The tools are: ${knownTools}.`),
      );
    }
    const stretch = plan ? `${plan.id}/${writesSoFar}` : '';
    if (plan && isWrite(step)) writesSoFar++;
    return { step, entry: directory.add(step, plan), template: step.template, stretch };
  });
}

function readArguments(call: Written, { args, after = [] }: CallRequest, directory: Directory): void {
  const { step, entry } = call;
  const { tool, faults } = step;
  const names = directory.namesFor(entry);
  for (const name of after) {
    try {
      step.after.push(explained(`"after": ${quote(name)}`, () => names.resolve(name)));
    } catch (fault) {
      faults.push(fault as CallFailure);
    }
  }
  if (args instanceof CallFailure) return void faults.push(args);

  // A list sent as JSON text is decoded first, so that the references in it are found in their places.
  step.template = call.template = mentionsReference(args)
    ? parseTemplate(tool ? repair(args, tool.offered).args : args, names, (fault) => faults.push(fault))
    : { args, slots: [] };
  if (!tool) return;

  const overridden = [...tool.boundNames].filter((name) => !tool.lent.has(name) && (args[name] ?? null) !== null);
  if (overridden.length > 0) {
    const message = `is filled in automatically and cannot be set (the fields are: ${listOf(Object.keys(tool.offered.properties ?? {}))})`;
    faults.push(invalidArguments(overridden.map((name) => ({ path: [name], message }))));
  }
  if (tool.spec.effect === 'read') inferReferences(call, tool, directory);
}

/** A read that lacks a required argument takes it from the one other call that returns a field of that name. */
function inferReferences({ template, entry }: Written, tool: LinkedTool, directory: Directory): void {
  for (const parameter of tool.offered.required ?? []) {
    if (tool.lent.has(parameter) || (template.args[parameter] ?? null) !== null) continue;
    const source = directory.onlySourceOf(parameter, entry);
    if (!source) continue;
    const path = parsePath(`[${JSON.stringify(source.field)}]`);
    const text = `\${${handleOf(source.entry)}.result.${source.field}}`;
    template.slots.push({ path: [parameter], parts: [{ callId: source.entry.id, source: 'result', path, text }] });
  }
}
