import { CallFailure, ModelError, RunError } from '../core/errors.js';
import { type Fact, FACTS_VERSION } from '../core/events.js';
import type { Message } from '../core/messages.js';
import type { ChatModel, Reply } from '../core/model.js';
import type { LimitName, Run } from '../core/run.js';
import { toRun } from '../core/run-state.js';
import { PLAN_TOOL } from '../graph/plan-tool.js';
import type { Step } from '../graph/step.js';
import { type ActiveRun, STOP_MESSAGES } from './active-run.js';
import { askModel } from './ask-model.js';
import { EarlyStarts } from './early-starts.js';
import { logFailure } from './log.js';
import { takeTurn } from './reply-turn.js';
import { runSteps } from './run-steps.js';
import { SUMMARY_INSTRUCTION, summarise } from './summary.js';

type Ending = Omit<Extract<Fact, { type: 'ended' }>, 'type'>;

/** Where a run's calls come from: a model, turn by turn, or a plan that was given. */
export type Work = { input: Message[]; model: ChatModel } | { steps: Step[] };

/** Takes a run from its first fact to its last. Rejects with a `RunError` if it failed or was cancelled. */
export async function runToEnd(run: ActiveRun, work: Work): Promise<Run> {
  const { caller, limits } = run.settings;
  const deadline = setTimeout(() => run.interrupt('deadline'), limits.deadlineMs);
  run.record({
    type: 'started',
    version: FACTS_VERSION,
    input: 'input' in work ? work.input : [],
    userId: caller.user?.id,
  });

  let cause: unknown;
  const ending = await ('input' in work ? converse(run, work.model) : runGivenPlan(run, work.steps)).catch(
    (error: unknown) => {
      if (error instanceof CallFailure && run.stopCause) return stopped(run);
      cause = error;
      return failed(run, error);
    },
  );
  clearTimeout(deadline);
  run.record({ type: 'ended', ...ending });

  if (!ending.error) return toRun(run.state);
  throw new RunError(ending.error.code, ending.error.message, toRun(run.state), cause ? { cause } : undefined);
}

async function converse(run: ActiveRun, model: ChatModel): Promise<Ending> {
  const { state, settings } = run;
  while (!run.stopCause) {
    if (state.usage.totalTokens >= settings.limits.maxTokens) return limitReached(run, 'maxTokens');
    if (state.turns >= settings.limits.maxTurns) return lastWords(run, model);

    const reply = await nextTurn(run, model);
    if (reply.calls.length > 0) continue;
    return reply.truncated
      ? { status: 'limit_reached', limit: 'replyLength', text: reply.text }
      : { status: 'completed', text: reply.text };
  }
  return stopped(run);
}

async function nextTurn(run: ActiveRun, model: ChatModel): Promise<Reply> {
  const { catalog, plans } = run.settings;
  const tools = catalog.list().map(({ definition }) => definition);
  if (plans && tools.length > 0) tools.push(PLAN_TOOL);
  const early = new EarlyStarts(run, run.state.turns + 1);
  try {
    const reply = await askModel(run, model, { tools, early });
    await takeTurn(run, reply, early);
    return reply;
  } finally {
    early.close();
  }
}

async function runGivenPlan(run: ActiveRun, steps: Step[]): Promise<Ending> {
  await runSteps(run, 1, steps);
  return run.stopCause ? stopped(run) : { status: 'completed', text: '' };
}

/** One more request, without tools. If it gives no summary, the calls speak for themselves. */
async function lastWords(run: ActiveRun, model: ChatModel): Promise<Ending> {
  const built = limitReached(run, 'maxTurns');
  try {
    const { text, calls, usage } = await askModel(run, model, { tools: [], instruction: SUMMARY_INSTRUCTION });
    return { ...built, usage, ...(calls.length === 0 && { text }) };
  } catch (error) {
    if (run.stopCause) return stopped(run);
    logFailure(`The summary of run ${run.state.id} failed`, error);
    return built;
  }
}

function limitReached({ state }: ActiveRun, limit: LimitName): Ending {
  return { status: 'limit_reached', limit, text: summarise(state, limit) };
}

function stopped(run: ActiveRun): Ending {
  const { stopCause = 'cancelled' } = run;
  if (stopCause === 'deadline') return limitReached(run, 'deadlineMs');
  return { status: 'cancelled', text: '', error: { code: stopCause, message: STOP_MESSAGES[stopCause] } };
}

function failed({ state }: ActiveRun, error: unknown): Ending {
  if (error instanceof ModelError)
    return { status: 'failed', text: '', error: { code: error.code, message: error.message } };
  logFailure(`Run ${state.id} failed`, error);
  return {
    status: 'failed',
    text: '',
    error: { code: 'internal', message: 'The run failed unexpectedly. See the log.' },
  };
}
