import type { ActiveRun } from '../../run/active-run.js';
import type { RunFeature } from '../../run/feature.js';
import { isParked } from '../../types/run.js';
import { memoryAfter } from './memory.js';
import { memoryOfPassed } from './passed-runs.js';
import { askWithMemory, recall } from './recall.js';

/** A run whose calls a new message has cancelled ends, unless something of it still waits. */
function endIfGivingWay({ state, stop }: ActiveRun): void {
  if (state.isGivingWay) stop.interrupt('cancelled');
}

export const conversation: RunFeature = {
  beforeTurns(run) {
    if (run.state.started!.options.conversationId === undefined) return undefined;
    if (!run.state.reply) endIfGivingWay(run);
    return recall(run, run.settings.limits.maxHistoryChars);
  },
  aroundAsk: (run, question, next) => (run.memory ? askWithMemory(run, question, next) : next(question)),
  afterSteps: endIfGivingWay,
  index(state, run) {
    const { status, started, passedAt, endings } = state;
    if (isParked(status) && passedAt === undefined) return { holdsConversation: true };
    // A run that has been taken up only to undo its writes keeps what it left to its conversation.
    if (!run || started!.options.conversationId === undefined || endings > 1) return undefined;
    const memory = (passedAt === undefined ? memoryAfter : memoryOfPassed)(state, run.memory);
    void run.tell('onMemory', memory);
    return { memory };
  },
};
