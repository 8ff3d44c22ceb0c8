import { type UnknownWrite, unknownWritesAfter } from '../call/ledger.js';
import { type Message, textOf } from '../core/messages.js';
import { cut } from '../core/text.js';
import type { Past } from '../run/active-run.js';
import type { RunState } from '../run/state.js';
import { historyOf } from '../run/view.js';
import type { Legacy, RunHeader, RunStore } from './store.js';

const PAGE = 20;
const sizeOf = (messages: readonly Message[]): number => JSON.stringify(messages).length;

export function legacyOf(state: RunState, past: Past | undefined): Legacy {
  return { messages: historyOf(state), doubts: past && unknownWritesAfter(state.calls, past.doubts) };
}

/** The runs of a conversation before `position`, newest first. It reads only as far as the caller goes. */
export async function* runsBefore(
  store: RunStore,
  userId: string,
  id: string,
  position: number,
): AsyncGenerator<RunHeader & { legacy?: Legacy }> {
  for (let before: number | undefined = position; before !== undefined;) {
    const page = await store.conversation(userId, id, before, PAGE);
    yield* page;
    before = page[PAGE - 1]?.position;
  }
}

/** The latest whole runs that fit in `maxChars`. If even the last does not, its question and its last exchanges. */
export async function loadPast(
  store: RunStore,
  { userId, conversationId, position }: RunHeader,
  maxChars: number,
): Promise<Past> {
  const kept: Message[][] = [];
  let doubts: UnknownWrite[] | undefined;
  let room = maxChars;
  for await (const { legacy } of runsBefore(store, userId!, conversationId!, position)) {
    if (!legacy) continue;
    doubts ??= legacy.doubts;
    room -= sizeOf(legacy.messages);
    if (room >= 0 || kept.length === 0) kept.push(room >= 0 ? legacy.messages : shortened(legacy.messages, maxChars));
    if (room < 0 && doubts) break;
  }
  return { messages: kept.reverse().flat(), doubts: doubts ?? [] };
}

function shortened(messages: Message[], maxChars: number): Message[] {
  const asked = messages.findLastIndex(({ role }) => role === 'user');
  const text = textOf(messages[asked]?.content);
  const question: Message = { role: 'user', content: cut(text, Math.floor(maxChars / 8)) };
  let room = maxChars - sizeOf([question]);
  if (room < 0 || asked < 0) return [];

  let start = messages.length;
  for (let index = start - 1; index > asked && (room -= sizeOf([messages[index]!])) >= 0; index--) {
    // An answer goes only with its call.
    if (messages[index]!.role !== 'tool') start = index;
  }
  return [question, ...messages.slice(start)];
}
