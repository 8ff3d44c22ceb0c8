import { randomUUID } from 'node:crypto';
import type { ModelCall, Reply } from '../../model/model.js';
import { type ReplyCall, replyCallId } from '../../plan/compile/reply-graph.js';
import { asStrictJson } from '../../schema/arguments/loose-json.js';
import { parseArguments } from '../../schema/arguments/parse-arguments.js';
import { offeredName } from '../../tools/offered-name.js';
import { RUN_PLAN } from '../../tools/options.js';
import { CallFailure } from '../../types/errors.js';
import type { AssistantMessage, MessageToolCall } from '../../types/messages.js';
import type { JsonObject } from '../../util/json.js';
import { portableName } from '../../util/portable-names.js';
import type { ActiveRun } from '../active-run.js';
import type { Replied } from '../state/facts.js';

/** The arguments of a reply that has just been recorded, until its calls are compiled. */
const justParsed = new WeakMap<AssistantMessage, (JsonObject | undefined)[]>();

/** The history gets a form of each call that any provider accepts again, however broken the call was. */
export function recordReply(run: ActiveRun, { text, calls, truncated, providerData }: Reply): void {
  const { toolset, plans } = run.settings;
  const usedIds = new Set<string>();
  const written: ModelCall[] = [];
  const parsed: (JsonObject | undefined)[] = [];
  const toolCalls = calls.map((call): MessageToolCall => {
    const id = call.id && !usedIds.has(call.id) ? call.id : randomUUID().slice(-9);
    usedIds.add(id);
    const name = offeredName(call.name, toolset, plans ? [RUN_PLAN] : []) ?? call.name;
    const read = readObject(call.arguments) ?? readObject(asStrictJson(call.arguments));
    written.push({ name, arguments: read?.text ?? call.arguments });
    const kept = { name: portableName(name), arguments: read?.text ?? '{}' };
    parsed.push(read?.args);
    return { ...call.providerData, id, type: 'function', function: kept };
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
  justParsed.set(message, parsed);
  run.record({
    type: 'replied',
    turn,
    message,
    written: isChanged ? written : undefined,
    truncated: truncated || undefined,
  });
}

function readObject(text = ''): { text: string; args: JsonObject } | undefined {
  const args = text.trimStart().startsWith('{') ? parseArguments(text, false) : undefined;
  return args && !(args instanceof CallFailure) ? { text, args } : undefined;
}

/** An answer that no model wrote. It is no turn, but clients and the history get it like any other. */
export function recordAnswer(run: ActiveRun, text: string): void {
  run.notify({ type: 'text_delta', text });
  run.record({ type: 'replied', turn: run.state.turns, message: { role: 'assistant', content: text } });
}

export function callsOf(run: ActiveRun, { turn, message, written, truncated }: Replied): ReplyCall[] {
  const parsed = justParsed.get(message);
  justParsed.delete(message);
  return message.tool_calls!.map(({ id, function: kept }, index) => {
    const call: ModelCall = written?.[index] ?? kept;
    const args = run.ask('faultOf', call) ?? parsed?.[index] ?? parseArguments(call.arguments, truncated === true);
    const request = run.settings.plans && call.name === RUN_PLAN ? { plan: args } : { toolName: call.name, args };
    return { id: replyCallId(turn, index, run.state.thread), providerCallId: id, ...request };
  });
}
