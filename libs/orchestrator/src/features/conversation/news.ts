import { startOf } from '../../prompt/excerpt.js';
import type { RunState } from '../../run/state/state.js';
import type { UserStore } from '../../store/store-queue.js';
import type { RunHeader, RunMemory } from '../../store/store.js';
import type { Fingerprints } from '../../types/call-record.js';
import type { Message } from '../../types/messages.js';
import { runIdOfToken } from '../../types/settle-token.js';
import { countedOf, type Settlement } from '../waiting/answer.js';
import { fingerprintsOf } from '../writes/ledger/sameness.js';
import type { UnknownWrite } from '../writes/ledger/unknown-writes.js';
import type { ConversationMemory } from './memory.js';
import { noteToSelf } from './notes.js';

type Outside = Pick<
  ConversationMemory,
  'unknownWrites' | 'sinceDone' | 'passedRuns' | 'pendingWrites' | 'news' | 'left' | 'earlier' | 'lateResults'
>;

/** What has become of a conversation's passed runs and of its `unknown` writes, since its last run. */
export async function readOutside(
  store: UserStore,
  header: RunHeader,
  state: RunState,
  passed: number[],
  known: UnknownWrite[],
): Promise<Outside> {
  const memoryAt = async (position: number): Promise<RunMemory | undefined> => {
    const [run] = await store.conversation(header, header.conversationId!, position + 1, 1);
    return run?.position === position ? run.memory : undefined;
  };
  const outside = {
    passedRuns: [] as number[],
    pendingWrites: [] as Fingerprints[],
    unknownWrites: [] as UnknownWrite[],
    sinceDone: [] as string[],
    earlier: [] as Outside['earlier'],
    lateResults: [] as Outside['lateResults'],
  };
  const news = { messages: [] as Message[], ofRuns: [] as number[] };
  const unknown = new Map(known.map((write) => [write.key ?? write, write]));
  for (const position of passed.toSorted((a, b) => a - b)) {
    const memory = await memoryAt(position);
    const { pendingWrites, ending } = memory?.passed ?? {};
    if (ending) {
      news.messages.push(...ending.messages);
      news.ofRuns.push(position);
      outside.earlier.push({ memory: memory! });
      for (const write of ending.unknownWrites) unknown.set(write.key ?? write, write);
    } else if (pendingWrites) {
      outside.passedRuns.push(position);
      outside.pendingWrites = outside.pendingWrites.concat(pendingWrites);
    }
  }
  const settlementsOf = new Map<string, Map<string, Settlement>>();
  for (const write of unknown.values()) {
    const { token } = write.doubt ?? {};
    const runId = runIdOfToken(token);
    if (runId && !settlementsOf.has(runId)) settlementsOf.set(runId, countedOf(await store.settlements(runId, 0)));
    const settlement = runId && settlementsOf.get(runId)!.get(token!);
    if (settlement) news.messages.push(lateNote(write.doubt!, settlement));
    else outside.unknownWrites.push(write);
    if (!settlement || settlement.error !== undefined) continue;
    outside.sinceDone.push(write.key!);
    outside.lateResults.push({ tool: write.doubt!.tool, result: settlement.result });
    if (write.isOfFailedRun) outside.unknownWrites.push(fingerprintsOf(write));
  }
  const done = new Set<string | undefined>(outside.sinceDone);
  for (const { key, finishedBy } of outside.unknownWrites) if (done.has(finishedBy)) outside.sinceDone.push(key!);
  return {
    ...outside,
    unknownWrites: outside.unknownWrites.filter(({ finishedBy }) => !done.has(finishedBy)),
    passedRuns: outside.passedRuns.length > 0 ? outside.passedRuns : undefined,
    news: news.messages.length > 0 ? news : undefined,
    left: state.passedAt === undefined ? undefined : await memoryAt(header.position),
  };
}

const MOST_RESULT_CHARS = 2_000;

function lateNote({ tool, undoes }: NonNullable<UnknownWrite['doubt']>, settlement: Settlement): Message {
  const { result = null, error, followsLaterTry } = settlement;
  const outcome = error === undefined ? 'succeeded, with the result' : 'failed, and did not take effect';
  const detail = JSON.stringify(startOf(error ?? result, MOST_RESULT_CHARS));
  const isUndoing = undoes && !followsLaterTry && (error !== undefined || undoes === 'any');
  const twice = error === undefined ? ' To send it again would do it twice.' : '';
  const warning = isUndoing ? ' Its workflow did not finish, so the writes of that are taken back.' : twice;
  return noteToSelf(`The call of ${tool} whose outcome was unknown has since ${outcome}: ${detail}${warning}`);
}
