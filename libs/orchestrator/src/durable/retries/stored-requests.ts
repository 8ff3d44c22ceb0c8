import { Injectable } from '@nestjs/common';
import { failOnStop } from '../../core/stop-signal.js';
import { fold } from '../../run/state.js';
import type { FactLog } from '../fact-log.js';
import { RunFollower } from '../run-follower.js';
import { StoreAccess } from '../store-access.js';
import { LAST_POSITION, type RunHeader } from '../store.js';
import type { EarlierRun, RequestLog } from './client-request.js';
import { hasWrites } from './verdict.js';

const MOST_LATER_RUNS = 50;

/** Finds the runs of a request in the store, whichever process has them. */
@Injectable()
export class StoredRequests implements RequestLog {
  constructor(
    private readonly access: StoreAccess,
    private readonly follower: RunFollower,
  ) {}

  async latest(request: string, userId?: string): Promise<EarlierRun | undefined> {
    const header = await (await this.access.storeFor(userId)).latestOf(request);
    // The answer that a run gave when it parked no longer stands once it has gone on and not finished.
    return (
      header && this.earlierRun(header, header.isAnswered && !/^(?:running|failed|cancelled)$/.test(header.status))
    );
  }

  async markAnswered(_request: string, id: string, userId?: string): Promise<void> {
    await (await this.access.storeFor(userId)).markAnswered(id);
  }

  earlierRun({ id, userId, conversationId, position }: RunHeader, isAnswered = false): EarlierRun {
    let log: FactLog | undefined;
    return {
      id,
      isAnswered,
      load: async () => {
        log ??= await this.access.logOf({ id, userId });
        await log.refresh();
        const { facts } = log;
        const late = facts.at(-1)?.type === 'ended' ? await this.access.settleLate(fold(id, facts), userId) : [];
        return facts.toSpliced(-1, 0, ...late);
      },
      join: (stop, listener) =>
        this.follower
          .follow({ id, userId }, listener ? 0 : Infinity)
          .pipe(failOnStop(stop))
          .forEach((event) => listener?.(event)),
      isFollowed: async () => userId !== undefined && this.hasWrittenAfter(userId, position),
      isOvertaken: async () => {
        if (conversationId === undefined) return false;
        const [latest] = await (
          await this.access.storeFor(userId)
        ).conversation(userId!, conversationId, LAST_POSITION, 1);
        return latest?.id !== id;
      },
    };
  }

  private async hasWrittenAfter(userId: string, position: number): Promise<boolean> {
    const latest = await (await this.access.storeFor(userId)).recent(userId, LAST_POSITION, MOST_LATER_RUNS);
    for (const { id } of latest.filter((run) => run.position > position)) {
      const stored = await this.access.load(id, userId);
      if (stored && hasWrites(stored.state)) return true;
    }
    return false;
  }
}
