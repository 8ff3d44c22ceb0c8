import { randomUUID } from 'node:crypto';
import { Injectable } from '@nestjs/common';
import { defer, finalize, type Observable } from 'rxjs';
import { isParked } from '../call/waiting.js';
import { ConfigurationError, InputError, RefusalError } from '../core/errors.js';
import type { Run } from '../core/run.js';
import { failOnStop } from '../core/stop-signal.js';
import { STORABLE_NAME } from '../core/text.js';
import type { ActiveRun } from '../run/active-run.js';
import { DEFAULT_ASSISTANT } from '../run/assistants.js';
import { eventFor, type Listener, type RunEvent } from '../run/events.js';
import { stamp, type Started } from '../run/facts.js';
import { checkRunOptions, type RunOptions } from '../run/options.js';
import { RunFactory, type Task } from '../run/run-factory.js';
import { RunStop } from '../run/run-stop.js';
import { apply } from '../run/state.js';
import { refuseOtherAssistant } from './conversations.js';
import { eventsOf, resultAfter } from './event-streams.js';
import { LocalClaims } from './local-claims.js';
import { Recovery } from './recovery.js';
import { RunFollower } from './run-follower.js';
import { RunHost } from './run-host.js';
import { RunRestorer } from './run-restorer.js';
import { StoreAccess } from './store-access.js';
import type { RunHeader } from './store.js';
import { StoredRuns } from './stored-runs.js';

interface Prepared {
  run: ActiveRun;
  started: Started;
}

/** Starts runs. Its events share their values with the run, so they are not for code that may change them. */
@Injectable()
export class NewRuns {
  constructor(
    private readonly access: StoreAccess,
    private readonly claims: LocalClaims,
    private readonly factory: RunFactory,
    private readonly restorer: RunRestorer,
    private readonly host: RunHost,
    private readonly recovery: Recovery,
    private readonly stored: StoredRuns,
    private readonly follower: RunFollower,
  ) {}

  run(task: Task, options: RunOptions, listener?: Listener, stop = new RunStop()): Promise<Run> {
    const id = randomUUID();
    return this.claims.hold(id, stop, async (claim) => {
      checkRunOptions(options, 'options');
      const { signal } = options;
      const cancel = (): void => stop.interrupt('cancelled');
      if (signal?.aborted) cancel();
      signal?.addEventListener('abort', cancel);
      try {
        const { run, started } = await this.factory.create(id, task, options, stop, listener);
        if (this.access.isConfigured) {
          const header = await this.save({ run, started }, options);
          // A repeated request gets the events and the end of the first. Leaving does not cancel that run.
          if (header.id !== id)
            return await resultAfter(this.follower.follow(header.id, 0).pipe(failOnStop(stop)), listener);
          await this.host.attach(run, header, claim);
        } else {
          refuseWithoutStore(options);
          run.record(started);
        }
        return await this.host.execute(run, claim);
      } finally {
        signal?.removeEventListener('abort', cancel);
      }
    });
  }

  /** Each subscription starts a run, and unsubscribing cancels it. */
  stream(task: Task, options: RunOptions): Observable<RunEvent> {
    return defer(() => {
      const stop = new RunStop();
      return eventsOf((listener) => this.run(task, options, listener, stop)).pipe(
        finalize(() => stop.interrupt('cancelled')),
      );
    });
  }

  async runInBackground(task: Task, options: RunOptions): Promise<Pick<Run, 'id' | 'status'>> {
    const id = randomUUID();
    const { header, isPinned } = await this.claims.hold(id, new RunStop(), async ({ stop }) => {
      checkRunOptions(options, 'options');
      const { run, started } = await this.factory.create(id, task, options, stop);
      if (started.userId === undefined)
        throw new InputError('A background run needs a user with an id, who can read it later.');
      return { header: await this.save({ run, started }, options, true), isPinned: !!started.options.unsavedModel };
    });
    // A model that could not be stored is only in this process, so its run cannot go through the queue.
    if (header.id === id && isPinned) this.recovery.takeUp(id, options.model).catch(() => undefined);
    else if (header.id === id) await this.host.handOn(header, 'last');
    return { id: header.id, status: header.status };
  }

  /** Saves the run's first fact. It returns another run's header if that one has the idempotency key. */
  private async save(
    { run, started }: Prepared,
    { conversationId, idempotencyKey }: RunOptions,
    isBackground = false,
  ): Promise<RunHeader> {
    if (this.claims.closing.cause) throw this.claims.closing.asError();
    const userId = started.userId?.toString();
    if (userId === undefined && run.caller.user) {
      throw new ConfigurationError(
        'The user has no "id", "userId" or "sub" that is text or a number, so nobody could read or delete this run. ' +
          'Give the run a user with one: { ...user, id: String(user._id) }.',
      );
    }
    for (const [name, value] of Object.entries({ conversationId, idempotencyKey })) {
      if (value === undefined) continue;
      if (typeof value !== 'string' || !STORABLE_NAME.test(value))
        throw new InputError(`${name} must be text of 1 to 200 characters.`);
      if (userId === undefined) throw new InputError(`${name} needs a user with an id, to whom it belongs.`);
    }
    const store = await this.access.store();
    const newRun = {
      id: run.runId,
      userId,
      conversationId,
      idempotencyKey,
      assistant: run.settings.assistant ?? DEFAULT_ASSISTANT,
    };
    started.userFields = this.restorer.userFieldsOf(run.settings);
    if (isBackground) await this.restorer.checkRestorable(started, run.stop);
    if (conversationId !== undefined) await refuseOtherAssistant(store, newRun);

    const fact = stamp(started, run.runId);
    let created = await store.create(newRun, fact);
    if (created.conflict === 'conversation' && isParked(created.run.status)) {
      await this.stored.supersede(created.run.id, started.userId!);
      created = await store.create(newRun, fact);
    }
    if (created.conflict === 'conversation') {
      throw new RefusalError(
        'conversation_busy',
        `Run ${created.run.id} of this conversation is still running. Wait for it, or cancel it.`,
      );
    }
    if (!created.conflict) {
      apply(run.state, fact);
      run.audience.emit(eventFor(fact, run.state));
    }
    return created.run;
  }
}

function refuseWithoutStore({ conversationId, idempotencyKey }: RunOptions): void {
  if ((conversationId ?? idempotencyKey) === undefined) return;
  throw new InputError(
    `${conversationId === undefined ? 'An idempotency key' : 'conversationId'} needs a store, and none is configured.`,
  );
}
