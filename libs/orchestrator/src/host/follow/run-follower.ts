import { Injectable } from '@nestjs/common';
import { Observable } from 'rxjs';
import { eventFor, type RunEvent } from '../../run/state/events.js';
import { apply, emptyState } from '../../run/state/state.js';
import type { LiveEvent } from '../../store/coordinator.js';
import type { FactLog } from '../../store/fact-log.js';
import { StoreAccess, type StoredRun } from '../../store/store-access.js';
import type { RunHeader } from '../../store/store.js';
import { RefusalError } from '../../types/errors.js';
import type { Owner } from '../../types/owner.js';
import { pauseIfDue } from '../../util/pace.js';
import { LocalClaims } from '../local-claims.js';
import { LiveEvents } from './live-events.js';
import { NoticeQueue } from './notice-queue.js';

const POLL_MS = 500;

/** Streams a stored run's events: the saved ones, and then the live ones. */
@Injectable()
export class RunFollower {
  /** All who follow one run read it once, and share its values. */
  private readonly logs = new Map<string, { log: Promise<FactLog>; readers: number }>();

  constructor(
    private readonly access: StoreAccess,
    private readonly claims: LocalClaims,
    private readonly live: LiveEvents,
  ) {}

  /** The events with a `seq` over `after`. It completes once the run has ended or is parked. With `awaitsMail`, a run that a settlement is about to wake is not. */
  follow(run: Owner & { id: string }, after: number, awaitsMail = false): Observable<RunEvent> {
    const { id } = run;
    return new Observable<RunEvent>((subscriber) => {
      const shared = this.borrowLog(run);
      subscriber.add(shared.giveBack);
      const state = emptyState(id);
      let queue: Promise<unknown> = Promise.resolve();
      let isPolling = false;
      const notices = new NoticeQueue();
      const passNotices = (isLatest: boolean): void => {
        for (const notice of notices.takeAfter(state.factCount, isLatest)) subscriber.next(notice);
      };

      const catchUp = async (): Promise<void> => {
        const log = await shared.log;
        await log.refresh();
        const facts = log.facts.slice(state.factCount);
        for (const fact of facts) {
          const pause = pauseIfDue();
          if (pause) await pause;
          passNotices(false);
          apply(state, fact);
          if (state.factCount > after) subscriber.next(eventFor(fact, state));
        }
        const last = log.facts[state.factCount - 1];
        const isWaking = awaitsMail && last?.type === 'paused' && (await this.hasMail(run, last.settlementsSeen));
        if (state.status !== 'running' && !isWaking) return subscriber.complete();
        if (this.claims.closing.cause) throw this.claims.closing.asError();
        if (facts.length === 0 && !(await this.access.find(id, run)))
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

      inOrder(catchUp);
      subscriber.add(this.live.of(id, after > 0).subscribe(hear));
      return () => clearInterval(poll);
    });
  }

  /** The run as it stands, for someone who will not change its values. */
  async peek(header: RunHeader): Promise<StoredRun | undefined> {
    const { log, giveBack } = this.borrowLog(header);
    try {
      return await this.access.read(header, await log);
    } finally {
      giveBack();
    }
  }

  private async hasMail(run: Owner & { id: string }, seen = 0): Promise<boolean> {
    return (await (await this.access.storeFor(run)).settlements(run.id, seen)).length > 0;
  }

  private borrowLog(run: Owner & { id: string }): { log: Promise<FactLog>; giveBack: () => void } {
    const entry = this.logs.get(run.id) ?? { log: this.access.logOf(run), readers: 0 };
    this.logs.set(run.id, entry);
    entry.readers++;
    const giveBack = (): void => {
      if (--entry.readers === 0) this.logs.delete(run.id);
    };
    return { log: entry.log, giveBack };
  }
}
