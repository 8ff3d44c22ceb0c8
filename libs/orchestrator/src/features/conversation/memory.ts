import type { Started } from '../../run/state/facts.js';
import type { RunState } from '../../run/state/state.js';
import { historyOf } from '../../run/state/view.js';
import type { UserStore } from '../../store/store-queue.js';
import type { RunHeader, RunMemory } from '../../store/store.js';
import { withoutImages } from '../../types/attachments.js';
import type { Fingerprints } from '../../types/call-record.js';
import type { Message } from '../../types/messages.js';
import type { Owner } from '../../types/owner.js';
import type { RunStatus } from '../../types/run.js';
import type { Json } from '../../util/json.js';
import { type UnknownWrite, unknownWritesAfter } from '../writes/ledger/unknown-writes.js';
import { forSummary, type HistorySummary, summaryMessages } from './history-summary.js';
import { History, historyChars, withoutEnd } from './history.js';
import { readOutside } from './news.js';
import { noteToSelf } from './notes.js';

export interface PastRun {
  position: number;
  messages: Message[];
}

/** What the earlier runs of a conversation leave to the next one. */
export interface ConversationMemory {
  messages: Message[];
  /** The same without all that a provider may refuse, if there is any such thing. */
  saferMessages?: Message[];
  /** `messages` were refused, and are now the safer ones. */
  needsCaution?: true;
  unknownWrites: UnknownWrite[];
  /** The same as the earlier runs have stored them, and how many of those runs it took to read them. */
  storedWrites: { writes: UnknownWrite[]; runs: number };
  /** The keys of the writes that were `unknown`, and have been settled with a result since the last run. */
  sinceDone?: string[];
  /** The earlier runs that a new message went past, and whose ending has not joined the conversation yet. */
  passedRuns?: number[];
  /** The writes that those are still to make. */
  pendingWrites?: Fingerprints[];
  /** What has become known since the last run, with which `messages` end. */
  news?: { messages: Message[]; ofRuns: number[] };
  /** For a run that was passed itself: what it left to the conversation then, which only the store's side reads. */
  left?: object;
  /** What the runs since the last stored summary have left, newest first, and then the passed runs whose endings are news. */
  earlier: { memory: RunMemory; isRewound?: boolean }[];
  /** The results of `unknown` writes that are news. */
  lateResults: { tool: string; result: Json }[];
  /** With which `messages` begin. */
  summary?: HistorySummary;
  /** If the runs since do not all fit: the oldest of them, in order, which are to go into the summary. */
  toSummarise?: PastRun[];
}

const PAGE = 20;

/** The runs of a conversation before `position`, newest first, without those that a retry has replaced. It reads only as far as the caller goes. */
export async function* runsBefore(
  store: UserStore,
  { conversationId, position, ...owner }: Owner & Pick<RunHeader, 'conversationId' | 'position'>,
  { retryOf, chat }: Pick<Started, 'retryOf' | 'chat'> = {},
): AsyncGenerator<RunHeader & { memory?: RunMemory; isRewound: boolean }> {
  const replaced = new Set([retryOf]);
  let rewoundTo = chat?.rewindsTo ?? Infinity;
  for (let before: number | undefined = position; before !== undefined;) {
    const page = await store.conversation(owner, conversationId!, before, PAGE);
    for (const run of page) {
      replaced.add(run.memory?.retryOf);
      if (!replaced.has(run.id)) yield { ...run, isRewound: run.position >= rewoundTo };
      rewoundTo = Math.min(rewoundTo, run.memory?.chat?.rewindsTo ?? Infinity);
    }
    before = page[PAGE - 1]?.position;
  }
}

/** What a run that has ended leaves to its conversation. `loaded` is what it was given, if it got that far. */
export function memoryAfter(state: RunState, loaded: ConversationMemory | undefined): RunMemory {
  const { error, turns, started } = state;
  const messages = historyOf(state);
  const unknownWrites = unknownWritesAfter(state, loaded?.unknownWrites ?? [], !!error);
  const lastReply = turns === 0 ? 0 : messages.findLastIndex(({ role }) => role === 'assistant');
  return {
    // A message that a hook kept from the model must not reach it with the next one.
    messages: error?.code === 'stopped_by_hook' && turns === 0 ? [] : messages,
    ...(loaded ? toStore(unknownWrites, loaded.storedWrites) : { ownUnknownWrites: unknownWrites }),
    summary: state.historySummary,
    news: loaded?.news,
    passedRuns: loaded?.passedRuns,
    retryOf: started!.retryOf,
    chat: started!.chat,
    refusedFrom: error?.code === 'model_rejected' ? lastReply : undefined,
    needsCaution: turns > 0 ? loaded?.needsCaution : undefined,
  };
}

const [LONG_LIST, MOST_RUNS_A_LIST] = [20, 100];

/** Each run would otherwise copy a long list, and each message read all those copies. So most store only what they add. */
function toStore(all: UnknownWrite[], { writes, runs }: ConversationMemory['storedWrites']): Partial<RunMemory> {
  const stored = new Set(writes);
  const added = all.filter((write) => !stored.has(write));
  const onlyAdds = writes.length > LONG_LIST && runs < MOST_RUNS_A_LIST && all.length - added.length === writes.length;
  return onlyAdds ? { ownUnknownWrites: added, hasAllPassedRuns: true } : { unknownWrites: all };
}

/** The earlier runs that fit in `maxChars`, after the summary of those before them. */
export async function loadMemory(
  store: UserStore,
  header: RunHeader,
  state: RunState,
  maxChars: number,
): Promise<ConversationMemory> {
  const [history, safer] = [new History(maxChars), new History(maxChars)];
  const older = new OlderRuns(maxChars);
  const unknownWrites: UnknownWrite[] = [];
  const passed = new Set<number>();
  let summary = state.historySummary;
  const earlier: ConversationMemory['earlier'] = [];
  let storedUpTo = 0;
  let hasAllWrites = false;
  let hasAllPassed = false;
  let runsOfWrites = 0;
  let needsCaution = false;
  let hasSafer = false;
  /** The next run's answer has been in no request but one that was refused. */
  let isAnswerSuspect = false;
  for await (const { memory, status, position, isRewound } of runsBefore(store, header, state.started)) {
    if (!memory) continue;
    if (position > storedUpTo) earlier.push({ memory, isRewound });
    if (!hasAllWrites) unknownWrites.push(...(memory.unknownWrites ?? memory.ownUnknownWrites ?? []));
    if (!hasAllWrites) runsOfWrites++;
    if (!hasAllPassed)
      for (const one of [...(memory.passed ? [position] : []), ...(memory.passedRuns ?? [])]) passed.add(one);
    hasAllWrites ||= memory.unknownWrites !== undefined;
    hasAllPassed ||= hasAllWrites || !!memory.hasAllPassedRuns;
    if (isRewound) {
      for (const one of [history, safer]) one.addEarlier(rewoundPart(memory));
      continue;
    }
    summary ??= memory.summary;
    storedUpTo ||= memory.summary?.upTo ?? 0;
    if (summary && position <= summary.upTo) {
      if (hasAllWrites && position <= storedUpTo) break;
      continue;
    }
    const usual = usualPart(memory, status);
    const safe = safePart(
      isAnswerSuspect ? withoutAnswer(usual) : usual,
      status === 'completed' || memory.passed !== undefined || memory.refusedFrom !== undefined,
    );
    const withNews = (own: Message[]): Message[] => (memory.news ? [...memory.news.messages, ...own] : own);
    const [shown, isLatest] = [withNews(needsCaution ? safe : usual), history.isEmpty];
    isAnswerSuspect = memory.refusedFrom === 0 && (isLatest || needsCaution);
    hasSafer ||= !needsCaution && !history.isFull && safe !== usual;
    history.addEarlier(shown);
    safer.addEarlier(withNews(safe));
    // Only a quarter stays, so that many runs fit before the prompt's start changes again.
    if (history.isFull || (!isLatest && history.chars > maxChars / 4)) older.addEarlier(position, shown);
    needsCaution ||= memory.needsCaution === true;
  }
  const outside = await readOutside(store, header, state, [...passed], unknownWrites);
  const end = outside.news?.messages ?? [];
  const start = summaryMessages(summary?.text);
  const reserved = summary ? historyChars(start) : 0;
  return {
    messages: start.concat(history.messages(reserved), end),
    saferMessages: hasSafer ? start.concat(safer.messages(reserved), end) : undefined,
    ...outside,
    storedWrites: { writes: unknownWrites, runs: runsOfWrites },
    earlier: earlier.concat(outside.earlier),
    summary,
    toSummarise: history.isFull || history.chars + reserved > maxChars ? older.oldestFirst() : undefined,
  };
}

/** A long conversation of an earlier release has no summary. It is caught up with over several runs, from its start. */
const MOST_HISTORIES_A_RUN = 8;

/** The oldest of the runs that it is given, which come newest first. */
class OlderRuns {
  private runs: PastRun[] = [];
  private count = 0;

  constructor(private readonly maxChars: number) {}

  addEarlier(position: number, messages: Message[]): void {
    this.runs.push({ position, messages });
    if (++this.count % 1_000 === 0) this.runs = this.oldestFirst().reverse();
  }

  oldestFirst(): PastRun[] {
    let room = MOST_HISTORIES_A_RUN * this.maxChars;
    const kept: PastRun[] = [];
    for (const { position, messages } of this.runs.toReversed()) {
      if (room <= 0) break;
      kept.push({ position, messages: forSummary(messages) });
      room -= Math.min(this.maxChars, historyChars(kept.at(-1)!.messages));
    }
    return kept;
  }
}

/** The user has taken their words back, but what was done for them stays done. */
function rewoundPart({ messages, news, passed }: RunMemory): Message[] {
  const calls = withoutImages(messages).flatMap((message): Message[] => {
    if (message.role === 'assistant') return message.tool_calls ? [{ ...message, content: null }] : [];
    return message.role === 'tool' ? [message] : [];
  });
  const question: Message = { role: 'user', content: '(A message that was later changed or removed.)' };
  const waits = passed ? ' Those that waited were not cancelled.' : '';
  const end: Message = { role: 'assistant', content: `(What these calls did is still in effect.${waits})` };
  return [...(news?.messages ?? []), ...(calls.length > 0 ? [question, ...calls, end] : [])];
}

/** A server that cannot take images may fail in any way, so those of a run that failed at once are left out too. */
function usualPart({ messages, refusedFrom, passed }: RunMemory, status: RunStatus): Message[] {
  if (passed) return messages;
  if (refusedFrom !== undefined) return withoutEnd(messages, refusedFrom);
  if (messages.length === 0 || messages.some(({ role }) => role !== 'user')) return messages;
  // It would otherwise be read as a part of the next message, and be carried out after all.
  if (status === 'cancelled')
    return [...messages, noteToSelf('This was stopped before I began. I must not do it unless I am asked again.')];
  return status === 'failed' ? withoutImages(messages) : messages;
}

const withoutAnswer = (messages: Message[]): Message[] =>
  messages.at(-1)?.role === 'assistant' ? withoutEnd(messages, messages.length - 1) : messages;

/** Without images, and without the end of a run that was cut off, which no provider has yet been seen to take. */
function safePart(messages: Message[], wasAllTaken: boolean): Message[] {
  if (wasAllTaken || messages.length === 0) return withoutImages(messages);
  const lastReply = messages.findLastIndex((message) => message.role === 'assistant' && message.tool_calls);
  return withoutImages(withoutEnd(messages, Math.max(0, lastReply)));
}
