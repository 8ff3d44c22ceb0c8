import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';
import { lastValueFrom, type Observable, tap, timeout } from 'rxjs';
import { CallFailure, InputError, OrchestratorError, RefusalError, RunError } from '../core/errors.js';
import { type Message, textOf, toPublicMessage } from '../core/messages.js';
import type { Decision, Run, RunUser } from '../core/run.js';
import { failOnStop } from '../core/stop-signal.js';
import { cut, quote } from '../core/text.js';
import type { ActiveRun } from '../run/active-run.js';
import type { RunEvent, Started } from '../run/facts.js';
import type { RunOptions } from '../run/options.js';
import type { Listener } from '../run/run-factory.js';
import { resultOf, type Work } from '../run/run-loop.js';
import { apply } from '../run/state.js';
import { eventFor, pendingApprovals, toRun } from '../run/view.js';
import { Approvals, checkDecisions, ownerKey } from './approvals.js';
import { runsBefore } from './conversations.js';
import type { Cluster } from './coordinator.js';
import { Executor, type Resumption } from './executor.js';
import { Recovery } from './recovery.js';
import { RunFollower } from './run-follower.js';
import { StoreAccess, type StoredRun } from './store-access.js';
import { isOpen, LAST_POSITION, type RunHeader } from './store.js';

export interface Conversation {
  id: string;
  /** All of them, oldest first, however few the model is sent. */
  messages: Message[];
  runs: Pick<Run, 'id' | 'status'>[];
}

export interface RunSummary extends Pick<Run, 'id' | 'status'> {
  conversationId?: string;
  /** Epoch milliseconds. */
  startedAt: number;
  /** The start of its last input message. Empty for a plan. */
  question: string;
}

/** A run that has been checked, and has no fact yet. */
export interface Launch {
  run: ActiveRun;
  started: Started;
  work: Work;
  options: RunOptions;
  listener?: Listener;
}

const LONGEST_WAIT_MS = 60_000;
const NAME = /^[^\p{Cc}\p{Cs}]{1,200}$/u;

/** What callers can do with stored runs. */
@Injectable()
export class StoredRuns {
  constructor(
    private readonly access: StoreAccess,
    private readonly executor: Executor,
    private readonly approvals: Approvals,
    private readonly follower: RunFollower,
    private readonly recovery: Recovery,
  ) {}

  run(launch: Launch): Promise<Run> {
    const { run, work } = launch;
    return this.executor.hold(run.state.id, async (hold) => {
      const header = await this.create(launch);
      return header.id === run.state.id
        ? this.executor.execute(run, work, header, hold)
        : this.replay(header.id, launch);
    });
  }

  async runInBackground(launch: Launch): Promise<Pick<Run, 'id' | 'status'>> {
    const { run, started, options } = launch;
    if (started.userId === undefined)
      throw new InputError('A background run needs a user with an id, who can read it later.');
    const header = await this.executor.hold(run.state.id, () => this.create(launch));
    const { id, status } = header;
    if (id === run.state.id)
      await this.recovery.start(header, started.options.model === 'unsaved' ? options.model : undefined);
    return { id, status };
  }

  async resume(
    id: string,
    user: RunUser,
    decisions: readonly Decision[],
    resumption: Pick<Resumption, 'model' | 'listener'>,
  ): Promise<Run> {
    checkDecisions(decisions);
    return this.whenFree(async () => {
      const stored = await this.approvals.loadFor(id, user);
      const decided = await this.approvals.decide(stored, user, decisions);
      // A call can be seen to wait while the other branches of its run are still finishing.
      if (stored.header.status === 'running') return undefined;
      const { cluster } = this.access;
      // A model that could not be stored is only in this process.
      return cluster && stored.state.started!.options.model !== 'unsaved'
        ? this.resumeOnWorker(cluster, stored, { ...resumption, decisions: decided })
        : this.executor.takeUp(stored, { ...resumption, decisions: decided });
    });
  }

  /** Resolves once the writes that had started have ended. A run that has ended is returned as it is. */
  cancel(id: string, user: RunUser): Promise<Run> {
    return this.whenFree(async () => {
      const stored = await this.approvals.loadFor(id, user);
      if (stored.header.userId !== ownerKey(user))
        throw new RefusalError('not_allowed', "Only a run's owner can cancel it.");
      this.executor.cancel(id);
      if (stored.header.status === 'running') await this.access.cluster?.requestCancel(id);
      return isOpen(stored.state) ? this.end(stored) : toRun(stored.state);
    });
  }

  async recent(user: RunUser, limit: number): Promise<RunSummary[]> {
    const userId = ownerKey(user);
    const runs = userId === undefined ? [] : await (await this.access.store()).recent(userId, limit);
    return runs.map(({ id, status, conversationId, started }) => {
      const question = cut(textOf((started as Started).input.at(-1)?.content), 200);
      return { id, status, conversationId, startedAt: started.at, question };
    });
  }

  async conversation(id: string, user: RunUser): Promise<Conversation> {
    const store = await this.access.store();
    const userId = ownerKey(user);
    const runs: Pick<Run, 'id' | 'status' | 'messages'>[] = [];
    for await (const { id: runId, status, legacy } of userId !== undefined && NAME.test(id)
      ? runsBefore(store, userId, id, LAST_POSITION)
      : []) {
      const open = legacy ? undefined : await this.access.load(runId);
      runs.push({ id: runId, status, messages: legacy?.messages ?? (open ? toRun(open.state).messages : []) });
    }
    if (runs.length === 0) throw new RefusalError('not_found', `Conversation not found: ${quote(String(id))}.`);
    runs.reverse();
    return {
      id,
      messages: runs.flatMap(({ messages }) => messages.map(toPublicMessage)),
      runs: runs.map(({ id: runId, status }) => ({ id: runId, status })),
    };
  }

  /** Saves the run's first fact. It returns another run's header if that one has the idempotency key. */
  private async create({ run, started, options }: Launch): Promise<RunHeader> {
    const { conversationId, idempotencyKey } = options;
    const userId = started.userId?.toString();
    for (const [name, value] of Object.entries({ conversationId, idempotencyKey })) {
      if (value === undefined) continue;
      if (typeof value !== 'string' || !NAME.test(value))
        throw new InputError(`${name} must be text of 1 to 200 characters.`);
      if (userId === undefined) throw new InputError(`${name} needs a user with an id, to whom it belongs.`);
    }

    const store = await this.access.store();
    const fact = { ...started, runId: run.state.id, at: Date.now() };
    const create = (): ReturnType<typeof store.create> =>
      store.create({ id: run.state.id, userId, conversationId, idempotencyKey }, fact);
    let created = await create();
    if (created.conflict === 'conversation' && created.run.status === 'awaiting_approval') {
      await this.supersede(created.run.id, started.userId!);
      created = await create();
    }
    if (created.conflict === 'conversation') {
      throw new RefusalError(
        'conversation_busy',
        `Run ${created.run.id} of this conversation is still running. Wait for it, or cancel it.`,
      );
    }
    if (!created.conflict) {
      apply(run.state, fact);
      run.emit(eventFor(fact, run.state));
    }
    return created.run;
  }

  private async supersede(id: string, by: RunUser['id']): Promise<void> {
    const stored = await this.access.load(id);
    if (stored?.header.status !== 'awaiting_approval') return;
    const reason = 'The user sent a new message instead.';
    await this.end(
      stored,
      pendingApprovals(stored.state).map(({ callId }) => ({ type: 'decided', id: callId, approve: false, by, reason })),
    );
  }

  private end(stored: StoredRun, decisions?: Resumption['decisions']): Promise<Run | undefined> {
    return this.executor.takeUp(stored, { cancel: true, decisions }).catch((error: unknown) => {
      if (error instanceof RunError && error.code === 'cancelled') return error.run;
      throw error;
    });
  }

  /** Gives a repeated request the events and the end of the first. Leaving does not cancel that run. */
  private replay(id: string, { run, listener }: Launch): Promise<Run> {
    return resultAfter(this.follower.follow(id, 0).pipe(failOnStop(run.stop)), listener).catch((error: unknown) => {
      throw error instanceof CallFailure ? new OrchestratorError('cancelled', error.message) : error;
    });
  }

  private async resumeOnWorker(cluster: Cluster, stored: StoredRun, resumption: Resumption): Promise<Run | undefined> {
    const held = await this.executor.saveDecisions(stored, resumption);
    if (!held) return undefined;
    const noWorker = (): never => {
      const message = 'The decision is saved, but no worker has taken the run up yet. It will go on when one does.';
      throw new RunError('no_worker', message, toRun(stored.state));
    };
    const events$ = this.follower
      .follow(held.id, stored.state.factCount)
      .pipe(timeout({ first: LONGEST_WAIT_MS, with: noWorker }));
    const [run] = await Promise.all([resultAfter(events$, resumption.listener), cluster.deliver(held, 'first')]);
    return run;
  }

  /** Tries again, on a fresh reading of the run, each time that `attempt` finds it taken. */
  private async whenFree(attempt: () => Promise<Run | undefined>): Promise<Run> {
    for (const start = Date.now(); ;) {
      const run = await attempt();
      if (run) return run;
      if (Date.now() - start > LONGEST_WAIT_MS)
        throw new RefusalError('run_busy', 'The run is still busy. Try again later.');
      await sleep(50);
    }
  }
}

async function resultAfter(events$: Observable<RunEvent>, listener?: Listener): Promise<Run> {
  const last = await lastValueFrom(events$.pipe(tap((event) => listener?.(event))));
  return resultOf((last as { run: Run }).run);
}
