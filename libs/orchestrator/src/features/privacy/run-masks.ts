import { parsePlan } from '../../plan/parse/syntax.js';
import { shapeOfValue } from '../../prompt/excerpt.js';
import type { ActiveRun, RunSettings } from '../../run/active-run.js';
import { valuesAt } from '../../schema/path/result-path.js';
import { RUN_PLAN } from '../../tools/options.js';
import type { Tool, ToolSpec } from '../../tools/tool.js';
import { allCallsOf, type CallRecord, stepsOfWorkflow } from '../../types/call-record.js';
import { type Message, type MessageToolCall, textOf } from '../../types/messages.js';
import type { Outcome } from '../../types/run.js';
import { forEachLeaf, isObject, type Json, parseOrUndefined } from '../../util/json.js';
import { logWarning } from '../../util/log.js';
import { cut } from '../../util/text.js';
import { shownBy } from '../workflow/outcome.js';
import { lastKeyOf } from './mask-messages.js';
import { Masks, type PrivateValues } from './masks.js';
declare module '../../run/active-run.js' {
  interface ActiveRun {
    privacy?: RunMasks;
  }
}

declare module '../../store/store.js' {
  interface RunMemory {
    privateValues?: PrivateValues;
  }
}

const warned = new WeakMap<ToolSpec, Set<string>>();

export const hasPrivateValues = ({ private: patterns, toolset }: RunSettings): boolean =>
  !!patterns?.length || toolset.registry.hasPrivatePaths;

/** The masks of a run and its children, which know all that those have met so far. `undefined` if there is nothing to hide. */
export function masksOf({ root, settings }: ActiveRun): Masks | undefined {
  const hasLeftAny = (): boolean =>
    inheritedBy(root).length > 0 ||
    (settings.toolset.registry.hasSubAssistants && allCallsOf(root).some(({ child }) => child?.privateValues));
  if (!root.privacy && (hasPrivateValues(settings) || hasLeftAny())) root.privacy = new RunMasks(root);
  const masks = root.privacy?.upToDate();
  masks?.addPatterns(settings.private);
  return masks;
}

const inheritedBy = ({ memory }: ActiveRun): PrivateValues[] =>
  memory?.earlier.flatMap((earlier) => earlier.memory.privateValues ?? []) ?? [];

/** Tells a run's masks of the values in its conversation, its input and its results. */
class RunMasks {
  private readonly masks: Masks;
  private readonly read = new WeakSet<Outcome>();
  private readonly stepsRead = new Map<CallRecord, number>();
  /** The results and errors that no pattern has been tried on in full. */
  private unsearched: Json[] = [];

  constructor(private readonly run: ActiveRun) {
    const { state, memory } = run;
    const inherited = inheritedBy(run);
    this.masks = new Masks(inherited[0]?.salt ?? state.started!.salt ?? run.runId);
    this.masks.wholeTexts = () => {
      const texts: string[] = [];
      forEachLeaf(this.unsearched.splice(0), (leaf) => texts.push(String(leaf)));
      return texts;
    };
    for (const values of inherited) this.masks.inherit(values);
    for (const { tool, result } of memory?.lateResults ?? []) this.learn(tool, result);
    for (const { call, result } of resultsIn(state.started!.input))
      if (call.name === RUN_PLAN) this.learnFromPlan(call.arguments, result);
      else this.learn(call.name, result);
  }

  upToDate(): Masks {
    for (const call of allCallsOf(this.run)) {
      const { tool, outcome, items, child } = call;
      if (items || (outcome && this.read.has(outcome))) continue;
      if (call.hasSteps && outcome?.result === undefined) this.learnSoFar(call);
      if (!outcome) continue;
      for (const value of child?.privateValues ?? []) this.masks.learn(value, '');
      this.read.add(outcome);
      this.unsearched.push(outcome.error?.message ?? null);
      if (outcome.result !== undefined) this.learn(tool, outcome.result, outcome.status === 'ok');
    }
    return this.masks;
  }

  /** A workflow that waits or has failed has no result, but shows those of its steps. */
  private learnSoFar(workflow: CallRecord): void {
    const count = stepsOfWorkflow(workflow).filter(({ outcome }) => outcome?.result !== undefined).length;
    if (this.stepsRead.get(workflow) !== count) this.learn(workflow.tool, shownBy(workflow));
    this.stepsRead.set(workflow, count);
  }

  /** A plan's answer may show only parts of its results, so all that stands under the last key of a path counts. */
  private learnFromPlan(plan: string, answer: Json): void {
    const { requests } = parsePlan(parseOrUndefined(plan), '', Infinity);
    const byLabel = Map.groupBy(requests, ({ label }) => label as unknown);
    const keysOf = (own: typeof requests): Set<string> =>
      new Set(own.flatMap(({ toolName }) => this.run.settings.toolset.findAny(toolName)?.private ?? []).map(lastKeyOf));
    const ofAll = keysOf(requests);
    const visit = (value: Json, key: string, keys: Set<string>): void => {
      if (keys.has(key)) forEachLeaf(value, (leaf, ownKey) => this.masks.learn(leaf, ownKey), key);
      else if (Array.isArray(value)) for (const item of value) visit(item, key, keys);
      else if (isObject(value)) for (const name of Object.keys(value)) visit(value[name]!, lastKeyOf(name), keys);
    };
    this.unsearched.push(answer);
    for (const step of isObject(answer) && Array.isArray(answer.steps) ? answer.steps : []) {
      const own = isObject(step) && byLabel.get(step.id);
      visit(step, '', own ? keysOf(own) : ofAll);
    }
  }

  private learn(name: string, result: Json, mustFit = false): void {
    this.unsearched.push(result);
    const tool = this.run.settings.toolset.findAny(name);
    for (const path of tool?.private ?? []) {
      // A forgotten `[*]` must not let the values through.
      const values = valuesAt(result, path, true);
      forEachLeaf(values, (leaf, key) => this.masks.learn(leaf, key), lastKeyOf(path));
      if (mustFit && values.length === 0 && [result].flat()[0]) warnOnce(tool!, path, result);
    }
  }
}

/** The field may only be optional, but a slip in the path would otherwise go unseen. */
function warnOnce({ spec }: Tool, path: string, result: Json): void {
  if (warned.get(spec)?.has(path)) return;
  warned.set(spec, new Set(warned.get(spec)).add(path));
  logWarning(
    `The private path '${path}' of ${spec.name} finds nothing, and so hides nothing, in a result of the shape ${cut(shapeOfValue(result), 300)}.`,
  );
}

/** Those of a history that the caller keeps, where a message is one call's whole result. */
function resultsIn(input: readonly Message[]): { call: MessageToolCall['function']; result: Json }[] {
  const calls = new Map<string, MessageToolCall['function']>();
  return input.flatMap((message) => {
    for (const call of (message.role === 'assistant' && message.tool_calls) || []) calls.set(call.id, call.function);
    const call = message.role === 'tool' && calls.get(message.tool_call_id);
    const result = call ? (parseOrUndefined(textOf(message.content)) as Json | undefined) : undefined;
    return call && result !== undefined ? { call, result } : [];
  });
}
