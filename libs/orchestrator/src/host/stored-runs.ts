import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { concatMap, defer, type Observable, timeout } from 'rxjs';
import { NEW_MESSAGE_INSTEAD } from '../call/outcome.js';
import { Approvals, checkDecisions, notFound } from '../features/approval/approvals.js';
import { runsBefore } from '../features/conversation/memory.js';
import { withoutNotes } from '../features/conversation/notes.js';
import { deliveryOf } from '../features/retries/twins/claim.js';
import { Twins } from '../features/retries/twins/twins.js';
import { isForOwner, isParked, waitingCalls } from '../features/waiting/kinds.js';
import { checkClientResults, OutsideAnswers } from '../features/waiting/outside-answers.js';
import { unansweredFact } from '../features/waiting/settlements.js';
import { lateUndosIn } from '../features/workflow/late-undo.js';
import { aModelOverride } from '../model/model-options.js';
import type { RunOptions } from '../run/settings/options.js';
import { Owners } from '../run/settings/owners.js';
import type { Listener, RunEvent } from '../run/state/events.js';
import type { Fact } from '../run/state/facts.js';
import type { RunState } from '../run/state/state.js';
import { toRun } from '../run/state/view.js';
import { StoreAccess, type StoredRun } from '../store/store-access.js';
import { isOpen, LAST_POSITION, type RunHeader } from '../store/store.js';
import { PERMISSION_RULES, type ToolPermissions } from '../tools/permissions.js';
import { callOf, isWaiting } from '../types/call-record.js';
import { CallFailure, InputError, RefusalError, RunError } from '../types/errors.js';
import { type Message, toPublicMessage } from '../types/messages.js';
import { isOwnedBy } from '../types/owner.js';
import type { AnyUser, ClientResult, Decision, Run, RunUser } from '../types/run.js';
import { shape } from '../util/check-options.js';
import { quote, STORABLE_NAME } from '../util/text.js';
import { Capacity } from './capacity.js';
import { eventsOf, resultAfter } from './follow/event-streams.js';
import { RunFollower } from './follow/run-follower.js';
import { HandOver } from './hand-over.js';
import { LocalClaims } from './local-claims.js';
import { type Resumption, RunHost } from './run-host.js';
import { RunLists } from './run-lists.js';
import { mayUndo, type Occasion } from './run-restorer.js';

export interface Conversation {
  id: string;
  /** All of them, oldest first, however few the model is sent. */
  messages: Message[];
  runs: Pick<Run, 'id' | 'status'>[];
}

const LONGEST_WAIT_MS = 60_000;

/** Who is asking. */
export interface AsUser {
  user: NonNullable<RunOptions['user']>;
}

/** When the owner resumes, `tools` and `groups` narrow what the run may use from then on. */
export interface ResumeOptions extends AsUser, ToolPermissions {
  decisions?: readonly Decision[];
  /** The owner's answers to client tools. */
  results?: readonly ClientResult[];
  /** Needed only if the run had a model of its own, with a key or code that was not stored. An approver's must be the same. */
  model?: RunOptions['model'];
}

/** What an HTTP route adds to a resume. */
export interface ClientResume {
  /** Given the run's assistant, another whose tools narrow the run too. */
  limitOn?: (runsOwn: string | undefined) => string | undefined;
  /** Its client sends all the answers of a message each time, also those that it has sent before. */
  resendsOld?: boolean;
  isConnected?: () => boolean;
}

/** If none is new, all count, so that the client hears why. */
function newAmong(all: readonly { callId: string }[], { calls }: RunState): (one: { callId: string }) => boolean {
  const isNew = ({ callId }: { callId: string }): boolean => !calls.has(callId) || isWaiting(callOf(calls, callId));
  return all.some(isNew) ? isNew : () => true;
}

const checkResumeOptions = shape({ model: aModelOverride, ...PERMISSION_RULES });

/** What callers can do with stored runs. Its events share their values with the run. */
@Injectable()
export class StoredRuns {
  constructor(
    private readonly access: StoreAccess,
    private readonly owners: Owners,
    private readonly claims: LocalClaims,
    private readonly capacity: Capacity,
    private readonly host: RunHost,
    private readonly handOver: HandOver,
    private readonly twins: Twins,
    readonly approvals: Approvals,
    private readonly follower: RunFollower,
    readonly answers: OutsideAnswers,
    readonly lists: RunLists,
  ) {}

  async get(id: string, user: AnyUser): Promise<Run> {
    return toRun((await this.approvals.loadFor(id, this.owners.of(user))).state);
  }

  watch(id: string, user: AnyUser, after: number): Observable<RunEvent> {
    return defer(() => this.approvals.headerFor(id, this.owners.of(user))).pipe(
      concatMap((header) => this.follower.follow(header, after)),
    );
  }

  async resume(id: string, options: ResumeOptions, listener?: Listener, client: ClientResume = {}): Promise<Run> {
    const { user, decisions = [], results = [], model, tools, groups } = options;
    checkDecisions(decisions);
    checkClientResults(results);
    if (decisions.length + results.length === 0)
      throw new InputError(
        'There must be at least one of decisions, as { callId, approve }, or of results, as { callId, result }.',
      );
    checkResumeOptions({ model, tools, groups }, 'options');
    const asker = this.owners.of(user);
    return this.whenFree(async () => {
      const stored = await this.approvals.loadFor(id, asker);
      const isNew = client.resendsOld ? newAmong([...decisions, ...results], stored.state) : () => true;
      const asked = await this.approvals.decide(stored, asker, decisions.filter(isNew));
      const answers = await this.answers.ofClient(stored, asker, results.filter(isNew));
      // A call can be seen to wait while the other branches of its run are still finishing.
      if (stored.header.status === 'running') return undefined;
      const assistant = client.limitOn?.(stored.state.started!.options.assistant);
      const occasion: Occasion = { for: 'resume', asker, options: { ...options, assistant } };
      const decided = await this.host.checkDecisions(stored, occasion, asked);
      await this.approvals.judgeEdits(stored, asker, decided);
      if (decided.length > 0) await this.approvals.noteDecider(stored, asker);
      const resumption: Resumption = { occasion, facts: [...decided, ...answers], listener };
      // A model that could not be stored is only in this process.
      const isForWorker = this.access.coordinator.isShared && !stored.state.started!.options.unsavedModel;
      const run = await (isForWorker ? this.resumeOnWorker(stored, resumption) : this.resumeHere(stored, resumption));
      const { twin, route = '' } = stored.state.started!;
      // Other routes' clients cannot resume a run, and so have not had this answer.
      const isOwnClient = isOwnedBy(stored.header, asker) && /^(?:runs|plans)$/.test(route) && client.isConnected?.();
      if (twin && isOwnClient && deliveryOf(run, true) === 'answered')
        await this.twins.noteDelivery(stored.state, 'answered');
      return run;
    });
  }

  streamResume(id: string, options: ResumeOptions, client?: ClientResume): Observable<RunEvent> {
    return eventsOf((listener) => this.resume(id, options, listener, client));
  }

  /** Resolves once the writes that had started have ended. A run that has ended is returned as it is. */
  async cancel(id: string, user: AnyUser): Promise<Run> {
    const asker = this.owners.of(user);
    const header = await this.approvals.headerFor(id, asker);
    if (!isOwnedBy(header, asker)) throw new RefusalError('not_allowed', "Only a run's owner can cancel it.");
    return this.cancelRun(header);
  }

  /** As `cancel`, whoever asks. */
  cancelRun(header: RunHeader): Promise<Run> {
    const { id } = header;
    let hasAsked = false;
    return this.whenFree(async () => {
      const stored = await this.access.load(id, header);
      if (!stored) throw notFound(id);
      this.claims.get(id)?.stop.interrupt('cancelled');
      if (stored.header.status === 'running' && !hasAsked) {
        await (await this.access.store()).requestCancel(id);
        this.access.coordinator.send({ type: 'cancel', id });
        hasAsked = true;
      }
      if (isOpen(stored.state)) return this.end(stored);
      const isUndoDue = lateUndosIn(stored.state.calls, id).length > 0;
      return isUndoDue ? this.end(stored, { occasion: { for: 'background' } }) : toRun(stored.state);
    });
  }

  /** For a new message of the run's user. What waits for them is given up, and the run ends unless something waits for someone else. */
  async supersede(header: RunHeader, by: RunUser['id']): Promise<void> {
    const stored = await this.access.load(header.id, header);
    if (!stored || !isParked(stored.header.status)) return;
    const reason = NEW_MESSAGE_INSTEAD;
    const waiting = waitingCalls(stored.state.calls);
    const facts = waiting
      .filter(isForOwner)
      .map(({ callId, on }): Fact =>
        on === 'approval'
          ? { type: 'decided', id: callId, approve: false, by, reason }
          : unansweredFact(callOf(stored.state.calls, callId), new CallFailure('cancelled', reason)),
      );
    await this.end(stored, {
      occasion: { for: facts.length === waiting.length ? 'cancel' : 'background' },
      facts,
      givesWay: true,
    });
  }

  async conversation(id: string, user: AnyUser): Promise<Conversation> {
    const owner = this.owners.of(user);
    const store = await this.access.storeFor(owner);
    const runs: Pick<Run, 'id' | 'status' | 'messages'>[] = [];
    const joined = new Set<number>();
    let endings: Message[] = [];
    let rewoundTo = Infinity;
    for await (const { id: runId, status, position, memory, isRewound } of owner.userId !== undefined &&
    STORABLE_NAME.test(id)
      ? runsBefore(store, { ...owner, conversationId: id, position: LAST_POSITION })
      : []) {
      for (const one of memory?.news?.ofRuns ?? []) joined.add(one);
      if (memory?.passed?.ending && !joined.has(position)) endings = [...memory.passed.ending.messages, ...endings];
      const news = memory?.news?.messages ?? [];
      if (isRewound || position >= rewoundTo) {
        runs.at(-1)!.messages.unshift(...news);
        continue;
      }
      const open = memory ? undefined : await this.access.load(runId, owner);
      const own = memory?.messages ?? (open ? toRun(open.state).messages : []);
      runs.push({ id: runId, status, messages: [...news, ...own] });
      // A run that is still open has left no memory to say so.
      rewoundTo = open?.state.started!.chat?.rewindsTo ?? rewoundTo;
    }
    if (runs.length === 0) throw new RefusalError('not_found', `Conversation not found: ${quote(String(id))}.`);
    runs.reverse();
    return {
      id,
      messages: withoutNotes(runs.flatMap(({ messages }) => messages.map(toPublicMessage)).concat(endings)),
      runs: runs.map(({ id: runId, status }) => ({ id: runId, status })),
    };
  }

  private async end(
    stored: StoredRun,
    resumption: Resumption = { occasion: { for: 'cancel' } },
  ): Promise<Run | undefined> {
    const isCancel = resumption.occasion.for === 'cancel';
    const isForOthers = (!isCancel || mayUndo(stored.state)) && this.handOver.lackingFor(stored.state);
    if (isForOthers && isCancel) await (await this.access.store()).requestCancel(stored.header.id);
    return (isForOthers ? this.resumeOnWorker(stored, resumption) : this.host.takeUp(stored, resumption)).catch(
      (error: unknown) => {
        if (error instanceof RunError && !isOpen(error.run) && !error.code.startsWith('store_')) return error.run;
        throw error;
      },
    );
  }

  private async resumeHere(stored: StoredRun, resumption: Resumption): Promise<Run | undefined> {
    const { closing } = this.claims;
    const seat = this.capacity.forCaller(stored.header, closing);
    try {
      await seat.take()?.catch((error: unknown) => Promise.reject(closing.cause ? closing.asError() : error));
      return await this.host.takeUp(stored, resumption);
    } finally {
      seat.leave();
    }
  }

  private async resumeOnWorker(stored: StoredRun, resumption: Resumption): Promise<Run | undefined> {
    const lease = await this.host.saveDecisions(stored, resumption);
    if (!lease) return undefined;
    const noWorker = (): never => {
      const message = 'The decision is saved, but no worker has taken the run up yet. It will go on when one does.';
      throw new RunError('no_worker', message, toRun(stored.state));
    };
    const events$ = this.follower
      .follow(lease, stored.state.factCount)
      .pipe(timeout({ first: LONGEST_WAIT_MS, with: noWorker }));
    const [run] = await Promise.all([resultAfter(events$, resumption.listener), this.host.handOn(lease, 'first')]);
    return run;
  }

  /** Tries again, on a fresh reading of the run, each time that `attempt` finds it taken. */
  private async whenFree(attempt: () => Promise<Run | undefined>): Promise<Run> {
    for (const start = Date.now(); ;) {
      const run = await attempt();
      if (run) return run;
      if (this.claims.closing.cause) throw this.claims.closing.asError();
      if (Date.now() - start > LONGEST_WAIT_MS)
        throw new RefusalError('run_busy', 'The run is still busy. Try again later.');
      await sleep(50);
    }
  }
}
