import { fingerprintsOf } from '../call/ledger/sameness.js';
import {
  isJudgedWrite,
  mayHaveTakenEffect,
  type UnknownWrite,
  unknownWritesAfter,
} from '../call/ledger/unknown-writes.js';
import { isParked } from '../call/waiting.js';
import type { CallRecord, Fingerprints } from '../core/call-record.js';
import type { Message } from '../core/messages.js';
import { runIdOfToken } from '../core/settle-token.js';
import { describeCalls } from '../prompt/summary.js';
import type { ConversationMemory, Settlement } from '../run/journal.js';
import type { RunState } from '../run/state.js';
import { historyOf } from '../run/view.js';
import { memoryAfter } from './conversations.js';
import type { UserStore } from './store-queue.js';
import type { RunHeader, RunMemory } from './store.js';

// A new message does not wait for a run that waits for someone else. That run is then "passed": the conversation keeps it as
// it stood, later runs carry its position along, and the first to find it ended adds its ending.

const STILL_WAITING: Message = {
  role: 'assistant',
  content: '(This is waiting, and will go on by itself. I must not send it again.)',
};

/** What a passed run leaves to its conversation, each time that it parks and when it ends. */
export function memoryOfPassed(state: RunState, loaded: ConversationMemory | undefined): RunMemory {
  const { calls, status, text, passedAt } = state;
  const left = loaded?.left as RunMemory | undefined;
  if (!left && !isParked(status)) return memoryAfter(state, loaded);
  const first = left ?? { ...memoryAfter(state, loaded), messages: [...historyOf(state), STILL_WAITING] };
  // The conversation has not heard of what was done since, either.
  const isPending = (call: CallRecord): boolean =>
    isJudgedWrite(call) && (!call.outcome || (mayHaveTakenEffect(call) && call.endedAt! > passedAt!));
  const writes = [...(left?.passed?.pendingWrites ?? []), ...[...calls.values()].filter(isPending).map(fingerprintsOf)];
  const pendingWrites = [...new Map(writes.map((write) => [write.fingerprint, write])).values()];
  if (isParked(status)) return { ...first, passed: { pendingWrites } };

  const content = `(An earlier request has ended as ${status}. ${describeCalls(calls)}) ${text}`.trim();
  const ending = { messages: [{ role: 'assistant' as const, content }], unknownWrites: unknownWritesAfter(calls, []) };
  return { ...first, passed: { pendingWrites: [], ending } };
}

type Outside = Pick<ConversationMemory, 'unknownWrites' | 'passedRuns' | 'pendingWrites' | 'news' | 'left'>;

/** What has become of a conversation's passed runs and of its `unknown` deferred writes, since its last run. */
export async function readOutside(
  store: UserStore,
  header: RunHeader,
  state: RunState,
  passed: number[],
  known: UnknownWrite[],
): Promise<Outside> {
  const memoryAt = async (position: number): Promise<RunMemory | undefined> => {
    const [run] = await store.conversation(header.userId!, header.conversationId!, position + 1, 1);
    return run?.position === position ? run.memory : undefined;
  };
  const outside = {
    passedRuns: [] as number[],
    pendingWrites: [] as Fingerprints[],
    unknownWrites: [] as UnknownWrite[],
  };
  const news = { messages: [] as Message[], ofRuns: [] as number[] };
  const unknown = new Map(known.map((write) => [write.key ?? write, write]));
  for (const position of passed.toSorted((a, b) => a - b)) {
    const { pendingWrites, ending } = (await memoryAt(position))?.passed ?? {};
    if (ending) {
      news.messages.push(...ending.messages);
      news.ofRuns.push(position);
      for (const write of ending.unknownWrites) unknown.set(write.key!, write);
    } else if (pendingWrites) {
      outside.passedRuns.push(position);
      outside.pendingWrites = outside.pendingWrites.concat(pendingWrites);
    }
  }
  const settlementsOf = new Map<string, Settlement[]>();
  for (const write of unknown.values()) {
    const { tool, token } = write.deferred ?? {};
    const runId = runIdOfToken(token);
    if (runId && !settlementsOf.has(runId)) settlementsOf.set(runId, await store.settlements(runId, 0));
    const settlement = runId && settlementsOf.get(runId)!.find((one) => one.token === token);
    if (settlement) news.messages.push({ role: 'assistant', content: lateNote(tool!, settlement) });
    else outside.unknownWrites.push(write);
  }
  return {
    ...outside,
    passedRuns: outside.passedRuns.length > 0 ? outside.passedRuns : undefined,
    news: news.messages.length > 0 ? news : undefined,
    left: state.passedAt === undefined ? undefined : await memoryAt(header.position),
  };
}

/** It holds no result, since a client that may not see those reads the conversation too. */
const lateNote = (tool: string, { error }: Settlement): string =>
  `(The call of ${tool} whose outcome was unknown has since ${error === undefined ? 'succeeded' : 'failed, and did not take effect'}.)`;
