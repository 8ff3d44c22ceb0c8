import { randomBytes } from 'node:crypto';
import { CallFailure } from '../core/errors.js';
import type { AssistantMessage, MessageToolCall } from '../core/messages.js';
import type { Reply } from '../core/model.js';
import { parseArguments } from '../graph/parse-arguments.js';
import { RUN_PLAN } from '../graph/plan-tool.js';
import { compileReply, type ReplyCall } from '../graph/reply-graph.js';
import type { ActiveRun } from './active-run.js';
import { answersFor } from './answers.js';
import type { EarlyStarts } from './early-starts.js';
import { runSteps, turnContext } from './run-steps.js';

/** Records a reply, runs its calls and gives each exactly one answer, in call order. */
export async function takeTurn(run: ActiveRun, reply: Reply, early: EarlyStarts): Promise<void> {
  const { usage } = reply;
  const turn = run.state.turns + 1;
  const { calls, toolCalls } = readCalls(run, reply, turn);
  const message: AssistantMessage = {
    ...reply.providerData,
    role: 'assistant',
    content: reply.text || (toolCalls.length ? null : ''),
    ...(toolCalls.length > 0 && { tool_calls: toolCalls }),
  };
  if (calls.length === 0) return run.record({ type: 'replied', turn, message, usage });

  // Compiled first, so that no call enters the history without the means to answer it.
  const { parts, steps } = compileReply(calls, turnContext(run, turn), (step) => early.claim(step));
  run.record({ type: 'replied', turn, message, usage });
  await runSteps(run, turn, steps, early);
  run.record({ type: 'answered', turn, messages: answersFor(parts, run.state, run.settings.limits.maxResultChars) });
}

/** The history gets a form of each call that any provider accepts again, however broken the call was. */
function readCalls(run: ActiveRun, reply: Reply, turn: number): { calls: ReplyCall[]; toolCalls: MessageToolCall[] } {
  const { catalog, plans } = run.settings;
  const calls: ReplyCall[] = [];
  const toolCalls: MessageToolCall[] = [];
  const usedIds = new Set<string>();
  for (const [index, call] of reply.calls.entries()) {
    const id = call.id && !usedIds.has(call.id) ? call.id : randomBytes(5).toString('hex').slice(1);
    usedIds.add(id);
    const args = parseArguments(call.arguments, reply.truncated === true && index === reply.calls.length - 1);
    const isObjectText = !(args instanceof CallFailure) && call.arguments.trimStart().startsWith('{');
    const name = catalog.find(call.name) ? call.name : call.name.replace(/[^\w-]/g, '_').slice(0, 64) || 'unknown';
    const request = plans && call.name === RUN_PLAN ? { plan: args } : { toolName: call.name, args };
    calls.push({ id: `c${turn}_${index + 1}`, providerCallId: id, ...request });
    toolCalls.push({ id, type: 'function', function: { name, arguments: isObjectText ? call.arguments : '{}' } });
  }
  return { calls, toolCalls };
}
