import { questionIdOf } from '../../features/conversation/chats.js';
import { isForOwner } from '../../features/waiting/waiting-calls.js';
import type { RunState } from '../../run/state/state.js';
import { urlOf } from '../../types/attachments.js';
import { type CallRecord, inWrittenOrder, isWaiting } from '../../types/call-record.js';
import { type ContentPart, textOf } from '../../types/messages.js';
import { isParked } from '../../types/run.js';
import { suspicionInWords } from '../../types/suspicion.js';
import { outputOf, previewOf } from './ui-messages.js';
type Part = { type: string } & Record<string, unknown>;

type UiMessage = { id: string; role: string; metadata?: object; parts: Part[] };

/** A stored run as the messages that `useChat` made of its stream. The answer of one that is going comes by that stream. */
export function uiMessagesOf(state: RunState, expose: boolean): UiMessage[] {
  const { id, status, started } = state;
  const questions = started!.input
    .filter(({ role }) => role === 'user')
    .map(({ content }, index, all) => ({
      id: index < all.length - 1 ? `${id}-${index}` : (started!.chat?.messageId ?? questionIdOf(id)),
      role: 'user',
      parts: typeof content === 'string' ? [{ type: 'text', text: content }] : content!.map(questionPart),
    }));
  if (status === 'running') return questions;
  return [...questions, { id, role: 'assistant', metadata: { runId: id, status }, parts: answerParts(state, expose) }];
}

function questionPart(part: ContentPart): Part {
  const { text, file } = part;
  const url = urlOf(part);
  if (url === undefined) return { type: 'text', text: text ?? '' };
  return { type: 'file', url, mediaType: /^data:([^;,]+)/.exec(url)?.[1] ?? 'image/*', filename: file?.filename };
}

const STEP: Part = { type: 'step-start' };

function answerParts(state: RunState, expose: boolean): Part[] {
  const withChildRun = (call: CallRecord): CallRecord[] => [
    call,
    ...(call.child ? inWrittenOrder(call.child.calls).flatMap(withChildRun) : []),
  ];
  const byTurn = Map.groupBy(inWrittenOrder(state.calls), ({ turn }) => turn);
  const added = new Set(state.added.map(({ text }) => text));
  const [parts, asked]: [Part[], Part[]] = [[], []];
  let turn = 0;
  for (const message of state.messages.slice(state.started!.input.length)) {
    const text = textOf(message.content);
    if (message.role === 'user' && added.has(text)) parts.push({ type: 'data-message', data: { text } });
    if (message.role !== 'assistant') continue;
    parts.push(STEP, ...(text ? [{ type: 'text', text, state: 'done' }] : []));
    for (const call of (byTurn.get(++turn) ?? []).flatMap(withChildRun))
      (isWaiting(call) && isForOwner(call.waiting!) ? asked : parts).push(...partsOfCall(state.id, call, expose));
  }
  // As in the stream, the last step holds only what the user must answer, so that old answers are not sent again.
  return isParked(state.status) || parts.at(-1)?.type.startsWith('tool-') ? [...parts, STEP, ...asked] : parts;
}

function partsOfCall(runId: string, call: CallRecord, expose: boolean): Part[] {
  const { id: callId, tool, outcome, waiting, approval, decision, args = {}, validated = args } = call;
  const toolCallId = `${runId}:${callId}`;
  const isClients = waiting?.on === 'client';
  const part = {
    type: `tool-${tool}`,
    toolCallId,
    input: expose || approval || isClients ? validated : {},
    providerExecuted: true,
  };
  const request = { id: toolCallId, requestReason: approval?.because && suspicionInWords(approval.because) };
  if (outcome) {
    const { type, ...output } = outputOf(outcome, toolCallId, expose || call.answeredBy === 'client');
    const verdict = outcome.status === 'denied' ? { approved: false } : decision && { approved: true };
    return [
      {
        ...part,
        ...output,
        state: type.replace('tool-', ''),
        approval: verdict && { ...request, ...verdict, reason: decision?.reason },
      },
    ];
  }
  if (!waiting) return [];
  if (waiting.on === 'approval' && isForOwner(waiting))
    return [{ ...part, state: 'approval-requested', approval: request }, ...previewOf(waiting, toolCallId)];
  const note = {
    type: waiting.on === 'approval' ? 'data-approval' : 'data-waiting',
    id: toolCallId,
    data: { runId, callId, tool },
  };
  return [
    { ...part, state: 'input-available', providerExecuted: !isClients },
    ...(isClients || call.child ? [] : [note]),
  ];
}
