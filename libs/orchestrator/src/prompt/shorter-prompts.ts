import { catchError } from 'rxjs';
import { isAttachment } from '../core/attachments.js';
import type { CallRecord, CallRecords } from '../core/call-record.js';
import { isObject, type Json, type JsonObject, parseOrUndefined } from '../core/json.js';
import { type Message, textOf } from '../core/messages.js';
import { bytesOf } from '../core/sizes.js';
import { type ChatModel, wrapModel } from '../model/model.js';
import { isTooLong } from '../model/too-long.js';
import { isAnswerWithHead } from './answers.js';
import { byReference, LEAST_CHARS } from './by-reference.js';
import { fairShare, startOf } from './excerpt.js';

/** Below this, passing a result by reference saves too little. */
const WORTH_SHORTENING = 2 * LEAST_CHARS;

const charsOf = ({ role, content }: Message): number => (role === 'tool' ? textOf(content).length : 0);
const resultChars = (messages: readonly Message[]): number =>
  messages.reduce((sum, message) => sum + charsOf(message), 0);

/**
 * For one run: when the provider finds a prompt too long, its results get half the room, and it is sent again. That works on
 * the messages as the hooks left them, so nothing that they masked comes back.
 */
export function withShorterPrompts(model: ChatModel, calls: CallRecords): ChatModel {
  let room = Infinity;
  const ask: ChatModel['stream'] = (request, signal) => {
    const messages = room === Infinity ? request.messages : withResultsIn(room, request.messages, calls);
    return model.stream(messages === request.messages ? request : { ...request, messages }, signal).pipe(
      catchError((error: unknown) => {
        if (!isTooLong(error)) throw error;
        const sent = resultChars(messages);
        if (resultChars(withResultsIn(0, request.messages, calls)) >= 0.9 * sent) throw error;
        room = Math.min(room, sent) / 2;
        return ask(request, signal);
      }),
    );
  };
  return wrapModel(model, ask);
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
    if (message.role !== 'tool') return message;
    const index = messages.length - 1 - fromEnd;
    const call = byProviderId.get(message.tool_call_id)?.pop();
    const share = Math.max(LEAST_CHARS, index < latest ? oldShare : newShare);
    if (sizes[index]! <= Math.max(share, WORTH_SHORTENING)) return message;
    const text = shorterAnswer(textOf(message.content), share, call, calls);
    const images = Array.isArray(message.content) && index >= latest ? message.content.filter(isAttachment) : [];
    return { ...message, content: images.length > 0 ? [{ type: 'text', text }, ...images] : text };
  });
  return shortened.reverse();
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
