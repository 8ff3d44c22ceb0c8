import type { Stamped, Started } from '../run/state/facts.js';
import { textOf } from '../types/messages.js';
import { isObject } from '../util/json.js';
import { cut } from '../util/text.js';
import type { RunHeader, RunStore } from './store.js';

const MOST_SEARCHED_CHARS = 2_000;
const MOST_TOOLS_NAMED = 10;

/** What a list needs of a run. It is kept apart from the facts, since the first of those can hold a chat's photos. */
export interface RunOutline {
  startedAt: number;
  /** The starts of its question and of its plan's JSON. */
  question: string;
  plan?: string;
  tools?: string[];
  chatId?: string;
}

export function outlineOf({ at, input, plan, chat }: Stamped<Started>): RunOutline {
  const steps = isObject(plan) ? plan.steps : plan;
  const tools = Array.isArray(steps)
    ? new Set(steps.flatMap((step) => (isObject(step) && typeof step.tool === 'string' ? step.tool : [])))
    : undefined;
  return {
    startedAt: at,
    question: cut(textOf(input.at(-1)?.content), MOST_SEARCHED_CHARS),
    plan: plan === undefined ? undefined : cut(JSON.stringify(plan), MOST_SEARCHED_CHARS),
    tools: tools && [...tools].slice(0, MOST_TOOLS_NAMED),
    chatId: chat?.id,
  };
}

/** A run that an earlier release stored has none, and is read for it. `undefined` if it has just been deleted. */
export async function readOutline(
  store: Pick<RunStore, 'facts'>,
  { id, outline }: RunHeader & { outline?: RunOutline },
): Promise<RunOutline | undefined> {
  const [started] = outline ? [] : await store.facts(id, 0);
  return outline ?? (started && outlineOf(started as Stamped<Started>));
}
