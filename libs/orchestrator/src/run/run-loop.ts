import type { OpenAITool, Reply } from '../model/model.js';
import { answersFor } from '../prompt/answers.js';
import { CORRECTION, MOST_CORRECTIONS, outputInstruction, readOutput } from '../prompt/output.js';
import { PLAN_TOOL } from '../prompt/plan-tool.js';
import { SUMMARY_INSTRUCTION } from '../prompt/summary.js';
import { toJson } from '../schema/results/to-json.js';
import { CallFailure, ModelError, type OrchestratorError, type RunErrorCode } from '../types/errors.js';
import { type Message, textOf } from '../types/messages.js';
import type { Run } from '../types/run.js';
import { logFailure } from '../util/log.js';
import { runContext } from '../util/run-context.js';
import { untilStopped } from '../util/stop-signal.js';
import type { ActiveRun } from './active-run.js';
import { failed, limitReached, resultOf, stopped, unfinished } from './endings.js';
import { reasonFor } from './run-stop.js';
import type { Ending, Replied } from './state/facts.js';
import { toRun } from './state/view.js';
import { closeOpenCalls } from './steps/close-calls.js';
import { compileGivenPlan, compileTurn, modelAsAuthor, prepareToStop, runGraph } from './steps/run-steps.js';
import { askModel, type Question } from './turn/ask-model.js';
import { answerOfTools } from './turn/own-answers.js';
import { callsOf, recordAnswer, recordReply } from './turn/reply.js';
import { LimitSpent } from './turn/run-budget.js';

/**
 * Takes a run on from its last fact, until it ends, parks or is suspended. New, streamed and resumed runs all come here.
 * Rejects with a `RunError` unless it is `completed`, `limit_reached` or parked.
 */
export function advance(run: ActiveRun): Promise<Run> {
  const go = (): Promise<Run> => runUntilDeadline(run);
  return runContext.run(run.runId, () => run.settings.tracer?.aroundRun(run, go) ?? go());
}

async function runUntilDeadline(run: ActiveRun): Promise<Run> {
  const { state, settings, stop } = run;
  const deadline = setTimeout(
    () => stop.interrupt('deadline'),
    Math.max(1, settings.limits.deadlineMs - state.activeMs),
  );
  let cause: unknown;
  const ending = await goOn(run).catch((error: unknown) => {
    if (error instanceof CallFailure && stop.cause) return stopped(run);
    if (error instanceof LimitSpent) return limitReached(run, error.limit);
    cause = error;
    return failed(run, error);
  });
  if (ending) {
    await closeOpenCalls(run, reasonFor('failure'));
    if ((await prepareToStop(run)) !== false) run.record({ type: 'ended', ...ending });
  }
  const unsaved = await run.journal.commit()?.catch((error: OrchestratorError<RunErrorCode>) => error);
  clearTimeout(deadline);
  if (unsaved || state.status === 'running') throw unfinished(run, unsaved ?? undefined);
  if (state.endings > 1) return toRun(state);
  return resultOf(Object.assign(toRun(state), run.output !== undefined && { output: run.output }), cause);
}

function goOn(run: ActiveRun): Promise<Ending | undefined> {
  const { ending, started } = run.state;
  // A run that has ended is taken up only for what late mail has made due, which is done before it stops again.
  if (ending) return Promise.resolve(ending);
  return started!.plan === undefined ? converse(run) : runGivenPlan(run);
}

/** Asks the model, runs its calls, and asks again. `undefined` is a run that is parked or suspended. */
async function converse(run: ActiveRun): Promise<Ending | undefined> {
  const { state, settings } = run;
  await run.tell('beforeTurns');
  for (;;) {
    try {
      // A resumed run has a reply already, and does not ask for it again.
      if (!state.reply) {
        if (run.stop.cause) return stopped(run);
        const spent = run.budget.spentLimit();
        if (spent && !state.summary) return limitReached(run, spent);
        if (state.turns >= settings.limits.maxTurns) return await summarise(run);
        await takeTurn(run);
      }
      const reply = state.reply!;
      if (reply.message.tool_calls) {
        if (!(await answerCalls(run, reply))) return undefined;
      } else {
        const ending = await acceptAnswer(run, reply);
        if (ending && !(ending.status === 'completed' && run.ask('goesOn'))) return ending;
      }
    } finally {
      void run.tell('afterTurn');
      run.turn = undefined;
    }
  }
}

function ask(run: ActiveRun, question: Question): Promise<Reply> {
  return run.around('aroundAsk', question, (asked) => askModel(run, asked));
}

async function takeTurn(run: ActiveRun): Promise<void> {
  const { output } = run.settings;
  const question = { tools: await toolsToOffer(run), instruction: output && outputInstruction(output) };
  try {
    recordReply(run, await ask(run, question));
  } catch (error) {
    const isSilent = error instanceof ModelError && error.problem === 'empty';
    const text = isSilent && !output ? run.ask('answerIfSilent') : undefined;
    if (text === undefined) throw error;
    recordAnswer(run, text);
  }
}

async function toolsToOffer({ settings, state, earlierMessages, stop }: ActiveRun): Promise<OpenAITool[]> {
  const system: Message = { role: 'system', content: settings.system ?? '' };
  const asked = (): Message[] => [system, ...earlierMessages, ...state.started!.input];
  const tools = await untilStopped(settings.toolset.forTurn(asked), stop);
  // At the end of the list, next to the question, it distracts a small model from the plain tools.
  return settings.plans && tools.length > 0 ? [PLAN_TOOL, ...tools] : tools;
}

/** Runs the calls of a reply, and gives each exactly one answer, in call order. False if some are left open. */
async function answerCalls(run: ActiveRun, reply: Replied): Promise<boolean> {
  const { turn } = reply;
  const graph = compileTurn(run, turn, callsOf(run, reply), modelAsAuthor(run));
  const isDone = await runGraph(run, turn, graph);
  if (!isDone && run.isSuspending) return false;
  const { limits, plans } = run.settings;
  const messages = answersFor(graph.parts, run.calls, limits.maxResultChars, plans, run.ask('privacyTest'));
  const text = isDone ? await answerOfTools(run, graph.parts) : undefined;
  run.record(
    isDone ? { type: 'answered', turn, messages } : { type: 'paused', messages, settlementsSeen: run.mailbox?.seen },
  );
  if (text !== undefined) recordAnswer(run, text);
  return isDone;
}

/** `undefined` if the answer does not fit `output`, and the model has been asked to correct it. */
async function acceptAnswer(run: ActiveRun, { message, truncated }: Replied): Promise<Ending | undefined> {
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
    correction: `${CORRECTION} ${read.fault}. Send it again, corrected, as JSON only.`,
  });
  return undefined;
}

/** At `maxTurns`: one more request, without tools. If it gives no summary, the calls speak for themselves. */
async function summarise(run: ActiveRun): Promise<Ending> {
  const { state } = run;

  try {
    if (!state.summary) {
      const { text, calls } = await ask(run, { tools: [], instruction: SUMMARY_INSTRUCTION });
      const message = { role: 'assistant', content: calls.length ? '' : text } as const;
      run.record({ type: 'replied', turn: state.turns + 1, message, summary: true });
    }
  } catch (error) {
    if (!(error instanceof ModelError)) throw error;
    logFailure(`The summary of run ${state.id} failed`, error);
  }
  const built = limitReached(run, 'maxTurns');
  return { ...built, text: textOf(state.summary?.message.content) || built.text };
}

/** A program's plan is one turn, with no model. */
async function runGivenPlan(run: ActiveRun): Promise<Ending | undefined> {
  const graph = run.plan ?? compileGivenPlan(run, { ...run.state.started!, mayBeAtomic: true });
  if (await runGraph(run, 1, graph)) return run.stop.cause ? stopped(run) : { status: 'completed', text: '' };
  if (!run.isSuspending) run.record({ type: 'paused', messages: [], settlementsSeen: run.mailbox?.seen });
  return undefined;
}
