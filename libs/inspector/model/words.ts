import type { LimitName, RunStatus, Unresolved } from '../library.js';
import type { CallModel, Item } from './items.js';
import type { RunModel } from './run-model.js';

export const inWords = (status: string): string => status.replaceAll('_', ' ');
export const counted = (count: number, noun: string): string =>
  `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
export const timeOf = (at: number): string =>
  new Date(at).toLocaleString([], { dateStyle: 'medium', timeStyle: 'short' });
export const planTitle = (tools: string[]): string => `Plan: ${tools.join(', ')}`;

export function duration(ms: number): string {
  if (ms < 1_000) return `${Math.round(ms)} ms`;
  if (ms < 120_000) return `${(ms / 1_000).toFixed(1)} s`;
  return ms < 7_200_000 ? `${Math.round(ms / 60_000)} min` : `${Math.round(ms / 3_600_000)} h`;
}

export function titleOf(item: Item): string {
  if (item.kind === 'turn') return `Model, turn ${item.turn}`;
  const { undoes, tool, element } = item;
  const step = undoes ? 'undo' : item.step;
  return `${step && step !== tool ? `${step}: ` : ''}${tool}${element ? ` [${element.index}]` : ''}`;
}

/** A write that was undone must not look like one that stands. */
export const lookOf = (item: Item): string => (item.kind === 'call' && item.isUndone ? 'undone' : item.status);

export function summaryOf(item: Item): string {
  const { start, end } = item;
  const tries = item.kind === 'call' && (item.attempts ?? 0) > 1 && `${item.attempts} tries`;
  const time = start !== undefined && end !== undefined && duration(end - start);
  return [inWords(lookOf(item)), time, tries].filter(Boolean).join(' · ');
}

export function countsOf(items: Item[]): string[] {
  return Array.from(Map.groupBy(items, lookOf), ([look, all]) => `${all.length} ${inWords(look)}`);
}

const BAD_ENDS = new Set(['failed', 'denied', 'unknown', 'skipped', 'fallback', 'undone']);
const wentWrong = (call: CallModel): boolean => BAD_ENDS.has(lookOf(call)) && call.error?.code !== 'condition_false';

/** A run is `completed` whatever became of its calls, so the heading says that too. */
export function verdictOf({ status, calls }: RunModel): { look: RunStatus | 'troubled'; words: string } {
  const faults = countsOf(calls.filter(wentWrong));
  const look = status === 'completed' && faults.length > 0 ? 'troubled' : status;
  return { look, words: [inWords(status), ...faults].join(' · ') };
}

export const LIMITS: Record<LimitName, string> = {
  maxTurns: 'The model used up its turns (limits.maxTurns).',
  deadlineMs: 'The run used up its time (limits.deadlineMs).',
  maxTokens: 'The run used up its tokens (limits.maxTokens).',
  maxCost: 'The run used up its budget (limits.maxCost).',
  replyLength: "The reply was cut off at the model's own limit of tokens.",
};

export const LEFT_BEHIND: Record<Unresolved['reason'], string> = {
  unknown: 'may have happened.',
  partial: 'failed, but some of it may have happened.',
  not_undone: 'took effect, and was not undone.',
  undo_failed: 'took effect, and its undo failed.',
  undo_unknown: 'took effect, and its undo may not have.',
};

export function waitOf({ waitsOn, needsOther, expiresAt }: CallModel): string {
  const approver = needsOther ? "approval by someone other than the run's owner" : "approval by the run's owner";
  const what = {
    approval: approver,
    client: "an answer from the run's owner",
    settle: 'its result from another system',
    child: 'its sub-assistant',
  };
  return `waits for ${what[waitsOn ?? 'settle']}${expiresAt ? `, until ${timeOf(expiresAt)}` : ''}.`;
}

/** For a run that did not finish: the writes that stand, or may. Trying it again would make them again. */
export function writesInWords(run: RunModel): string {
  const writes = run.tree.flatMap(({ calls }) =>
    calls.filter(
      ({ id, effect, undoes }) => effect !== 'read' && !undoes && !calls.some(({ workflow }) => workflow === id),
    ),
  );
  const sentence = (look: string, words: string): string[] => {
    const tools = new Set(writes.flatMap((call) => (lookOf(call) === look ? call.tool : [])));
    return tools.size > 0 ? [`${words}: ${[...tools].join(', ')}.`] : [];
  };
  return [...sentence('ok', 'Already done'), ...sentence('unknown', 'May have been done')].join(' ');
}
