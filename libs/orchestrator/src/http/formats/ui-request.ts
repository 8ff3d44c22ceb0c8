import { InputError } from '../../core/errors.js';
import { isObject } from '../../core/json.js';
import type { Message } from '../../core/messages.js';
import type { Decision } from '../../core/run.js';
import { clientMessages, userMessages } from '../run-request.js';

interface UiPart {
  type: string;
  text?: string;
  url?: string;
  state?: string;
  input?: unknown;
  output?: unknown;
  errorText?: string;
  approval?: { id?: string; approved: boolean; reason?: string };
}

interface UiMessage {
  role: string;
  parts: UiPart[];
}

export type UiRequest = { input: Message[]; conversationId?: string } | { runId: string; decisions: Decision[] };

const isUiMessage = (message: unknown): message is UiMessage =>
  isObject(message) && Array.isArray(message.parts) && message.parts.every((part) => typeof part?.type === 'string');

/** Reads what `useChat` posts: a new message, or the answers to approvals. */
export function readUiRequest(body: unknown, expose: boolean): UiRequest {
  const { messages, conversationId, trigger } = isObject(body) ? body : ({} as Record<string, unknown>);
  if (!Array.isArray(messages) || messages.length === 0 || !messages.every(isUiMessage)) {
    throw new InputError('The body must have "messages", each with "role" and "parts", as useChat sends them.');
  }
  const last = messages.at(-1)!;
  if (last.role === 'assistant') return readDecisions(last);
  if (conversationId === undefined)
    return { input: clientMessages(messages.flatMap((message, index) => toMessages(message, index, expose))) };
  if (trigger === 'regenerate-message')
    throw new InputError('A conversation on the server cannot be regenerated. Send a new message.');
  return { input: userMessages(toMessages(last, 0, expose)), conversationId: conversationId as string };
}

function readDecisions({ parts }: UiMessage): UiRequest {
  const answers = parts.flatMap(({ state, approval }) =>
    state === 'approval-responded' && approval ? [approval] : [],
  );
  const ids = answers.map(({ id }) => String(id).split(':'));
  const [runId] = ids[0] ?? [];
  if (!runId || ids.some(([other]) => other !== runId)) {
    throw new InputError("The last message must be the user's, or hold answers to the approvals of one run.");
  }
  return {
    runId,
    decisions: answers.map(({ approved, reason }, index) => ({ callId: ids[index]![1]!, approve: approved, reason })),
  };
}

function toMessages({ role, parts }: UiMessage, position: number, expose: boolean): unknown[] {
  if (role !== 'assistant') {
    const content = parts.flatMap(({ type, text, url }): object[] =>
      type === 'text' ? [{ type, text }] : type === 'file' ? [{ type: 'image_url', image_url: { url } }] : [],
    );
    return [{ role, content }];
  }
  // Without `expose`, the client never had a call's real arguments or result.
  const finished = parts.filter(
    ({ type, state }) => expose && type.startsWith('tool-') && state?.startsWith('output-'),
  );
  const calls = finished.map(({ type, input }, index) => ({
    id: `u${position.toString(36).padStart(4, '0')}${index.toString(36).padStart(4, '0')}`,
    function: { name: type.slice('tool-'.length), arguments: JSON.stringify(input ?? {}) },
  }));
  const answers = finished.map(({ output, errorText, state }, index) => ({
    role: 'tool',
    tool_call_id: calls[index]!.id,
    content: JSON.stringify(output ?? errorText ?? state),
  }));
  const text = parts.flatMap((part) => (part.type === 'text' ? [part.text] : [])).join('\n');
  return [
    ...(calls.length ? [{ role, tool_calls: calls }, ...answers] : []),
    ...(text ? [{ role, content: text }] : []),
  ];
}
