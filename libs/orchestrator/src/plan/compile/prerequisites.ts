import { createHash } from 'node:crypto';
import { invalidArguments } from '../../schema/arguments/problems.js';
import { canBeAdded, fieldNamesOf, type Link } from '../../tools/depends-on.js';
import type { Tool } from '../../tools/tool.js';
import { CallFailure } from '../../types/errors.js';
import { filterKeys } from '../../util/json.js';
import { listOf } from '../../util/text.js';
import { keyOfTemplate, type Template } from '../parse/template.js';
import { isWrite, type LateRules, newStep, type Step } from '../step.js';
import { type Directory, type Entry, handleOf } from './directory.js';

/** A call as it was written, before its `@DependsOn` rules are applied. */
export interface Written {
  step: Step;
  entry: Entry;
  template: Template;
  after: string[];
  /** Calls share a prerequisite only within one segment: the native calls of a reply, or a plan between two writes. */
  segment: string;
  /** Set when the rules are applied at run time: what was added so far, and is not yet shared with other steps. */
  late?: Map<string, Step>;
}

/** Applies `@DependsOn`: finds or adds the call behind each rule, and turns the bindings into references to it. */
export class Prerequisites {
  /** `position` is that of the call that it was added for. */
  private readonly shared = new Map<string, { step: Step; position: number }>();
  private readonly writtenById = new Map<string, Written>();
  private readonly indexedTools = new Set<string>();
  private readonly ownCalls = new Map<string, Written>();

  constructor(
    private readonly directory: Directory,
    private readonly written: readonly Written[],
    private readonly isPermitted: (tool: string) => boolean,
  ) {
    for (const call of written) this.writtenById.set(call.step.id, call);
  }

  /** Returns the steps that were added for this call, each before those that need it. */
  expand(call: Written): Step[] {
    const added: Step[] = [];
    this.applyRules(call.step, call, added);
    return added;
  }

  /** The rules of a step with `when` or `forEach`, whose prerequisites must not run unless it does. */
  later(call: Written): LateRules {
    const late = new Map<string, Step>();
    return {
      apply: (step) => {
        // Each element of a write is a write of its own, so nothing that was read before it serves the next.
        const segment = isWrite(step) && step.element?.index ? `${call.segment}/${step.id}` : call.segment;
        const added: Step[] = [];
        this.applyRules(step, { ...call, segment, late }, added);
        return added;
      },
      commit: () => late.forEach((step, key) => this.shared.set(key, { step, position: -1 })),
    };
  }

  private applyRules(step: Step, origin: Written, added: Step[]): void {
    const { tool, template } = step;
    if (!tool?.spec.dependsOn.length) return;
    if (tool.missing) return void step.faults.push(unavailable(tool, tool.missing));
    step.template = only(template, (name) => !tool.lent.has(name));

    for (const link of tool.links) {
      const found = link.lends
        ? this.findLender(link, template, origin, added)
        : this.findEarlier(link, tool, origin, added);
      if (found instanceof CallFailure) {
        step.faults.push(found);
        continue;
      }
      const isCheck = link.bindings.length === 0;
      const source = isCheck ? undefined : this.directory.entryOf(found[0]!);
      if (source?.forEach) step.faults.push(several(link.tool, [source]));
      for (const id of found) step.needs.push({ id, isCheck });
      if (link.lends) step.lenders.push(found[0]!);
      for (const { parameter, ...binding } of link.bindings) {
        step.template.slots.push({ path: [parameter], parts: [{ ...binding, callId: found[0]! }] });
      }
    }
  }

  private findLender({ tool }: Link, template: Template, origin: Written, added: Step[]): string[] | CallFailure {
    const fields = fieldNamesOf(tool.offered);
    const lent = only(template, (name) => fields.includes(name) && template.args[name] !== null);
    const given = Object.keys(lent.args);
    const missing = (tool.offered.required ?? []).filter((name) => !given.includes(name));
    const picked = this.pickedBy(origin, tool).filter((id) => this.writtenById.has(id));
    if (missing.length === 0 && (given.length > 0 || picked.length === 0))
      return this.shareOrAdd(tool, lent, origin, added);

    const calls = picked.length
      ? picked
      : this.directory.callsInReply(tool.spec.name, origin.entry, 2).map(({ id }) => id);
    if (calls.length === 1) {
      const theirs = only(this.writtenById.get(calls[0]!)!.template, (name) => given.includes(name));
      if (keyOfCall(tool, theirs) === keyOfCall(tool, lent)) return calls;
    }
    // What is missing may belong to a tool further up the chain, which the model did call.
    if (calls.length === 0 && missing.every((name) => tool.lent.has(name)))
      return this.shareOrAdd(tool, lent, origin, added);
    if (missing.length === 0)
      return several(
        tool,
        calls.map((id) => this.writtenById.get(id)!.entry),
      );
    return invalidArguments(missing.map((name) => ({ path: [name], message: 'is required' })));
  }

  private findEarlier(link: Link, dependant: Tool, origin: Written, added: Step[]): string[] | CallFailure {
    const { tool, bindings } = link;
    const { name } = tool.spec;
    const picked = bindings.length ? this.pickedBy(origin, tool) : [];
    if (picked.length === 1) return picked;

    let calls = this.directory.callsInReply(name, origin.entry);
    if (calls.length === 0) calls = this.directory.callsInLatestTurn(name);
    if (calls.length > 1 && bindings.length) return several(tool, calls);
    if (calls.length > 0) return calls.map(({ id }) => id);
    if (!this.isPermitted(name)) return unavailable(dependant, name);
    if (canBeAdded(tool)) return this.shareOrAdd(tool, { args: {}, slots: [] }, origin, added);
    return new CallFailure('dependency_missing', `${dependant.spec.name} needs ${name}. Call ${name} first.`);
  }

  private pickedBy({ after }: Written, tool: Tool): string[] {
    return after.filter((id) => this.directory.entryOf(id)?.tool === tool.spec.name);
  }

  private shareOrAdd(tool: Tool, template: Template, origin: Written, added: Step[]): string[] | CallFailure {
    const toolName = tool.spec.name;
    if (!this.isPermitted(toolName)) return unavailable(origin.step.tool!, toolName);
    const key = `${origin.segment}\n${keyOfCall(tool, template)}`;
    const existing = this.addedBefore(key, origin) ?? this.ownCall(tool, key, origin);
    if (existing) return [existing.id];

    const step = newStep({ id: '', toolName, tool, added: true, template, after: [...origin.after] });
    this.applyRules(step, origin, added);
    if (step.faults[0]) return step.faults[0];
    // Steps expand in any order, so a late prerequisite is named for what it is and not for who needed it first.
    step.id = origin.late
      ? `pre_${createHash('sha256').update(key).digest('hex').slice(0, 16)}`
      : `${origin.step.id}_pre${added.length + 1}`;
    added.push(step);
    if (origin.late) origin.late.set(key, step);
    else this.shared.set(key, { step, position: origin.entry.position! });
    return [step.id];
  }

  /** One that was added for a later step may be waiting for this one. */
  private addedBefore(key: string, { late, entry }: Written): Step | undefined {
    const found = this.shared.get(key);
    return found && found.position <= entry.position! ? found.step : late?.get(key);
  }

  /** The model's own call with these arguments. A plan's later step serves only if nothing holds it back. */
  private ownCall(tool: Tool, key: string, origin: Written): Step | undefined {
    if (!this.indexedTools.has(tool.spec.name)) {
      this.indexedTools.add(tool.spec.name);
      for (const call of this.written.toReversed()) {
        if (call.step.tool === tool && !call.step.control)
          this.ownCalls.set(`${call.segment}\n${keyOfCall(tool, call.template)}`, call);
      }
    }
    const call = this.ownCalls.get(key);
    if (!call || call.step.faults.length > 0) return undefined;
    const isLater = origin.entry.plan && call.entry.position! > origin.entry.position!;
    return isLater && (call.after.length > 0 || tool.links.length > 0) ? undefined : call.step;
  }
}

function only({ args, slots, ownBytes }: Template, keep: (name: string) => boolean): Template {
  return { args: filterKeys(args, keep), ownBytes, slots: slots.filter(({ path }) => keep(String(path[0]))) };
}

function keyOfCall({ spec, offered }: Tool, template: Template): string {
  return `${spec.name}\n${keyOfTemplate(template, offered)}`;
}

function unavailable(dependant: Tool, needed: string): CallFailure {
  return new CallFailure('dependency_missing', `${dependant.spec.name} needs ${needed}, which is not available.`);
}

function several({ spec }: Tool, calls: Entry[]): CallFailure {
  return new CallFailure(
    'dependency_missing',
    `This call takes its values from one call of ${spec.name}, but there are several (${listOf(calls.map(handleOf))}). ` +
      `Send it with a single call of ${spec.name}, or in a plan pick one with "after".`,
  );
}
