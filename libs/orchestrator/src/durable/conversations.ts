import type { UnknownWrite } from '../call/ledger.js';
import { RefusalError } from '../core/errors.js';
import { type Message, textOf } from '../core/messages.js';
import { cut, quote } from '../core/text.js';
import type { ConversationMemory } from '../run/journal.js';
import { LAST_POSITION, type NewRun, type RunHeader, type RunMemory, type RunStore } from './store.js';

const PAGE = 20;
const sizeOf = (messages: readonly Message[]): number => JSON.stringify(messages).length;

/** The runs of a conversation before `position`, newest first. It reads only as far as the caller goes. */
export async function* runsBefore(
  store: RunStore,
  userId: string,
  id: string,
  position: number,
): AsyncGenerator<RunHeader & { memory?: RunMemory }> {
  for (let before: number | undefined = position; before !== undefined;) {
    const page = await store.conversation(userId, id, before, PAGE);
    yield* page;
    before = page[PAGE - 1]?.position;
  }
}

/** The latest whole runs that fit in `maxChars`. If even the last does not, its question and its last exchanges. */
export async function loadMemory(
  store: RunStore,
  { userId, conversationId, position }: RunHeader,
  maxChars: number,
): Promise<ConversationMemory> {
  const kept: Message[][] = [];
  let unknownWrites: UnknownWrite[] | undefined;
  let room = maxChars;
  for await (const { memory } of runsBefore(store, userId!, conversationId!, position)) {
    if (!memory) continue;
    unknownWrites ??= memory.unknownWrites;
    room -= sizeOf(memory.messages);
    if (room >= 0 || kept.length === 0) kept.push(room >= 0 ? memory.messages : shortened(memory.messages, maxChars));
    if (room < 0 && unknownWrites) break;
  }
  return { messages: kept.reverse().flat(), unknownWrites: unknownWrites ?? [] };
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

/** Another assistant may have another provider and fewer tools, and must not be shown what this one's were. */
export async function refuseOtherAssistant(
  store: RunStore,
  { userId, conversationId, assistant }: NewRun,
): Promise<void> {
  const [latest] = await store.conversation(userId!, conversationId!, LAST_POSITION, 1);
  // Runs of format 1 have no assistant, so any can take their conversation on.
  if (latest?.assistant === undefined || latest.assistant === assistant) return;
  throw new RefusalError(
    'not_allowed',
    `This conversation belongs to the assistant ${quote(latest.assistant)}, not ${quote(assistant!)}. Name that one, or start another conversation.`,
  );
}
