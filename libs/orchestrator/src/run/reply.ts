import { randomBytes } from 'node:crypto';
import { CallFailure } from '../core/errors.js';
import type { AssistantMessage, MessageToolCall } from '../core/messages.js';
import { portableName } from '../core/portable-names.js';
import type { Usage } from '../core/run.js';
import type { ModelCall, Reply } from '../model/model.js';
import { type ReplyCall, replyCallId } from '../plan/reply-graph.js';
import { asStrictJson } from '../schema/loose-json.js';
import { parseArguments } from '../schema/parse-arguments.js';
import { RUN_PLAN } from '../tools/create-tool.js';
import { offeredName } from '../tools/offered-name.js';
import type { ActiveRun } from './active-run.js';
import type { Replied } from './facts.js';

/** The history gets a form of each call that any provider accepts again, however broken the call was. */
export function recordReply(run: ActiveRun, { text, calls, truncated, usage, providerData }: Reply): void {
  const { toolset, plans } = run.settings;
  const usedIds = new Set<string>();
  const written: ModelCall[] = [];
  const toolCalls = calls.map((call): MessageToolCall => {
    const id = call.id && !usedIds.has(call.id) ? call.id : randomBytes(5).toString('hex').slice(1);
    usedIds.add(id);
    const name = offeredName(call.name, toolset, plans ? [RUN_PLAN] : []) ?? call.name;
    const asObject = objectTextOf(call.arguments);
    written.push({ name, arguments: asObject ?? call.arguments });
    return {
      ...call.providerData,
      id,
      type: 'function',
      function: { name: portableName(name), arguments: asObject ?? '{}' },
    };
  });
  const message: AssistantMessage = {
    ...providerData,
    role: 'assistant',
    content: text || (toolCalls.length ? null : ''),
    ...(toolCalls.length > 0 && { tool_calls: toolCalls }),
  };
  const isChanged = toolCalls.some(
    ({ function: kept }, index) => kept.name !== written[index]!.name || kept.arguments !== written[index]!.arguments,
  );
  const turn = run.state.turns + 1;
  run.record({
    type: 'replied',
    turn,
    message,
    written: isChanged ? written : undefined,
    truncated: truncated || undefined,
    usage,
  });
}

function objectTextOf(written: string): string | undefined {
  const isObjectText = (text = ''): boolean =>
    text.trimStart().startsWith('{') && !(parseArguments(text, false) instanceof CallFailure);
  if (isObjectText(written)) return written;
  const strict = asStrictJson(written);
  return isObjectText(strict) ? strict : undefined;
}

/** An answer that no model wrote. It is no turn, but clients and the history get it like any other. */
export function recordAnswer(run: ActiveRun, text: string, usage?: Usage): void {
  run.notify({ type: 'text_delta', text });
  run.record({ type: 'replied', turn: run.state.turns, message: { role: 'assistant', content: text }, usage });
}

export function callsOf({ turn, message, written, truncated }: Replied, plansAreOn: boolean): ReplyCall[] {
  return message.tool_calls!.map(({ id, function: kept }, index, all) => {
    const call: ModelCall = written?.[index] ?? kept;
    const args = parseArguments(call.arguments, truncated === true && index === all.length - 1);
    const request = plansAreOn && call.name === RUN_PLAN ? { plan: args } : { toolName: call.name, args };
    return { id: replyCallId(turn, index), providerCallId: id, ...request };
  });
}
