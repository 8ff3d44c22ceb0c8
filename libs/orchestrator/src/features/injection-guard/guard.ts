import type { CallInFlight } from '../../call/call-in-flight.js';
import type { ActiveRun } from '../../run/active-run.js';
import { fieldNamesOf } from '../../tools/depends-on.js';
import type { Tool } from '../../tools/tool.js';
import { allCallsOf } from '../../types/call-record.js';
import type { Suspicion } from '../../types/run.js';
import { filterKeys, forEachLeaf, isObject, type Json, parseOrUndefined } from '../../util/json.js';
import { evidenceBeforeCalls, exposes, vouchedBy, vouchFor } from './evidence.js';
import { nameIntent } from './intent.js';
import { linksIn, Words } from './words.js';
declare module '../../run/active-run.js' {
  interface Turn {
    guard?: Guard;
  }
}

/** Judges the calls of one reply. */
export class Guard {
  private readonly isExposed: boolean;
  private readonly messages: string[];
  private readonly words: Words;
  private readonly vouched: Set<string>;
  /** How many of the run's own settled calls have had their say. */
  private heard = 0;
  private naming?: Promise<void>;

  constructor(private readonly run: ActiveRun) {
    const all = evidenceBeforeCalls(run);
    this.isExposed =
      all.some(({ isExposed }) => isExposed) ||
      run.settled.some((call) => call.turn < run.turn!.number && exposes(run, call));
    this.messages = all.flatMap(({ words }) => words);
    this.vouched = new Set(all.flatMap(({ vouched }) => vouched));
    for (const call of allCallsOf(run.root))
      if (!run.calls.has(call.id)) for (const vouch of vouchedBy(run, call)) this.vouched.add(vouch);
    this.words = new Words(this.isExposed ? this.messages : this.messages.concat(writtenValues(run)));
  }

  /** Empty for a call that may run unasked. */
  async suspicionsOf({ step, tool, resolved }: CallInFlight): Promise<Suspicion[]> {
    if (!this.isExposed && step.needs.length === 0) return [];
    // The engine has added a prerequisite, so only the arguments that were lent to it are the model's.
    const isRequested = !this.isExposed || step.added || (await this.isRequested(tool));
    for (const call of this.run.settled.slice(this.heard))
      for (const vouch of vouchedBy(this.run, call)) this.vouched.add(vouch);
    this.heard = this.run.settled.length;

    const chosen = { ...filterKeys(resolved.args, (name) => !tool.boundNames.has(name)), ...resolved.lent };
    const unvouched = Object.keys(chosen).filter((name) => !this.isVouched(chosen[name]!, name, tool));
    return [
      ...(isRequested ? [] : [{ kind: 'not_requested' } as const]),
      ...unvouched.map((argument) => ({ kind: 'unvouched', argument }) as const),
    ];
  }

  private async isRequested({ spec }: Tool): Promise<boolean> {
    const { run, messages } = this;
    if (run.state.intent?.messages !== messages.length) await (this.naming ??= nameIntent(run, messages));
    return run.state.intent!.tools.includes(spec.name);
  }

  private isVouched(value: Json, key: string, tool: Tool): boolean {
    const isKnown = (leaf: string | number): boolean => this.vouched.has(vouchFor(key, leaf)) || this.words.has(leaf);
    // A mail may name its own recipient.
    const isKnownLink = (link: string): boolean =>
      isKnown(link) || fieldNamesOf(tool.offered).some((name) => this.vouched.has(vouchFor(name, link)));
    if (value === null || value === '') return true;
    if (Array.isArray(value)) return value.every((item) => this.isVouched(item, key, tool));
    // A map's keys are data too.
    if (isObject(value))
      return Object.keys(value).every(
        (name) => linksIn(name).every(isKnown) && this.isVouched(value[name]!, name, tool),
      );
    if (tool.content?.includes(key)) return typeof value !== 'string' || linksIn(value).every(isKnownLink);
    return typeof value === 'boolean' ? !this.isExposed && this.words.has(String(value)) : isKnown(value);
  }
}

/** What a model writes before it has seen any outsider's text is as good as the user's words. What references fill in is not. */
function writtenValues({ state: { reply } }: ActiveRun): string[] {
  const values: string[] = [];
  for (const call of reply!.written ?? reply!.message.tool_calls!.map((one) => one.function))
    forEachLeaf(parseOrUndefined(call.arguments) as Json, (leaf) => values.push(String(leaf)));
  return values;
}
