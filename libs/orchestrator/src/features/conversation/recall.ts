import { hasCallMarkup } from '../../model/markup.js';
import type { Reply } from '../../model/model.js';
import { isTooLong } from '../../model/too-long.js';
import { withoutMiddle } from '../../prompt/excerpt.js';
import type { ActiveRun } from '../../run/active-run.js';
import { askAside, type Question } from '../../run/turn/ask-model.js';
import { ModelError } from '../../types/errors.js';
import { logFailure } from '../../util/log.js';
import { mostSummaryChars, quotedSummary, summaryMessages, summaryRequest } from './history-summary.js';
import { historyChars } from './history.js';
import { type ConversationMemory, loadMemory, type PastRun } from './memory.js';

declare module '../../run/active-run.js' {
  interface ActiveRun {
    memory?: ConversationMemory;
  }
}

function remember(run: ActiveRun, memory: ConversationMemory): void {
  [run.memory, run.earlierMessages] = [memory, memory.messages];
}

async function load(run: ActiveRun, maxChars: number): Promise<void> {
  const { store, header, patiently } = run.journal.saved!;
  remember(run, await patiently(() => loadMemory(store, header, run.state, maxChars)));
}

/** Loads the run's conversation. What no longer fits in `maxChars` is summarised first. */
export async function recall(run: ActiveRun, maxChars: number): Promise<void> {
  await load(run, maxChars);
  const { summary, toSummarise: runs = [] } = run.memory ?? {};
  // After an overflow there is less room than the summary was written for.
  const isTooLarge = summary !== undefined && summary.text.length > 2 * mostSummaryChars(maxChars);
  // A resumed run must compile its reply against the history that the model saw.
  if ((runs.length === 0 && !isTooLarge) || run.state.reply || run.stop.cause) return;
  try {
    for (const batch of runs.length > 0 ? inBatches(runs, maxChars) : [[]])
      if (!run.budget.spentLimit()) await addToSummary(run, batch, mostSummaryChars(maxChars));
  } catch (error) {
    if (!(error instanceof ModelError)) throw error;
    logFailure('The conversation could not be summarised, and its next run will try again', error);
  }
  await load(run, maxChars);
}

function inBatches(runs: PastRun[], maxChars: number): PastRun[][] {
  const batches: PastRun[][] = [];
  let room = 0;
  for (const past of runs) {
    if (room <= 0) [batches[batches.length], room] = [[], maxChars];
    batches.at(-1)!.push(past);
    room -= historyChars(past.messages);
  }
  return batches;
}

async function addToSummary(run: ActiveRun, runs: PastRun[], mostChars: number): Promise<void> {
  const { text: earlier, upTo = 0 } = run.state.historySummary ?? run.memory!.summary ?? {};
  const messages = runs.flatMap((past) => past.messages);
  let text = '';
  try {
    // Models overshoot a length, so less is asked for than is kept.
    const request = [...summaryMessages(earlier), ...messages, summaryRequest(Math.floor(mostChars / 2))];
    const reply = await askAside(run, request);
    if (!reply.truncated && !hasCallMarkup(reply.text) && reply.calls.length === 0) text = reply.text.trim();
  } catch (error) {
    if (isTooLong(error) && runs.length > 1) {
      const half = Math.ceil(runs.length / 2);
      await addToSummary(run, runs.slice(0, half), mostChars);
      return addToSummary(run, runs.slice(half), mostChars);
    }
    // These would fail again with every later message.
    if (!(error instanceof ModelError) || (error.code !== 'model_rejected' && error.problem !== 'empty')) throw error;
    logFailure("The model gave no summary of the conversation, so the user's words stand in for one", error);
  }
  text = text ? withoutMiddle(text, mostChars) : quotedSummary(earlier, messages, mostChars);
  run.record({ type: 'history_summarised', text, upTo: runs.at(-1)?.position ?? upTo });
}

const MOST_HALVINGS = 4;

/** Asks, and asks again with less of the conversation if the provider refuses the request. */
export async function askWithMemory(
  run: ActiveRun,
  question: Question,
  next: (question: Question) => Promise<Reply>,
): Promise<Reply> {
  for (let halvings = 0; ;) {
    try {
      return await next(question);
    } catch (error) {
      const { memory } = run;
      if (!memory || !(error instanceof ModelError)) throw error;
      if (isTooLong(error) && halvings++ < MOST_HALVINGS && isMostlyHistory(run)) {
        await recall(run, Math.floor(historyChars(memory.messages) / 2));
        // Some providers answer 403 to what their moderation flags.
      } else if (memory.saferMessages && /^model_(?:rejected|unauthorized)$/.test(error.code)) {
        remember(run, { ...memory, messages: memory.saferMessages, saferMessages: undefined, needsCaution: true });
      } else throw error;
      question.onCalls?.({ type: 'text_withdrawn' });
      run.notify({ type: 'text_withdrawn' });
    }
  }
}

/** One huge message is to be refused, and must not cost the conversation its history. */
function isMostlyHistory({ memory, state }: ActiveRun): boolean {
  const past = memory!.messages;
  return past.length > 0 && 2 * historyChars(past) > historyChars(state.messages.filter(({ role }) => role !== 'tool'));
}
