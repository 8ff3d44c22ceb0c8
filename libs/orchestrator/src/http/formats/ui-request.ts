import { writesNote } from '../../prompt/summary.js';
import type { ChatPlace } from '../../run/state/facts.js';
import { InputError } from '../../types/errors.js';
import type { Message } from '../../types/messages.js';
import { type CallStatus, type ClientResult, type Decision, isParked } from '../../types/run.js';
import { isObject, isSameJson } from '../../util/json.js';
import { fromClientFile } from '../client-files.js';
import { clientMessages, userMessages } from '../run-request.js';

interface UiPart {
  type: string;
  id?: unknown;
  toolCallId?: unknown;
  providerExecuted?: boolean;
  text?: string;
  url?: string;
  filename?: unknown;
  state?: string;
  preliminary?: boolean;
  input?: unknown;
  output?: unknown;
  errorText?: string;
  data?: { text?: unknown };
  approval?: { id?: string; approved: boolean; reason?: string };
}

interface UiMessage {
  id?: unknown;
  role: string;
  parts: UiPart[];
  metadata?: { status?: unknown };
}

export interface UiQuestion {
  input: Message[];
  conversationId?: string;
  /** The same for every try at one message. */
  identity: unknown;
  /** The identity of an earlier message that got no answer, if this one has the same words. */
  firstTry?: unknown;
  regenerates: boolean;
  chat: ChatPlace;
  /** The message may be an earlier one, which the user has changed or wants answered anew. */
  mayRewind: boolean;
  /** The client goes on with an answer that it has begun. */
  hasAnswer: boolean;
}

export interface UiAnswers {
  runId: string;
  decisions: Decision[];
  results: ClientResult[];
  /** The ids of the calls that the message has parts for. */
  parts: string[];
}

export type UiRequest = UiQuestion | UiAnswers;

export interface UiReading {
  expose: boolean;
  isWrite(tool: string): boolean;
  /** The client gives this tool's results. */
  isClients(tool: string): boolean;
}

const isUiPart = (part: any): boolean =>
  typeof part?.type === 'string' &&
  [part.text, part.url, part.errorText, part.state].every((field) => typeof (field ?? '') === 'string');
const isUiMessage = (message: unknown): message is UiMessage =>
  isObject(message) && Array.isArray(message.parts) && message.parts.every(isUiPart);

/**
 * Reads what `useChat` posts: a new message, or the answers to approvals and client tools.
 * `serversConversation` is the one that `http.options` names.
 */
export function readUiRequest(body: unknown, reading: UiReading, serversConversation?: string): UiRequest {
  const {
    id,
    messages,
    conversationId = serversConversation,
    trigger,
    messageId,
  } = isObject(body) ? body : ({} as Record<string, unknown>);
  if (!Array.isArray(messages) || messages.length === 0 || !messages.every(isUiMessage)) {
    throw new InputError('The body must have "messages", each with "role" and "parts", as useChat sends them.');
  }
  const last = messages.at(-1)!;
  const isRetry = isBrokenOff(last) && messages.length > 1 && !last.parts.some(isAnswer);
  // The user may answer an earlier message's question, and the client then names that message.
  const answered = messages.find((one) => one.id === messageId && one.role === 'assistant' && one.parts.some(isAnswer));
  if (answered && trigger !== 'regenerate-message') return readAnswers(answered);
  if (last.role === 'assistant' && !isRetry)
    return readAnswers(messages.findLast(({ parts }) => parts.some(isAnswer)) ?? last);

  const place = Math.max(
    0,
    messages.findLastIndex((message) => !isBrokenOff(message)),
  );
  const [question, first] = [messages[place]!, placeOfFirstTry(messages, place)];
  const identityAt = (index: number): unknown => [
    typeof id === 'string' && id,
    messages.slice(0, index + 1).map((message) => [typeof message.id === 'string' && message.id, saidIn(message)]),
  ];
  const history = (): unknown[] => messages.flatMap((message, index) => toMessages(message, index, reading));
  return {
    input: conversationId === undefined ? clientMessages(history()) : userMessages(toMessages(question, 0, reading)),
    conversationId: conversationId as string | undefined,
    identity: identityAt(place),
    firstTry: first < place ? identityAt(first) : undefined,
    regenerates: trigger === 'regenerate-message',
    hasAnswer: isRetry,
    chat: { id: shortId(id), messageId: shortId(question.id) },
    mayRewind: trigger === 'regenerate-message' || typeof messageId === 'string',
  };
}

const shortId = (id: unknown): string | undefined => (typeof id === 'string' && id.length <= 200 ? id : undefined);

/** An answer that was started and never finished. After a reload, one that failed at once has no parts. */
const isBrokenOff = ({ role, metadata, parts }: UiMessage): boolean =>
  role === 'assistant' && (metadata?.status === 'running' || (metadata?.status === 'failed' && parts.length === 0));

const saidIn = ({ parts }: UiMessage): string[] =>
  parts.flatMap(({ text, url }) => [text, url].filter((said) => typeof said === 'string'));

/** A user who got no answer may type the same words again. */
function placeOfFirstTry(messages: UiMessage[], place: number): number {
  let first = place;
  const words = saidIn(messages[place]!);
  for (let index = first - 1; index >= 0; index--) {
    const message = messages[index]!;
    if (isBrokenOff(message)) continue;
    if (message.role !== 'user') break;
    if (isSameJson(saidIn(message), words)) first = index;
    // Other words in between count only if a run began for them.
    else if (messages[index + 1]!.role === 'assistant') break;
  }
  return first;
}

/** Once the server has a client tool's result, it marks the part as its own. */
const isAnswer = ({ type, state, approval, providerExecuted }: UiPart): boolean =>
  state === 'approval-responded'
    ? !!approval
    : type.startsWith('tool-') && !providerExecuted && (state === 'output-available' || state === 'output-error');

function readAnswers({ parts }: UiMessage): UiAnswers {
  const answers = parts.filter(isAnswer).map((part) => {
    const [runId, callId = ''] = String(
      part.state === 'approval-responded' ? part.approval!.id : part.toolCallId,
    ).split(':');
    return { ...part, runId, callId };
  });
  const runId = answers[0]?.runId;
  if (!runId || answers.some((answer) => answer.runId !== runId)) {
    throw new InputError(
      "The last message must be the user's, or hold answers to the approvals and client tools of one run.",
    );
  }
  const { decided = [], given = [] } = Object.groupBy(answers, ({ state }) =>
    state === 'approval-responded' ? 'decided' : 'given',
  );
  return {
    runId,
    decisions: decided.map(({ callId, approval }) => ({
      callId,
      approve: approval!.approved,
      reason: approval!.reason,
    })),
    results: given.map(({ callId, state, output, errorText = '' }) =>
      state === 'output-error' ? { callId, error: errorText } : { callId, result: output },
    ),
    parts: parts.flatMap(({ toolCallId }) => (typeof toolCallId === 'string' ? toolCallId : [])),
  };
}

function toMessages({ role, parts }: UiMessage, position: number, reading: UiReading): unknown[] {
  if (role !== 'assistant') {
    const content = parts.flatMap(({ type, text, url, filename }): object[] =>
      type === 'text' ? [{ type, text }] : type === 'file' ? [fromClientFile(url, filename)] : [],
    );
    return [{ role, content }];
  }
  // Without `expose`, the client has a call's real arguments and outcome only if it was asked about the call.
  const waiting = new Set(
    parts.flatMap(({ type, id }) => (type === 'data-approval' || type === 'data-waiting' ? id : [])),
  );
  const stillWaits = ({ toolCallId, state, output }: UiPart): boolean =>
    waiting.has(toolCallId) &&
    (state === 'input-available' || (isObject(output) && isParked(output.status as CallStatus)));
  const isWhole = (part: UiPart): boolean =>
    (reading.expose || part.state === 'output-denied' || reading.isClients(toolOf(part))) &&
    String(part.state).startsWith('output-') &&
    !part.preliminary &&
    !stillWaits(part);
  const tools = parts.filter(({ type }) => type.startsWith('tool-'));
  const finished = tools.filter(isWhole);
  const writes = tools.filter((part) => !isWhole(part) && reading.isWrite(toolOf(part)));
  const calls = finished.map((part, index) => ({
    id: `u${position.toString(36).padStart(4, '0')}${index.toString(36).padStart(4, '0')}`,
    function: { name: toolOf(part), arguments: JSON.stringify(part.input ?? {}) },
  }));
  const answers = finished.map((part, index) => ({
    role: 'tool',
    tool_call_id: calls[index]!.id,
    content: JSON.stringify(
      statusOfPart(part) === 'unknown'
        ? { status: 'unknown', error: part.errorText }
        : part.state === 'output-denied'
          ? { status: 'denied', error: part.approval?.reason }
          : (part.output ?? part.errorText ?? part.state),
    ),
  }));
  const note = writesNote(
    writes.map((part) => ({ tool: toolOf(part), status: stillWaits(part) ? 'waiting' : statusOfPart(part) })),
  );
  const text = [
    ...parts.flatMap((part) => (part.type === 'text' ? [part.text] : [])),
    ...(note ? [`(${note})`] : []),
  ].join('\n');
  const added = parts.flatMap(({ type, data }) =>
    type === 'data-message' && typeof data?.text === 'string' ? { role: 'user', content: data.text } : [],
  );
  return [
    ...added,
    ...(calls.length ? [{ role, tool_calls: calls }, ...answers] : []),
    ...(text ? [{ role, content: text }] : []),
  ];
}

const toolOf = ({ type }: UiPart): string => type.slice('tool-'.length);

/** A call that the client saw start, and not end, may have taken effect. */
function statusOfPart({ state, preliminary, output, errorText }: UiPart): CallStatus {
  if (state === 'output-error') return String(errorText).startsWith('unknown') ? 'unknown' : 'failed';
  if (state === 'output-available' && !preliminary)
    return isObject(output) && output.status === 'fallback' ? 'fallback' : 'ok';
  return state === 'output-denied' ? 'denied' : state === 'approval-requested' ? 'awaiting_approval' : 'unknown';
}
