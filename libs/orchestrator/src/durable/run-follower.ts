import { Injectable } from '@nestjs/common';
import { Observable } from 'rxjs';
import { RefusalError } from '../core/errors.js';
import { eventFor, type RunEvent } from '../run/events.js';
import { apply, emptyState } from '../run/state.js';
import type { LiveEvent } from './coordinator.js';
import { LiveEvents } from './live-events.js';
import { LocalClaims } from './local-claims.js';
import { NoticeQueue } from './notice-queue.js';
import { StoreAccess } from './store-access.js';

const POLL_MS = 500;

/** Streams a stored run's events: the saved ones, and then the live ones. */
@Injectable()
export class RunFollower {
  constructor(
    private readonly access: StoreAccess,
    private readonly claims: LocalClaims,
    private readonly live: LiveEvents,
  ) {}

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
        if (this.claims.closing.cause) throw this.claims.closing.asError();
        if (facts.length === 0 && !(await (await this.access.store()).find(id)))
          throw new RefusalError('not_found', 'The run was deleted.');
      };
      const inOrder = (task: () => unknown): void => {
        queue = queue.then(() => subscriber.closed || task()).catch((error: unknown) => subscriber.error(error));
      };
      // Facts are read from the store, so that only saved ones are seen, whichever process made them.
      const hear = (event: LiveEvent): void => {
        notices.hear(event);
        inOrder(() => (event.seq === undefined ? passNotices(true) : event.seq > state.factCount && catchUp()));
      };
      const poll = setInterval(() => {
        if (!isPolling) inOrder(() => catchUp().then(() => (isPolling = false)));
        isPolling = true;
      }, POLL_MS);

      subscriber.add(this.live.of(id).subscribe(hear));
      inOrder(catchUp);
      return () => clearInterval(poll);
    });
  }
}
