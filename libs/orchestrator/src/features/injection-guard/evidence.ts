import type { ActiveRun } from '../../run/active-run.js';
import type { RunState } from '../../run/state/state.js';
import { valuesAt } from '../../schema/path/result-path.js';
import { isBuiltIn } from '../../tools/search/built-ins.js';
import { allCallsOf, type CallRecord } from '../../types/call-record.js';
import { type Message, textOf, usersWordsIn } from '../../types/messages.js';
import { forEachLeaf, type Leaf } from '../../util/json.js';
import { asValue } from './words.js';
/** What the guard judges a call by. It is JSON, and each run leaves its own to its conversation. */
export interface Evidence {
  /** The user's own messages. */
  words: string[];
  /** The model has been shown text that an outsider may have written. */
  isExposed: boolean;
  /** Each is a `vouchFor()`. */
  vouched: string[];
}

declare module '../../store/store.js' {
  interface RunMemory {
    evidence?: Evidence;
  }
}

/** For a run that was started without the guard. */
const UNKNOWN: Evidence = { words: [], isExposed: true, vouched: [] };
/** A run leaves this many, the latest, to its conversation. */
const MOST_VOUCHED = 10_000;

export const vouchFor = (argument: string, leaf: string | number): string => `${argument}\n${asValue(leaf)}`;

/** A `system` message is the application's, and is neither the user's words nor an outsider's. */
export function evidenceOfInput(input: readonly Message[]): Evidence {
  const own = input.flatMap((message) =>
    message.role === 'user' ? { all: textOf(message.content), words: usersWordsIn(message) } : [],
  );
  const isExposed =
    own.some(({ words }) => words !== undefined) || input.some(({ role }) => role === 'assistant' || role === 'tool');
  return { words: own.flatMap(({ all, words = all }) => words || []), isExposed, vouched: [] };
}

/** Of the conversation's earlier runs and of this run's input, oldest first. */
export function evidenceBeforeCalls(run: ActiveRun): Evidence[] {
  const { memory, state, parent } = run;
  if (parent) return [...evidenceBeforeCalls(parent), state.started!.evidence ?? UNKNOWN];
  const earlier = (memory?.earlier ?? []).map(
    ({ memory: { evidence = UNKNOWN, messages, refusedFrom }, isRewound }) => {
      // The user has taken these words back, or a hook or the provider has refused them.
      const isWithdrawn = isRewound || messages.length === 0 || refusedFrom === 0;
      return isWithdrawn ? { ...evidence, words: [] } : evidence;
    },
  );
  const retold = memory?.summary ?? memory?.news;
  return [...(retold ? [UNKNOWN] : []), ...earlier.reverse(), evidenceOfOwner(state)];
}

/** Its input, and the messages that its owner has steered it with. */
function evidenceOfOwner({ started, added }: RunState): Evidence {
  const evidence = started!.evidence ?? UNKNOWN;
  return { ...evidence, words: evidence.words.concat(added.map(({ text }) => text)) };
}

/** Whether the model's answer to this call may hold an outsider's text. A workflow answers for its steps. */
export function exposes({ settings }: ActiveRun, call: CallRecord): boolean {
  const { status, attempts, result, refusedByPreview } = call.outcome!;
  if (call.workflow || isBuiltIn(call.tool)) return false;
  if (status === 'ok') return settings.toolset.findAny(call.tool)?.vouches !== true || call.answeredBy === 'client';
  return attempts > 0 || result !== undefined || !!(refusedByPreview ?? call.hasSteps ?? call.child ?? call.waiting);
}

/** A tool may echo what it was given, so a result never vouches for a value of its own call. */
export function vouchedBy({ settings }: ActiveRun, call: CallRecord): string[] {
  const { status, result, fromFallback } = call.outcome ?? {};
  const { vouches } = settings.toolset.findAny(call.tool) ?? {};
  if (!vouches || call.items || status !== 'ok' || result === undefined || fromFallback || call.answeredBy === 'client')
    return [];
  const echo = (leaf: Leaf): string => asValue(String(leaf).trim().toLowerCase());
  const own = new Set<string>();
  forEachLeaf([call.args ?? null, call.lent ?? null], (leaf) => own.add(echo(leaf)));
  const vouched: string[] = [];
  const add = (leaf: Leaf, argument: string): unknown =>
    typeof leaf !== 'boolean' && !own.has(echo(leaf)) && vouched.push(vouchFor(argument, leaf));
  if (vouches === true) forEachLeaf(result, add);
  else
    for (const [argument, path] of Object.entries(vouches))
      forEachLeaf(valuesAt(result, path), (leaf) => add(leaf, argument));
  return vouched;
}

export function evidenceOfRun(run: ActiveRun): Evidence {
  const vouched = [...new Set(allCallsOf(run).flatMap((call) => vouchedBy(run, call)))].slice(-MOST_VOUCHED);
  // Its answer may quote what an earlier run read, and that run may be deleted before this one.
  const wasExposed = evidenceBeforeCalls(run).some(({ isExposed }) => isExposed);
  const isExposed = wasExposed || run.settled.some((call) => exposes(run, call));
  return { words: evidenceOfOwner(run.state).words, vouched, isExposed };
}

/** A child's task is its parent model's words, or a program's. References may have filled it from any result. */
export function evidenceOfTask(
  parent: ActiveRun,
  { turn, workflow, dependsOn }: CallRecord,
  input: Message[],
): Evidence {
  const isExposed =
    !!workflow || dependsOn.length > 0 || parent.settled.some((call) => call.turn < turn && exposes(parent, call));
  const isProgramsOwn = parent.state.started!.plan !== undefined && !isExposed;
  return { words: isProgramsOwn ? evidenceOfInput(input).words : [], isExposed, vouched: [] };
}
