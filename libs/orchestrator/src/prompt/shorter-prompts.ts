import { catchError } from 'rxjs';
import { type ChatModel, wrapModel } from '../model/model.js';
import { isTooLong } from '../model/too-long.js';
import { attachmentsIn, isAttachment, withNotesForImages } from '../types/attachments.js';
import type { CallRecord, CallRecords } from '../types/call-record.js';
import { type AssistantMessage, type Message, textOf } from '../types/messages.js';
import { isObject, type Json, type JsonObject, parseOrUndefined } from '../util/json.js';
import { bytesOf } from '../util/sizes.js';
import { isAnswerWithHead } from './answers.js';
import { byReference, LEAST_CHARS } from './by-reference.js';
import { fairShare, startOf } from './excerpt.js';

/** Below this, passing a result by reference saves too little. */
const WORTH_SHORTENING = 2 * LEAST_CHARS;

/** What can be shortened: a result, or the arguments of calls that have been made. */
function charsOf(message: Message): number {
  if (message.role === 'tool') return textOf(message.content).length;
  const calls = (message.role === 'assistant' && message.tool_calls) || [];
  return calls.reduce((sum, call) => sum + call.function.arguments.length, 0);
}

const sumOf = (measure: (message: Message) => number, messages: readonly Message[]): number =>
  messages.reduce((sum, message) => sum + measure(message), 0);

/** Which attachments give way to a note. Those of the user's latest message never do. */
type LeftOut = 'none' | 'seen' | 'all';

/**
 * For one run: when the provider finds a prompt too long, its results get half the room, and it is sent again. That works on
 * the messages as the hooks left them, so nothing that they masked comes back.
 */
export function withShorterPrompts(model: ChatModel, calls: CallRecords): ChatModel {
  let room = Infinity;
  let leftOut: LeftOut = 'none';
  const ask: ChatModel['stream'] = (request, signal) => {
    const whole = withoutAttachments(leftOut, request.messages);
    const messages = room === Infinity ? whole : withResultsIn(room, whole, calls);
    return model.stream(messages === request.messages ? request : { ...request, messages }, signal).pipe(
      catchError((error: unknown) => {
        if (!isTooLong(error)) throw error;
        const sent = sumOf(charsOf, messages);
        const helps = (which: LeftOut): boolean =>
          sumOf(attachmentsIn, withoutAttachments(which, messages)) < sumOf(attachmentsIn, messages);
        if (helps('seen')) leftOut = 'seen';
        else if (sumOf(charsOf, withResultsIn(0, whole, calls)) < 0.9 * sent) room = Math.min(room, sent) / 2;
        else if (helps('all')) leftOut = 'all';
        else throw error;
        return ask(request, signal);
      }),
    );
  };
  return wrapModel(model, ask);
}

function withoutAttachments(which: LeftOut, messages: Message[]): Message[] {
  if (which === 'none') return messages;
  const question = messages.findLastIndex(({ role }) => role === 'user');
  const end = which === 'all' ? messages.length : messages.findLastIndex(({ role }) => role !== 'tool');
  return messages.map((message, index) => (index < end && index !== question ? withNotesForImages(message) : message));
}

/** The latest turn's results come first, since the model has not seen them yet. The older ones share what is left. */
function withResultsIn(room: number, messages: Message[], calls: CallRecords): Message[] {
  const latest = messages.findLastIndex(({ role }) => role !== 'tool') + 1;
  const sizes = messages.map(charsOf);
  const newShare = fairShare(sizes.slice(latest), room);
  const left = sizes.slice(latest).reduce((rest, size) => rest - Math.min(size, newShare), room);
  const oldShare = fairShare(sizes.slice(0, latest), Math.max(0, left));
  // Ids can repeat between turns, so they are paired from the end. Those of earlier runs find no call.
  const byProviderId = Map.groupBy(calls.values(), ({ providerCallId }) => providerCallId);
  const shortened = messages.toReversed().map((message, fromEnd) => {
    const index = messages.length - 1 - fromEnd;
    if (message.role === 'assistant' && sizes[index]! > Math.max(oldShare, WORTH_SHORTENING))
      return withShorterArguments(message, oldShare);
    if (message.role !== 'tool') return message;
    const call = byProviderId.get(message.tool_call_id)?.pop();
    const share = Math.max(LEAST_CHARS, index < latest ? oldShare : newShare);
    if (sizes[index]! <= Math.max(share, WORTH_SHORTENING)) return message;
    const text = shorterAnswer(textOf(message.content), share, call, calls);
    const images = Array.isArray(message.content) && index >= latest ? message.content.filter(isAttachment) : [];
    return { ...message, content: images.length > 0 ? [{ type: 'text', text }, ...images] : text };
  });
  return shortened.reverse();
}

function withShorterArguments(message: AssistantMessage, room: number): AssistantMessage {
  const share = Math.max(LEAST_CHARS, room / message.tool_calls!.length);
  const calls = message.tool_calls!.map((call) => {
    const { name, arguments: text } = call.function;
    if (text.length <= share) return call;
    const start = startOf((parseOrUndefined(text) ?? {}) as Json, Math.floor(share));
    return { ...call, function: { name, arguments: JSON.stringify(start) } };
  });
  return { ...message, tool_calls: calls };
}

function shorterAnswer(text: string, share: number, call: CallRecord | undefined, calls: CallRecords): string {
  const answer = (parseOrUndefined(text) ?? text) as Json;
  if (!isAnswerWithHead(text) || !isObject(answer)) {
    return byReference(
      { head: { status: 'ok' }, value: answer, reference: call && `\${${call.id}.result}` },
      text.length,
      share,
    );
  }
  if (!Array.isArray(answer.steps)) return shorterPart(answer, share, call?.id);
  const { steps, ...head } = answer as JsonObject & { steps: JsonObject[] };
  const stepShare = Math.max(
    LEAST_CHARS,
    fairShare(
      steps.map((step) => bytesOf(step)),
      share,
    ),
  );
  const names = new Set([...calls.values()].flatMap(({ id, step }) => [id, step]));
  const parts = steps.map((step) =>
    shorterPart(step, stepShare, names.has(step.id as string) ? (step.id as string) : undefined),
  );
  return `${JSON.stringify(head).slice(0, -1)},"steps":[${parts.join(',')}]}`;
}

/** Its status, note and error stay whole: they may say that a write must not be sent again. */
function shorterPart(answer: JsonObject, share: number, name: string | undefined): string {
  const text = JSON.stringify(answer);
  const { result, items, start, ...head } = answer;
  if (text.length <= share || (result ?? items ?? start) === undefined) return text;
  if (start !== undefined) return JSON.stringify({ ...head, start: startOf(start, Math.floor(share / 3)) });
  const reference = name && `\${${name}.${items ? 'items' : 'result'}}`;
  return byReference({ head, value: result ?? items, reference }, text.length, share);
}
