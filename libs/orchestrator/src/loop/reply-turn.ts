import { randomBytes } from 'node:crypto';
import { CallFailure } from '../core/errors.js';
import type { AssistantMessage, MessageToolCall, ToolMessage } from '../core/messages.js';
import type { Reply } from '../core/model.js';
import { callOf } from '../core/run-state.js';
import { type CallRequest, compile, stepsOf, withinLimit } from '../graph/compile.js';
import { parseArguments } from '../graph/parse-arguments.js';
import { Repeats } from '../graph/repeats.js';
import type { ActiveRun } from './active-run.js';
import { answerFor } from './answers.js';
import { runSteps, turnContext } from './run-steps.js';

/** Records a reply, runs its calls and gives each exactly one answer, in call order. */
export async function takeTurn(run: ActiveRun, reply: Reply): Promise<void> {
  const { usage } = reply;
  const turn = run.state.turns + 1;
  const { requests, toolCalls } = readCalls(run, reply, turn);
  const message: AssistantMessage = {
    ...reply.providerData,
    role: 'assistant',
    content: reply.text || (toolCalls.length ? null : ''),
    ...(toolCalls.length > 0 && { tool_calls: toolCalls }),
  };
  if (requests.length === 0) return run.record({ type: 'replied', turn, message, usage });

  // Compiled first, so that no call enters the history without the means to answer it.
  const context = turnContext(run, turn);
  const steps = withinLimit(stepsOf(compile(requests, context)), context);
  run.record({ type: 'replied', turn, message, usage });
  await runSteps(run, turn, steps);

  let repeats: Repeats | undefined;
  const messages = requests.map(({ id, providerCallId = id }): ToolMessage => {
    const call = callOf(run.state, id);
    const timesDone = call.outcome?.repeatOf
      ? (repeats ??= new Repeats(run.state.calls.values(), turn + 1)).timesDone(call.fingerprint!)
      : 0;
    return {
      role: 'tool',
      tool_call_id: providerCallId,
      content: answerFor(call, timesDone, run.settings.limits.maxResultChars),
    };
  });
  run.record({ type: 'answered', turn, messages });
}

/** The history gets a form of each call that any provider accepts again, however broken the call was. */
function readCalls(
  run: ActiveRun,
  { calls, truncated }: Reply,
  turn: number,
): { requests: CallRequest[]; toolCalls: MessageToolCall[] } {
  const requests: CallRequest[] = [];
  const toolCalls: MessageToolCall[] = [];
  const usedIds = new Set<string>();
  for (const [index, call] of calls.entries()) {
    const id = call.id && !usedIds.has(call.id) ? call.id : randomBytes(5).toString('hex').slice(1);
    usedIds.add(id);
    const args = parseArguments(call.arguments, truncated === true && index === calls.length - 1);
    const isObjectText = !(args instanceof CallFailure) && call.arguments.trimStart().startsWith('{');
    const name = run.settings.catalog.find(call.name)
      ? call.name
      : call.name.replace(/[^\w-]/g, '_').slice(0, 64) || 'unknown';
    requests.push({ id: `c${turn}_${index + 1}`, toolName: call.name, args, providerCallId: id });
    toolCalls.push({ id, type: 'function', function: { name, arguments: isObjectText ? call.arguments : '{}' } });
  }
  return { requests, toolCalls };
}
