import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { checkOwnName, Conflict, type Start, type StartStage } from '../../host/start.js';
import { StoredRuns } from '../../host/stored-runs.js';
import { Owners } from '../../run/settings/owners.js';
import type { RunState } from '../../run/state/state.js';
import { toRun } from '../../run/state/view.js';
import { StoreAccess } from '../../store/store-access.js';
import type { UserStore } from '../../store/store-queue.js';
import { LAST_POSITION, type NewRun, type RunHeader, type RunMemory } from '../../store/store.js';
import { callOf } from '../../types/call-record.js';
import { ConfigurationError, InputError, RefusalError } from '../../types/errors.js';
import { type Message, textOf, toPublicMessage } from '../../types/messages.js';
import { type AnyUser, isParked, type Run, type RunUser } from '../../types/run.js';
import { pick } from '../../util/json.js';
import { quote } from '../../util/text.js';
import { WAITING_KINDS } from '../waiting/kinds.js';
import { isForOwner, waitingCalls } from '../waiting/waiting-calls.js';
import { latestRunOf, noConversation, titleFrom } from './conversation-list.js';
import { runsBefore } from './memory.js';
import { withoutNotes } from './notes.js';

export interface Conversation {
  id: string;
  /** All of them, oldest first, however few the model is sent. */
  messages: Message[];
  runs: Pick<Run, 'id' | 'status'>[];
}

const MOST_BUSY_MS = 60_000;

/** Lets a conversation have one run at a time, and reads it back. */
@Injectable()
export class Conversations implements StartStage {
  constructor(
    private readonly access: StoreAccess,
    private readonly owners: Owners,
    private readonly stored: StoredRuns,
  ) {}

  start(start: Start, next: () => Promise<Run>): Promise<Run> {
    return start.options.conversationId === undefined ? next() : this.takeTurn(start, next);
  }

  async read(id: string, user: AnyUser): Promise<Conversation> {
    const runs: Pick<Run, 'id' | 'status' | 'messages'>[] = [];
    const joined = new Set<number>();
    let endings: Message[] = [];
    for await (const { id: runId, status, position, memory, isRewound, open } of this.runsOf(id, user)) {
      for (const one of memory?.news?.ofRuns ?? []) joined.add(one);
      if (memory?.passed?.ending && !joined.has(position)) endings = [...memory.passed.ending.messages, ...endings];
      const news = memory?.news?.messages ?? [];
      if (isRewound) runs.at(-1)!.messages.unshift(...news);
      else
        runs.push({
          id: runId,
          status,
          messages: [...news, ...(memory?.messages ?? (open ? toRun(open).messages : []))],
        });
    }
    runs.reverse();
    return {
      id,
      messages: withoutNotes(runs.flatMap(({ messages }) => messages.map(toPublicMessage)).concat(endings)),
      runs: runs.map(({ id: runId, status }) => ({ id: runId, status })),
    };
  }

  /**
   * The runs that a chat shows, oldest first, each read only when it is asked for. One that went on waiting is shown even
   * if an edit has replaced its message, since its user could otherwise neither see nor stop what it does.
   */
  async *statesOf(id: string, user: AnyUser): AsyncGenerator<{ state: RunState; isRewound: boolean }> {
    const shown: { id: string; open?: RunState; isRewound: boolean }[] = [];
    for await (const run of this.runsOf(id, user))
      if (!run.isRewound || run.memory?.passed) shown.push(pick(run, ['id', 'open', 'isRewound']));
    for (const { id: runId, open, isRewound } of shown.reverse()) {
      const state = open ?? (await this.access.load(runId, this.owners.of(user)))?.state;
      if (state) yield { state, isRewound };
    }
  }

  /** Newest first. One that has left no memory yet is read whole, as `open`. */
  private async *runsOf(
    id: string,
    user: AnyUser,
  ): AsyncGenerator<RunHeader & { memory?: RunMemory; isRewound: boolean; open?: RunState }> {
    const owner = this.owners.of(user);
    const store = await this.access.storeFor(owner);
    if (!(await latestRunOf(store, owner, id))) throw noConversation(id);
    let [rewoundTo, replaced]: [number, string?] = [Infinity];
    for await (const run of runsBefore(store, { ...owner, conversationId: id, position: LAST_POSITION })) {
      if (run.id === replaced) continue;
      const open: RunState | undefined = run.memory ? undefined : (await this.access.load(run.id, owner))?.state;
      yield { ...run, open, isRewound: run.isRewound || run.position >= rewoundTo };
      rewoundTo = open?.started!.chat?.rewindsTo ?? rewoundTo;
      replaced ??= open?.started!.retryOf;
    }
  }

  /** A new message ends or passes a parked run of its conversation, and is refused beside one that is running. */
  private async takeTurn({ row, options, started, run }: Start, next: () => Promise<Run>): Promise<Run> {
    if (started.plan !== undefined)
      throw new ConfigurationError('A plan is no part of a conversation. Remove conversationId.');
    checkOwnName('conversationId', (row.conversationId = options.conversationId), row);
    row.title = titleFrom(textOf(started.input.find(({ role }) => role === 'user')?.content));
    if (!this.access.isConfigured) throw new InputError('conversationId needs a store, and none is configured.');
    await refuseOtherAssistant(await this.access.storeFor(row), row);

    for (let [until, hasPassed] = [Date.now() + MOST_BUSY_MS, false]; ;) {
      try {
        return await next();
      } catch (error) {
        if (!(error instanceof Conflict) || error.over !== 'conversation') throw error;
        const { id, status } = error.run;
        // A chat's user who has pressed Stop cannot see that a write is still finishing, so their message waits for it.
        const waits = !isParked(status) && started.chat && !run.stop.reason && Date.now() < until;
        if (hasPassed || !(waits || isParked(status)))
          throw new RefusalError(
            'conversation_busy',
            `Run ${id} of this conversation is still running. Wait for it, or cancel it.`,
          );
        hasPassed = !waits;
        await (hasPassed ? this.pass(error.run, started.userId!) : sleep(100));
      }
    }
  }

  /** What waits for the user of a new message is given up, and the run ends unless something waits for someone else. */
  private async pass(header: RunHeader, by: RunUser['id']): Promise<void> {
    const stored = await this.access.load(header.id, header);
    if (!stored || !isParked(stored.header.status)) return;
    const { calls } = stored.state;
    const waiting = waitingCalls(calls);
    const facts = waiting
      .filter(isForOwner)
      .map(({ callId, on }) => WAITING_KINDS[on].giveUp(callOf(calls, callId), by));
    const goesOn = facts.length < waiting.length;
    const marks = { isPassed: goesOn || undefined, givesWay: facts.length > 0 || undefined };
    await this.stored.end(stored, { purpose: { for: goesOn ? 'background' : 'cancel' }, facts, marks });
  }
}

/** Another assistant may have another provider and fewer tools, and must not be shown what this one's were. */
async function refuseOtherAssistant(store: UserStore, { conversationId, assistant, ...owner }: NewRun): Promise<void> {
  const [latest] = await store.conversation(owner, conversationId!, LAST_POSITION, 1);
  // Runs of format 1 have no assistant, so any can take their conversation on.
  if (latest?.assistant === undefined || latest.assistant === assistant) return;
  throw new RefusalError(
    'not_allowed',
    `This conversation belongs to the assistant ${quote(latest.assistant)}, not ${quote(assistant!)}. Name that one, or start another conversation.`,
  );
}
