import { Injectable } from '@nestjs/common';
import { Observable } from 'rxjs';
import { OrchestratorError, RefusalError } from '../core/errors.js';
import type { RunEvent } from '../core/events.js';
import { apply, emptyState } from '../core/run-state.js';
import { eventFor } from '../core/run-view.js';
import { STOP_MESSAGES } from '../loop/active-run.js';
import { type Listener, RunFactory } from '../loop/run-factory.js';
import { RunsInFlight } from '../loop/runs-in-flight.js';
import { NoticeQueue } from './notice-queue.js';
import { StoreAccess } from './store-access.js';

const POLL_MS = 500;

/** Streams a stored run's events: the saved ones, and then the live ones. */
@Injectable()
export class RunFollower {
  private readonly listeners = new Map<string, Set<Listener>>();

  constructor(
    private readonly access: StoreAccess,
    private readonly inFlight: RunsInFlight,
    factory: RunFactory,
  ) {
    if (access.isConfigured)
      factory.events$.subscribe((event) => this.listeners.get(event.runId)?.forEach((listen) => listen(event)));
  }

  /** The events with a `seq` over `after`. It completes once the run has ended or is parked. */
  follow(id: string, after: number): Observable<RunEvent> {
    return new Observable<RunEvent>((subscriber) => {
      const state = emptyState(id);
      let queue: Promise<unknown> = Promise.resolve();
      let isPolling = false;
      const notices = new NoticeQueue();
      const passNotices = (isLatest: boolean): void => {
        for (const notice of notices.takeAfter(state.factCount, isLatest)) subscriber.next(notice);
      };

      const catchUp = async (): Promise<void> => {
        const facts = await this.access.facts(id, state.factCount);
        for (const fact of facts) {
          passNotices(false);
          apply(state, fact);
          if (state.factCount > after) subscriber.next(eventFor(fact, state));
        }
        if (state.status !== 'running') return subscriber.complete();
        if (this.inFlight.isClosed) throw new OrchestratorError('shutting_down', STOP_MESSAGES.shutting_down);
        if (facts.length === 0 && !(await (await this.access.store()).find(id)))
          throw new RefusalError('not_found', 'The run was deleted.');
      };
      const inOrder = (task: () => unknown): void => {
        queue = queue.then(() => subscriber.closed || task()).catch((error: unknown) => subscriber.error(error));
      };
      // Facts are read from the store, so that only saved ones are seen, whichever process made them.
      const listener: Listener = (event) => {
        notices.hear(event);
        inOrder(() => (event.seq === undefined ? passNotices(true) : event.seq > state.factCount && catchUp()));
      };
      const poll = setInterval(() => {
        if (!isPolling) inOrder(() => catchUp().then(() => (isPolling = false)));
        isPolling = true;
      }, POLL_MS);

      this.listeners.set(id, (this.listeners.get(id) ?? new Set<Listener>()).add(listener));
      inOrder(catchUp);
      return () => {
        clearInterval(poll);
        this.listeners.get(id)?.delete(listener);
        if (this.listeners.get(id)?.size === 0) this.listeners.delete(id);
      };
    });
  }
}
