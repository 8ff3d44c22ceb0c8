import {
  CallFailure,
  ModelError,
  type OrchestratorError,
  RunError,
  type RunErrorCode,
  StoreError,
} from '../core/errors.js';
import { logFailure } from '../core/log.js';
import { textOf } from '../core/messages.js';
import { runContext } from '../core/run-context.js';
import type { LimitName, Run } from '../core/run.js';
import { untilStopped } from '../core/stop-signal.js';
import type { ChatModel, OpenAITool } from '../model/model.js';
import type { ReplyGraph } from '../plan/reply-graph.js';
import { MOST_CORRECTIONS, outputInstruction, readOutput } from '../prompt/output.js';
import { PLAN_TOOL } from '../prompt/plan-tool.js';
import { describeProgress, SUMMARY_INSTRUCTION } from '../prompt/summary.js';
import { toJson } from '../schema/to-json.js';
import { type ActiveRun, type Past, STOP_MESSAGES } from './active-run.js';
import { askModel } from './ask-model.js';
import { EarlyStarts } from './early-starts.js';
import type { Ending, Replied } from './facts.js';
import { nest } from './hook.js';
import { answerReply, recordReply } from './reply-turn.js';
import { runGraph } from './run-steps.js';
import { closeOpenCalls } from './settle-step.js';
import { toRun } from './view.js';

interface Dialogue {
  model: ChatModel;
  loadPast?: () => Promise<Past>;
}

/** Where a run's calls come from: a model, turn by turn, or a plan that was given. */
export type Work = Dialogue | { graph: ReplyGraph };

/**
 * Takes a run on from its last fact, until it ends, parks or is suspended.
 * Rejects with a `RunError` unless it is `completed`, `limit_reached` or `awaiting_approval`.
 */
export function advance(run: ActiveRun, work: Work): Promise<Run> {
  if ('model' in work) run.model = work.model;
  return runContext.run(run.runId, () =>
    nest(
      run.settings.hooks,
      () => runToEnd(run, work),
      (hook, next) => hook.aroundRun?.(run, next) ?? next(),
    ),
  );
}

async function runToEnd(run: ActiveRun, work: Work): Promise<Run> {
  const { state, settings } = run;
  const deadline = setTimeout(
    () => run.interrupt('deadline'),
    Math.max(1, settings.limits.deadlineMs - state.activeMs),
  );
  let cause: unknown;
  const ending = await ('model' in work ? converse(run, work) : runGivenPlan(run, work.graph)).catch(
    (error: unknown) => {
      if (error instanceof CallFailure && run.stopCause) return stopped(run);
      cause = error;
      return failed(run, error);
    },
  );
  if (ending) {
    closeOpenCalls(run, new CallFailure('cancelled', STOP_MESSAGES.failure));
    run.record({ type: 'ended', ...ending });
  }
  const unsaved = await run.journal?.commit().catch((error: OrchestratorError<RunErrorCode>) => error);
  clearTimeout(deadline);

  if (unsaved) {
    const advice = ' Its end is not saved, so the run may still go on: retry only with the same idempotencyKey.';
    const message = unsaved.message + (unsaved instanceof StoreError ? advice : '');
    throw new RunError(unsaved.code, message, toRun(state), { cause: unsaved });
  }
  if (state.status === 'running') {
    const message = `${run.stop.reason?.message} The run is saved, and will go on by itself.`;
    throw new RunError(run.stopCause as RunErrorCode, message, toRun(state));
  }
  return resultOf({ ...toRun(state), ...(run.output !== undefined && { output: run.output }) }, cause);
}

export function resultOf(run: Run, cause?: unknown): Run {
  if (run.error) throw new RunError(run.error.code, run.error.message, run, cause ? { cause } : undefined);
  return run;
}

/** `undefined` is a run that has not ended. */
async function converse(run: ActiveRun, { loadPast }: Dialogue): Promise<Ending | undefined> {
  const { state, settings } = run;
  if (loadPast) run.past = await loadPast();
  for (;;) {
    let early: EarlyStarts | undefined;
    try {
      // A resumed run has a reply already, and does not ask for it again.
      if (!state.reply) {
        if (run.stopCause) return stopped(run);
        if (!state.summary && state.usage.totalTokens >= settings.limits.maxTokens)
          return limitReached(run, 'maxTokens');
        if (state.turns >= settings.limits.maxTurns) return await askForSummary(run);
        early = new EarlyStarts(run, state.turns + 1);
        recordReply(
          run,
          await askModel(run, {
            tools: await toolsToOffer(run),
            instruction: settings.output && outputInstruction(settings.output),
            early,
          }),
        );
      }
      const reply = state.reply!;
      if (!reply.message.tool_calls) {
        const ending = await endingFor(run, reply);
        if (ending) return ending;
      } else if (!(await answerReply(run, reply, early))) return undefined;
    } finally {
      early?.dropAll();
    }
  }
}

/** `undefined` if the answer does not fit `output`, and the model has been asked to correct it. */
async function endingFor(run: ActiveRun, { message, truncated }: Replied): Promise<Ending | undefined> {
  const { output, limits } = run.settings;
  const text = message.content as string;
  if (truncated) return { status: 'limit_reached', limit: 'replyLength', text };
  if (!output) return { status: 'completed', text };

  const read = await untilStopped(readOutput(text, output), run.stop);
  if ('value' in read)
    return { status: 'completed', text, output: toJson((run.output = read.value), limits.maxValueBytes) };
  if (run.state.corrections >= MOST_CORRECTIONS) {
    return {
      status: 'failed',
      text,
      error: { code: 'invalid_output', message: `The model's answer does not fit "output": ${read.fault}.` },
    };
  }
  run.notify({ type: 'text_withdrawn' });
  run.record({
    type: 'answer_refused',
    correction: `That answer cannot be used: ${read.fault}. Send it again, corrected, as JSON only.`,
  });
  return undefined;
}

async function toolsToOffer({ settings, state, past, stop }: ActiveRun): Promise<OpenAITool[]> {
  const tools = await untilStopped(
    settings.toolset.forTurn(() => [...(past?.messages ?? []), ...state.started!.input], state.calls),
    stop,
  );
  // At the end of the list, next to the question, it distracts a small model from the plain tools.
  return settings.plans && tools.length > 0 ? [PLAN_TOOL, ...tools] : tools;
}

async function runGivenPlan(run: ActiveRun, graph: ReplyGraph): Promise<Ending | undefined> {
  if (await runGraph(run, 1, graph)) return run.stopCause ? stopped(run) : { status: 'completed', text: '' };
  if (!run.isSuspending) run.record({ type: 'paused', messages: [] });
  return undefined;
}

/** One more request, without tools. If it gives no summary, the calls speak for themselves. */
async function askForSummary(run: ActiveRun): Promise<Ending | undefined> {
  const { state } = run;
  try {
    if (!state.summary) {
      const { text, calls, usage } = await askModel(run, { tools: [], instruction: SUMMARY_INSTRUCTION });
      const message = { role: 'assistant', content: calls.length ? '' : text } as const;
      run.record({ type: 'replied', turn: state.turns + 1, message, usage, summary: true });
    }
  } catch (error) {
    if (run.stopCause || !(error instanceof ModelError)) throw error;
    logFailure(`The summary of run ${state.id} failed`, error);
  }
  const built = limitReached(run, 'maxTurns');
  return { ...built, text: textOf(state.summary?.message.content) || built.text };
}

function limitReached({ state }: ActiveRun, limit: LimitName): Ending {
  return { status: 'limit_reached', limit, text: describeProgress(state.calls, limit) };
}

function stopped(run: ActiveRun): Ending | undefined {
  const { stopCause = 'cancelled', failure } = run;
  if (run.isSuspending) return undefined;
  if (stopCause === 'deadline') return limitReached(run, 'deadlineMs');
  if (stopCause === 'failure')
    return { status: 'failed', text: '', error: { code: failure!.code, message: failure!.message } };
  return { status: 'cancelled', text: '', error: { code: stopCause, message: STOP_MESSAGES[stopCause] } };
}

function failed({ state }: ActiveRun, error: unknown): Ending {
  const isExplained = error instanceof ModelError || error instanceof StoreError;
  if (!isExplained) logFailure(`Run ${state.id} failed`, error);
  const { code, message } = isExplained
    ? error
    : { code: 'internal' as const, message: 'The run failed unexpectedly. See the log.' };
  return { status: 'failed', text: '', error: { code, message } };
}
