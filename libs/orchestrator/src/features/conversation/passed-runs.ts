import { describeCalls } from '../../prompt/summary.js';
import type { RunState } from '../../run/state/state.js';
import { historyOf } from '../../run/state/view.js';
import type { RunMemory } from '../../store/store.js';
import { allCallsOf, type CallRecord, threadOf } from '../../types/call-record.js';
import type { Message } from '../../types/messages.js';
import { isParked } from '../../types/run.js';
import { digestOf } from '../../util/portable-names.js';
import { fingerprintsOf } from '../writes/ledger/sameness.js';
import { isJudgedWrite, mayHaveTakenEffect, unknownWritesAfter } from '../writes/ledger/unknown-writes.js';
import { type ConversationMemory, memoryAfter } from './memory.js';
import { noteToSelf } from './notes.js';

// A new message does not wait for a run that waits for someone else. That run is then "passed": the conversation keeps it as
// it stood, later runs carry its position along, and the first to find it ended adds its ending.

const STILL_WAITING = noteToSelf('This is waiting, and will go on by itself. I must not send it again.');

/** What a passed run leaves to its conversation, each time that it parks and when it ends. */
export function memoryOfPassed(state: RunState, loaded: ConversationMemory | undefined): RunMemory {
  const { calls, status, text, passedAt } = state;
  const left = loaded?.left as RunMemory | undefined;
  if (!left && !isParked(status)) return memoryAfter(state, loaded);
  const first = left ?? { ...memoryAfter(state, loaded), messages: [...historyOf(state), STILL_WAITING] };
  // A model that is asked for news may resend the whole reply that waits. Nor has it heard of what was done since.
  const isFresh = ({ id, turn, outcome, endedAt }: CallRecord): boolean =>
    ((turn === state.reply?.turn || !!threadOf(id)) && outcome!.status === 'ok') || endedAt! > passedAt!;
  const isPending = (call: CallRecord): boolean =>
    isJudgedWrite(call) && (!call.outcome || (mayHaveTakenEffect(call) && isFresh(call)));
  const own = allCallsOf(state).filter(isPending).map(fingerprintsOf);
  const writes = [...(left?.passed?.pendingWrites ?? []), ...(state.heldWrites ?? []), ...own];
  const pendingWrites = [...new Map(writes.map((write) => [write.fingerprint, write])).values()];
  if (isParked(status)) return { ...first, passed: { pendingWrites } };

  const note = `An earlier request has ended as ${status}. ${describeCalls(calls)}`;
  const messages = [...exchangesSince(first.messages, state), noteToSelf(note, text)];
  const ending = { messages, unknownWrites: unknownWritesAfter(state, [], !!state.error) };
  return { ...first, passed: { pendingWrites: [], ending } };
}

/** The calls that waited, and all since, with their real answers. Providers refuse an id that they have had before. */
function exchangesSince(told: readonly Message[], state: RunState): Message[] {
  const all = historyOf(state);
  const start = told.findLastIndex((message) => message.role === 'assistant' && message.tool_calls);
  const anew = (id: string): string => digestOf(state.id + id, 9);
  return all.slice(start, all.findLastIndex(({ role }) => role === 'tool') + 1).flatMap((message): Message[] => {
    if (message.role === 'tool') return [{ ...message, tool_call_id: anew(message.tool_call_id) }];
    if (message.role !== 'assistant' || !message.tool_calls) return [];
    return [
      { ...message, content: null, tool_calls: message.tool_calls.map((call) => ({ ...call, id: anew(call.id) })) },
    ];
  });
}
